"""Handing out the jobs of a worker's partitions, round robin, and settling them. Retries wait in memory."""

import asyncio
import logging
import time
from collections import OrderedDict
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace

from oxherd_backends.brokers.engine.broker import (
    Message,
    NoDeadLetters,
    Queue,
    Received,
    Receiver,
    Redelivery,
)
from oxherd_backends.brokers.engine.history import NO_HISTORY, History
from oxherd_backends.brokers.kafka import topics
from oxherd_backends.brokers.kafka.connection import Link
from oxherd_backends.brokers.kafka.member import LAST_COMMIT_SECONDS, Member
from oxherd_backends.brokers.kafka.partition import FULL_BYTES, Partition
from oxherd_backends.brokers.kafka.refusals import explained
from oxherd_backends.brokers.kafka.unsent_letters import DeadLetterWriter
from oxherd_backends.contract.errors import JobLost, QueueMissing
from oxherd_backends.helpers.clock import now_ms

log = logging.getLogger(__name__)

IDLE_SECONDS = 2
STORED_AT_ONCE_MS = 2000
"""A delay this long is committed at once. A shorter one is left to the next regular commit."""


class KafkaReceiver(Receiver):
    redelivery = Redelivery.RERUN

    def __init__(
        self,
        link: Link,
        queue: Queue,
        group: str,
        width: int,
        start_from: str,
        send_dead_letter: Callable[[Message], Awaitable[object]],
        trim_if_due: Callable[[], None],
    ) -> None:
        self._trim_if_due = trim_if_due
        self._link = link
        self._queue = queue
        self._group = group
        self._width = width
        self._start_from = start_from
        self._dead_letters = DeadLetterWriter(send_dead_letter, self._offer)
        self._member: Member | None = None
        self._credentials: object = None
        self._round_robin: OrderedDict[Partition, None] = OrderedDict()
        self._stirred = asyncio.Event()
        self._stopped = False

    def _offer(self, lane: Partition) -> None:
        if lane.can_give():
            self._round_robin[lane] = None  # one that is waiting for its turn keeps its place
            self._stirred.set()

    async def receive(self, limit: int) -> Sequence[Received]:
        member = self._member or await self._join()
        self._trim_if_due()
        if member.failure:
            await self._check(member)
        taken = await self._wait_and_take(member, limit)
        await member.before_starting(taken)
        return [each for each in taken if not each.receipt[0].is_lost]

    async def _wait_and_take(self, member: Member, limit: int) -> list[Received]:
        if taken := self._take(member, limit):
            return taken
        self._stirred.clear()
        try:
            async with asyncio.timeout(0 if self._stopped else IDLE_SECONDS):
                await self._stirred.wait()
        except TimeoutError:
            if not self._stopped:
                await self._check(member)
            return []
        return self._take(member, limit)

    def _take(self, member: Member, limit: int) -> list[Received]:
        taken: list[Received] = []
        if self._stopped or member.is_rebalancing or member.failure:
            return taken
        turns = self._round_robin
        while turns and len(taken) < limit:
            lane, _ = turns.popitem(last=False)
            if lane.is_lost or not lane.can_give():
                continue
            received = lane.give()
            if lane.checkpoint.earlier_delays and (wait_ms := lane.checkpoint.wait_ms(received.receipt[1])):
                self._put_off(lane, received, wait_ms)
            else:
                taken.append(received)
            if lane.is_paused and lane.waiting_bytes < FULL_BYTES // 2:
                member.resume(lane)
            if lane.can_give():
                turns[lane] = None
        return taken

    async def _find_topic(self) -> None:
        await self._link.about(topics.leaders, self._queue.name, "Read")

    async def _join(self) -> Member:
        await self._find_topic()
        self._credentials = self._link.credentials()
        topic, group, start_from = self._queue.name, self._group, self._start_from
        # Once the start is stored, a partition without an offset is a new one, and none of it may be skipped.
        if start_from == "latest" and await self._link.about(topics.start_at_end, topic, group):
            start_from = "earliest"
        member = Member(self._queue, self._width, self._link.limits, self._offer, self.on_lost)
        await member.join(self._link, group, start_from)
        self._member = member
        return member

    async def _check(self, member: Member) -> None:
        """Check for failures and changed credentials, since aiokafka reconnects with the old ones."""
        is_outdated = not member.has_running_jobs() and self._credentials != self._link.credentials()
        if member.failure or is_outdated:
            await self.close()
        if member.failure:
            raise explained(member.failure, self._queue.name, self._group)
        try:
            await self._find_topic()
        except QueueMissing:
            await self.close()
            raise

    def _lane_of(self, received: Received) -> Partition:
        lane: Partition = received.receipt[0]
        if lane.is_lost:
            raise JobLost("its partition was taken back, so it will be delivered again")
        return lane

    async def ack(self, received: Received) -> None:
        lane = self._lane_of(received)
        lane.end_run(received.receipt[1])
        lane.offsets.finish(received.receipt[1])
        self._offer(lane)

    async def release(self, received: Received, delay_ms: int = 0) -> None:
        await self.requeue(received, (received.history or NO_HISTORY).after_run(failed=True), delay_ms)

    async def requeue(self, received: Received, history: History, delay_ms: int) -> None:
        lane = self._lane_of(received)
        if history.attempts:
            lane.checkpoint.attempts[received.receipt[1]] = history.attempts
        if delay_ms:
            lane.checkpoint.due_at[received.receipt[1]] = now_ms() + delay_ms
        self._put_off(lane, replace(received, history=history), delay_ms)
        if delay_ms >= STORED_AT_ONCE_MS and self._member and not self._member.is_rebalancing:
            await self._member.commit()

    def _put_off(self, lane: Partition, received: Received, delay_ms: int) -> None:
        lane.end_run(offset := received.receipt[1])

        def come_due() -> None:
            lane.checkpoint.due_at.pop(offset, None)
            lane.retries.append(received)
            self._offer(lane)

        asyncio.get_running_loop().call_later(delay_ms / 1000, come_due)

    async def dead_letter(self, received: Received, reason: str) -> None:
        if not self._queue.is_provisioned:
            raise NoDeadLetters(f"topic {self._queue.name} is not Oxherd's, and has no dead-letter topic")
        await self._dead_letters.write(self._lane_of(received), received, reason)

    async def discard(self, received: Received, reason: str) -> None:
        log.warning("skipping message %s, which has no dead-letter topic", received.message.id)
        await self.ack(received)

    async def begin_alone(self, received: Received) -> None:
        if member := self._member:
            await member.begin_alone(self._lane_of(received), received.receipt[1])

    async def excuse(self, held: Sequence[Received]) -> bool:
        if member := self._member:
            member.is_leaving = True
            await member.commit(LAST_COMMIT_SECONDS)
        return True

    async def flush(self) -> None:
        if member := self._member:
            await member.commit()

    async def set_capacity(self, jobs: int) -> None:
        if member := self._member:
            member.paused_at = None if jobs else time.monotonic()

    async def leave(self) -> None:
        await self.close()

    async def stop(self) -> None:
        self._stopped = True
        self._stirred.set()

    async def close(self) -> None:
        if member := self._member:
            self._member = None
            await self._dead_letters.close()
            await member.leave()
