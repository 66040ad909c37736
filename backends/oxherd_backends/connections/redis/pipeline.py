"""A connection of its own for work on many keys: batches of commands, and notice of keys that change.

It never reconnects. A server that restarts or fails over may have lost writes, so the work must start again.
"""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Sequence
from typing import Any

from hiredis import ReplyError

from oxherd_backends.connections.redis.router import Router
from oxherd_backends.connections.redis.wire import Part, Wire, pack

Command = Sequence[Part]
_MOST_CHANGED_KEYS = 500_000


class Pipeline(Wire):
    def __init__(self, router: Router, opened: Wire) -> None:
        """Take over the connection of `opened`."""
        super().__init__(opened.address, opened._writer)
        self.changed: set[bytes] = set()
        """The tracked keys that were written or have expired. The caller removes those it has handled."""
        self._router = router
        self._replies: list[Any] = []
        self._expected = 0

    async def run(self, commands: Sequence[Command]) -> list[Any]:
        """Send the commands in one write, and return their replies. One batch runs at a time."""
        if not commands:
            return []
        self._expected = len(commands)
        try:
            replies: list[Any] = await self.send(b"".join([pack(*command) for command in commands]))
        except asyncio.CancelledError:
            self.abort("was left in the middle of a batch")
            raise
        for reply in replies:
            if type(reply) is ReplyError:
                raise self._router.failure(self, reply)
        return replies

    async def command(self, *parts: Part) -> Any:
        return (await self.run([parts]))[0]

    async def track(self, prefix: bytes) -> None:
        """Collect in `changed` the keys that begin with `prefix`. Replies are in RESP3 from here on."""
        await self.command("HELLO", 3)
        await self.command("CLIENT", "TRACKING", "ON", "BCAST", "PREFIX", prefix)

    async def await_notices(self) -> None:
        """Return once `changed` covers every write that came before the last reply."""
        # Redis sends notices once in each turn of its event loop, so they can follow that turn's replies.
        await self.command("PING")
        await self.command("PING")

    def data_received(self, data: bytes) -> None:
        self._silent_ticks = 0
        self._reader.feed(data)
        while not self.broken and (value := self._reader.gets()) is not False:
            # The parser gives a push as a subclass of list.
            if isinstance(value, list) and type(value) is not list:
                self._notice(*value)
                continue
            self._replies.append(value)
            if len(self._replies) == self._expected:
                replies, self._replies = self._replies, []
                if not (batch := self._pending.popleft()).cancelled():
                    batch.set_result(replies)

    def _notice(self, kind: bytes, keys: list[bytes] | None = None, *_: object) -> None:
        if kind != b"invalidate":
            return
        if keys is None:
            self.abort("was flushed")
            return
        self.changed.update(keys)
        if len(self.changed) > _MOST_CHANGED_KEYS:
            self.abort("changes keys faster than they can be read")


@contextlib.asynccontextmanager
async def each_master(router: Router) -> AsyncIterator[list[Pipeline]]:
    """A pipeline to the one server, or to each master of a cluster."""
    pipelines: list[Pipeline] = []
    try:
        for slot in await router.a_slot_of_each_server():
            address = (await router.route(slot)).address
            pipelines.append(Pipeline(router, await router.connect(address)))
        yield pipelines
    finally:
        for pipeline in pipelines:
            pipeline.abort()
