"""The worker loop.

For each queue, one task fetches while a slot is free. A job's own task settles it and receives the
next job in the same call, so under load the fetching task sleeps and a job costs one round trip.
"""

import asyncio
import contextvars
import logging
import time
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import timedelta

from oxherd.bridge import Bridge
from oxherd.handlers.base import Handler
from oxherd.job import Services
from oxherd.producer import Producer
from oxherd.runtime.attempt import Attempt, current_delivery
from oxherd.runtime.shares import Shares
from oxherd.runtime.tally import Tally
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
    queues: Mapping[str, int]
    """Each with its weight."""
    name: str
    concurrency: int = 1
    timeout: timedelta | None = None
    drain_timeout: timedelta = timedelta(minutes=5)


class Worker:
    def __init__(self, backend: Backend, handler: Handler, options: WorkerOptions) -> None:
        self.attempts: set[Attempt] = set()
        self.tally = Tally(options.queues)
        self._options = options
        self._handler = handler
        self._consumers = {
            queue: backend.consumer(queue, options.name, options.concurrency) for queue in options.queues
        }
        bridge = Bridge()
        producer = Producer(backend, bridge)
        self._services = {queue: Services(each, producer, bridge) for queue, each in self._consumers.items()}
        self._shares = Shares(options.queues) if len(options.queues) > 1 else None
        self._polling = 0
        self._loop = asyncio.get_running_loop()
        self._context = contextvars.copy_context()
        self._timeout = options.timeout.total_seconds() if options.timeout else None
        self._timed_out = Failed(f"timed out after {format_duration(options.timeout or timedelta())}")
        self._slot_freed = asyncio.Event()
        self._stopping = asyncio.Event()
        self._impatient = asyncio.Event()
        self._crash: BaseException | None = None
        self._patience = self._timeout + STUCK_SECONDS if self._timeout else STUCK_SECONDS_WITHOUT_TIMEOUT
        self._live_until = time.monotonic() + STUCK_SECONDS_WITHOUT_TIMEOUT  # a lifespan has no timeout

    def stop(self) -> None:
        """Take nothing new and drain. A second call hands the running jobs back at once."""
        (self._impatient if self._stopping.is_set() else self._stopping).set()
        self._slot_freed.set()
        for consumer in self._consumers.values():
            consumer.stop()

    def _is_connected(self) -> bool:
        return all(consumer.connected for consumer in self._consumers.values())

    def is_ready(self) -> bool:
        return self._is_connected() and self._handler.available and not self._stopping.is_set()

    def is_live(self) -> bool:
        """False if handlers keep the worker from consuming. Safe to call from any thread."""
        now, attempts, patience = time.monotonic(), self.attempts.copy(), self._patience
        overdue = sum(
            a.interruption is not None and a.is_running() and now - a.started > patience for a in attempts
        )
        return now < self._live_until and overdue < self._options.concurrency

    async def run(self) -> None:
        """Work until `stop`, then drain. An error of our own tasks ends the worker in the same way."""
        upkeep = [self._beat(), *(consumer.maintain() for consumer in self._consumers.values())]
        helpers = [asyncio.create_task(work) for work in upkeep]
        fetching = [asyncio.create_task(self._fetch(queue)) for queue in self._consumers]
        for task in (*helpers, *fetching):
            task.add_done_callback(self._stop_on_crash)
        await self._stopping.wait()
        log.info("draining", extra={"jobs": len(self.attempts)})
        await self._drain()
        await self._close(fetching)
        for task in (tasks := [*helpers, *fetching, *(attempt.task for attempt in self.attempts)]):
            task.cancel()
        await asyncio.wait(tasks, timeout=0.1)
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
            self._live_until = time.monotonic() + self._patience
            await asyncio.sleep(1)

    def _has_room(self) -> bool:
        return len(self.attempts) + self._polling < self._options.concurrency

    async def _fetch(self, queue: str) -> None:
        consumer = self._consumers[queue]
        while True:
            if self._shares:
                await self._wait_for_turn(self._shares, queue)
            else:
                while not (self._has_room() or self._stopping.is_set()):
                    await self._until_a_slot_is_freed()
                await consumer.wait()
            while not (self._handler.available or self._stopping.is_set()):
                await self._handler.recover()
            if self._stopping.is_set():
                return
            if self._has_room():
                self._polling += 1
                delivery = await consumer.poll()
                self._polling -= 1
                if delivery:
                    self._start(delivery)
                    if len(self.attempts) == 1:  # it starts before we ask for another
                        await asyncio.sleep(0)

    async def _wait_for_turn(self, shares: Shares, queue: str) -> None:
        """It listens even while others hold every slot, or they would never have to give one up."""
        shares.may_be_empty(queue)
        self._slot_freed.set()  # it may have been another queue's reason to wait
        await self._consumers[queue].wait()
        shares.has_work(queue)
        if not self._has_room():
            await self._consumers[queue].decline()
        while not ((self._has_room() and shares.is_next(queue)) or self._stopping.is_set()):
            if self._has_room():
                self._slot_freed.set()  # for the queue that is next, which may have thought that this one was
            await self._until_a_slot_is_freed()

    async def _until_a_slot_is_freed(self) -> None:
        self._slot_freed.clear()
        await self._slot_freed.wait()

    def _start(self, delivery: Delivery) -> None:
        attempt = Attempt(delivery, self._services[delivery.queue])
        if self._shares:
            self._shares.started(delivery.queue)
        if self._stopping.is_set():
            attempt.interruption = HandedBack()
        self.attempts.add(attempt)
        # A fresh context, so that nothing a handler sets reaches the job that follows it.
        attempt.task = self._loop.create_task(self._work(attempt), context=self._context.copy())

    async def _work(self, attempt: Attempt) -> None:
        following, delivery, shares = None, attempt.delivery, self._shares
        try:
            current_delivery.set(delivery)
            tally = self.tally.queues[delivery.queue]
            if delivery.attempt == 1:
                tally.waits.add(max(0, time.time() - delivery.ready_at / 1000))
            timer = self._timeout and self._loop.call_later(self._timeout, attempt.interrupt, self._timed_out)
            outcome = await attempt.run(self._handler)
            if timer:
                timer.cancel()
            tally.runs.add(time.monotonic() - attempt.started)
            tally.outcomes[type(outcome)] += 1
            if type(outcome) is Failed:
                log.warning("job failed: %s", outcome.reason, extra={"trace": outcome.trace})
            # A thread cannot be killed. One that has been given up on keeps its slot until it ends.
            straggling = attempt.is_running()
            try:
                take_next = self._handler.available and not (straggling or self._stopping.is_set())
                if take_next and shares:
                    take_next = shares.is_next(delivery.queue, giving_up_a_slot=True)
                following = await attempt.services.consumer.settle(delivery, outcome, take_next=take_next)
            except BackendError as error:
                log.error("cannot record the job's outcome: %s", error)
            attempt.settled = True
            while straggling and attempt.is_running() and not self._stopping.is_set():  # noqa: ASYNC110
                await asyncio.sleep(0.05)
        except Exception as error:
            self._fail(error)
        finally:
            self.attempts.remove(attempt)
            if shares:
                shares.ended(delivery.queue, time.monotonic() - attempt.started)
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

    async def _close(self, fetching: list[asyncio.Task[None]]) -> None:
        """Wait for the last outcomes to be recorded, but hardly at all once the backend is away."""
        started = time.monotonic()
        while self.attempts or not all(task.done() for task in fetching):  # one may bring a job to hand back
            patience = CLOSE_SECONDS if self._is_connected() else CLOSE_SECONDS_WITHOUT_BACKEND
            if time.monotonic() > started + patience:
                log.warning("leaving jobs to be recovered as stalled", extra={"jobs": len(self.attempts)})
                break
            await asyncio.sleep(0.01)
        await asyncio.gather(*(consumer.close() for consumer in self._consumers.values()))
