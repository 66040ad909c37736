"""Requests to a web application that may be down, or may be brought down by one job."""

import asyncio
import logging
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from http import HTTPStatus
from typing import Any

import aiohttp
from yarl import URL

from oxherd.handlers.attempt import Attempt
from oxherd.handlers.base import BatchBroken, JobKey, key_of
from oxherd.handlers.breaker import Breaker
from oxherd.handlers.output import as_reason
from oxherd.handlers.suspects import Request, SuspectTracker
from oxherd_backends.connections.tls import system_context
from oxherd_backends.contract.consuming import Failed, HandedBack, Outcome, Postponed
from oxherd_backends.contract.payloads import MAX_PAYLOAD_BYTES

log = logging.getLogger(__name__)

REASON_LENGTH = 1000
GATEWAY_ERRORS = (HTTPStatus.BAD_GATEWAY, HTTPStatus.SERVICE_UNAVAILABLE, HTTPStatus.GATEWAY_TIMEOUT)
FAULTS_OF_AN_OUTAGE = 3
LONGEST_POSTPONEMENT = 30
# A crash breaks the application's connections one after another, within about this time.
CRASH_SECONDS = 0.1
CHECK_SECONDS = 2


@dataclass(slots=True)
class Answer:
    status: int
    body: bytes
    retry_after: str | None
    hands_back: bool = False

    @property
    def text(self) -> str:
        return as_reason(self.body[: 4 * REASON_LENGTH])


class _Unreachable(Exception):
    """The request was not sent."""


class _Fault(Exception):
    """The request may or may not have reached the application's own code."""


class _CancelledBeforeSending(asyncio.CancelledError):
    pass


class _Connector(aiohttp.TCPConnector):
    """A job's timeout may pass while a connection is still being made, and the job is not to blame."""

    async def connect(self, *arguments: Any, **options: Any) -> aiohttp.connector.Connection:
        try:
            return await super().connect(*arguments, **options)
        except asyncio.CancelledError:
            raise _CancelledBeforeSending from None


def describe_status(status: int, said: str) -> str:
    said = said.strip()[:REASON_LENGTH]
    return f"HTTP {status}{f': {said}' if said else ''}"


def _describe(error: Exception) -> str:
    """Describe the error without aiohttp's message, which may hold the URL and so a token."""
    if isinstance(error, aiohttp.ServerDisconnectedError):
        return "it closed the connection"
    if isinstance(error, aiohttp.ClientResponseError):
        return "what it sent is not HTTP"
    if isinstance(error, aiohttp.ClientPayloadError):
        return "its answer broke off"
    if isinstance(error, TimeoutError):
        return "timed out"
    if isinstance(error, OSError) and error.errno:
        is_system_error = type(error).__module__ not in ("ssl", "socket") and "SSL" not in str(error)
        return os.strerror(error.errno) if is_system_error else str(error.strerror)
    return type(error).__name__


def open_session(url: URL) -> aiohttp.ClientSession:
    tls = system_context() if url.scheme == "https" else True
    # Under the 5 s for which Node and uvicorn keep a connection, so that they never close one first.
    connector = _Connector(limit=0, keepalive_timeout=1.5, ssl=tls)
    return aiohttp.ClientSession(
        connector=connector,
        timeout=aiohttp.ClientTimeout(total=None, sock_connect=5),
        cookie_jar=aiohttp.DummyCookieJar(),
        skip_auto_headers=("Accept", "Accept-Encoding", "User-Agent"),
    )


