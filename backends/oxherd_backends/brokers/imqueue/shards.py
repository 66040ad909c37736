"""The independent Redis servers of the URL, and the part of a queue that each of them has."""

import uuid
import weakref
from typing import Any

from oxherd_backends.connections.redis.rights import GuardedKeyspace
from oxherd_backends.connections.redis.router import Router
from oxherd_backends.connections.redis.script import Script
from oxherd_backends.connections.redis.wire import Part, Wire, pack
from oxherd_backends.connections.urls import Address
from oxherd_backends.contract.errors import InvalidSettings
from oxherd_backends.contract.settings import ServerSettings

EVENTS = "notify-keyspace-events"


class Shard(GuardedKeyspace):
    def __init__(self, router: Router, prefix: str, queue: str, slot: int) -> None:
        super().__init__(router, prefix, queue, slot)
        # Oxherd's keys are outside imqueue's prefix, so imqueue's lease check and cleanup ignore them.
        ours = f"oxherd:{self.base}"
        self.ready, self.dead = f"{prefix}:{queue}", f"{ours}dead"
        self.notes = f"{ours}notes"
        self.patterns = self.ready, f"{self.base}*", f"{ours}*"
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
    """A router for independent servers, in which a slot is a host's position in the URL."""

    def __init__(self, settings: ServerSettings, prefix: str) -> None:
        super().__init__(settings)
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
        """Enable the expiry notifications by which Node promotes delayed messages. CONFIG may be refused."""
        if (wire := await self.route(slot)) in self._announcing:
            return
        found = await wire.send(pack("CONFIG", "GET", EVENTS))
        if isinstance(found, list) and found:
            flags = found[1].decode()
            if missing := "".join(flag for flag in "Ex" if flag not in flags.replace("A", "x")):
                await wire.send(pack("CONFIG", "SET", EVENTS, flags + missing))
        self._announcing.add(wire)
