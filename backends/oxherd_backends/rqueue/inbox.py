"""Taking and settling a queue's messages, and reading its dead letters."""

import asyncio
import contextlib
from collections.abc import Sequence
from dataclasses import dataclass, replace

from oxherd_backends.brokers.broker import REASON_HEADER, Inbox, Received, as_dead_letter
from oxherd_backends.clock import now_ms
from oxherd_backends.errors import JobLost, Unsupported
from oxherd_backends.redis.keyspace import Keyspace
from oxherd_backends.redis.wire import Part
from oxherd_backends.rqueue import envelope
from oxherd_backends.rqueue.layout import Lane, Layout
from oxherd_backends.rqueue.scripts import MOVE, TAKE

# Redis cannot block on a move from a list to a sorted set, and Java announces no new message.
SHORTEST_PAUSE, LONGEST_PAUSE = 0.01, 0.25


@dataclass
class Receipt:
    lane: Lane
    stored: bytes
    most_attempts: int | None
    spends_attempt: bool = True


def _received(lane: Lane, stored: bytes) -> Received:
    opened = envelope.unseal(stored)
    receipt = Receipt(lane, stored, opened.most_attempts)
    return Received(opened.message, opened.failures + 1, opened.sent_at, receipt)


def _check_held(reply: int) -> None:
    if not reply:
        raise JobLost("the message is no longer in flight: its visibility timeout passed, or it was removed")


class RqueueInbox(Inbox):
    def __init__(self, redis: Keyspace, layout: Layout, visibility_ms: int) -> None:
        self._redis = redis
        self._layout = layout
        self._visibility_ms = visibility_ms
        self._pause = SHORTEST_PAUSE
        self._stopped = asyncio.Event()

    async def receive(self, limit: int) -> Sequence[Received]:
        now = now_ms()
        if taken := await self._redis.run(TAKE, self._layout.keys, now, now + self._visibility_ms, limit):
            self._pause = SHORTEST_PAUSE
        else:
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._stopped.wait(), self._pause)
            self._pause = min(2 * self._pause, LONGEST_PAUSE)
        return [_received(self._layout.lanes[index], stored) for index, stored in taken]

    async def ack(self, received: Received) -> None:
        receipt: Receipt = received.receipt
        _check_held(await self._redis.command("ZREM", receipt.lane.in_flight, receipt.stored))

    async def release(self, received: Received, delay_ms: int = 0) -> None:
        receipt: Receipt = received.receipt
        stored = receipt.stored
        if receipt.spends_attempt:
            stored = envelope.with_failures(stored, received.deliveries)
        if delay_ms:
            await self._move(receipt, receipt.lane.delayed, "ZADD", now_ms() + delay_ms, stored)
        else:
            await self._move(receipt, receipt.lane.waiting, "RPUSH", stored)

    async def dead_letter(self, received: Received, reason: str) -> None:
        stored = received.receipt.stored
        if envelope.REFUSAL_HEADER not in received.message.headers:
            why = {REASON_HEADER: as_dead_letter(received, reason).headers[REASON_HEADER]}
            stored = envelope.with_headers(envelope.with_failures(stored, received.deliveries), why)
        await self._move(received.receipt, self._layout.dead_letters, "LPUSH", stored)

    async def _move(self, receipt: Receipt, target: str, *command: Part) -> None:
        _check_held(await self._redis.run(MOVE, [receipt.lane.in_flight, target], receipt.stored, *command))

    async def extend(self, held: Sequence[Received]) -> None:
        deadline = now_ms() + self._visibility_ms
        await asyncio.gather(
            *(
                self._redis.command("ZADD", each.receipt.lane.in_flight, "XX", deadline, each.receipt.stored)
                for each in held
            )
        )

    async def stop(self) -> None:
        self._stopped.set()

    async def close(self) -> None:
        """Nothing is buffered."""


class DeadLetters(Inbox):
    """Reads from the list's old end, its right, and removes only what is acknowledged."""

    def __init__(self, redis: Keyspace, layout: Layout) -> None:
        self._redis = redis
        self._layout = layout
        self._passed = 0

    async def receive(self, limit: int) -> Sequence[Received]:
        key = self._layout.dead_letters
        while page := await self._redis.command("LRANGE", key, -self._passed - limit, -self._passed - 1):
            self._passed += len(page)
            if letters := [letter for stored in reversed(page) if (letter := self._if_ours(stored))]:
                return letters
        return []

    def _if_ours(self, stored: bytes) -> Received | None:
        """Several queues can share the list."""
        letter = _received(self._layout.lanes[-1], stored)
        headers = letter.message.headers
        if refusal := headers.get(envelope.REFUSAL_HEADER):
            return replace(
                letter, message=replace(letter.message, headers={**headers, REASON_HEADER: refusal})
            )
        is_ours = any(lane.name == headers[envelope.QUEUE_HEADER] for lane in self._layout.lanes)
        return letter if is_ours else None

    async def ack(self, received: Received) -> None:
        removed = await self._redis.command("LREM", self._layout.dead_letters, -1, received.receipt.stored)
        self._passed -= removed

    async def release(self, received: Received, delay_ms: int = 0) -> None:
        """It never left the list."""

    async def dead_letter(self, received: Received, reason: str) -> None:
        raise Unsupported("it is a dead letter already")

    async def close(self) -> None:
        """Nothing is held."""
