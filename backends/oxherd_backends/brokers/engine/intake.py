"""Taking a broker's messages, through outages. It runs in the consumer's thread.

One task receives while this worker has room, so it holds no more messages than it can run. A worker's death
counts against every message that it holds, running or not, so it asks for no others beside a job that must
run alone.
"""

import asyncio
import contextlib
import logging
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import replace

from oxherd_backends.brokers.engine.broker import Broker, Queue, Received, Redelivery
from oxherd_backends.brokers.engine.held_messages import HeldMessages
from oxherd_backends.brokers.engine.messages import BrokerJob
from oxherd_backends.brokers.engine.parking import Parking
from oxherd_backends.brokers.engine.redeliveries import Redeliveries
from oxherd_backends.brokers.engine.settling import Settler
from oxherd_backends.brokers.engine.terms import TermsReader
from oxherd_backends.contract.consuming import Failed, HandedBack, Outcome
from oxherd_backends.contract.errors import BackendError, InvalidSettings
from oxherd_backends.helpers.clock import now_ms
from oxherd_backends.helpers.tasks import wait_at_most
from oxherd_backends.reliability.outage import Outage, pause_before_fetching

log = logging.getLogger(__name__)

LAST_RECEIVE_SECONDS, CLOSE_SECONDS, LINGER_SECONDS = 6, 2, 1
NEWS_SECONDS, LOOK_FOR_NEWS_SECONDS = 10, 0.25
"""How long a crash may take to get from the kubelet, through the operator, to this pod."""
MOST_DEFERRALS = 3
_RECEIVE = "receive"


