"""Queues' events as they happen, from one blocked XREAD for each slot."""

import asyncio
import time
from collections.abc import Sequence

from hiredis import ReplyError
from redis.crc import key_slot

from oxherd_backends.bullmq.engine.feed import HEARTBEAT_SECONDS, EventFeed
from oxherd_backends.bullmq.redis.encoding import read_event
from oxherd_backends.bullmq.redis.watching import last_event_id
from oxherd_backends.connections.redis.advice import KeysApart
from oxherd_backends.connections.redis.keyspace import Keyspace
from oxherd_backends.connections.redis.router import Router
from oxherd_backends.connections.redis.wire import Wire, pack

_PAGE = 256
# A blocked read can only gain a queue by reconnecting, so one that has lost its listeners stays a while.
_LINGER_SECONDS = 30


class RedisFeed(EventFeed):
    def __init__(self, router: Router, prefix: str) -> None:
        super().__init__()
        self._router = router
        self._prefix = prefix
        self._cursors: dict[str, bytes] = {}
        self._wanted_at: dict[str, float] = {}
        self._behind: set[str] = set()
        self._wires: dict[int, Wire] = {}
        self._reads: dict[int, asyncio.Task[None]] = {}
        self._is_sharded = False
        self._news = asyncio.Event()

    def _queue_added(self, queue: str) -> None:
        if queue not in self._cursors:
            self._news.set()

    def _slot(self, space: Keyspace) -> int:
        # Behind a proxy that shards, one connection reaches every slot, but one XREAD does not.
        return key_slot(space.base.encode()) if self._is_sharded else space.slot

    async def _feed(self) -> None:
        self._news.clear()
        now = time.monotonic()
        self._wanted_at = {queue: at for queue, at in self._wanted_at.items() if at > now - _LINGER_SECONDS}
        self._wanted_at |= dict.fromkeys(self._listeners, now)
        self._cursors = {queue: at for queue, at in self._cursors.items() if queue in self._wanted_at}
        slots: dict[int, list[Keyspace]] = {}
        for space in (Keyspace(self._router, self._prefix, queue) for queue in self._wanted_at):
            slots.setdefault(self._slot(space), []).append(space)
        try:
            for slot, spaces in slots.items():
                await self._begin_read(slot, spaces)
            await self._news.wait()
            for slot in [slot for slot, read in self._reads.items() if read.done()]:
                self._reads.pop(slot).result()
        except BaseException as error:
            await self._start_afresh()
            if self._is_sharded or not isinstance(error, KeysApart):
                raise
            self._is_sharded = True
        if not self._listeners and not self._reads:
            self._cursors.clear()  # or the next listener would first get all that happens meanwhile
            self._wanted_at.clear()

    async def _begin_read(self, slot: int, spaces: Sequence[Keyspace]) -> None:
        for space in (new := [space for space in spaces if space.queue not in self._cursors]):
            self._cursors[space.queue] = await last_event_id(space)
            self._tell([space.queue], None)
        if (read := self._reads.get(slot)) and (new or read.done()):
            if not read.done():
                read.cancel()
                if wire := self._wires.pop(slot, None):
                    wire.abort()
                await asyncio.wait([read])
            del self._reads[slot]
            if not read.cancelled():
                read.result()
        if slot not in self._reads:
            self._reads[slot] = asyncio.create_task(self._read(slot, spaces))

    async def _read(self, slot: int, spaces: Sequence[Keyspace]) -> None:
        streams = {f"{space.base}events".encode(): space.queue for space in spaces}
        cursors = [self._cursors[space.queue] for space in spaces]
        try:
            address = (await self._router.route(spaces[0].slot)).address
            if (wire := self._wires.get(slot)) is None or wire.broken or wire.address != address:
                if wire:
                    wire.abort()
                wire = self._wires[slot] = await self._router.connect(address)
            block = ("BLOCK", HEARTBEAT_SECONDS * 1000, "STREAMS")
            reply = await wire.send(pack("XREAD", "COUNT", _PAGE, *block, *streams, *cursors))
            if isinstance(reply, ReplyError):
                raise self._router.failure(wire, reply)
            pages = dict(reply or ())
            for key, queue in streams.items():
                self._pass_on(queue, pages.get(key, ()))
        finally:
            self._news.set()

    def _pass_on(self, queue: str, page: Sequence[tuple[bytes, list[bytes]]]) -> None:
        if page and queue in self._cursors:
            self._cursors[queue] = page[-1][0]
        if queue in self._listeners:
            self._tell([queue], [read_event(cursor, flat) for cursor, flat in page])
        if len(page) == _PAGE:
            self._behind.add(queue)
        elif queue in self._behind:  # the stream may have been trimmed past us
            self._behind.discard(queue)
            self._tell([queue], None)

    async def _start_afresh(self) -> None:
        reads, self._reads, self._cursors = list(self._reads.values()), {}, {}
        for read in reads:
            read.cancel()
        while self._wires:
            self._wires.popitem()[1].abort()
        await asyncio.gather(*reads, return_exceptions=True)

    async def close(self) -> None:
        await super().close()
        await self._start_afresh()
