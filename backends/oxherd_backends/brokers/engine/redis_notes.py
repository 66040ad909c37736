"""A queue's notes in one field of a Redis hash, which needs no command that a worker lacks."""

from collections.abc import Mapping

from oxherd_backends.brokers.engine import notes
from oxherd_backends.connections.redis.keyspace import Keyspace


async def read(redis: Keyspace, key: str, queue: str) -> dict[str, str]:
    return notes.unpack(await redis.command("HGET", key, f"declared:{queue}"))


async def write(redis: Keyspace, key: str, queue: str, changes: Mapping[str, str | None]) -> None:
    field = f"declared:{queue}"
    if packed := notes.repack(await redis.command("HGET", key, field), changes):
        await redis.command("HSET", key, field, packed)
    else:
        await redis.command("HDEL", key, field)
