"""One membership of a consumer group: fetching its partitions, committing offsets, and rebalancing."""

import asyncio
import contextlib
import logging
import time
from collections.abc import Callable, Collection, Sequence
from typing import Any

from aiokafka import ConsumerRebalanceListener  # type: ignore[import-untyped]
from aiokafka.errors import KafkaError  # type: ignore[import-untyped]

from oxherd_backends.brokers.engine.broker import Queue, Received
from oxherd_backends.brokers.kafka import patches
from oxherd_backends.brokers.kafka.assignor import BusyAssignor, Standing
from oxherd_backends.brokers.kafka.checkpoint import WATCHED_RECORDS, Checkpoint
from oxherd_backends.brokers.kafka.connection import Link
from oxherd_backends.brokers.kafka.limits import Limits
from oxherd_backends.brokers.kafka.partition import FULL_BYTES, Partition
from oxherd_backends.helpers.clock import now_ms
from oxherd_backends.helpers.tasks import cancel_and_wait

log = logging.getLogger(__name__)

LAST_COMMIT_SECONDS = 0.8
SHORT_JOB_SECONDS = 0.5
"""A rebalance waits this long for running jobs, which saves a second one when they are short."""
LONGEST_SESSION_MS = 300_000
SHORT_PAUSE_SECONDS = 3
"""A worker that takes no jobs for longer than this lets the others have its free partitions."""


def _can_be_given_up(lane: Partition) -> bool:
    """A running job keeps its partition however long it takes. One that waits for a retry does not."""
    if lane.give_up_at is None or lane.running:
        return False
    return not lane.is_busy() or time.monotonic() > lane.give_up_at


