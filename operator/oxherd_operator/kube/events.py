"""Events, as `kubectl describe` shows them."""

import logging
from dataclasses import dataclass
from datetime import datetime

from oxherd_api.kinds import EVENT, Json
from oxherd_operator.kube.client import ApiError, Client

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Event:
    reason: str
    message: str
    warning: bool = False


async def post(client: Client, subject: Json, event: Event, now: datetime) -> None:
    """Events are best effort.

    One that is refused, as in a namespace that is being deleted, is only logged.
    """
    about = {"kind": subject["kind"], "object": f"{subject['namespace']}/{subject['name']}"}
    level = logging.WARNING if event.warning else logging.INFO
    log.log(level, "%s", event.message, extra={**about, "reason": event.reason})
    time = now.isoformat(timespec="seconds")
    body = {
        "apiVersion": EVENT.api_version,
        "kind": EVENT.name,
        "metadata": {
            "namespace": subject["namespace"],
            "name": f"{subject['uid']}.{round(now.timestamp() * 1e6):x}",
        },
        "involvedObject": subject,
        "type": "Warning" if event.warning else "Normal",
        "reason": event.reason,
        "message": event.message,
        "source": {"component": client.manager},
        "firstTimestamp": time,
        "lastTimestamp": time,
        "count": 1,
    }
    try:
        await client.create(body)
    except ApiError as error:
        log.info("Could not record the Event: %s", error, extra=about)
