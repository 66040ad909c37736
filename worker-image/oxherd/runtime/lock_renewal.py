"""Keeps BullMQ's locks from a thread and a connection of its own. A broker's consumer keeps its own claims.

A handler that blocks the event loop therefore keeps its job. The connection is opened soon after start-up,
since the server may be at its connection limit later. If it fails, the worker's own connection is used.
"""

import asyncio
import contextlib
import logging
import time
from collections.abc import Iterator, Mapping, Sequence

from oxherd.runtime.worker import Worker
from oxherd_backends.backend import Backend
from oxherd_backends.contract.consuming import Delivery, Failed
from oxherd_backends.contract.errors import BackendError
from oxherd_backends.contract.parts import Handover
from oxherd_backends.contract.settings import ServerSettings
from oxherd_backends.helpers.loop_thread import LoopThread, post
from oxherd_backends.registry import open_backend
from oxherd_backends.reliability.claims import LOCK, ClaimKeeper, Setback, renew_locks

log = logging.getLogger(__name__)

FIRST_SECONDS, IDLE_CHECK_SECONDS, STOP_SECONDS = 0.25, 20, 0.3


class LockRenewer:
    def __init__(self, worker: Worker, backend: Backend, thread: LoopThread) -> None:
        """`backend` is the thread's own."""
        self._worker = worker
        self._backend = backend
        self._thread = thread
        self._worker_loop = asyncio.get_running_loop()
        self._is_stopping = self._has_warned = False
        self._keeper = ClaimKeeper(LOCK, self._held, self._renew, self._end, self._end)
        self._fallback = ClaimKeeper(LOCK, self._held_if_failing, self._renew_by_worker, self._end, self._end)
        worker.can_renew = lambda: not self._fallback.is_cut_off

    def note_stopping(self) -> None:
        """Record on the running jobs that the worker was told to stop, so that a later kill does not count
        against them.

        A signal handler may call this.
        """
        # A worker that fails its liveness probe is stopped because of its jobs, so that stop does count.
        if self._worker.is_live():
            self._is_stopping = True
            self._thread.post(self._keeper.hurry)

    async def run(self) -> None:
        await asyncio.gather(self._thread.run(self._run_in_thread()), self._fallback.keep())

    async def _run_in_thread(self) -> None:
        try:
            await asyncio.gather(self._keeper.keep(), self._stay_connected())
        finally:
            await self._backend.close()

    async def _stay_connected(self) -> None:
        await asyncio.sleep(FIRST_SECONDS)  # do not slow down the start of the first job
        while True:
            pause = LOCK.check_every
            with contextlib.suppress(BackendError, OSError):  # a renewal reports it
                if self._worker.is_connected():
                    await self._backend.handover.hold(next(iter(self._worker.consumers)), [])
                    pause = IDLE_CHECK_SECONDS
            await asyncio.sleep(pause)

    def _held(self) -> Mapping[Delivery, float]:
        attempts = [each for each in self._worker.attempts.copy() if not (each.settled or each.lost)]
        for attempt in attempts if self._is_stopping else ():
            attempt.delivery.note_worker_stopping()
        return {attempt.delivery: attempt.started for attempt in attempts}

    def _held_if_failing(self) -> Mapping[Delivery, float]:
        return self._held() if self._keeper.problem else {}

    async def _renew(self, deliveries: Sequence[Delivery]) -> Mapping[Delivery, Setback]:
        setbacks = await self._renew_over(self._backend, deliveries)
        if self._has_warned and len(setbacks) < len(deliveries):
            self._has_warned = False
            log.info("locks are renewed over their own connection again")
        return setbacks

    async def _renew_by_worker(self, deliveries: Sequence[Delivery]) -> Mapping[Delivery, Setback]:
        # The thread's first failure may be an outage, which is over if the worker's connection succeeds.
        has_lasted = self._fallback.renewed_at > time.monotonic() - 2 * LOCK.check_every
        if has_lasted and (error := self._keeper.problem) and not self._has_warned:
            self._has_warned = True
            log.warning(
                "renewing locks over the worker's connection, so a handler that blocks the event loop"
                " can lose its job: %s",
                error,
                extra={"reason": error.reason},
            )
        return await self._renew_over(self._worker.backend, deliveries)

    async def _renew_over(
        self, backend: Backend, deliveries: Sequence[Delivery]
    ) -> Mapping[Delivery, Setback]:
        began, setbacks = time.monotonic(), await renew_locks(backend.handover, deliveries)
        for queue in {each.queue for each in deliveries if not isinstance(setbacks.get(each), BackendError)}:
            self._worker.renewed_at = began
            self._worker.consumers[queue].note_renewal()
        return setbacks

    def _end(self, delivery: Delivery, cause: str | Failed) -> None:
        post(self._worker_loop, self._worker.lost_jobs.end, delivery, cause)


@contextlib.contextmanager
def renewing_locks(settings: ServerSettings, worker: Worker) -> Iterator[LockRenewer | None]:
    if not worker.backend.offers(Handover):
        yield None
        return
    thread = LoopThread("oxherd-locks", asyncio.new_event_loop())
    renewer = LockRenewer(worker, open_backend(settings), thread)
    renewing = asyncio.create_task(renewer.run())
    renewing.add_done_callback(worker.stop_on_crash)
    try:
        yield renewer
    finally:
        thread.stop(STOP_SECONDS)
        renewing.cancel()
