"""Taking one queue's messages from all the servers, round robin, under Oxherd's own leases."""

import asyncio
import logging
import uuid
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from hiredis import ReplyError

from oxherd_backends.brokers.engine.broker import Queue, Received, Receiver, Redelivery
from oxherd_backends.brokers.engine.history import History
from oxherd_backends.brokers.engine.messages import copy_of
from oxherd_backends.brokers.imqueue import packets, scripts
from oxherd_backends.brokers.imqueue.dead_letters import letter_of
from oxherd_backends.brokers.imqueue.packets import Unreadable, unpack
from oxherd_backends.brokers.imqueue.shards import Servers, Shard
from oxherd_backends.connections.redis.wire import Part, Wire, pack
from oxherd_backends.contract.errors import BackendError, JobLost
from oxherd_backends.helpers.clock import now_ms
from oxherd_backends.helpers.tasks import cancel_and_wait
from oxherd_backends.reliability.outage import Steadiness

log = logging.getLogger(__name__)

# Nothing announces a new delayed message or an expired lease, so this is how late either can be noticed.
BLOCK_MS = 2000
REST_SECONDS, POLL_SECONDS = 1, 0.25
_EXPIRED = "the message went back to its queue when its visibility timeout ran out"


@dataclass(frozen=True)
class Receipt:
    shard: Shard
    name: bytes
    packet: bytes


def _by_server(held: Sequence[Received]) -> list[tuple[Shard, list[Received]]]:
    by_slot: dict[int, list[Received]] = {}
    for each in held:
        by_slot.setdefault(each.receipt.shard.slot, []).append(each)
    return [(some[0].receipt.shard, some) for some in by_slot.values()]


