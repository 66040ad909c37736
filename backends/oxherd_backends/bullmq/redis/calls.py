"""The base class for calls on one queue in Redis."""

from typing import Any

from oxherd_backends.bullmq.redis.adding import Adder
from oxherd_backends.bullmq.redis.scripts import script
from oxherd_backends.connections.redis.keyspace import Keyspace
from oxherd_backends.connections.redis.wire import Part


class QueueCalls:
    def __init__(self, space: Keyspace, adder: Adder) -> None:
        self._space = space
        self._base = space.base
        self._adder = adder

    async def _run(self, name: str, keys: str, *arguments: Part, around: str | None = None) -> Any:
        return await self._space.run(script(name, around=around), self._space.keys(keys), *arguments)

    async def _ask(self, command: str, key: str, *arguments: Part) -> Any:
        return await self._space.command(command, self._base + key, *arguments)
