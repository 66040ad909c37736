"""The calls that handlers make to the backend, through outages.

A call whose answer the handler needs waits. Progress and log lines do not hold the handler up: they are kept,
and stored when the backend is back.
"""

import asyncio
import logging
import time
from collections import deque
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

from oxherd_backends.backend import Backend
from oxherd_backends.contract.consuming import Children, Delivery, JobCalls
from oxherd_backends.contract.errors import (
    BackendError,
    HeldUp,
    NotConnected,
    OutOfMemory,
    PublishingBlocked,
    Unavailable,
    Unreachable,
)
from oxherd_backends.contract.jobs import Flow, JobRef, NewJob
from oxherd_backends.contract.parts import FlowPublisher
from oxherd_backends.reliability.outage import Outage

log = logging.getLogger(__name__)
T = TypeVar("T")

# While the worker's own calls succeed, a handler's call is given up after this long. A full server is emptied
# only by jobs that end, so they must not all wait for it.
PATIENCE_SECONDS, REPORT_PATIENCE_SECONDS = 15, 8
ORDINARY_CALL_SECONDS = 1
MOST_UNSENT_LINES = 1000


@dataclass
class _Unsent:
    progress: bytes | None = None
    lines: deque[str] = field(default_factory=lambda: deque(maxlen=MOST_UNSENT_LINES))
    sending: asyncio.Task[None] = field(init=False)


class PatientCalls:
    def __init__(
        self, consumers: Mapping[str, JobCalls], backend: Backend, is_connected: Callable[[], bool]
    ) -> None:
        self.unsent: dict[Delivery, _Unsent] = {}
        self._consumers = consumers
        self._publisher = backend
        # BullMQ adds all of a call's jobs or none, and drops a repeated id. A broker may do neither.
        self._adds_atomically = backend.offers(FlowPublisher)
        self._accepts_until = 0.0
        self._is_connected = is_connected
        self._outage = Outage("a job is waiting for the backend", "the jobs' calls are answered again")
        self._calls: dict[object, float] = {}  # when each call that is under way began, oldest first
        self._waited = self._counted_until = 0.0

    def seconds_waited(self) -> float:
        """The total time in which any handler has been waiting for the backend for unusually long."""
        now = time.monotonic()
        if (began := next(iter(self._calls.values()), now)) < now - ORDINARY_CALL_SECONDS:
            self._waited += now - max(began, self._counted_until)
            self._counted_until = now
        return self._waited

    async def _timed(self, call: Awaitable[T]) -> T:
        self._calls[this_call := object()] = time.monotonic()
        try:
            return await call
        finally:
            self.seconds_waited()
            del self._calls[this_call]

    def _outlast(
        self, call: Callable[[], Awaitable[T]], patience: float, may_repeat: Callable[[BackendError], bool]
    ) -> Awaitable[T]:
        give_up_at: float | None = None

        def may_pass(error: BackendError) -> bool:
            nonlocal give_up_at
            if give_up_at is None or isinstance(error, HeldUp) or not self._is_connected():
                give_up_at = time.monotonic() + patience
            is_outage = isinstance(error, Unavailable | PublishingBlocked)
            return is_outage and may_repeat(error) and time.monotonic() < give_up_at

        return self._outage.outlast(call, may_pass)

    async def _wait_for(self, call: Callable[[], Awaitable[T]], *, is_idempotent: bool = True) -> T:
        def may_repeat(error: BackendError) -> bool:
            return is_idempotent or isinstance(error, NotConnected) or not isinstance(error, Unreachable)

        return await self._timed(self._outlast(call, PATIENCE_SECONDS, may_repeat))

    async def replace_data(self, delivery: Delivery, data: bytes) -> None:
        await self._wait_for(lambda: self._consumers[delivery.queue].replace_data(delivery, data))

    async def children(self, delivery: Delivery) -> Children:
        return await self._wait_for(lambda: self._consumers[delivery.queue].children(delivery))

    async def publish(self, queue: str, jobs: Sequence[NewJob]) -> list[str]:
        if len(jobs) > 1 and not self._adds_atomically:
            return await self._publish_once(queue, jobs)
        have_ids = self._adds_atomically and all(job.options.job_id for job in jobs)
        return await self._wait_for(lambda: self._publisher.publish(queue, jobs), is_idempotent=have_ids)

    async def _publish_once(self, queue: str, jobs: Sequence[NewJob]) -> list[str]:
        """Wait until the broker takes jobs, since a send that fails halfway cannot be repeated."""
        if time.monotonic() > self._accepts_until:
            await self._wait_for(self._check_acceptance)
        try:
            return await self._timed(self._publisher.publish(queue, jobs))
        except BackendError as error:
            error.may_be_partial, self._accepts_until = True, 0
            raise

    async def _check_acceptance(self) -> None:
        if blocked := (await self._publisher.describe()).blocked:
            raise PublishingBlocked(blocked)
        self._accepts_until = time.monotonic() + ORDINARY_CALL_SECONDS

    async def publish_flow(self, flow: Flow, parent: JobRef | None = None) -> str:
        return await self._wait_for(lambda: self._publisher.publish_flow(flow, parent), is_idempotent=False)

    async def report_progress(self, delivery: Delivery, progress: bytes) -> None:
        consumer = self._consumers[delivery.queue]
        if unsent := await self._report(delivery, lambda: consumer.report_progress(delivery, progress)):
            unsent.progress = progress

    async def append_log(self, delivery: Delivery, line: str) -> None:
        consumer = self._consumers[delivery.queue]
        if unsent := await self._report(delivery, lambda: consumer.append_log(delivery, line)):
            unsent.lines.append(line)

    async def _report(self, delivery: Delivery, call: Callable[[], Awaitable[None]]) -> _Unsent | None:
        """Make the call, or else return where to keep it."""
        if delivery not in self.unsent:
            try:
                await self._timed(call())
                return None
            except OutOfMemory:
                return None
            except Unavailable:
                pass
        if (unsent := self.unsent.get(delivery)) is None:
            unsent = self.unsent[delivery] = _Unsent()
            unsent.sending = asyncio.create_task(self._send_later(delivery, unsent))
        return unsent

    async def _send_later(self, delivery: Delivery, unsent: _Unsent) -> None:
        consumer = self._consumers[delivery.queue]

        async def send() -> None:
            while unsent.lines or unsent.progress:
                if unsent.lines:
                    await consumer.append_log(delivery, unsent.lines[0])
                    unsent.lines.popleft()
                elif progress := unsent.progress:
                    await consumer.report_progress(delivery, progress)
                    unsent.progress = None if unsent.progress is progress else unsent.progress

        try:
            await self._outlast(
                send, REPORT_PATIENCE_SECONDS, lambda error: not isinstance(error, OutOfMemory)
            )
        except BackendError as error:
            log.warning("cannot store the job's progress or log: %s", error)
        finally:
            del self.unsent[delivery]

    async def flush(self, delivery: Delivery) -> None:
        """Call it before the job is settled, which may remove it."""
        if unsent := self.unsent.get(delivery):
            await asyncio.wait([unsent.sending])

    def close(self) -> None:
        for unsent in self.unsent.values():
            unsent.sending.cancel()