class ImqueueReceiver(Receiver):
    redelivery = Redelivery.REQUEUE

    def __init__(
        self, servers: Servers, queue: Queue, is_safe: bool, steadiness: Callable[[Shard, Queue], Steadiness]
    ) -> None:
        self._steadiness = steadiness
        self._servers = servers
        self._queue = queue
        self._is_safe = int(is_safe)
        self._turn = 0
        self._has_several_servers = False
        self._waits: dict[int, asyncio.Task[None]] = {}  # of the servers that are empty or away
        self._blocking: dict[int, Wire] = {}
        self._failures: dict[int, BackendError] = {}
        self._stirred = asyncio.Event()
        self._stopped = False

    async def receive(self, limit: int) -> Sequence[Received]:
        shards = self._servers.shards(self._queue.name)
        self._has_several_servers = len(shards) > 1
        self._stirred.clear()
        for _ in shards:
            self._turn += 1
            shard = shards[self._turn % len(shards)]
            if self._stopped or shard.slot in self._waits:
                continue
            try:
                if received := await self._take(shard, limit):
                    return received
            except BackendError as error:
                self._note_failure(shard, error)
                self._start_waiting(shard, 1)
        if all(shard.slot in self._failures for shard in shards):
            await self._end_waits()
            failure, self._failures = self._failures[0], {}
            raise failure
        if not self._stopped:
            await self._stirred.wait()
        return []

    async def _take(self, shard: Shard, limit: int) -> list[Received]:
        steadiness, terms = self._steadiness(shard, self._queue), (self._queue.visibility_ms, self._is_safe)
        next_due_at, taken = await shard.call(
            scripts.TAKE, now_ms(), limit, uuid.uuid4().hex, *terms, int(steadiness.is_steady)
        )
        steadiness.note_write()
        self._failures.pop(shard.slot, None)
        if not taken:
            due_in_ms = BLOCK_MS if next_due_at < 0 else next_due_at - now_ms()
            self._start_waiting(shard, min(due_in_ms, self._queue.visibility_ms // 4))
            return []
        received, unreadable = [], []
        for name, packet in taken:
            lease = Receipt(shard, name, packet)
            try:
                message, sent_at = unpack(packet)
                received.append(Received(message, int(name.rpartition(b":")[2]), sent_at, lease))
            except Unreadable as error:
                log.warning("moving a message to the dead letters: %s", error)
                unreadable.append(self._settle(lease, "bury", letter_of(packet, str(error))))
        # One that cannot be moved now must not hold up the others. Its lease runs out.
        await asyncio.gather(*unreadable, return_exceptions=True)
        self._stirred.set()  # the server may have more
        return received

    def _start_waiting(self, shard: Shard, wait_ms: int) -> None:
        self._waits[shard.slot] = asyncio.create_task(self._wait(shard, max(1, min(wait_ms, BLOCK_MS))))

    async def _wait(self, shard: Shard, wait_ms: int) -> None:
        """Wait in the background until this server answers, so that one that is down delays no other."""
        while True:
            if shard.slot in self._failures:
                await asyncio.sleep(REST_SECONDS)
            try:
                await self._block(shard, wait_ms)
                break
            except BackendError as error:
                self._note_failure(shard, error)
        del self._waits[shard.slot]
        self._stirred.set()

    def _note_failure(self, shard: Shard, error: BackendError) -> None:
        if shard.slot not in self._failures and self._has_several_servers:
            log.warning("going on without one of the servers: %s", error)
        self._failures[shard.slot] = error
        self._stirred.set()

    async def _block(self, shard: Shard, wait_ms: int) -> None:
        """Wait for a message without taking it, by a BLMOVE of the list's last message onto the same list."""
        wire = self._blocking.get(shard.slot)
        if wire is None or wire.broken:
            shared = await self._servers.route(shard.slot)
            try:
                wire = self._blocking[shard.slot] = await self._servers.connect(shared.address)
            except BackendError:  # a server at maxclients can still be polled over the shared connection
                await asyncio.sleep(POLL_SECONDS)
                await shard.command("PING")
                return
            shared.take_down_too(wire)
        reply = await wire.send(pack("BLMOVE", shard.ready, shard.ready, "RIGHT", "RIGHT", wait_ms / 1000))
        if isinstance(reply, ReplyError):
            raise shard.failure(wire, reply)

    async def _end_waits(self) -> None:
        await cancel_and_wait(*self._waits.values())
        self._waits.clear()
        for wire in self._blocking.values():
            wire.abort()

    async def _settle(self, lease: Receipt, action: str, *arguments: Part) -> None:
        if not await lease.shard.call(scripts.SETTLE, lease.name, self._is_safe, action, *arguments):
            raise JobLost(_EXPIRED)

    async def ack(self, received: Received) -> None:
        await self._settle(received.receipt, "ack")

    async def release(self, received: Received, delay_ms: int = 0) -> None:
        lease: Receipt = received.receipt
        await self._settle(lease, "release", lease.packet, now_ms(), lease.shard.new_timer(), delay_ms)

    async def requeue(self, received: Received, history: History, delay_ms: int) -> None:
        lease: Receipt = received.receipt
        is_gzipped = lease.packet.startswith(packets.GZIP_START)
        _, packet = packets.pack(copy_of(received.message, history, delay_ms), gzipped=is_gzipped)
        await self._settle(lease, "requeue", packet, now_ms(), lease.shard.new_timer(), delay_ms)

    async def dead_letter(self, received: Received, reason: str) -> None:
        """Dead-letter it even on someone else's queue, since imqueue can only reject by dropping."""
        await self._settle(received.receipt, "bury", letter_of(received.receipt.packet, reason))

    async def extend(self, held: Sequence[Received]) -> Mapping[Received, BackendError]:
        errors: dict[Received, BackendError] = {}

        async def extend_on(shard: Shard, some: list[Received]) -> None:
            names = [each.receipt.name for each in some]
            try:
                kept = await shard.call(scripts.EXTEND, self._queue.visibility_ms, *names)
            except BackendError as error:
                errors.update(dict.fromkeys(some, error))
                return
            self._steadiness(shard, self._queue).note_write()
            if self._is_safe:
                errors.update({each: JobLost(_EXPIRED) for each, k in zip(some, kept, strict=True) if not k})

        await asyncio.gather(*(extend_on(*each) for each in _by_server(held)))
        return errors

    async def excuse(self, held: Sequence[Received]) -> bool:
        await asyncio.gather(
            *(
                shard.call(scripts.EXCUSE, *(each.receipt.name for each in some))
                for shard, some in _by_server(held)
            )
        )
        return True

    async def stop(self) -> None:
        self._stopped = True
        self._stirred.set()

    async def close(self) -> None:
        await self.stop()
        await self._end_waits()
