"""The depth of subscriptions, which only Cloud Monitoring knows."""

import asyncio
import contextlib
import time
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

import aiohttp
from google.auth.transport.requests import Request

from oxherd_backends.brokers.pubsub.connection import ANSWER_SECONDS, Link, Session
from oxherd_backends.connections.tls import system_context
from oxherd_backends.contract.errors import (
    AuthenticationFailed,
    BackendError,
    QueueDenied,
    Unavailable,
    Unreachable,
)
from oxherd_backends.helpers.batches import batches_by_size
from oxherd_backends.helpers.single_flight import SingleFlight

GOOGLE_URL = "https://monitoring.googleapis.com"
METRIC = "pubsub.googleapis.com/subscription/num_undelivered_messages"
WINDOW = timedelta(minutes=6)
CACHE_SECONDS = 10
WANTED_SECONDS = 60
"""A subscription that nobody has asked about for this long is left out of the queries."""
MOST_NAMES, MOST_CHARACTERS = 100, 1500
RIGHT = "monitoring.timeSeries.list"


@dataclass(frozen=True)
class Sample:
    messages: int
    taken_at: int


class Monitoring:
    def __init__(self, link: Link, url: str) -> None:
        self._link = link
        self._url = url.rstrip("/")
        self._samples: dict[str, Sample] = {}
        self._fresh_until: dict[str, float] = {}
        self._wanted_until: dict[str, float] = {}
        self._asking: SingleFlight[None] = SingleFlight()

    def want(self, names: Sequence[str]) -> None:
        self._wanted_until |= dict.fromkeys(names, time.monotonic() + WANTED_SECONDS)

    async def samples(self, names: Sequence[str]) -> dict[str, Sample]:
        """Return each subscription's newest sample. Queries have a quota, so all wanted names share them."""
        self.want(names)
        for _ in range(2):  # a query that is already under way may lack them
            if any(map(self._is_stale, names)):
                await self._asking.run(None, self._refresh)
        return {name: self._samples[name] for name in names if name in self._samples}

    def _is_stale(self, name: str) -> bool:
        return time.monotonic() > self._fresh_until.get(name, 0)

    async def _refresh(self) -> None:
        for name in [name for name, until in self._wanted_until.items() if until < time.monotonic()]:
            for known in (self._wanted_until, self._fresh_until, self._samples):
                known.pop(name, None)
        stale = sorted(filter(self._is_stale, self._wanted_until))
        for names in batches_by_size(stale, MOST_NAMES, MOST_CHARACTERS, lambda name: len(f'"{name}", ')):
            found = await self._query(names)
            self._samples = {name: each for name, each in self._samples.items() if name not in names} | found
            self._fresh_until |= dict.fromkeys(names, time.monotonic() + CACHE_SECONDS)

    async def _query(self, names: Sequence[str]) -> dict[str, Sample]:
        try:
            async with self._link.asking(names[0], RIGHT) as session, asyncio.timeout(ANSWER_SECONDS):
                return _newest(await self._list_series(session, names))
        except (aiohttp.ClientError, OSError) as error:
            raise Unreachable(f"Cloud Monitoring does not answer: {type(error).__name__}") from None
        except (ValueError, KeyError, TypeError, AttributeError):
            raise BackendError("monitoringUrl does not answer as Cloud Monitoring does") from None

    async def _list_series(self, session: Session, names: Sequence[str]) -> list[dict[str, Any]]:
        url, now = f"{self._url}/v3/projects/{session.project}/timeSeries", datetime.now(UTC)
        headers: dict[str, str] = {}
        if session.credentials and url.startswith("https://"):
            await asyncio.to_thread(session.credentials.before_request, Request(), "GET", url, headers)
        listed = ", ".join(f'"{name}"' for name in names)  # a queue's name needs no escaping
        query = {
            # A metrics scope can hold other projects, with subscriptions of the same names.
            "filter": f'metric.type = "{METRIC}" AND project = "{session.project}"'
            f" AND resource.labels.subscription_id = one_of({listed})",
            "interval.startTime": (now - WINDOW).isoformat(),
            "interval.endTime": now.isoformat(),
        }
        series: list[dict[str, Any]] = []
        async with aiohttp.ClientSession(headers=headers) as http:
            while True:
                async with http.get(
                    url, params=query, allow_redirects=False, ssl=system_context()
                ) as response:
                    if response.status != 200:
                        raise await _refusal(response)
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


async def _refusal(response: aiohttp.ClientResponse) -> BackendError:
    if (status := response.status) == 401:
        return AuthenticationFailed("Cloud Monitoring refused the credentials")
    text = f"Cloud Monitoring answered with status {status}"
    with contextlib.suppress(ValueError, KeyError, TypeError):
        text += f": {(await response.json(content_type=None))['error']['message'][:500]}"
    if status == 403:
        return QueueDenied(f"counting needs {RIGHT}. {text}")
    return (Unavailable if status == 429 or status >= 500 else BackendError)(text)
