"""Which server has a key, and one shared connection to each server.

All the keys of a queue live together, so a topology is only the answer to "where is this slot?". It is
asked again whenever that server fails or says that the keys are elsewhere.
"""

import asyncio
import re
from collections.abc import Sequence
from typing import Any

from hiredis import ReplyError
from redis.crc import key_slot

from oxherd_backends.connections.redis import advice
from oxherd_backends.connections.redis.topology import STANDALONE, Topology
from oxherd_backends.connections.redis.wire import PasswordNotNeeded, Wire, name_of, open_wire, pack
from oxherd_backends.connections.tls import tls_context
from oxherd_backends.connections.urls import Address, ServerUrl, resolve_url
from oxherd_backends.contract.errors import (
    AuthenticationFailed,
    BackendError,
    InvalidSettings,
    NotConnected,
    OutOfMemory,
    Unavailable,
    Unreachable,
)
from oxherd_backends.contract.settings import ServerSettings
from oxherd_backends.helpers.single_flight import SingleFlight
from oxherd_backends.helpers.tasks import cancel_and_wait

Slots = list[tuple[int, int, Address]]
SCHEMES = ("redis", "rediss")
# Before Redis 7, an error inside a script has its code in the middle of the text.
_CODE = re.compile(r"^(?!ERR )([A-Z]+)\b|: +-([A-Z]+)\b")
_SCRIPTS_PLACE = re.compile(r" script: [0-9a-f]{40}.*")
# The second pattern is the wording of Redis 6.2.
_DENIED_IN_A_SCRIPT = re.compile("ACL failure|The user executing the script")
_OTHER_SLOT_IN_A_SCRIPT = re.compile("non local key|do not hash to the same slot")
# NOREPLICAS may come from a master whose replicas now follow another.
_WRONG_SERVER = {"MOVED", "READONLY", "UNBLOCKED", "CLUSTERDOWN", "MASTERDOWN", "NOREPLICAS"}
_TRANSIENT = {"ASK", "TRYAGAIN", "LOADING", "BUSY", "MISCONF"}


class NoPermission(AuthenticationFailed):
    """The user's ACL lacks a command or a key."""


def error_code(error: ReplyError) -> str:
    found = _CODE.search(str(error))
    return found[1] or found[2] if found else "ERR"