class Member(ConsumerRebalanceListener):  # type: ignore[misc]
    def __init__(
        self,
        queue: Queue,
        width: int,
        limits: Limits,
        offer: Callable[[Partition], None],
        on_lost: Callable[[Received, str], None],
    ) -> None:
        self.is_leaving = False
        self.is_rebalancing = False
        self.failure: Exception | None = None
        self.paused_at: float | None = None
        self._queue = queue
        self._width = width
        self._offer = offer
        self._on_lost = on_lost
        self._has_run_alone = False
        self._limits = limits
        self._session_ms = min(max(limits.shortest_session_ms, queue.visibility_ms), LONGEST_SESSION_MS)
        self._drain_seconds = queue.surroundings.drain_timeout.total_seconds()
        self._owner = now_ms(), queue.worker_name
        self._assignor = BusyAssignor()
        self._lanes: dict[Any, Partition] = {}
        self._consumer: Any = None
        self._generation = 0
        self._tasks: list[asyncio.Task[None]] = []
        self._committing = asyncio.Lock()

    async def join(self, link: Link, group: str, start_from: str) -> None:
        answer_ms = self._limits.answer_ms
        rebalance_ms = min(int(1000 * self._drain_seconds) + 3 * answer_ms, 2**31 - 1)
        self._consumer = await link.consumer(
            start_from,
            client_id=patches.MEMBER_CLIENT_ID,
            group_id=group,
            session_timeout_ms=self._session_ms,
            heartbeat_interval_ms=self._limits.heartbeat_ms,
            rebalance_timeout_ms=rebalance_ms,
            # A join waits until a dead member's session has ended. One that times out is sent again.
            request_timeout_ms=self._session_ms + 3 * answer_ms,
            metadata_max_age_ms=5000,
            fetch_max_wait_ms=200,  # a resumed partition waits for the fetch that is under way
        )
        patches.offer_assignors(self._consumer, self._assignor)
        patches.make_commits_last(self._consumer)
        self._consumer.subscribe([self._queue.name], listener=self)
        self._tasks = [asyncio.create_task(work) for work in (self._fetch(), self._keep_committing())]

    async def _fetch(self) -> None:
        try:
            while True:
                for partition, records in (await self._consumer.getmany(timeout_ms=1000)).items():
                    lane = self._lanes[partition]
                    lane.add(records)
                    if lane.waiting_bytes >= FULL_BYTES:
                        lane.is_paused = True
                        self._consumer.pause(partition)
                    self._offer(lane)
        except Exception as error:  # the receiver reports it, and joins again
            self.failure = error

    def resume(self, lane: Partition) -> None:
        lane.is_paused = False
        self._consumer.resume(lane.partition)

    async def _keep_committing(self) -> None:
        while True:
            await asyncio.sleep(self._limits.commit_seconds)
            if not self.is_rebalancing:
                await self.commit()
            # One that is leaving gives its partitions up as it exits.
            if self.is_rebalancing or self.is_leaving:
                continue
            has_changed = self._stands_aside() != self._assignor.standing.is_leaving
            if has_changed or any(map(_can_be_given_up, self._lanes.values())):
                patches.rejoin(self._consumer)

    def _stands_aside(self) -> bool:
        return self.paused_at is not None and time.monotonic() > self.paused_at + SHORT_PAUSE_SECONDS

    def has_running_jobs(self) -> bool:
        return any(lane.running for lane in self._lanes.values())

    async def before_starting(self, jobs: Sequence[Received]) -> None:
        """Commit first if, after a crash, the next owner could not otherwise tell which jobs were running."""
        is_due, self._has_run_alone = self._has_run_alone, False
        for job in jobs:
            lane, offset = job.receipt
            known = lane.committed_given_to
            is_due |= known is None or not lane.checkpoint.watched_until <= offset < known + WATCHED_RECORDS
        if is_due:
            await self.commit()

    async def begin_alone(self, lane: Partition, offset: int) -> None:
        lane.alone, self._has_run_alone = offset, True
        await self.commit()

    async def commit(self, seconds: float | None = None) -> None:
        """Commit all partitions.

        After a failure, the next commit covers them, or the jobs are redelivered.
        """
        try:
            async with asyncio.timeout(seconds or self._limits.answer_seconds), self._committing:
                places = {lane: await self._place(lane) for lane in list(self._lanes.values())}
                is_at_work = not (self.is_leaving or self.is_rebalancing)
                given = {lane: lane.given_to if is_at_work and lane.given_to else None for lane in places}
                wanted = {
                    lane: (at, lane.metadata(at, self._owner if is_at_work else None))
                    for lane, at in places.items()
                    if at is not None
                }
                if moved := {lane: each for lane, each in wanted.items() if each != lane.committed}:
                    # Record this even if the commit fails, or every job would wait for another commit.
                    for lane in moved:
                        lane.committed_given_to = given[lane]
                    await self._consumer.commit({lane.partition: each for lane, each in moved.items()})
                    for lane, each in moved.items():
                        lane.committed = each
        except (KafkaError, TimeoutError) as error:
            log.warning("cannot commit offsets: %s", type(error).__name__)

    async def _place(self, lane: Partition) -> int | None:
        # A fetch that failed may have moved the position past records that it never returned.
        is_idle = not (lane.waiting or lane.offsets.unfinished or self.is_rebalancing or self.failure)
        if is_idle and lane.partition in self._consumer.assignment():
            # Use the consumer's position: a transaction marker has an offset too, and would count as lag for
            # ever.
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(0):
                    return int(await self._consumer.position(lane.partition))
        place = lane.offsets.committable()
        return lane.committed[0] if place is None and lane.committed else place

    async def on_partitions_revoked(self, revoked: Collection[Any]) -> None:
        """Other assignors take no notice of running jobs, so the whole group must then wait for those."""
        self.is_rebalancing = True
        await self._wait_for_jobs(SHORT_JOB_SECONDS)
        if self.has_running_jobs() and not await patches.has_only_our_members(self._consumer):
            await self._wait_for_jobs(self._drain_seconds)
        await self.commit()
        lanes = [lane for lane in self._lanes.values() if not _can_be_given_up(lane)]
        lanes.sort(key=lambda lane: lane.give_up_at is not None)
        self._assignor.on_loan = ()
        self._assignor.standing = Standing(
            self._generation,
            busy=[lane.partition.partition for lane in lanes if lane.is_busy()],
            idle=[lane.partition.partition for lane in lanes if not lane.is_busy()],
            is_leaving=self.is_leaving or self._stands_aside(),
        )

    async def _wait_for_jobs(self, seconds: float) -> None:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while self.has_running_jobs():  # noqa: ASYNC110
                    await asyncio.sleep(0.02)

    async def on_partitions_assigned(self, assigned: Collection[Any]) -> None:
        """A partition that comes back keeps its jobs, unless another worker has worked on it meanwhile."""
        self.is_rebalancing = True
        previous, self._generation = self._generation, patches.generation(self._consumer)
        kept = {
            each: lane
            for each, lane in self._lanes.items()
            if each in assigned and (lane.offsets.unfinished or lane.is_busy())
        }
        for partition, lane in self._lanes.items():
            if partition not in kept:
                self._lose(lane, f"a rebalance gave partition {partition.partition} to another worker")
        self._lanes = {each: kept.get(each) or Partition(each, self._width) for each in assigned}
        for partition, lane in self._lanes.items():
            deadline = lane.give_up_at or time.monotonic() + self._drain_seconds
            lane.give_up_at = deadline if partition.partition in self._assignor.on_loan else None
        for partition, lane in kept.items():
            self._consumer.seek(partition, lane.fetched_to)
            if lane.is_paused:
                self._consumer.pause(partition)
        try:
            never_left = kept if self._generation == previous + 1 else {}
            await self._read_checkpoints({*assigned} - {*never_left}, kept)
        finally:
            self.is_rebalancing = False
            for lane in self._lanes.values():
                lane.committed_given_to = None
                self._offer(lane)

    async def _read_checkpoints(self, partitions: Collection[Any], kept: Collection[Any]) -> None:
        try:
            async with asyncio.timeout(self._session_ms / 1000):
                found = await patches.committed(self._consumer, partitions)
        except (KafkaError, TimeoutError) as error:  # to go on would run delayed jobs early
            self.failure = error
            return
        crashes = self._queue.surroundings.read_crashes()
        for partition, committed in found.items():
            if not (lane := self._lanes.get(partition)) or lane.committed == committed:
                continue
            if partition in kept:
                self._lose(lane, f"another worker has had partition {partition.partition} meanwhile")
                lane = self._lanes[partition] = Partition(partition, self._width)
                self._consumer.seek(partition, committed[0])
                self.resume(lane)
            lane.committed, lane.checkpoint = committed, Checkpoint.take_over(*committed, crashes)

    def _lose(self, lane: Partition, reason: str) -> None:
        lane.is_lost = True
        for received in list(lane.running.values()):
            self._on_lost(received, reason)

    async def leave(self) -> None:
        try:
            await cancel_and_wait(*self._tasks)
            self.is_leaving = True
            await self.commit(LAST_COMMIT_SECONDS)
        finally:
            for lane in self._lanes.values():
                self._lose(lane, "this worker left the consumer group")
            self._lanes = {}
            await patches.end(self._consumer)
