"""Events, as `kubectl describe` shows them."""

import logging
from dataclasses import dataclass
from datetime import UTC, datetime

from oxherd_api.kinds import EVENT, Json, Key
from oxherd_api.resource import AnyResource
from oxherd_operator.kube.cache import version_of
from oxherd_operator.kube.client import ApiError, Client

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Event:
    reason: str
    message: str
    warning: bool = False


async def post(client: Client, resource: AnyResource, event: Event) -> None:
    """Events are best effort.

    One that is refused, as in a namespace that is being deleted, is only logged.
    """
    namespace, now = resource.key.namespace, datetime.now(UTC)
    about = {"kind": resource.KIND.name, "object": f"{namespace}/{resource.name}"}
    level = logging.WARNING if event.warning else logging.INFO
    log.log(level, "%s", event.message, extra={**about, "reason": event.reason})
    time, microseconds = now.isoformat(timespec="seconds"), round(now.timestamp() * 1e6)
    body = EVENT.body(Key(namespace, f"{resource.metadata.uid}.{microseconds:x}")) | {
        "involvedObject": resource.reference | {"namespace": namespace},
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


async def latest_event(client: Client, subject: Json) -> Json:
    """Only Events tell why a pod is refused or cannot be set up. Empty if there is none."""
    query = {"fieldSelector": f"involvedObject.uid={subject['metadata']['uid']}"}
    pages = client.pages(EVENT, subject["metadata"]["namespace"], query)
    latest: Json = max([event async for page in pages for event in page["items"]], key=version_of, default={})
    return latest
