"""Posting each job, or each batch, to a web application."""

import asyncio
import json
import logging
import time
from collections.abc import Sequence
from email.utils import parsedate_to_datetime
from http import HTTPStatus
from urllib.parse import quote

import aiohttp
from pydantic import ConfigDict, JsonValue, TypeAdapter, ValidationError
from yarl import URL

from oxherd.handlers.acks import Acks
from oxherd.handlers.base import BadHandler, Handler, body_of, completed, completed_with_output, facts_of
from oxherd.runtime.attempt import Attempt
from oxherd.runtime.tracing import current_trace
from oxherd_backends.consuming import JSON, Delivery, Failed, HandedBack, Outcome, Postponed
from oxherd_backends.model import Model, explain
from oxherd_backends.payloads import MAX_PAYLOAD_BYTES, as_json_value

log = logging.getLogger(__name__)
REASON_LENGTH = 1000
_HEADERS = {name: f"Oxherd-Job-{name.title()}" for name in ("id", "name", "queue", "attempt", "group")}
# A job that came back at once would be posted in a tight loop.
SHORTEST_DELAY, LONGEST_DELAY = 0.1, 7 * 86_400


class _Item(Model):
    """An application's answer for one job of a batch."""

    model_config = ConfigDict(extra="ignore")

    status: int = 200
    body: JsonValue = None
    retry_after: float | str | None = None


_ITEMS = TypeAdapter(list[_Item])


class _Refusal(Exception):
    """The outcome of every job in a request."""

    def __init__(self, outcome: Outcome) -> None:
        self.outcome = outcome


def _escaped(text: str) -> str:
    return text if text.isascii() and text.isalnum() else quote(text, ":")


def _content_type(delivery: Delivery) -> str:
    if (given := delivery.content_type) and given.isascii() and given.isprintable():
        return given
    data = None if given else delivery.data()
    is_text = isinstance(data, str) and data.encode() == delivery.body
    return (
        "text/plain" if is_text else "application/octet-stream" if given or isinstance(data, bytes) else JSON
    )


def _seconds(retry_after: float | str) -> float | None:
    try:
        seconds = float(retry_after)
    except ValueError:
        try:
            seconds = parsedate_to_datetime(str(retry_after)).timestamp() - time.time()
        except (ValueError, OverflowError):
            return None
    return min(LONGEST_DELAY, max(SHORTEST_DELAY, seconds))


def _failure(status: int, said: str, retry_after: float | str | None) -> Outcome:
    if (
        status == HTTPStatus.TOO_MANY_REQUESTS
        and retry_after is not None
        and (seconds := _seconds(retry_after))
    ):
        return Postponed(round(1000 * seconds))
    passing = status >= 500 or status in (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS)
    said = said.strip()[:REASON_LENGTH]
    return Failed(f"HTTP {status}{f': {said}' if said else ''}", retry=passing)