class Application:
    def __init__(self, url: URL, session: aiohttp.ClientSession, breaker: Breaker) -> None:
        self.suspects = SuspectTracker()
        self._url = url
        self._place = f"{url.host}:{url.port}"
        self._session = session
        self._breaker = breaker
        self._faults_in_a_row = 0
        self._requests = 0
        self._has_logged_wait = False

    async def accepts_connections(self) -> bool:
        try:
            _, writer = await asyncio.wait_for(asyncio.open_connection(self._url.host, self._url.port), 1)
        except OSError as error:
            if not self._has_logged_wait:
                log.info("waiting for the application at %s: %s", self._place, _describe(error))
            self._has_logged_wait = True
            return False
        writer.close()
        self._has_logged_wait = False
        return True

    async def post(
        self, attempts: Sequence[Attempt], body: bytes, headers: Mapping[str, str]
    ) -> Answer | Outcome:
        """The application's answer or, if it gave none, the outcome of every job in the request."""
        if not self._breaker.available:
            return HandedBack()
        job = key_of(attempts[0].delivery) if len(attempts) == 1 else None
        try:
            return await self._post(job, body, headers)
        except _CancelledBeforeSending:
            if not attempts[0].has_timed_out():
                raise
            self.suspects.unreachable()
            self._breaker.trip(f"{self._place} took no request within the job's timeout")
            return HandedBack()

    async def _post(self, job: JobKey | None, body: bytes, headers: Mapping[str, str]) -> Answer | Outcome:
        self._requests += 1
        try:
            suspect = self.suspects.get(job)
            is_due = suspect is not None and self.suspects.is_due_for_test(suspect)
            is_test = is_due and (self.suspects.is_healthy or await self._answers_without_a_job())
            request = self.suspects.begin(job, is_test)
            try:
                answer = await self._send("POST", body, headers)
            except _Unreachable as error:
                self.suspects.unreachable()
                self._breaker.trip(str(error))
                return HandedBack()
            except _Fault as fault:
                return await self._after_fault(request, str(fault))
            self.suspects.answered(request)
            self._note_that_it_works()
            return answer
        finally:
            self._requests -= 1

    def _note_that_it_works(self) -> None:
        self._faults_in_a_row = 0
        self._breaker.reset()

    async def _after_fault(self, request: Request, cause: str) -> Outcome:
        self.suspects.faulted(request)
        if request.is_test and self._requests > 1:
            await asyncio.sleep(CRASH_SECONDS)
        if self.suspects.is_guilty(request):
            self._note_that_it_works()
            return Failed(cause)
        self._faults_in_a_row += 1
        if self._faults_in_a_row >= FAULTS_OF_AN_OUTAGE:
            self._breaker.trip(cause)
        if (suspect := self.suspects.get(request.job)) is None:
            return BatchBroken()
        if suspect.faults_in_a_row == 1 and not request.is_test:
            return HandedBack()  # it keeps its place in the queue
        # Postpone the job. If it were handed back it would be the next probe too, and a job that crashes
        # the application would block all others.
        seconds = min(LONGEST_POSTPONEMENT, 2 * self._breaker.pause * suspect.faults_in_a_row)
        return Postponed(round(1000 * seconds), is_optional=True)

    async def _answers_without_a_job(self) -> bool:
        """Send a HEAD request as a health check. Any status but 502, 503 and 504 passes, even 405."""
        check = asyncio.create_task(self._send("HEAD", None, {"Connection": "close"}))
        try:
            await asyncio.wait([check], timeout=CHECK_SECONDS)
        except asyncio.CancelledError:
            raise _CancelledBeforeSending from None
        finally:
            check.cancel()
        return check.done() and check.exception() is None

    async def _send(self, method: str, body: bytes | None, headers: Mapping[str, str]) -> Answer:
        try:
            async with self._session.request(
                method, self._url, data=body, headers=headers, allow_redirects=False
            ) as response:
                content = bytearray()
                while len(content) <= MAX_PAYLOAD_BYTES and not response.content.at_eof():
                    content += await response.content.readany()
        except aiohttp.ClientSSLError as error:
            raise _Unreachable(f"TLS with {self._place} failed: {error.os_error}") from None
        except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError) as error:
            cause = _describe(getattr(error, "os_error", error))
            raise _Unreachable(f"cannot connect to {self._place}: {cause}") from None
        except aiohttp.ClientError as error:
            raise _Fault(f"the application did not answer: {_describe(error)}") from None
        hands_back = response.headers.get("Oxherd-Hand-Back", "").lower() == "true"
        answer = Answer(response.status, bytes(content), response.headers.get("Retry-After"), hands_back)
        if answer.status in GATEWAY_ERRORS and not hands_back:
            raise _Fault(describe_status(answer.status, answer.text))
        return answer
