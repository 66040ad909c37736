"""The keys of one queue, and running commands on the server that has them."""

from collections.abc import Sequence
from typing import Any

from hiredis import ReplyError

from oxherd_backends.connections.redis.router import Router, error_code
from oxherd_backends.connections.redis.script import Script
from oxherd_backends.connections.redis.wire import Part, Wire, pack
from oxherd_backends.contract.errors import BackendError

Call = tuple[Script, Sequence[str], Sequence[Part]]


class Keyspace:
    def __init__(self, router: Router, prefix: str, queue: str, slot: int | None = None) -> None:
        self.router = router
        self.prefix = prefix
        self.queue = queue
        self.base = f"{prefix}:{queue}:"
        self.slot = router.slot(self.base) if slot is None else slot

    def keys(self, names: str) -> list[str]:
        return [self.base + name for name in names.split()]

    async def send(self, command: bytes, script: Script | None = None) -> Any:
        """Run a packed command. If it is an EVALSHA, `script` is what to send should Redis lack it."""
        wire = self.router.open_route(self.slot) or await self.router.route(self.slot)
        reply = await wire.send(command)
        if type(reply) is ReplyError:
            return await self._after_error(wire, reply, command, script)
        return reply

    async def _after_error(self, wire: Wire, reply: Any, command: bytes, script: Script | None) -> Any:
        if error_code(reply) == "MOVED":
            self.router.failure(wire, reply)
            wire = await self.router.route(self.slot)
            reply = await wire.send(command)
        if script and type(reply) is ReplyError and error_code(reply) == "NOSCRIPT":
            by_sha, by_source = (
                pack(*start)[4:] for start in (("EVALSHA", script.sha), ("EVAL", script.source))
            )
            reply = await wire.send(command.replace(by_sha, by_source, 1))
        if type(reply) is ReplyError:
            raise self.failure(wire, reply)
        return reply

    def failure(self, wire: Wire, reply: ReplyError) -> BackendError:
        return self.router.failure(wire, reply)

    async def command(self, *parts: Part) -> Any:
        return await self.send(pack(*parts))

    async def run(self, script: Script, keys: Sequence[str], *arguments: Part) -> Any:
        return await self.send(pack("EVALSHA", script.sha, len(keys), *keys, *arguments), script)
