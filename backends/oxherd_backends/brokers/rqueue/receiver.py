"""Taking and settling a queue's messages, and reading its dead letters."""

import asyncio
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from oxherd_backends.brokers.engine.broker import (
    REASON_HEADER,
    Reader,
    Received,
    Receiver,
    Redelivery,
    short_reason,
)
from oxherd_backends.brokers.engine.history import History
from oxherd_backends.brokers.rqueue import envelope
from oxherd_backends.brokers.rqueue.layout import Layout, SubQueue
from oxherd_backends.brokers.rqueue.scripts import EXCUSE, EXTEND, SETTLE, TAKE
from oxherd_backends.connections.redis.keyspace import Keyspace
from oxherd_backends.connections.redis.script import Script
from oxherd_backends.connections.redis.wire import Part
from oxherd_backends.contract.errors import BackendError, JobLost
from oxherd_backends.helpers.backoff import ExponentialBackoff
from oxherd_backends.helpers.clock import now_ms
from oxherd_backends.helpers.tasks import wait_at_most
from oxherd_backends.reliability.outage import Steadiness

# Redis cannot block on a move from a list to a sorted set, and Java announces no new message.
PAUSES = ExponentialBackoff(0.01, 0.25)
_LOST = "its visibility timeout ran out and it went back to its queue, or it was removed"


@dataclass
class Receipt:
    lane: SubQueue
    stored: bytes
    failures: int
    owner: str


def _received(lane: SubQueue, stored: bytes, deliveries: int = 1, owner: str = "") -> Received:
    opened = envelope.unseal(stored)
    receipt = Receipt(lane, stored, opened.failures, owner)
    history = History.read(opened.message.headers)
    if history.attempts != opened.failures:
        history = replace(history, attempts=opened.failures)
    refusal = opened.message.headers.get(envelope.REFUSAL_HEADER)
    return Received(
        opened.message, deliveries, opened.sent_at, receipt, None, history, refusal, opened.most_attempts
    )


class RqueueReceiver(Receiver):
    redelivery = Redelivery.REQUEUE

    def __init__(self, redis: Keyspace, layout: Layout, visibility_ms: int) -> None:
        self._redis = redis
        self._layout = layout
        self._visibility_ms = visibility_ms
        self._steadiness = Steadiness.for_leases(visibility_ms / 1000)
        self._empty_takes = 0
        self._stopped = asyncio.Event()

    async def receive(self, limit: int) -> Sequence[Received]:
        now, layout, owner = now_ms(), self._layout, uuid.uuid4().hex
        keys, deadline = [*layout.keys, layout.claims], now + self._visibility_ms
        taken = await self._redis.run(
            TAKE, keys, now, deadline, limit, owner, int(self._steadiness.is_steady)
        )
        self._steadiness.note_write()
        self._empty_takes = 0 if taken else self._empty_takes + 1
        if not taken:
            await wait_at_most(PAUSES.after(self._empty_takes), self._stopped)
        return [_received(layout.lanes[index], stored, count, owner) for index, stored, count in taken]

    async def ack(self, received: Received) -> None:
        await self._settle(received.receipt, received.receipt.lane.in_flight)

    async def release(self, received: Received, delay_ms: int = 0) -> None:
        await self.requeue(received, History(received.receipt.failures + 1), delay_ms)

    async def requeue(self, received: Received, history: History, delay_ms: int) -> None:
        receipt: Receipt = received.receipt
        stored, headers = receipt.stored, received.message.headers
        if envelope.REFUSAL_HEADER not in headers:
            stored = envelope.with_failures(stored, history.attempts)
            if replace(History.read(headers), attempts=history.attempts) != history:
                stored = envelope.with_headers(stored, history.written_over({}))
        if delay_ms:
            await self._settle(receipt, receipt.lane.delayed, "ZADD", now_ms() + delay_ms, stored)
        else:
            await self._settle(receipt, receipt.lane.waiting, "RPUSH", stored)

    async def dead_letter(self, received: Received, reason: str) -> None:
        receipt: Receipt = received.receipt
        stored = receipt.stored
        if envelope.REFUSAL_HEADER not in received.message.headers:
            why = {REASON_HEADER: short_reason(reason)}
            stored = envelope.with_headers(envelope.with_failures(stored, receipt.failures + 1), why)
        await self._settle(receipt, self._layout.dead_letters, "LPUSH", stored)

    async def _settle(self, receipt: Receipt, target: str, *command: Part) -> None:
        keys = [receipt.lane.in_flight, target, self._layout.claims]
        if not await self._redis.run(SETTLE, keys, receipt.stored, receipt.owner, *command):
            raise JobLost(_LOST)

    async def _run_for_each(self, script: Script, held: Sequence[Received], *arguments: Part) -> list[int]:
        claims = self._layout.claims
        replies: list[int] = await asyncio.gather(
            *(
                self._redis.run(script, [each.lane.in_flight, claims], each.stored, each.owner, *arguments)
                for each in (received.receipt for received in held)
            )
        )
        return replies

    async def extend(self, held: Sequence[Received]) -> Mapping[Received, BackendError]:
        kept = await self._run_for_each(EXTEND, held, now_ms() + self._visibility_ms)
        self._steadiness.note_write()
        return {each: JobLost(_LOST) for each, is_kept in zip(held, kept, strict=True) if not is_kept}

    async def excuse(self, held: Sequence[Received]) -> bool:
        await self._run_for_each(EXCUSE, held)
        return True

    async def stop(self) -> None:
        self._stopped.set()


class DeadLetterReader(Reader):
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
        """Return the dead letter if it belongs to this queue. Several queues can share the list."""
        layout = self._layout
        letter = _received(layout.lanes[-1], stored)
        headers = letter.message.headers
        if (owner := headers.get(envelope.QUEUE_HEADER) or envelope.queue_of(stored)) is None:
            is_ours = not (layout.shares_dead_letters or layout.is_sub_queue)
        else:
            is_ours = any(lane.name == owner for lane in layout.lanes)
        if refusal := headers.get(envelope.REFUSAL_HEADER):
            letter.message.headers = {**headers, REASON_HEADER: refusal}
        return letter if is_ours else None

    async def ack(self, received: Received) -> None:
        removed = await self._redis.command("LREM", self._layout.dead_letters, -1, received.receipt.stored)
        self._passed -= removed
