"""A worker's view of a broker's queue.

The connection, and all that keeps a claim alive, is in a thread: extensions, heartbeats and the membership of
a group. A handler that blocks the worker's event loop therefore keeps its job.
"""

import asyncio
import logging
from collections.abc import Callable
from typing import NoReturn, cast

from oxherd_backends.brokers.engine.intake import Intake
from oxherd_backends.brokers.engine.messages import BrokerJob
from oxherd_backends.contract.consuming import Children, Delivery, Failed, Outcome
from oxherd_backends.contract.errors import Unsupported
from oxherd_backends.helpers.loop_thread import LoopThread, post

log = logging.getLogger(__name__)


class BrokerConsumer:
    def __init__(self, backend: str, intake: Intake, thread: LoopThread) -> None:
        self.on_lost: Callable[[Delivery, str], None] = lambda *_: None
        self.on_cancelled: Callable[[Delivery, Failed], None] = lambda *_: None
        self._backend = backend
        self._intake = intake
        self._thread = thread
        self._arrived = asyncio.Event()
        self._capacity = intake.capacity
        self._is_stopping = False
        loop = asyncio.get_running_loop()
        intake.on_arrival = lambda: post(loop, self._arrived.set)
        intake.on_lost = lambda job, reason: post(loop, self.on_lost, job, reason)
        intake.on_cancelled = lambda job, outcome: post(loop, self.on_cancelled, job, outcome)

    @property
    def connected(self) -> bool:
        return self._intake.is_connected()

    def note_renewal(self) -> None:
        """Nothing to do: no other connection can extend a message."""

    async def maintain(self) -> None:
        await self._thread.run(self._intake.maintain())

    async def wait(self) -> None:
        while not (self._intake.has_jobs() or self._is_stopping):
            self._arrived.clear()
            await self._arrived.wait()

    async def poll(self) -> Delivery | None:
        return self._intake.take()

    async def decline(self) -> None:
        """Nothing to do: the broker gives other workers the messages that this one does not request."""

    def set_capacity(self, jobs: int) -> None:
        if jobs != self._capacity:
            self._capacity = jobs
            self._thread.post(self._intake.set_capacity, jobs)

    async def begin_alone(self, delivery: Delivery) -> None:
        await self._thread.run(self._intake.begin_alone(cast(BrokerJob, delivery)))

    async def settle(self, delivery: Delivery, outcome: Outcome, *, take_next: bool) -> Delivery | None:
        await self._thread.run(self._intake.settle(cast(BrokerJob, delivery), outcome))
        return self._intake.take() if take_next else None

    def stop(self) -> None:
        self._is_stopping = True
        self._arrived.set()
        self._thread.post(self._intake.stop)

    async def close(self) -> None:
        await self._thread.run(self._intake.close())

    async def report_progress(self, delivery: Delivery, progress: bytes) -> None:
        log.info("progress: %s", progress.decode())

    async def append_log(self, delivery: Delivery, line: str) -> None:
        log.info("%s", line)

    async def replace_data(self, delivery: Delivery, data: bytes) -> NoReturn:
        raise Unsupported(f"{self._backend} cannot change a job's data")

    async def children(self, delivery: Delivery) -> Children:
        raise Unsupported(f"{self._backend} has no flows")
