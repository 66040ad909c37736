"""The independent Redis servers of the URL, and the part of a queue that each of them has."""

import uuid
import weakref
from typing import Any

from oxherd_backends.errors import InvalidSettings
from oxherd_backends.redis.keyspace import Keyspace
from oxherd_backends.redis.router import Router
from oxherd_backends.redis.scripts import Script
from oxherd_backends.redis.settings import RedisSettings
from oxherd_backends.redis.wire import Part, Wire, pack
from oxherd_backends.settings import ServerSettings
from oxherd_backends.urls import Address

EVENTS = "notify-keyspace-events"


class Shard(Keyspace):
    def __init__(self, router: Router, prefix: str, queue: str, slot: int) -> None:
        super().__init__(router, prefix, queue, slot)
        # Outside imqueue's prefix, where neither its lease check nor its cleanup looks.
        ours = f"oxherd:{self.base}"
        self.ready, self.dead = f"{prefix}:{queue}", f"{ours}dead"
        self.all_keys = [
            self.ready,
            f"{self.base}delayed",
            *(ours + name for name in ("leases", "held", "deliveries")),
            self.dead,
        ]

    async def call(self, script: Script, *arguments: Part) -> Any:
        return await self.run(script, self.all_keys, *arguments)

    def new_timer(self) -> str:
        return f"{self.base}{uuid.uuid4()}:ttl"


class Servers(Router):
    """A slot is a host's position in the URL."""

    def __init__(self, settings: ServerSettings, prefix: str) -> None:
        super().__init__(settings, RedisSettings())
        self._prefix = prefix
        self._announcing: weakref.WeakSet[Wire] = weakref.WeakSet()

    def _addresses(self) -> list[Address]:
        url = self._url()
        if (url.path or url.query.get("db", "0")) != "0":
            raise InvalidSettings("imqueue uses only database 0: remove the number from the connection's url")
        return list(dict.fromkeys(url.addresses))

    async def _locate(self, slot: int) -> Address:
        addresses = self._addresses()
        return addresses[slot % len(addresses)]  # the URL's Secret may have lost a host since

    def shards(self, queue: str) -> list[Shard]:
        return [Shard(self, self._prefix, queue, slot) for slot in range(len(self._addresses()))]

    async def announce_expiries(self, slot: int) -> None:
        """Node promotes a delayed message when it hears its timer expire. A refusal of CONFIG is no error."""
        if (wire := await self.route(slot)) in self._announcing:
            return
        found = await wire.send(pack("CONFIG", "GET", EVENTS))
        if isinstance(found, list) and found:
            flags = found[1].decode()
            if missing := "".join(flag for flag in "Ex" if flag not in flags.replace("A", "x")):
                await wire.send(pack("CONFIG", "SET", EVENTS, flags + missing))
        self._announcing.add(wire)
