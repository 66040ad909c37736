"""The sidecar that holds a job for a container with no queue library.

It cannot see that container's exit code, so the scheduler pod settles the job. Nor can it signal the
container: it fails that container's liveness probe, and the kubelet ends it.
"""

import asyncio
import contextlib
import logging
import signal
import time
from functools import partial
from pathlib import Path

from oxherd.handlers.base import BadHandler, body_of
from oxherd.runtime import fencing
from oxherd.runtime.probes import serve_probes
from oxherd.runtime.process import opened
from oxherd.runtime.worker import WorkerOptions
from oxherd_backends.backend import Backend
from oxherd_backends.contract.consuming import Delivery, Failed
from oxherd_backends.contract.errors import JobLost
from oxherd_backends.contract.job_pods import ExitCode
from oxherd_backends.contract.settings import ServerSettings
from oxherd_backends.reliability.claims import LOCK, ClaimKeeper, renew_locks
from oxherd_backends.reliability.outage import Outage

log = logging.getLogger(__name__)


class Holder:
    def __init__(self, options: WorkerOptions, file: Path) -> None:
        assert options.ticket
        self._options = options
        self._ticket = options.ticket
        self._file = file
        self._deadline: float | None = None
        self._exit_code = 0
        self._has_ended = False
        self._keeper: ClaimKeeper[Delivery] | None = None

    def is_live(self) -> bool:
        """Whether the job may go on. Safe to call from any thread."""
        if self._deadline and time.monotonic() >= self._deadline:
            self._has_ended = True
        return not self._has_ended

    def _answer_probe(self) -> bool:
        """The first probe shows that the container has started, which pulling its image can long delay."""
        if self._options.timeout and not self._deadline:
            self._deadline = time.monotonic() + self._options.timeout.total_seconds()
        return self.is_live()

    async def run(self, settings: ServerSettings) -> int:
        """Hold until SIGTERM, and return the exit code. Raises `JobLost` if the job could not start."""
        loop, stopping = asyncio.get_running_loop(), asyncio.Event()
        for stop_signal in (signal.SIGTERM, signal.SIGINT):
            signal.signal(stop_signal, lambda *_: loop.call_soon_threadsafe(stopping.set))
        if port := self._options.probe_port:
            serve_probes(port, {"/livez": self._answer_probe}, bytes)
        async with opened(settings) as backend:
            holding, stopped = asyncio.create_task(self._hold(backend)), asyncio.create_task(stopping.wait())
            try:
                await asyncio.wait([holding, stopped], return_when=asyncio.FIRST_COMPLETED)
                if holding.done():
                    holding.result()
                    await stopped  # a sidecar that exits is restarted
            finally:
                holding.cancel()
                stopped.cancel()
        return self._exit_code

    async def _hold(self, backend: Backend) -> None:
        consumer = backend.consumers.consumer(next(iter(self._options.queues)), self._ticket.pod)
        # After a restart the job is already running, so it must be fenced even if the backend never answers.
        if has_started := self._file.exists():
            self._watch_for_isolation()
        try:
            delivery, cancellation = await self._ticket.take_over(backend, consumer)
            if not (has_started or cancellation) and self.is_live():
                self._write(delivery)
                has_started = True
                self._watch_for_isolation()
            delivery.body = b""
            log.info("holding a job", extra={"queue": delivery.queue, "job_id": delivery.id})
            cancellation = cancellation or await self._renew_until_cancelled(backend, delivery)
        except JobLost as error:
            if not has_started:
                raise
            log.error("lost the claim on the job: %s", error)
            self._give_up()
            return
        self._has_ended = True
        log.info("the job was cancelled")
        with contextlib.suppress(JobLost):
            await consumer.settle(delivery, cancellation, take_next=False)
        await consumer.close()

    def _write(self, delivery: Delivery) -> None:
        unfinished = self._file.with_name(f".{self._file.name}.partial")
        try:
            unfinished.write_bytes(body_of(delivery))
            unfinished.chmod(0o644)  # the job's container may run as any user
            unfinished.replace(self._file)
        except OSError as error:
            raise BadHandler(f"--job-file: cannot write {self._file}: {error.strerror}") from None

    async def _renew_until_cancelled(self, backend: Backend, delivery: Delivery) -> Failed:
        """It goes on after the deadline or a fence, since the container takes a while to be ended."""
        ending: asyncio.Queue[str | Failed] = asyncio.Queue()

        def end(_: Delivery, cause: str | Failed) -> None:
            ending.put_nowait(cause)

        renew = partial(renew_locks, backend.handover)
        self._keeper = ClaimKeeper(LOCK, lambda: {delivery: 0.0}, renew, end, end, Outage())
        keeping = asyncio.create_task(self._keeper.keep())
        try:
            cause = await ending.get()
        finally:
            keeping.cancel()
        if isinstance(cause, str):
            raise JobLost(cause)
        return cause

    def _renewed_at(self) -> float:
        return self._keeper.renewed_at if self._keeper else 0.0

    def _watch_for_isolation(self) -> None:
        if self._ticket.witness:
            fencing.watch_for_isolation(self._ticket.witness, self._renewed_at, self._fence)

    def _fence(self) -> None:
        if not self._has_ended:
            self._give_up()
            fencing.report_isolation()

    def _give_up(self) -> None:
        self._has_ended, self._exit_code = True, ExitCode.CLAIM_LOST
