"""Health of a Redis server that holds a broker's queues.

A full server is reported as blocked for publishing. Workers can still consume from it.
"""

import contextlib
from collections.abc import Iterator
from dataclasses import replace

from oxherd_backends.connections.redis import info
from oxherd_backends.connections.redis.keyspace import Keyspace
from oxherd_backends.connections.redis.router import NoPermission, Router
from oxherd_backends.contract.counts import Hazard, ServerInfo
from oxherd_backends.contract.errors import OutOfMemory, PublishingBlocked, QueueDenied


async def describe(router: Router, slot: int) -> ServerInfo:
    space = Keyspace(router, "", "", slot)
    try:
        found = await info.describe(space)
        text: str = (await space.command("INFO", "memory")).decode()
    except NoPermission as error:  # the queues may well work
        return ServerInfo(
            "unknown", (Hazard(QueueDenied.reason, f"cannot check the eviction policy: {error}"),)
        )
    memory = dict(line.partition(":")[::2] for line in text.splitlines())
    used, spared, limit = (
        int(memory.get(name, 0)) for name in ("used_memory", "mem_not_counted_for_evict", "maxmemory")
    )
    if 0 < limit < used - spared and memory.get("maxmemory_policy") == "noeviction":
        return replace(found, blocked="Redis is out of memory (maxmemory)")
    return found


@contextlib.contextmanager
def publishing() -> Iterator[None]:
    try:
        yield
    except OutOfMemory as error:
        raise PublishingBlocked(str(error)) from None
