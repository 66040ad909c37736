"""The worker loop.

One task fetches while a slot is free. A job's own task settles it and receives the next job in the
same call, so under load the fetching task sleeps and each job costs one round trip.
"""

import asyncio
import contextvars
import logging
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import timedelta

from oxherd.bridge import Bridge
from oxherd.job import Services
from oxherd.producer import Producer
from oxherd.runtime.attempt import Attempt, current_delivery
from oxherd.runtime.handlers import Handler
from oxherd_backends.consuming import Delivery, Failed, HandedBack
from oxherd_backends.durations import format_duration
from oxherd_backends.errors import BackendError
from oxherd_backends.seam import Backend

log = logging.getLogger(__name__)

CLOSE_SECONDS, CLOSE_SECONDS_WITHOUT_BACKEND = 10, 1
# How long the loop may be blocked, or a handler outlast its timeout, before the worker counts as stuck.
STUCK_SECONDS = 10
STUCK_SECONDS_WITHOUT_TIMEOUT = 600


@dataclass(frozen=True)
class WorkerOptions:
    queue: str
    name: str
    concurrency: int = 1
    timeout: timedelta | None = None
    drain_timeout: timedelta = timedelta(minutes=5)


class Worker:
    def __init__(self, backend: Backend, handler: Handler, options: WorkerOptions) -> None:
        self.attempts: set[Attempt] = set()
        self._options = options
        self._handler = handler
        self._consumer = backend.consumer(options.queue, options.name)
        bridge = Bridge()
        self._services = Services(self._consumer, Producer(backend, bridge), bridge)
        self._threads = ThreadPoolExecutor(options.concurrency, "oxherd-handler")
        self._loop = asyncio.get_running_loop()
        self._context = contextvars.copy_context()
        self._timeout = options.timeout.total_seconds() if options.timeout else None
        self._timed_out = Failed(f"timed out after {format_duration(options.timeout or timedelta())}")
        self._slot_freed = asyncio.Event()
        self._stopping = asyncio.Event()
        self._impatient = asyncio.Event()
        self._crash: BaseException | None = None
        self._beat_at = time.monotonic()

    def stop(self) -> None:
        """Take nothing new and drain. A second call hands the running jobs back at once."""
        (self._impatient if self._stopping.is_set() else self._stopping).set()
        self._consumer.stop()

    def is_ready(self) -> bool:
        return self._consumer.connected and not self._stopping.is_set()

    def is_live(self) -> bool:
        """False if handlers keep the worker from consuming. Safe to call from any thread."""
        now, attempts = time.monotonic(), self.attempts.copy()
        patience = self._timeout + STUCK_SECONDS if self._timeout else STUCK_SECONDS_WITHOUT_TIMEOUT
        overdue = sum(
            a.interruption is not None and a.is_running() and now - a.started > patience for a in attempts
        )
        return now - self._beat_at < patience and overdue < self._options.concurrency

    async def run(self) -> None:
        """Work until `stop`, then drain. An error of our own tasks ends the worker in the same way."""
        helpers = [asyncio.create_task(work) for work in (self._consumer.maintain(), self._beat())]
        fetching = asyncio.create_task(self._fetch())
        for task in (*helpers, fetching):
            task.add_done_callback(self._stop_on_crash)
        await self._stopping.wait()
        log.info("draining", extra={"jobs": len(self.attempts)})
        await self._drain()
        await self._close(fetching)
        for task in (tasks := [*helpers, fetching, *(attempt.task for attempt in self.attempts)]):
            task.cancel()
        await asyncio.wait(tasks, timeout=0.1)
        self._threads.shutdown(wait=False)
        if self._crash:
            raise self._crash

    def _stop_on_crash(self, task: asyncio.Task[None]) -> None:
        if not task.cancelled() and (error := task.exception()):
            self._fail(error)

    def _fail(self, error: BaseException) -> None:
        self._crash = self._crash or error
        if not self._stopping.is_set():
            self.stop()

    async def _beat(self) -> None:
        while True:
            self._beat_at = time.monotonic()
            await asyncio.sleep(1)

    async def _fetch(self) -> None:
        while not self._stopping.is_set():
            if len(self.attempts) >= self._options.concurrency:
                self._slot_freed.clear()
                await self._slot_freed.wait()
            elif delivery := await self._consumer.take():
                self._start(delivery)

    def _start(self, delivery: Delivery) -> None:
        attempt = Attempt(delivery)
        if self._stopping.is_set():
            attempt.interruption = HandedBack()
        self.attempts.add(attempt)
        # A fresh context, so that nothing a handler sets reaches the job that follows it.
        attempt.task = self._loop.create_task(self._work(attempt), context=self._context.copy())

    async def _work(self, attempt: Attempt) -> None:
        following = None
        try:
            current_delivery.set(attempt.delivery)
            timer = self._timeout and self._loop.call_later(self._timeout, attempt.interrupt, self._timed_out)
            outcome = await attempt.run(self._handler, self._services, self._threads)
            if timer:
                timer.cancel()
            if type(outcome) is Failed:
                log.warning("job failed: %s", outcome.reason, extra={"trace": outcome.trace})
            # A thread cannot be killed. One that has been given up on keeps its slot until it ends.
            straggling = attempt.is_running()
            try:
                take_next = not (straggling or self._stopping.is_set())
                following = await self._consumer.settle(attempt.delivery, outcome, take_next=take_next)
            except BackendError as error:
                log.error("cannot record the job's outcome: %s", error)
            attempt.settled = True
            while straggling and attempt.is_running() and not self._stopping.is_set():  # noqa: ASYNC110
                await asyncio.sleep(0.05)
        except Exception as error:
            self._fail(error)
        finally:
            self.attempts.remove(attempt)
            if following:
                self._start(following)
            else:
                self._slot_freed.set()

    async def _until_no_jobs(self) -> None:
        while self.attempts:
            await asyncio.wait([attempt.task for attempt in self.attempts])

    async def _drain(self) -> None:
        ends = [asyncio.create_task(end) for end in (self._until_no_jobs(), self._impatient.wait())]
        seconds = self._options.drain_timeout.total_seconds()
        await asyncio.wait(ends, timeout=seconds, return_when=asyncio.FIRST_COMPLETED)
        for end in ends:
            end.cancel()
        if self.attempts:
            log.warning("handing back unfinished jobs", extra={"jobs": len(self.attempts)})
        for attempt in self.attempts:
            attempt.interrupt(HandedBack())

    async def _close(self, fetching: asyncio.Task[None]) -> None:
        """Wait for the last outcomes to be recorded, but hardly at all once the backend is away."""
        self._slot_freed.set()
        started = time.monotonic()
        while self.attempts or not fetching.done():  # the last fetch may bring a job to hand back
            patience = CLOSE_SECONDS if self._consumer.connected else CLOSE_SECONDS_WITHOUT_BACKEND
            if time.monotonic() > started + patience:
                log.warning("leaving jobs to be recovered as stalled", extra={"jobs": len(self.attempts)})
                break
            await asyncio.sleep(0.01)
        await self._consumer.close()
