"""Giving out the jobs of a worker's partitions in turn, and settling them. A retry waits in its lane."""

import asyncio
import logging
from collections import deque
from collections.abc import Awaitable, Callable, Sequence

from oxherd_backends.brokers.broker import Inbox, Message, Queue, Received, as_dead_letter
from oxherd_backends.errors import BackendError, JobLost, QueueMissing, Unavailable
from oxherd_backends.kafka import topics
from oxherd_backends.kafka.connection import Link, explained
from oxherd_backends.kafka.lane import FULL_BYTES, Lane
from oxherd_backends.kafka.member import Member

log = logging.getLogger(__name__)

IDLE_SECONDS = 2
ENDLESS_RETRY_MS = 1000


class KafkaInbox(Inbox):
    def __init__(
        self,
        link: Link,
        queue: Queue,
        group: str,
        width: int,
        send_dead_letter: Callable[[Message], Awaitable[object]],
    ) -> None:
        self._link = link
        self._queue = queue
        self._group = group
        self._width = width
        self._send_dead_letter = send_dead_letter
        self._member: Member | None = None
        self._credentials: object = None
        self._turns: deque[Lane] = deque()
        self._in_turn: set[Lane] = set()
        self._stirred = asyncio.Event()
        self._stopped = False

    def _offer(self, lane: Lane) -> None:
        if lane.can_give():
            if lane not in self._in_turn:
                self._in_turn.add(lane)
                self._turns.append(lane)
            self._stirred.set()

    async def receive(self, limit: int) -> Sequence[Received]:
        member = self._member or await self._join()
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
        if self._stopped or member.is_rebalancing:
            return taken
        turns = self._turns
        while turns and len(taken) < limit:
            lane = turns.popleft()
            if not lane.is_lost:
                taken.append(lane.give())
                if lane.is_paused and lane.waiting_bytes < FULL_BYTES // 2:
                    member.resume(lane)
                if lane.can_give():
                    turns.append(lane)
                    continue
            self._in_turn.remove(lane)
        return taken

    async def _find_topic(self) -> None:
        await self._link.ask(self._queue.name, lambda client: topics.leaders(client, self._queue.name))

    async def _join(self) -> Member:
        await self._find_topic()
        member, self._credentials = Member(self._queue, self._width, self._offer), self._link.credentials()
        await member.join(self._link, self._group)
        self._member = member
        return member

    async def _check(self, member: Member) -> None:
        """The library reconnects in silence, and with the credentials that it began with."""
        if member.failure or self._credentials != self._link.credentials():
            await self.close()
        if member.failure:
            raise explained(member.failure, self._queue.name)
        try:
            await self._find_topic()
        except QueueMissing:
            await self.close()
            raise

    def _lane_of(self, received: Received) -> Lane:
        lane: Lane = received.receipt[0]
        if lane.is_lost:
            raise JobLost("its partition was taken back, so it will be delivered again")
        return lane

    async def ack(self, received: Received) -> None:
        lane = self._lane_of(received)
        lane.running -= 1
        lane.offsets.finish(received.receipt[1])
        self._offer(lane)

    async def release(self, received: Received, delay_ms: int = 0) -> None:
        lane = self._lane_of(received)
        lane.running -= 1
        if not self._queue.is_ours and received.deliveries > self._queue.retry_limit:
            delay_ms = max(delay_ms, ENDLESS_RETRY_MS)  # no dead letter will end these retries
        again = Received(received.message, received.deliveries + 1, received.sent_at, received.receipt)

        def come_due() -> None:
            lane.retries.append(again)
            self._offer(lane)

        asyncio.get_running_loop().call_later(delay_ms / 1000, come_due)

    async def dead_letter(self, received: Received, reason: str) -> None:
        self._lane_of(received)
        if self._queue.is_ours:
            try:
                await self._send_dead_letter(as_dead_letter(received, reason))
            except BackendError as error:  # to give up would block the partition, so it is tried again
                raise Unavailable(f"cannot store a dead letter: {error}") from None
        else:
            log.warning("skipping message %s, which has no dead-letter topic", received.message.id)
        await self.ack(received)

    async def stop(self) -> None:
        self._stopped = True
        self._stirred.set()

    async def close(self) -> None:
        if member := self._member:
            self._member = None
            await member.leave()
