"""Adding a large flow to Redis in short steps, the last of which makes its jobs available to workers.

Every job is first stored as waiting for children, the leaves too. The leaves are then lined up under keys of
our own, and one script joins those to the queues'.
"""

import asyncio
import contextlib
import secrets
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from oxherd_backends.bullmq.engine.entries import Entry, in_steps
from oxherd_backends.bullmq.engine.store import BULK_STEP
from oxherd_backends.bullmq.redis.adding import Adder
from oxherd_backends.bullmq.redis.removal import ADDING_FIELD, ADDING_KEY, remove_flow
from oxherd_backends.bullmq.redis.scripts import script
from oxherd_backends.connections.redis.keyspace import Keyspace
from oxherd_backends.connections.redis.wire import Part
from oxherd_backends.contract.errors import BackendError, Unavailable, Unreachable
from oxherd_backends.helpers.batches import batches
from oxherd_backends.helpers.clock import now_ms

_NOTE = "this flow is still being added, or adding it was cut off: none of its jobs can run yet"
_REMOVED = "the flow was not added: a part of it was removed while it was being stored"
_ABANDONED_AFTER_MS = 10_000
_PLACES = ("fifo", "lifo", "prioritized", "delayed")
_JOBS_IN_ONE_MILLISECOND = 4096  # of BullMQ's scores for delayed jobs


def _busy(job_id: str) -> Unavailable:
    return Unavailable(
        f"the flow {job_id!r} is being added, or that has just been cut off: try again in 10 s"
    )


async def clear_abandoned(space: Keyspace, job_id: str) -> None:
    """Remove what an add that was cut off has stored of a flow."""
    if claim := await space.command("HGET", space.base + ADDING_KEY, job_id):
        is_recent = now_ms() - int(claim.partition(b":")[2]) < _ABANDONED_AFTER_MS
        if is_recent or not await remove_flow(space, job_id):
            raise _busy(job_id)


class LargeFlow:
    def __init__(self, space: Keyspace, entries: Sequence[Entry]) -> None:
        self._space = space
        self._entries = entries
        self._root = entries[0]
        self._keys = [space.base + self._root.id, space.base + ADDING_KEY]
        self._leaves = [entry for entry in entries if not entry.has_children]
        self._token = secrets.token_hex(8)
        self._claim = (space.base + ADDING_KEY, self._root.id)
        self._bases = {leaf.queue: f"{space.prefix}:{leaf.queue}:" for leaf in self._leaves}

    async def add(self, adder: Adder) -> None:
        if not await self._space.command("HSETNX", *self._claim, self._stamp()):
            raise _busy(self._root.id)
        if await self._space.command("EXISTS", self._keys[0]):  # another client has just added the same flow
            await self._space.command("HDEL", *self._claim)
            return
        try:
            await self._store(adder)
            await self._line_up()
        except Unreachable as error:
            raise self._not_added(error, is_cleared=False) from None
        except (BackendError, asyncio.CancelledError) as error:
            is_cleared = await self._clear()
            if isinstance(error, Unavailable):
                raise self._not_added(error, is_cleared) from None
            raise
        counted: tuple[Part, ...] = (self._root.id, len(self._leaves), *self._bases.values())
        if not await self._run("flow_commit", ADDING_FIELD, self._token, *counted):
            await self._clear()
            raise BackendError(_REMOVED)

    async def _run(self, name: str, *arguments: Part) -> object:
        return await self._space.run(script(name), self._keys, *arguments)

    def _stamp(self) -> str:
        return f"{self._token}:{now_ms()}"

    async def _is_ours(self) -> bool:
        claim: bytes = await self._space.command("HGET", *self._claim) or b""
        return claim.startswith(self._token.encode())

    async def _renew_claim(self) -> None:
        if not await self._is_ours():
            raise BackendError(_REMOVED)
        await self._space.command("HSET", *self._claim, self._stamp())

    async def _store(self, adder: Adder) -> None:
        await adder.add([self._root])
        await self._run("flow_begin", ADDING_FIELD, self._token, _NOTE)
        for step in in_steps(self._entries[1:]):
            await self._renew_claim()
            await adder.add([replace(entry, has_children=True) for entry in step])

    async def _line_up(self) -> None:
        now, same_delay = now_ms(), Counter[int]()

        def place(leaf: Entry) -> tuple[str, int]:
            if delay := leaf.options.get("delay"):
                turn = min(same_delay[delay], _JOBS_IN_ONE_MILLISECOND - 1)
                same_delay[delay] += 1
                return "delayed", (now + delay) * _JOBS_IN_ONE_MILLISECOND + turn
            if priority := leaf.options.get("priority"):
                return "prioritized", priority
            return "lifo" if leaf.options.get("lifo") else "fifo", 0

        for some in batches(self._leaves, BULK_STEP):
            arguments: list[Part] = []
            for leaf in some:
                arguments += (self._bases[leaf.queue], leaf.id, *place(leaf))
            await self._renew_claim()
            await self._run("flow_line_up", self._token, *arguments)

    async def _clear(self) -> bool:
        with contextlib.suppress(BackendError):
            for base in self._bases.values():
                staged = (f"{base}oxherd:staged:{self._token}:{place}" for place in _PLACES)
                await self._space.command("UNLINK", *staged)
            return await self._is_ours() and await remove_flow(self._space, self._root.id)
        return False

    def _not_added(self, cause: Unavailable, is_cleared: bool) -> Unavailable:
        text = f"{cause}. The flow was not added, and none of its jobs will run"
        if not is_cleared:
            text += f": `oxherd remove {self._root.queue} {self._root.id}` clears what was stored"
        # Not `Unreachable`, which would tell the caller that the flow may have been added.
        return (Unavailable if isinstance(cause, Unreachable) else type(cause))(text)
