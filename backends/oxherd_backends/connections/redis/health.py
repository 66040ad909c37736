"""A Redis server's version, unsafe settings and usage, for every driver that uses Redis."""

import contextlib
from collections.abc import Iterator
from dataclasses import replace

from oxherd_backends.connections.redis.keyspace import Keyspace
from oxherd_backends.connections.redis.router import NoPermission, Router
from oxherd_backends.contract.counts import Hazard, ServerInfo, Usage
from oxherd_backends.contract.errors import OutOfMemory, PublishingBlocked, QueueDenied

OLDEST_VERSION = (6, 2)
_EVICTS = "EvictionPolicy"


async def read_info(space: Keyspace) -> ServerInfo:
    # INFO has the eviction policy too, and unlike CONFIG it is allowed on hosted servers.
    text: str = (await space.command("INFO")).decode()
    info = dict(line.partition(":")[::2] for line in text.splitlines())
    version, hazards = info.get("redis_version", ""), []
    if (policy := info.get("maxmemory_policy", "noeviction")) != "noeviction":
        message = f"maxmemory-policy is {policy}, so a full Redis drops jobs or their locks: use noeviction"
        hazards.append(Hazard(_EVICTS, message))
    if tuple(int(part) for part in version.split(".") if part.isdecimal()) < OLDEST_VERSION:
        hazards.append(Hazard("OldVersion", f"Redis {version} is older than 6.2: upgrade it"))
    return ServerInfo(info.get("valkey_version", version), tuple(hazards), usage=_usage(info))


def _usage(info: dict[str, str]) -> Usage:
    def size(name: str) -> int:
        return int(text) if (text := info.get(name, "")).isdecimal() else 0

    return Usage(
        memory=size("used_memory") - size("mem_not_counted_for_evict"),
        memory_limit=size("maxmemory"),
        # A rewrite puts a new base file beside the present ones.
        disk=size("aof_current_size") + size("aof_base_size"),
    )


async def describe(router: Router, slot: int) -> ServerInfo:
    """For a broker's or a framework's queues. A full server takes no jobs, but workers can still consume."""
    try:
        found = await read_info(Keyspace(router, "", "", slot))
    except NoPermission as error:  # the queues may well work
        return ServerInfo(
            "unknown", (Hazard(QueueDenied.reason, f"cannot check the eviction policy: {error}"),)
        )
    if 0 < found.usage.memory_limit < found.usage.memory and all(
        each.reason != _EVICTS for each in found.hazards
    ):
        return replace(found, blocked="Redis is out of memory (maxmemory)")
    return found


@contextlib.contextmanager
def publishing() -> Iterator[None]:
    try:
        yield
    except OutOfMemory as error:
        raise PublishingBlocked(str(error)) from None
