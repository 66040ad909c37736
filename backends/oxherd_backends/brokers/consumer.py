"""Taking and settling a broker's messages, through outages.

One task receives while this worker has room, so it holds no more messages than it can run.
"""

import asyncio
import contextlib
import logging
import random
import time
from collections import deque
from collections.abc import Awaitable, Callable, Sequence
from typing import NoReturn, cast

from oxherd_backends.brokers.broker import Broker, Message, Queue, Received
from oxherd_backends.brokers.messages import BrokerJob
from oxherd_backends.clock import now_ms
from oxherd_backends.consuming import Children, Completed, Delivery, Failed, HandedBack, Outcome, Postponed
from oxherd_backends.errors import BackendError, InvalidSettings, Unavailable, Unsupported

log = logging.getLogger(__name__)

FIRST_RETRY, LONGEST_RETRY = 1.0, 20.0
LAST_RECEIVE_SECONDS, CLOSE_SECONDS = 6, 2


class BrokerConsumer:
    def __init__(
        self, backend: str, broker: Broker, queue: Queue, prefetch: int, longest_delay_ms: int
    ) -> None:
        self.connected = False
        self._backend = backend
        self._broker = broker
        self._queue = queue
        self._prefetch = prefetch
        self._longest_delay_ms = longest_delay_ms
        self._inbox = broker.inbox(queue, prefetch)
        self._ready: deque[BrokerJob] = deque()
        self._held: dict[BrokerJob, float] = {}  # with when each was received
        self._arrived = asyncio.Event()
        self._room = asyncio.Event()
        self._stopping = asyncio.Event()
        self._stopped_at = 0.0
        self._inbox_stopped = asyncio.Event()
        self._emptied = asyncio.Event()
        self._problem: str | None = None

    async def maintain(self) -> None:
        tasks = [asyncio.create_task(work) for work in (self._receive(), self._extend(), self._stop_inbox())]
        try:
            await asyncio.gather(*tasks)
        finally:
            for task in tasks:
                task.cancel()

    async def _receive(self) -> None:
        pause = FIRST_RETRY
        while not self._stopping.is_set():
            if (room := self._prefetch - len(self._held)) <= 0:
                self._room.clear()
                await self._room.wait()
                continue
            try:
                if not self.connected and not self._problem:  # a first receive may take seconds to say so
                    await self._broker.describe()
                    self.connected = True
                received = await self._inbox.receive(room)
            except InvalidSettings:
                raise
            except BackendError as error:
                self._note_failure(error)
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(self._stopping.wait(), pause * random.uniform(0.8, 1))
                pause = min(2 * pause, LONGEST_RETRY)
                continue
            if self._problem:
                log.info("the backend answers again")
            self.connected, self._problem, pause = True, None, FIRST_RETRY
            self._admit(received)
        # Those that were on their way would else spend an attempt when the inbox closes.
        await self._inbox_stopped.wait()
        self._admit(self._inbox.unread())
        unstarted, self._ready = self._ready, deque()
        await asyncio.gather(
            *(self.settle(job, HandedBack(), take_next=False) for job in unstarted), return_exceptions=True
        )
        self._emptied.set()

    def _admit(self, received: Sequence[Received]) -> None:
        now, received_at = now_ms(), time.monotonic()
        for each in received:
            job = BrokerJob.of(self._queue.name, each, now)
            if self._queue.is_ours and job.attempt > self._queue.retry_limit + 1:
                job.refusal = f"it was delivered {job.attempt - 1} times, and no worker settled it"
            self._held[job] = received_at
            self._ready.append(job)
        self._arrived.set()

    async def _stop_inbox(self) -> None:
        await self._stopping.wait()
        with contextlib.suppress(BackendError):
            await self._inbox.stop()
        self._inbox_stopped.set()

    async def _extend(self) -> None:
        period = self._queue.visibility_ms / 4000
        while True:
            await asyncio.sleep(period)
            cutoff = time.monotonic() - period
            if slow := [job.received for job, since in self._held.items() if since < cutoff]:
                try:
                    await self._inbox.extend(slow)
                except BackendError as error:
                    log.warning("cannot extend the visibility of running jobs: %s", error)

    async def wait(self) -> None:
        while not (self._ready or self._stopping.is_set()):
            self._arrived.clear()
            await self._arrived.wait()

    async def poll(self) -> Delivery | None:
        return self._ready.popleft() if self._ready else None

    async def decline(self) -> None:
        """The broker gives other workers what this one does not ask for."""

    async def settle(self, delivery: Delivery, outcome: Outcome, *, take_next: bool) -> Delivery | None:
        job, inbox = cast(BrokerJob, delivery), self._inbox
        try:
            if type(outcome) is Completed:
                await self._persist(lambda: inbox.ack(job.received))
            elif isinstance(outcome, Failed):
                is_last = self._queue.is_ours and job.attempt > self._queue.retry_limit
                if is_last or not outcome.retry:
                    await self._persist(lambda: inbox.dead_letter(job.received, outcome.reason))
                else:
                    await self._again(job, job.attempt, self._queue.retry_delay_ms)
            else:
                await self._again(
                    job, job.attempt - 1, outcome.delay_ms if isinstance(outcome, Postponed) else 0
                )
        finally:
            del self._held[job]
            self._room.set()
        return self._ready.popleft() if take_next and self._ready else None

    async def _again(self, job: BrokerJob, attempts_spent: int, delay_ms: int) -> None:
        """A release is plainer, but it spends an attempt, and not every broker can delay one."""
        inbox = self._inbox
        is_free = attempts_spent < job.attempt
        if inbox.takes_copies and (is_free or delay_ms) and delay_ms <= self._longest_delay_ms:
            copy: Message = job.copy(attempts_spent, delay_ms)
            try:
                await self._persist(lambda: self._broker.send(self._queue, [copy]))
            except BackendError as error:
                log.warning("releasing the job, whose copy was refused: %s", error)
            else:
                await self._persist(lambda: inbox.ack(job.received))
                return
        await self._persist(lambda: inbox.release(job.received, delay_ms))

    async def _persist(self, step: Callable[[], Awaitable[object]]) -> None:
        while True:
            try:
                await step()
                return
            except Unavailable as error:
                self._note_failure(error)
                await asyncio.sleep(FIRST_RETRY)

    def _note_failure(self, error: BackendError) -> None:
        self.connected = False
        if self._problem != str(error):
            self._problem = str(error)
            log.warning("waiting for the backend: %s", error, extra={"reason": error.reason})

    def stop(self) -> None:
        self._stopped_at = self._stopped_at or time.monotonic()
        for event in (self._stopping, self._arrived, self._room):
            event.set()

    async def close(self) -> None:
        # A receive that is abandoned may still be given messages, which would spend their attempts.
        patience = self._stopped_at + LAST_RECEIVE_SECONDS - time.monotonic() if self.connected else 0
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self._emptied.wait(), max(0.5, patience))
        with contextlib.suppress(BackendError, TimeoutError):
            await asyncio.wait_for(self._inbox.close(), CLOSE_SECONDS)

    async def report_progress(self, delivery: Delivery, progress: bytes) -> None:
        log.info("progress: %s", progress.decode())

    async def append_log(self, delivery: Delivery, line: str) -> None:
        log.info("%s", line)

    async def replace_data(self, delivery: Delivery, data: bytes) -> NoReturn:
        raise Unsupported(f"{self._backend} cannot change a job's data")

    async def children(self, delivery: Delivery) -> Children:
        raise Unsupported(f"{self._backend} has no flows")
