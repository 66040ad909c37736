"""Watching queues for changes through their event streams. Reading a stream consumes nothing.

One blocked XREAD covers every queue of a slot. A queue that has just changed is left out of it for a moment
and then rejoins at the end of its stream, so a busy queue's events are not all transferred.
"""

import asyncio
import math
import time
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from hiredis import ReplyError
from redis.crc import key_slot

from oxherd_backends.connections.redis.advice import KeysApart
from oxherd_backends.connections.redis.keyspace import Keyspace
from oxherd_backends.connections.redis.wire import SILENT_SECONDS, Wire, pack
from oxherd_backends.helpers.tasks import cancel_and_wait

BLOCK_SECONDS = 30
REST_SECONDS = 0.2
POLL_SECONDS = 0.5
OnChange = Callable[[Iterable[str]], None]


async def watch(spaces: Sequence[Keyspace], on_change: OnChange) -> None:
    try:
        await _watch(spaces, on_change, lambda space: space.slot)
    except KeysApart:
        # Behind a proxy that shards, one connection reaches every slot, but one XREAD does not.
        await _watch(spaces, on_change, lambda space: key_slot(space.base.encode()))


async def _watch(spaces: Sequence[Keyspace], on_change: OnChange, slot_of: Callable[[Keyspace], int]) -> None:
    slots: dict[int, list[Keyspace]] = {}
    for space in spaces:
        slots.setdefault(slot_of(space), []).append(space)
    # In a cluster each slot would need a connection, so all but the fullest are polled.
    fullest = max(slots.values(), key=len, default=[])
    others = [space for space in spaces if slot_of(space) != slot_of(fullest[0])]
    tasks = [asyncio.create_task(_listen(fullest, on_change)), asyncio.create_task(_poll(others, on_change))]
    try:
        await asyncio.gather(*tasks)
    finally:
        await cancel_and_wait(*tasks)


async def last_event_id(space: Keyspace) -> bytes:
    last = await space.command("XREVRANGE", space.base + "events", "+", "-", "COUNT", 1)
    return bytes(last[0][0]) if last else b"0"


async def _ends(spaces: Sequence[Keyspace]) -> dict[Keyspace, bytes]:
    return dict(zip(spaces, await asyncio.gather(*map(last_event_id, spaces)), strict=True))


async def _poll(spaces: Sequence[Keyspace], on_change: OnChange) -> None:
    seen: dict[Keyspace, bytes] = {}
    while spaces:
        before, seen = seen, await _ends(spaces)
        on_change([space.queue for space in spaces if seen[space] != before.get(space)])
        await asyncio.sleep(POLL_SECONDS)


async def _listen(spaces: Sequence[Keyspace], on_change: OnChange) -> None:
    if not spaces:
        await asyncio.Event().wait()
    router, by_key = spaces[0].router, {f"{space.base}events".encode(): space for space in spaces}
    shared = await router.route(spaces[0].slot)
    wire = await router.connect(shared.address)
    wire.patience = BLOCK_SECONDS + SILENT_SECONDS
    shared.take_down_too(wire)
    try:
        changed = list(spaces)
        ends: dict[Keyspace, bytes] = {}
        resting: dict[Keyspace, float] = {}
        while True:
            # Read the end of the stream before calling `on_change`, so that no later event is missed.
            ends |= await _ends(changed)
            on_change([space.queue for space in changed])
            now = time.monotonic()
            resting = {space: until for space, until in resting.items() if until > now}
            seconds = min(resting.values(), default=now + BLOCK_SECONDS) - now
            streams = {key: ends[space] for key, space in by_key.items() if space not in resting}
            if isinstance(reply := await _read(wire, streams, seconds), ReplyError):
                raise router.failure(wire, reply)
            changed = [by_key[key] for key, _ in reply or ()]
            resting |= dict.fromkeys(changed, time.monotonic() + REST_SECONDS)
    finally:
        wire.abort()


async def _read(wire: Wire, streams: dict[bytes, bytes], seconds: float) -> Any:
    if not streams:
        return await asyncio.sleep(seconds)
    block = ("BLOCK", math.ceil(seconds * 1000), "STREAMS")
    return await wire.send(pack("XREAD", "COUNT", 1, *block, *streams, *streams.values()))
