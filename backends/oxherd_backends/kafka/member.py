"""One membership of a consumer group: fetching into lanes, committing them, and rebalancing."""

import asyncio
import contextlib
import logging
from collections.abc import Callable, Collection
from typing import Any

from aiokafka import ConsumerRebalanceListener  # type: ignore[import-untyped]
from aiokafka.errors import KafkaError  # type: ignore[import-untyped]

from oxherd_backends.brokers.broker import Queue
from oxherd_backends.kafka import clients
from oxherd_backends.kafka.connection import ANSWER_SECONDS, Link
from oxherd_backends.kafka.lane import FULL_BYTES, Lane

log = logging.getLogger(__name__)

COMMIT_SECONDS, LAST_COMMIT_SECONDS = 0.25, 0.8
# Brokers refuse a shorter session unless they are told otherwise.
SHORTEST_SESSION_MS, LONGEST_SESSION_MS = 6000, 300_000


class Member(ConsumerRebalanceListener):  # type: ignore[misc]
    def __init__(self, queue: Queue, width: int, offer: Callable[[Lane], None]) -> None:
        self.is_rebalancing = False
        self.failure: Exception | None = None
        self._queue = queue
        self._width = width
        self._offer = offer
        self._session_ms = min(max(SHORTEST_SESSION_MS, queue.visibility_ms), LONGEST_SESSION_MS)
        self._lanes: dict[Any, Lane] = {}
        self._consumer: Any = None
        self._tasks: list[asyncio.Task[None]] = []
        self._committing = asyncio.Lock()

    async def join(self, link: Link, group: str) -> None:
        rebalance_ms = self._session_ms + 2000 * ANSWER_SECONDS
        self._consumer = await link.consumer(
            group_id=group,
            session_timeout_ms=self._session_ms,
            heartbeat_interval_ms=1000,
            rebalance_timeout_ms=rebalance_ms,
            request_timeout_ms=rebalance_ms + 1000 * ANSWER_SECONDS,  # a join waits for the other members
            metadata_max_age_ms=5000,
            fetch_max_wait_ms=200,  # a resumed partition waits for the fetch that is under way
        )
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
        except Exception as error:  # the inbox reports it, and joins again
            self.failure = error

    def resume(self, lane: Lane) -> None:
        lane.is_paused = False
        self._consumer.resume(lane.partition)

    async def _keep_committing(self) -> None:
        while True:
            await asyncio.sleep(COMMIT_SECONDS)
            if not self.is_rebalancing:
                await self._commit(ANSWER_SECONDS)

    async def _commit(self, seconds: float) -> None:
        """What fails is in the next commit, or else is delivered again."""
        try:
            async with asyncio.timeout(seconds), self._committing:
                places = {lane: await self._place(lane) for lane in list(self._lanes.values())}
                if moved := {lane: at for lane, at in places.items() if at and at != lane.committed}:
                    await self._consumer.commit({lane.partition: at for lane, at in moved.items()})
                    for lane, at in moved.items():
                        lane.committed = at
        except (KafkaError, TimeoutError) as error:
            log.warning("cannot commit offsets: %s", type(error).__name__)

    async def _place(self, lane: Lane) -> int | None:
        # A fetch that failed may have moved the position past records that it never returned.
        is_idle = not (lane.waiting or lane.offsets.unfinished or self.is_rebalancing or self.failure)
        if is_idle and lane.partition in self._consumer.assignment():
            # A transaction's marker takes an offset too, and would count as waiting for ever.
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(0):
                    return int(await self._consumer.position(lane.partition))
        return lane.offsets.committable()

    async def on_partitions_revoked(self, revoked: Collection[Any]) -> None:
        self.is_rebalancing = True
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(self._session_ms / 1000):
                while any(lane.running for lane in self._lanes.values()):  # noqa: ASYNC110
                    await asyncio.sleep(0.02)
        await self._commit(ANSWER_SECONDS)

    def on_partitions_assigned(self, assigned: Collection[Any]) -> None:
        """A partition that comes back keeps its running jobs and its retries."""
        kept = {
            each: lane for each, lane in self._lanes.items() if each in assigned and lane.offsets.unfinished
        }
        for partition, lane in self._lanes.items():
            lane.is_lost = partition not in kept
        self._lanes = {each: kept.get(each) or Lane(each, self._width) for each in assigned}
        self.is_rebalancing = False
        for partition, lane in kept.items():
            self._consumer.seek(partition, lane.fetched_to)
            if lane.is_paused:
                self._consumer.pause(partition)
            self._offer(lane)

    async def leave(self) -> None:
        try:
            for task in self._tasks:
                task.cancel()
            await asyncio.gather(*self._tasks, return_exceptions=True)
            await self._commit(LAST_COMMIT_SECONDS)
        finally:
            for lane in self._lanes.values():
                lane.is_lost = True
            self._lanes = {}
            await clients.end(self._consumer)
