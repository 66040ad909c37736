"""Workers that run one job and then stop, for a pod that is made for that job."""

import asyncio
import logging
from collections.abc import Coroutine
from typing import Any

from oxherd.handlers.attempt import Attempt
from oxherd.handlers.base import Handler
from oxherd.runtime import fencing
from oxherd.runtime.worker import Worker, WorkerOptions
from oxherd_backends.backend import Backend
from oxherd_backends.contract.consuming import Delivery, Failed
from oxherd_backends.contract.errors import InvalidSettings
from oxherd_backends.contract.parts import Handover

log = logging.getLogger(__name__)

IDLE_SECONDS = 15.0
LOOK_SECONDS = 0.25


class OneJobWorker(Worker):
    """Takes the next job from the queue."""

    def __init__(self, backend: Backend, handler: Handler, options: WorkerOptions) -> None:
        if len(options.queues) > 1 and not backend.offers(Handover):
            # It would be sent a message of each queue, and handing one back can use up a delivery.
            raise InvalidSettings(f"{backend.name} cannot give a worker one job from several queues")
        super().__init__(backend, handler, options)
        self._attempt: Attempt | None = None

    def is_ready(self) -> bool:
        return self._attempt is not None

    def set_paused(self, paused: bool) -> None:
        super().set_paused(paused or self._attempt is not None)

    def _upkeep(self) -> list[Coroutine[Any, Any, None]]:
        return [*super()._upkeep(), self._stop_when_done()]

    def _start(self, delivery: Delivery) -> None:
        # Pause before the job can end, or a broker would answer its settling with another message. Stopping
        # would tell the handler to wind up, and a broker's consumer to give up a job on its last chance.
        self._limiter.paused = True
        self._limiter.review()
        self.options.write_termination_log("")  # from here on, a crash may be the job's doing
        super()._start(delivery)
        [self._attempt] = self.attempts
        log.info("took a job", extra={"queue": delivery.queue, "job_id": delivery.id})

    async def _stop_when_done(self) -> None:
        await self._wait_for_a_job()
        # The task goes on after settling, for as long as a thread that was given up on does.
        while (attempt := self._attempt) and not (attempt.settled or attempt.task.done()):
            await asyncio.wait([attempt.task], timeout=LOOK_SECONDS)
        if not self._stopping.is_set():
            self.stop()

    async def _wait_for_a_job(self) -> None:
        """Time counts only while a job could come: an application may take minutes to load its model."""
        idle = 0.0
        while not self._attempt:
            if idle >= IDLE_SECONDS:
                log.info("no job came")
                return
            await asyncio.sleep(LOOK_SECONDS / 5)
            if self.is_connected() and self._handler.breaker.available:
                idle += LOOK_SECONDS / 5


class ClaimedJobWorker(OneJobWorker):
    """Takes over a job that was claimed for it. `run` raises `JobLost` if that claim has ended."""

    def __init__(self, backend: Backend, handler: Handler, options: WorkerOptions) -> None:
        super().__init__(backend, handler, options)
        assert options.ticket
        self._ticket = options.ticket
        self._has_started = asyncio.Event()

    def _upkeep(self) -> list[Coroutine[Any, Any, None]]:
        # No stalled check: after an outage it could take a job from a pod that has yet to renew its claim.
        return [self._heartbeat(), self._limiter.keep_handler_available(), self._stop_when_done()]

    async def _wait_for_a_job(self) -> None:
        await self._has_started.wait()

    async def _take_over(self, queue: str) -> tuple[Delivery, Failed | None]:
        """Only once the application listens, so that one that never does spends no attempt."""
        while not self._handler.breaker.available:  # noqa: ASYNC110
            await asyncio.sleep(LOOK_SECONDS / 25)
        return await self._ticket.take_over(self.backend, self.consumers[queue])

    async def _fetch(self, queue: str) -> None:
        taking = asyncio.create_task(self._take_over(queue))
        stopping = asyncio.create_task(self._stopping.wait())
        await asyncio.wait([taking, stopping], return_when=asyncio.FIRST_COMPLETED)
        stopping.cancel()
        if taking.cancel():
            return
        delivery, cancellation = taking.result()
        if witness := self._ticket.witness:
            fencing.watch_for_isolation(witness, lambda: self.renewed_at, fencing.end_process)
        self._start(delivery)
        if cancellation and self._attempt:
            self._attempt.interruption = cancellation
        self._has_started.set()