class HttpHandler(Handler):
    def __init__(self, url: str, manual_ack: bool = False) -> None:
        self.available = False
        self._address = url
        self._acks = Acks() if manual_ack else None
        self._has_complained = False

    async def open(self) -> None:
        try:
            self._url = URL(self._address.strip())
            if self._url.scheme not in ("http", "https") or not self._url.host:
                raise ValueError
        except ValueError:
            raise BadHandler("the handler's URL must be like http://localhost:8080/jobs") from None
        # Under the 5 s for which Node and uvicorn keep a connection, so that they never close one first.
        connector = aiohttp.TCPConnector(limit=0, keepalive_timeout=1.5)
        timeout = aiohttp.ClientTimeout(total=None, sock_connect=5)
        self._session = aiohttp.ClientSession(
            connector=connector,
            timeout=timeout,
            cookie_jar=aiohttp.DummyCookieJar(),
            skip_auto_headers=("Accept", "Accept-Encoding", "User-Agent"),
        )
        if self._acks:
            await self._acks.open()

    async def close(self) -> None:
        await self._session.close()
        if self._acks:
            await self._acks.close()

    async def recover(self) -> None:
        try:
            _, writer = await asyncio.wait_for(asyncio.open_connection(self._url.host, self._url.port), 1)
        except OSError:
            if not self._has_complained:
                log.info("waiting for the application at %s:%s", self._url.host, self._url.port)
            self._has_complained = True
            await asyncio.sleep(0.05)
        else:
            writer.close()
            self.available, self._has_complained = True, False

    async def _post(self, body: bytes, headers: dict[str, str]) -> tuple[int, bytes]:
        """A success's status and body."""
        try:
            async with self._session.post(
                self._url, data=body, headers=headers, allow_redirects=False
            ) as response:
                answer = bytearray()
                while len(answer) <= MAX_PAYLOAD_BYTES and not response.content.at_eof():
                    answer += await response.content.readany()
        except aiohttp.ClientSSLError as error:
            raise _Refusal(Failed(f"TLS with the application failed: {error.os_error}")) from None
        except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError):
            self.available = False
            raise _Refusal(HandedBack()) from None  # the application has not seen it
        except aiohttp.ClientError as error:
            raise _Refusal(Failed(f"the application did not answer: {type(error).__name__}")) from None
        if not 200 <= response.status < 300:
            said = answer[: 4 * REASON_LENGTH].decode(errors="replace")
            raise _Refusal(_failure(response.status, said, response.headers.get("Retry-After")))
        if len(answer) > MAX_PAYLOAD_BYTES:
            raise _Refusal(Failed("the application's answer is larger than 16 MiB", retry=False))
        return response.status, bytes(answer)

    async def run(self, attempt: Attempt) -> Outcome:
        delivery = attempt.delivery
        headers = {_HEADERS[name]: _escaped(text) for name, text in facts_of(delivery).items()}
        headers["Content-Type"] = _content_type(delivery)
        headers.update(current_trace.get())
        try:
            if self._acks is None:
                return completed_with_output((await self._post(body_of(delivery), headers))[1])
            with self._acks.expecting(attempt) as (ack_headers, acknowledged):
                try:
                    status, answer = await self._post(body_of(delivery), headers | ack_headers)
                    if status != HTTPStatus.ACCEPTED and not acknowledged.done():
                        return completed_with_output(answer)
                except _Refusal:
                    if not acknowledged.done():  # an ack that was taken counts, whatever follows
                        raise
                return await acknowledged
        except _Refusal as refusal:
            return refusal.outcome

    async def run_batch(self, attempts: Sequence[Attempt]) -> list[Outcome]:
        outcomes: dict[Attempt, Outcome] = {}
        jobs = {}
        for attempt in attempts:
            delivery = attempt.delivery
            try:
                jobs[attempt] = {
                    **facts_of(delivery),
                    "attempt": delivery.attempt,
                    "data": as_json_value(delivery.data()),
                }
            except (ValueError, RecursionError) as error:
                outcomes[attempt] = Failed(f"the job's data is not valid JSON: {error}", retry=False)
        if jobs:
            outcomes.update(zip(jobs, await self._post_batch(list(jobs.values())), strict=True))
        return [outcomes[attempt] for attempt in attempts]

    async def _post_batch(self, jobs: Sequence[object]) -> list[Outcome]:
        try:
            _, answer = await self._post(json.dumps(jobs).encode(), {"Content-Type": JSON})
            items = _ITEMS.validate_json(answer) if answer.strip() else [_Item()] * len(jobs)
        except _Refusal as refusal:
            return [refusal.outcome] * len(jobs)
        except ValidationError as error:
            return [Failed(explain(error, "the application's answer")[:REASON_LENGTH])] * len(jobs)
        if len(items) != len(jobs):
            return [Failed(f"the application answered {len(jobs)} jobs with {len(items)} items")] * len(jobs)
        return [
            completed(item.body)
            if 200 <= item.status < 300
            else _failure(item.status, str(item.body or ""), item.retry_after)
            for item in items
        ]
