"""The worker loop.

For each queue, one task fetches while a slot is free. A job's own task settles it and receives the
next job in the same call, so under load the fetching task sleeps and a job costs one round trip.
"""

import asyncio
import contextvars
import logging
import math
import time
from collections.abc import Callable, Collection, Coroutine, Mapping
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from oxherd.bridge import Bridge
from oxherd.handlers.attempt import Attempt, current_delivery
from oxherd.handlers.base import NO_RESULT, Handler, JobKey, ResultRefused, key_of
from oxherd.job import Services
from oxherd.producer import Producer
from oxherd.runtime.concurrency import ConcurrencyLimiter
from oxherd.runtime.lost_jobs import LostJobs
from oxherd.runtime.metrics import WorkerMetrics
from oxherd.runtime.passing_on import PassingOn
from oxherd.runtime.patient_calls import PatientCalls
from oxherd.runtime.shares import FairShares
from oxherd.runtime.ticket import Ticket
from oxherd.stopping import StoppingSwitch
from oxherd_backends.backend import Backend
from oxherd_backends.contract.consuming import (
    Completed,
    Delivery,
    Failed,
    HandedBack,
    Outcome,
    Surroundings,
    Unhandled,
)
from oxherd_backends.contract.crashes import ReadCrashes, lone_job_message
from oxherd_backends.contract.errors import BackendError, JobLost
from oxherd_backends.contract.parts import JobAdmin
from oxherd_backends.helpers.durations import format_duration
from oxherd_backends.helpers.pod_report import PodReport

log = logging.getLogger(__name__)

CLOSE_SECONDS, CLOSE_SECONDS_WITHOUT_BACKEND = 10, 1
# How long the loop may be blocked, or a handler outlast its timeout, before the worker counts as stuck.
STUCK_SECONDS = 10
STUCK_SECONDS_WITHOUT_TIMEOUT = 600
POLL_SECONDS = 0.01


@dataclass(frozen=True)
class WorkerOptions:
    queues: Mapping[str, int]
    """The weight of each queue, by name."""
    name: str
    concurrency: int = 1
    timeout: timedelta | None = None
    drain_timeout: timedelta = timedelta(minutes=5)
    max_stalls: int | None = None
    read_crashes: ReadCrashes = lambda: None
    write_termination_log: Callable[[str], None] = lambda _: None
    probe_port: int | None = None
    is_for_one_job: bool = False
    ticket: Ticket | None = None


