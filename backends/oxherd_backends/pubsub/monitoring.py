"""The depth of subscriptions, which only Cloud Monitoring knows."""

import asyncio
import time
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

import aiohttp
from google.auth.transport.requests import Request

from oxherd_backends.errors import AuthenticationFailed, BackendError, Unavailable, Unreachable
from oxherd_backends.pubsub.connection import ANSWER_SECONDS, Denied, Link, Session
from oxherd_backends.single_flight import SingleFlight

GOOGLE_URL = "https://monitoring.googleapis.com"
METRIC = "pubsub.googleapis.com/subscription/num_undelivered_messages"
WINDOW = timedelta(minutes=6)
CACHE_SECONDS = 10


@dataclass(frozen=True)
class Sample:
    messages: int
    taken_at: int


class Monitoring:
    def __init__(self, link: Link, url: str) -> None:
        self._link = link
        self._url = url.rstrip("/")
        self._samples: dict[str, Sample] = {}
        self._fresh_until = 0.0
        self._asking: SingleFlight[None] = SingleFlight()

    async def samples(self) -> dict[str, Sample]:
        """The newest of each subscription. One query serves all, because Monitoring has a quota."""
        if time.monotonic() > self._fresh_until:
            await self._asking.run(None, self._refresh)
        return self._samples

    async def _refresh(self) -> None:
        try:
            async with self._link.asking("Cloud Monitoring") as session, asyncio.timeout(ANSWER_SECONDS):
                self._samples = _newest(await self._list_series(session))
        except (aiohttp.ClientError, OSError) as error:
            raise Unreachable(f"Cloud Monitoring does not answer: {type(error).__name__}") from None
        except (ValueError, KeyError, TypeError, AttributeError):
            raise BackendError("monitoringUrl does not answer as Cloud Monitoring does") from None
        self._fresh_until = time.monotonic() + CACHE_SECONDS

    async def _list_series(self, session: Session) -> list[dict[str, Any]]:
        url, now = f"{self._url}/v3/projects/{session.project}/timeSeries", datetime.now(UTC)
        headers: dict[str, str] = {}
        if session.credentials and url.startswith("https://"):
            await asyncio.to_thread(session.credentials.before_request, Request(), "GET", url, headers)
        query = {
            # A metrics scope can hold other projects, with subscriptions of the same names.
            "filter": f'metric.type = "{METRIC}" AND project = "{session.project}"',
            "interval.startTime": (now - WINDOW).isoformat(),
            "interval.endTime": now.isoformat(),
        }
        series: list[dict[str, Any]] = []
        async with aiohttp.ClientSession(headers=headers) as http:
            while True:
                async with http.get(url, params=query, allow_redirects=False) as response:
                    if response.status != 200:
                        raise _refusal(response.status)
                    page = await response.json(content_type=None)
                series += page.get("timeSeries", ())
                if not page.get("nextPageToken"):
                    return series
                query["pageToken"] = page["nextPageToken"]

    async def close(self) -> None:
        await self._asking.close()


def _newest(series: list[dict[str, Any]]) -> dict[str, Sample]:
    newest: dict[str, Sample] = {}
    for each in series:
        name = each["resource"]["labels"]["subscription_id"]
        for point in each.get("points", ()):
            taken_at = round(datetime.fromisoformat(point["interval"]["endTime"]).timestamp() * 1000)
            if name not in newest or taken_at > newest[name].taken_at:
                newest[name] = Sample(int(point["value"]["int64Value"]), taken_at)
    return newest


def _refusal(status: int) -> BackendError:
    if status == 401:
        return AuthenticationFailed("Cloud Monitoring refused the credentials")
    if status == 403:
        return Denied("Cloud Monitoring denied access: counting needs monitoring.timeSeries.list")
    is_passing = status == 429 or status >= 500
    return (Unavailable if is_passing else BackendError)(f"Cloud Monitoring answered with status {status}")