class Router:
    def __init__(self, settings: ServerSettings, topology: Topology = STANDALONE) -> None:
        self._settings = settings
        self._topology = topology
        self._routes: dict[int, Wire] = {}
        self._shared: dict[Address, Wire] = {}
        self._slots: Slots = []
        self._known_nodes: set[Address] = set()
        self._connecting: SingleFlight[Wire] = SingleFlight()
        self._discovering: SingleFlight[Slots] = SingleFlight()

    def slot(self, key: str) -> int:
        return key_slot(key.encode()) if self._topology.mode == "cluster" else 0

    def open_route(self, slot: int) -> Wire | None:
        wire = self._routes.get(slot)
        return None if wire is None or wire.broken else wire

    async def route(self, slot: int) -> Wire:
        if wire := self.open_route(slot):
            return wire
        if self._routes.pop(slot, None):
            self._slots = []
        address = await self._locate(slot)
        wire = self._shared.get(address)
        if wire is None or wire.broken:
            wire = await self._connecting.run(address, lambda: self._share(address))
        self._routes[slot] = wire
        return wire

    async def a_slot_of_each_server(self) -> list[int]:
        await self._locate(0)
        return list({address: first for first, _, address in self._slots}.values()) or [0]

    async def _share(self, address: Address) -> Wire:
        self._shared[address] = await self.connect(address)
        return self._shared[address]

    async def connect(self, address: Address, *, sentinel: bool = False) -> Wire:
        """Open a new connection, which the caller must close."""
        url = self._url()
        if not (number := url.path or url.query.get("db", "0")).isdecimal():
            raise InvalidSettings("the path of the connection's url must be a database number")
        tls = {}
        if self._settings.tls or url.scheme == "rediss":
            name = self._settings.tls_server_name or address[0]
            tls = {"ssl": tls_context(self._settings), "server_hostname": name}
        database = 0 if sentinel else int(number)
        try:
            return await open_wire(address, tls, username=url.username, password=url.password, db=database)
        except PasswordNotNeeded:
            if not sentinel:
                raise
            return await open_wire(address, tls)
        except Unreachable as error:
            self._slots = []
            raise NotConnected(str(error)) from None

    def _url(self) -> ServerUrl:
        return resolve_url(self._settings, SCHEMES, self._topology.default_port())

    async def _locate(self, slot: int) -> Address:
        if self._topology.mode == "standalone":
            if len(addresses := self._url().addresses) > 1:
                raise InvalidSettings("the url has several hosts: set redis.mode to sentinel or cluster")
            return addresses[0]
        slots = self._slots or await self._discovering.run(None, self._discover)
        for first, last, address in slots:
            if first <= slot <= last:
                return address
        self._slots = []
        raise Unavailable(f"no node of the Redis cluster serves slot {slot}")

    async def _discover(self) -> Slots:
        """Ask all known hosts at once, so that a frozen one causes no delay."""
        ask = self._ask_sentinel if self._topology.mode == "sentinel" else self._ask_node
        questions = [asyncio.create_task(ask(host)) for host in {*self._url().addresses, *self._known_nodes}]
        errors = []
        try:
            for answer in asyncio.as_completed(questions):
                try:
                    self._slots = await answer
                    return self._slots
                except BackendError as error:
                    errors.append(error)
        finally:
            await cancel_and_wait(*questions)
        raise min(errors, key=lambda error: (isinstance(error, Unreachable), str(error)))

    async def _ask(self, address: Address, command: bytes, *, sentinel: bool = False) -> Any:
        wire = await self.connect(address, sentinel=sentinel)
        try:
            if isinstance(reply := await wire.send(command), ReplyError):
                if error_code(reply) == "ERR":
                    raise advice.wrong_mode(name_of(address), self._topology)
                raise self.failure(wire, reply)
            return reply
        finally:
            wire.abort()

    async def _ask_sentinel(self, address: Address) -> Slots:
        name = self._topology.master_name
        master = await self._ask(address, pack("SENTINEL", "GET-MASTER-ADDR-BY-NAME", name), sentinel=True)
        if not master:
            raise Unavailable(f"the Sentinels know no master called {name!r} (redis.masterName)")
        return [(0, 0, (master[0].decode(), int(master[1])))]

    async def _ask_node(self, address: Address) -> Slots:
        def node_address(node: Sequence[Any]) -> Address:
            return node[0].decode() if node[0] else address[0], node[1]  # no host means "the one you asked"

        ranges = await self._ask(address, pack("CLUSTER", "SLOTS"))
        if not ranges:
            raise Unavailable("the Redis cluster has no slots assigned")
        self._known_nodes = {node_address(node) for _, _, *nodes in ranges for node in nodes}
        return [(first, last, node_address(master)) for first, last, master, *_ in ranges]

    def failure(self, wire: Wire, error: ReplyError) -> BackendError:
        """Translate an error reply. If the keys have moved, the next command locates them again."""
        code, server = error_code(error), name_of(wire.address)
        text = f"{server}: {_SCRIPTS_PLACE.sub('', str(error))}"
        if code == "MOVED" and self._topology.mode != "cluster":
            return advice.cluster_node(server, self._settings.backend)
        if code == "CROSSSLOT" or _OTHER_SLOT_IN_A_SCRIPT.search(text):
            return advice.keys_apart(server, self._settings.backend, self._topology)
        if code == "OOM":
            return OutOfMemory(f"{server} is out of memory (maxmemory)")
        if code == "NOPERM" or _DENIED_IN_A_SCRIPT.search(text):
            return NoPermission(text)
        if code in _WRONG_SERVER:
            self._slots = []
            self._routes = {
                slot: route for slot, route in self._routes.items() if route.address != wire.address
            }
            if code == "READONLY":
                wire.abort("has become a replica")  # its name may lead to the new master by now
        return Unavailable(text) if code in _WRONG_SERVER | _TRANSIENT else BackendError(text)

    async def close(self) -> None:
        await self._discovering.close()
        await self._connecting.close()
        for wire in self._shared.values():
            wire.abort()
        await asyncio.sleep(0)  # the loop closes an aborted socket on its next turn
