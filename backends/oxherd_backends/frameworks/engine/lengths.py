"""The lengths of many lists, at the cost of one command for all those that stay empty."""

from collections.abc import Sequence

from oxherd_backends.connections.redis.keyspace import Keyspace
from oxherd_backends.connections.redis.script import Script
from oxherd_backends.helpers.batches import batches

_KEYS_AT_ONCE = 1000
# A key that is no list gives -1. The error is reported when its queue is counted.
_LENGTHS = Script.of(b"""
local lengths = {}
for index, key in ipairs(KEYS) do
  local length = redis.pcall('LLEN', key)
  lengths[index] = type(length) == 'number' and length or -1
end
return lengths
""")


class ListLengths:
    def __init__(self, redis: Keyspace) -> None:
        self._redis = redis
        self._filled: set[str] = set()

    async def read(self, keys: Sequence[str]) -> dict[str, int]:
        lengths = dict.fromkeys(keys, 0)
        empty = [key for key in keys if key not in self._filled]
        to_read = [key for key in keys if key in self._filled]
        for batch in batches(empty, _KEYS_AT_ONCE):
            if await self._redis.command("EXISTS", *batch):
                to_read += batch
        for batch in batches(to_read, _KEYS_AT_ONCE):
            lengths.update(zip(batch, await self._redis.run(_LENGTHS, batch), strict=True))
        self._filled = {key for key, length in lengths.items() if length}
        return lengths