class Worker:
    def __init__(self, backend: Backend, handler: Handler, options: WorkerOptions) -> None:
        self.attempts: set[Attempt] = set()
        self.metrics = WorkerMetrics(options.queues, self._handler_is_healthy)
        self.lost_jobs = LostJobs(self.attempts, self.metrics)
        self.backend = backend
        self.options = options
        self.renewed_at = 0.0
        """When the lock renewer last reached the backend, on the monotonic clock."""
        self.can_renew: Callable[[], bool] = lambda: True
        self._handler = handler
        terms = (
            options.concurrency,
            options.max_stalls,
            Surroundings(options.drain_timeout, options.read_crashes),
        )
        self.consumers = {
            queue: backend.consumers.consumer(queue, options.name, *terms) for queue in options.queues
        }
        for consumer in self.consumers.values():
            consumer.on_lost = consumer.on_cancelled = self.lost_jobs.end
        self._calls = PatientCalls(self.consumers, backend, self.is_connected)
        self._passing_on = PassingOn(self.metrics)
        self._lone_jobs: Collection[JobKey] = ()
        bridge = Bridge()
        self.stopping_switch = StoppingSwitch()
        """Sets `job.stopping`. A signal handler sets it ahead of `stop`, which needs the event loop."""
        self._services = Services(
            self._calls, Producer(self._calls, bridge), bridge, self.stopping_switch.stopping
        )
        self._shares = FairShares(options.queues) if len(options.queues) > 1 else None
        self._polling = 0
        self._is_running = False
        self._loop = asyncio.get_running_loop()
        self._context = contextvars.copy_context()
        self._timeout = options.timeout.total_seconds() if options.timeout else None
        self._timed_out = Failed(f"timed out after {format_duration(options.timeout or timedelta())}")
        self._slot_freed = asyncio.Event()
        self._limiter = ConcurrencyLimiter(handler, self.consumers, options.concurrency, self._slot_freed.set)
        self._stopping = asyncio.Event()
        self._forced_stop = asyncio.Event()
        self._crash: BaseException | None = None
        self._stuck_after = self._timeout + STUCK_SECONDS if self._timeout else STUCK_SECONDS_WITHOUT_TIMEOUT
        self._live_until = time.monotonic() + STUCK_SECONDS_WITHOUT_TIMEOUT  # a lifespan has no timeout

    def stop(self) -> None:
        """Take nothing new and drain. A second call hands the running jobs back at once."""
        (self._forced_stop if self._stopping.is_set() else self._stopping).set()
        self.stopping_switch.set()
        self._handler.announce_drain()
        self._slot_freed.set()
        for consumer in self.consumers.values():
            consumer.stop()

    def set_paused(self, paused: bool) -> None:
        """While paused, take no new jobs and let the running ones finish. Safe to call from any thread."""
        self._limiter.paused = paused
        self._loop.call_soon_threadsafe(self._limiter.review)

    def report(self, retiring: str) -> PodReport:
        """Safe to call from any thread.

        A job passes from the limiter's room to a poll to an attempt, each held before the last is let go, so
        reading them in that order misses none.
        """
        takes_none = self._limiter.paused and not (self._is_running and self._limiter.limit)
        is_polling, attempts = self._polling, self.attempts.copy()
        return PodReport(
            name=self.options.name,
            jobs=len(attempts),
            oldest_job_seconds=max(
                0, time.monotonic() - min((a.started for a in attempts), default=math.inf)
            ),
            retired=retiring if retiring and takes_none and not (is_polling or attempts) else None,
        )

    def is_connected(self) -> bool:
        return self.can_renew() and all(consumer.connected for consumer in self.consumers.values())

    def _handler_is_healthy(self) -> bool:
        return self._handler.breaker.available and not self._handler.breaker.is_probing

    def is_ready(self) -> bool:
        return self.is_connected() and self._handler_is_healthy() and not self._stopping.is_set()

    def is_live(self) -> bool:
        """False if handlers keep the worker from consuming. Safe to call from any thread."""
        now, attempts, stuck_after = time.monotonic(), self.attempts.copy(), self._stuck_after
        overdue = sum(
            a.interruption is not None and a.is_running() and now - a.started > stuck_after for a in attempts
        )
        return now < self._live_until and overdue < self.options.concurrency

    async def run(self) -> None:
        """Work until `stop`, then drain. An error of our own tasks ends the worker in the same way."""
        self._is_running, self._lone_jobs = True, self._handler.lone_jobs
        self._limiter.review()
        helpers = [asyncio.create_task(work) for work in self._upkeep()]
        fetching = [asyncio.create_task(self._fetch(queue)) for queue in self.consumers]
        for task in (*helpers, *fetching):
            task.add_done_callback(self.stop_on_crash)
        await self._stopping.wait()
        log.info("draining", extra={"jobs": len(self.attempts)})
        await self._drain()
        await self._close(fetching)
        for task in (tasks := [*helpers, *fetching, *(attempt.task for attempt in self.attempts)]):
            task.cancel()
        self._calls.close()
        await asyncio.wait(tasks, timeout=0.1)
        if self._crash:
            raise self._crash

    def _upkeep(self) -> list[Coroutine[Any, Any, None]]:
        own = [self._heartbeat(), self._limiter.keep_handler_available()]
        return own + [consumer.maintain() for consumer in self.consumers.values()]

    def stop_on_crash(self, task: asyncio.Task[None]) -> None:
        if not task.cancelled() and (error := task.exception()):
            self._fail(error)

    def _fail(self, error: BaseException) -> None:
        self._crash = self._crash or error
        if not self._stopping.is_set():
            self.stop()

    async def _heartbeat(self) -> None:
        while True:
            self._live_until = time.monotonic() + self._stuck_after
            await asyncio.sleep(1)

    def _has_room(self) -> bool:
        return len(self.attempts) + self._polling < self._limiter.limit

    async def _fetch(self, queue: str) -> None:
        consumer = self.consumers[queue]
        while True:
            if self._shares:
                await self._wait_for_turn(self._shares, queue)
            else:
                await self._wait_for_room()
                await consumer.wait()
                self._limiter.review()
                if not (self._has_room() or self._stopping.is_set()):
                    await consumer.decline()
                    await self._wait_for_room()
            if self._stopping.is_set():
                return
            if self._has_room():
                self._polling += 1
                delivery = await consumer.poll()
                if delivery:
                    self._start(delivery)
                self._polling -= 1
                if delivery and len(self.attempts) == 1:  # let the first job start before fetching more
                    await asyncio.sleep(0)

    async def _wait_for_room(self) -> None:
        while not (self._has_room() or self._stopping.is_set()):
            await self._until_a_slot_is_freed()

    async def _wait_for_turn(self, shares: FairShares, queue: str) -> None:
        """Wait until this queue has work and is next.

        It waits for work even while all slots are taken, so that the other queues know to give one up.
        """
        shares.may_be_empty(queue)
        self._slot_freed.set()  # another queue may have been waiting for this one
        await self.consumers[queue].wait()
        shares.has_work(queue)
        self._limiter.review()
        if not self._has_room():
            await self.consumers[queue].decline()
        while not ((self._has_room() and shares.is_next(queue)) or self._stopping.is_set()):
            if self._has_room():
                # Wake the queue that is next, which may still be waiting for this one.
                self._slot_freed.set()
            await self._until_a_slot_is_freed()

    async def _until_a_slot_is_freed(self) -> None:
        self._slot_freed.clear()
        await self._slot_freed.wait()

    def _start(self, delivery: Delivery) -> None:
        attempt = Attempt(delivery, self._services)
        if self._shares:
            self._shares.started(delivery.queue)
        if self._stopping.is_set():
            attempt.interruption = HandedBack()
        self.attempts.add(attempt)
        if delivery.must_run_alone or (self._lone_jobs and key_of(delivery) in self._lone_jobs):
            self._limiter.add_suspect(attempt)
        # A fresh context, so that nothing a handler sets reaches the job that follows it.
        attempt.task = self._loop.create_task(self._work(attempt), context=self._context.copy())

    async def _work(self, attempt: Attempt) -> None:
        following, delivery, shares = None, attempt.delivery, self._shares
        limiter = self._limiter
        try:
            current_delivery.set(delivery)
            metrics = self.metrics.queues[delivery.queue]
            if delivery.attempt == 1:
                metrics.waits.add(max(0, time.time() - delivery.ready_at / 1000))
            if limiter.suspects and attempt in limiter.suspects:
                await self._wait_until_alone(attempt)
            if delivery.redelivered:
                await self._wait_for_earlier_run(attempt)
            if self._timeout:
                self._time_out_after(self._timeout, attempt, self._calls.seconds_waited())
            outcome = await attempt.run(self._handler.run)
            attempt.settling = True
            if attempt.timer:
                attempt.timer.cancel()
            metrics.runs.add(time.monotonic() - attempt.started)
            if type(outcome) is not Completed:
                outcome = self._reported(delivery, outcome)
            metrics.outcomes[type(outcome)] += 1
            if self._calls.unsent:
                await self._calls.flush(delivery)
            # A thread cannot be killed. One that has been given up on keeps its slot until it ends.
            straggling = attempt.is_running()
            limiter.review()
            try:
                take_next = len(self.attempts) <= limiter.limit and not (
                    straggling or self._stopping.is_set()
                )
                if take_next and shares:
                    take_next = shares.is_next(delivery.queue, giving_up_a_slot=True)
                following = await self.consumers[delivery.queue].settle(
                    delivery, outcome, take_next=take_next
                )
            except JobLost as error:
                self.lost_jobs.report(attempt, str(error))
            except BackendError as error:
                log.error("cannot record the job's outcome: %s", error)
            attempt.settled = True
            if limiter.suspects and attempt in limiter.suspects:
                if limiter.suspects[0] is attempt:
                    self.options.write_termination_log("")
                limiter.remove_suspect(attempt)
            while straggling and attempt.is_running() and not self._stopping.is_set():  # noqa: ASYNC110
                await asyncio.sleep(0.05)
        except Exception as error:
            self._fail(error)
        finally:
            if shares:
                shares.ended(delivery.queue, time.monotonic() - attempt.started)
            if following:
                self._start(following)
            else:
                self._slot_freed.set()
            self.attempts.remove(attempt)

    def _time_out_after(self, seconds: float, attempt: Attempt, waited: float) -> None:
        """Time in which handlers wait for the backend does not count."""

        def time_out() -> None:
            if (more := self._calls.seconds_waited() - waited) > 0:
                self._time_out_after(more, attempt, waited + more)
            else:
                attempt.interrupt(self._timed_out)

        attempt.timer = self._loop.call_later(seconds, time_out)

    def _reported(self, delivery: Delivery, outcome: Outcome) -> Outcome:
        if type(outcome) is Unhandled:
            outcome = self._passing_on.outcome_for(delivery, outcome)
        if type(outcome) is ResultRefused:
            # A backend that stores no results loses nothing, and its dead letter would be replayed.
            stores_results = self.backend.offers(JobAdmin)
            outcome = Failed(outcome.reason, retry=False) if stores_results else NO_RESULT
        if type(outcome) is Failed:
            log.warning("job failed: %s", outcome.reason, extra={"trace": outcome.trace})
        return outcome

    async def _wait_until_alone(self, attempt: Attempt) -> None:
        log.warning("running this job alone, to see whether it caused the crashes that it was part of")
        await self._hold_back(
            attempt, lambda: not self._polling and self._limiter.is_alone(attempt, self.attempts)
        )
        if not attempt.interruption:
            await self.consumers[attempt.delivery.queue].begin_alone(attempt.delivery)
            self.options.write_termination_log(lone_job_message(*key_of(attempt.delivery)))

    async def _wait_for_earlier_run(self, attempt: Attempt) -> None:
        """A job can come back while its handler still runs, after a timeout or a lost claim."""
        job = attempt.delivery
        same_job = [a for a in self.attempts if a.delivery.id == job.id and a.delivery.queue == job.queue]
        if not any(each.is_running() for each in same_job):
            return
        log.warning("waiting for this job's earlier run to end")
        overdue = Failed(f"{self._timed_out.reason}, waiting for its earlier run to end")
        timer = self._timeout and self._loop.call_later(self._timeout, attempt.interrupt, overdue)
        await self._hold_back(attempt, until=lambda: not any(each.is_running() for each in same_job))
        if timer:
            timer.cancel()

    async def _hold_back(self, attempt: Attempt, until: Callable[[], bool]) -> None:
        while not (attempt.interruption or until()):
            await asyncio.sleep(POLL_SECONDS)
            if self._stopping.is_set():
                attempt.interrupt(HandedBack())
        attempt.started = time.monotonic()

    async def _until_no_jobs(self) -> None:
        while self.attempts:
            await asyncio.wait([attempt.task for attempt in self.attempts])

    async def _drain(self) -> None:
        ends = [asyncio.create_task(end) for end in (self._until_no_jobs(), self._forced_stop.wait())]
        seconds = self.options.drain_timeout.total_seconds()
        await asyncio.wait(ends, timeout=seconds, return_when=asyncio.FIRST_COMPLETED)
        for end in ends:
            end.cancel()
        if self.attempts:
            log.warning("handing back unfinished jobs", extra={"jobs": len(self.attempts)})
        for attempt in self.attempts:
            attempt.interrupt(HandedBack())

    async def _close(self, fetching: list[asyncio.Task[None]]) -> None:
        """Wait for the last outcomes to be recorded. The wait is short if the backend is unreachable."""
        started = time.monotonic()
        while self.attempts or not all(task.done() for task in fetching):  # one may bring a job to hand back
            limit = CLOSE_SECONDS if self.is_connected() else CLOSE_SECONDS_WITHOUT_BACKEND
            if time.monotonic() > started + limit:
                log.warning("leaving jobs to be recovered as stalled", extra={"jobs": len(self.attempts)})
                break
            await asyncio.sleep(POLL_SECONDS)
        await asyncio.gather(*(consumer.close() for consumer in self.consumers.values()))