class Intake:
    def __init__(
        self, broker: Broker, queue: Queue, prefetch: int, max_stalls: int, running: set["Intake"]
    ) -> None:
        """`running` is shared by the intakes of a worker's queues."""
        self.outage = Outage()
        self.on_arrival: Callable[[], None] = lambda: None
        self.on_lost: Callable[[BrokerJob, str], None] = lambda *_: None
        self.on_cancelled: Callable[[BrokerJob, Failed], None] = lambda *_: None
        self.capacity = self._receiver_capacity = prefetch
        self._broker = broker
        self._queue = queue
        self._running = running
        receiver = self._receiver = broker.receiver(queue, prefetch)
        keeps_history = receiver.redelivery is not Redelivery.RELEASE
        self._redeliveries = Redeliveries(queue, max_stalls, keeps_history=keeps_history)
        self._held = HeldMessages(receiver, queue.visibility_ms, self._lost, self._cancelled)
        self._settler = Settler(broker, receiver, queue, self._held, self._redeliveries, self.outage)
        self._terms = TermsReader(queue, receiver)
        self._parking = Parking(self._settler, lambda job: self._offer([job]), self._forget)
        # Receive one at a time until a message arrives that need not run alone. Start in this mode if handing
        # a message back uses up a delivery.
        self._one_at_a_time = not keeps_history
        # A message whose lease had to expire first comes long after its worker's death.
        self._news_seconds = NEWS_SECONDS - (receiver.silent_expiry_seconds or 0) / 2
        self._ready: deque[BrokerJob] = deque()
        self._ready_lock = threading.RLock()  # the worker's thread takes jobs without waiting for this loop
        self._surplus: list[BrokerJob] = []
        self._room = asyncio.Event()
        self._at_rest = asyncio.Event()  # set while nothing is asked for or being handed back
        self._stopping = asyncio.Event()
        self._stopped_at = 0.0
        self._has_answered = False
        self._receiver_stopped = asyncio.Event()
        self._emptied = asyncio.Event()

    def is_connected(self) -> bool:
        """Any thread may call this."""
        return self.outage.is_connected and not self._held.keeper.is_cut_off

    def has_jobs(self) -> bool:
        """Any thread may call this."""
        return bool(self._ready)

    def take(self) -> BrokerJob | None:
        """Any thread may call this."""
        with self._ready_lock:
            if not self._ready:
                return None
            job = self._ready.popleft()
            job.is_started = True
            return job

    async def maintain(self) -> None:
        upkeep = self._receive(), self._held.keeper.keep(), self._terms.keep_reading(), self._stop_receiver()
        tasks = [asyncio.create_task(work) for work in upkeep]
        self._running.add(self)
        try:
            await asyncio.gather(*tasks)
        finally:
            self._running.remove(self)
            self._at_rest.set()
            self._parking.cancel()
            for task in tasks:
                task.cancel()

    async def _receive(self) -> None:
        failures = 0
        while not self._stopping.is_set():
            try:
                await self._take_a_step()
                failures = 0
            except InvalidSettings:
                raise
            except BackendError as error:
                self.outage.failed(_RECEIVE, error)
                await self._hand_back_surplus()
                self._at_rest.set()
                await wait_at_most(pause_before_fetching(failures := failures + 1), self._stopping)
        # Hand back messages that are still arriving. Closing with them unsettled would count as a crash.
        await self._receiver_stopped.wait()
        unread = self._hold(self._receiver.unread())
        for job in unread:
            self._redeliveries.assess(job)
        with self._ready_lock:
            self._surplus += [*self._ready, *unread]
            self._ready.clear()
        await asyncio.gather(self._hand_back_surplus(), self._parking.empty())
        self._emptied.set()
        self._at_rest.set()

    async def _take_a_step(self) -> None:
        self._at_rest.clear()
        # A first receive may take seconds to show that the broker answers, and a full worker makes none.
        is_full = self._limit() <= self._occupied()
        if not self._has_answered or (is_full and self.outage.is_failing(_RECEIVE)):
            await self._broker.describe()
            if not self._has_answered:
                await self._terms.read()
                self._held.follow_lease()
            self._has_answered = True
            self.outage.succeeded(_RECEIVE)
        if (capacity := self._limit()) != self._receiver_capacity:
            await self._receiver.set_capacity(capacity)
            self._receiver_capacity = capacity
            await self._admit(self._receiver.unread())
        elif self._surplus:
            await self._hand_back_surplus()
        elif (room := capacity - self._occupied()) > 0:
            received = await self._receiver.receive(room)
            self.outage.succeeded(_RECEIVE)
            await self._admit(received)
        else:
            await self._rest()

    async def _rest(self) -> None:
        self._room.clear()
        self._at_rest.set()
        if not (self.capacity or self._held.jobs):
            # It may be only for one short job of another queue.
            await wait_at_most(LINGER_SECONDS, self._room)
            if not self._room.is_set():
                await self._receiver.leave()
        if not self._stopping.is_set():
            await self._room.wait()

    def _limit(self) -> int:
        return min(self.capacity, 1) if self._one_at_a_time else self.capacity

    def _occupied(self) -> int:
        return len(self._held.jobs) - self._parking.freed_slots

    def _hold(self, received: Sequence[Received]) -> list[BrokerJob]:
        self._held.follow_lease()
        now = now_ms()
        jobs = [BrokerJob.of(self._queue.name, each, now) for each in received]
        for job in jobs:
            self._held.add(job)
        return jobs

    def _forget(self, job: BrokerJob) -> None:
        self._held.remove(job)
        self._room.set()

    async def _admit(self, received: Sequence[Received]) -> None:
        if not (jobs := self._hold(received)):
            return
        give_up_at = time.monotonic() + self._news_seconds
        while any(map(self._redeliveries.awaits_news, jobs)):
            if self._stopping.is_set() or time.monotonic() > give_up_at:
                break
            await wait_at_most(LOOK_FOR_NEWS_SECONDS, self._stopping)
        for job in jobs:
            self._redeliveries.assess(job)
        self._surplus += [job for job in jobs if job.is_early]
        jobs = [job for job in jobs if not job.is_early]
        # Make the copies before any job starts: a crash between a copy and the ack would duplicate the job.
        if stale := [job for job in jobs if job.needs_copy]:
            await asyncio.gather(*map(self._replace, stale))
            await self._flush()
        self._offer([job for job in jobs if job.received in self._held.jobs and not self._drop_lost(job)])

    def _offer(self, jobs: list[BrokerJob]) -> None:
        if self._one_at_a_time or any(job.is_suspect for job in jobs):
            self._one_at_a_time = any(job.is_suspect for job in self._held.jobs.values())
        with self._ready_lock:
            self._ready += jobs
            if self._one_at_a_time or self._occupied() > self.capacity:
                self._set_surplus_aside()
        self.on_arrival()

    async def _replace(self, job: BrokerJob) -> None:
        job.is_settling = True
        with contextlib.suppress(BackendError):
            if not await self._settler.requeue(job, job.history):
                job.is_settling = False
                self._redeliveries.copy_refused(job)
                return
        self._forget(job)

    def _set_surplus_aside(self) -> None:
        with self._ready_lock:
            started = [job for job in self._held.jobs.values() if job.is_started]
            # A job that was parked gave its slot to another message, which must not be sent back for it.
            room = self._limit() - sum(not job.received.was_parked for job in started)
            kept = [job for job in self._ready if not job.received.was_parked][: max(0, room)]
            suspect = next((job for job in self._ready if job.is_suspect), None)
            if suspect and self.capacity and not any(job.is_suspect for job in started):
                kept = [] if started and self._defer(suspect) else [suspect]
            stays = {*kept, *filter(self._must_stay, self._ready)}
            self._surplus += [job for job in self._ready if job not in stays]
            self._ready = deque(job for job in self._ready if job in stays)
        self._room.set()

    def _must_stay(self, job: BrokerJob) -> bool:
        return self._settler.is_too_costly_to_release(job) or (job.received.was_parked and self.capacity > 0)

    def _defer(self, suspect: BrokerJob) -> bool:
        """Whether to pass on a suspect job that is on its last chance.

        If it waited here for the running jobs, a crash of theirs would count against it and fail it.
        """
        history = suspect.history
        if self._receiver.redelivery is Redelivery.RERUN or not self._redeliveries.has_last_chance(suspect):
            return False
        suspect.history = replace(history, deferrals=min(history.deferrals + 1, MOST_DEFERRALS))
        return history.deferrals < MOST_DEFERRALS

    async def _hand_back_surplus(self) -> None:
        async def hand_back(job: BrokerJob) -> None:
            with contextlib.suppress(BackendError):
                await self.settle(job, HandedBack())

        surplus, self._surplus = self._surplus, []
        await asyncio.gather(*map(hand_back, surplus))

    async def _flush(self) -> None:
        with contextlib.suppress(BackendError):
            await self._receiver.flush()

    def _lost(self, job: BrokerJob, reason: str) -> None:
        self._redeliveries.note_release(job, failed=False)  # this worker has not crashed
        self._parking.wake(job)
        with self._ready_lock:
            if job.is_started and not job.is_settling:
                self.on_lost(job, reason)
            elif job in self._ready:
                self._ready.remove(job)
                self._drop_lost(job)

    def _cancelled(self, job: BrokerJob, outcome: Failed) -> None:
        if not job.is_started or job.is_settling:
            return
        if job.received.was_parked:  # the time that has run out was not all this run's
            self.on_lost(
                job, "its message was parked, and has now been held for as long as the broker allows"
            )
        else:
            self.on_cancelled(job, outcome)

    def _drop_lost(self, job: BrokerJob) -> bool:
        if job.lost:
            log.warning("lost job %s before it started: %s", job.id, job.lost)
            self._forget(job)
        return bool(job.lost)

    async def _stop_receiver(self) -> None:
        await self._stopping.wait()
        await asyncio.gather(self._receiver.stop(), self._excuse_running_jobs(), return_exceptions=True)
        self._receiver_stopped.set()

    async def _excuse_running_jobs(self) -> None:
        """Record that this worker is stopping, so that being killed does not count against its jobs."""
        jobs = [job for job in self._held.jobs.values() if not (job.is_settling or job.lost)]
        if await self._receiver.excuse([job.received for job in jobs]):
            return
        if self._queue.surroundings.read_crashes() is None:  # Kubernetes would tell that it was no crash
            for job in jobs:
                if job.is_started and self._redeliveries.has_last_chance(job):
                    self.on_lost(job, "this worker is stopping, and to be killed now would fail the job")

    def set_capacity(self, jobs: int) -> None:
        self.capacity = jobs
        self._set_surplus_aside()

    async def begin_alone(self, job: BrokerJob) -> None:
        await asyncio.sleep(0)  # a receiving task that has just been woken leaves its rest
        for intake in [each for each in self._running if each is self or not each.capacity]:
            await intake._at_rest.wait()
            await intake._flush()
        with contextlib.suppress(BackendError):
            await self._receiver.begin_alone(job.received)

    async def settle(self, job: BrokerJob, outcome: Outcome) -> None:
        job.is_settling, is_gone = True, True
        try:
            is_gone = await self._settler.settle(job, outcome)
        finally:
            if is_gone:
                self._forget(job)
            else:
                self._parking.add(job)
                self._room.set()

    def stop(self) -> None:
        self._stopped_at = self._stopped_at or time.monotonic()
        self._settler.is_stopping = True
        self._stopping.set()
        self._room.set()

    async def close(self) -> None:
        # Wait for the last receive. If abandoned, it could still be given messages, which would count as a
        # crash.
        patience = (
            self._stopped_at + LAST_RECEIVE_SECONDS - time.monotonic() if self.outage.is_connected else 0
        )
        await wait_at_most(max(0.5, patience), self._emptied)
        with contextlib.suppress(BackendError, TimeoutError):
            await asyncio.wait_for(self._receiver.close(), CLOSE_SECONDS)
