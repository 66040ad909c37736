"""A Redis server, Sentinel group or cluster as a store of BullMQ queues."""

import asyncio
import re
from base64 import b64encode
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Iterable, Sequence

from oxherd_backends.bullmq.engine.driver import BullMqDriver
from oxherd_backends.bullmq.engine.entries import Entry, checked_queue_name
from oxherd_backends.bullmq.redis import watching
from oxherd_backends.bullmq.redis.adding import Adder
from oxherd_backends.bullmq.redis.feed import RedisFeed
from oxherd_backends.bullmq.redis.notes import RedisNotes
from oxherd_backends.bullmq.redis.older_clients import Sightings
from oxherd_backends.bullmq.redis.queue import RedisQueue
from oxherd_backends.bullmq.redis.scripts import script
from oxherd_backends.bullmq.redis.settings import RedisSettings
from oxherd_backends.connections.redis import health, scanning
from oxherd_backends.connections.redis.keyspace import Keyspace
from oxherd_backends.connections.redis.router import Router
from oxherd_backends.contract.backups import BackupReport, RestoreReport
from oxherd_backends.contract.counts import QueueCounts, ServerInfo
from oxherd_backends.contract.errors import BackendError, Unreachable
from oxherd_backends.contract.parts import Backups, Storage
from oxherd_backends.contract.settings import ServerSettings
from oxherd_backends.contract.storage import Footprint, Stored
from oxherd_backends.helpers.text import text_of

_UNFINISHED = "wait paused active prioritized delayed waiting-children"


class RedisDriver(RedisNotes, BullMqDriver, Backups, Storage):
    def __init__(self, settings: ServerSettings) -> None:
        super().__init__(settings.defaults)
        options = settings.backend_options(RedisSettings)
        self._prefix = options.key_prefix()
        self._router = Router(settings, options.topology())
        self.feed = RedisFeed(self._router, self._prefix)
        self._adder = Adder(self._router, self._prefix)
        self._sightings = Sightings()

    def _space(self, queue: str, slot: int | None = None) -> Keyspace:
        return Keyspace(self._router, self._prefix, queue, slot)

    def queue(self, name: str) -> RedisQueue:
        return RedisQueue(self._space(checked_queue_name(name)), self._adder)

    async def _each_server(self) -> list[Keyspace]:
        return [self._space("", slot) for slot in await self._router.a_slot_of_each_server()]

    async def queues(self) -> list[str]:
        names = set[str]()
        for server in await self._each_server():
            async for keys in scanning.keys(server, self._prefix, b":*:meta", count=10_000):
                names.update(text_of(key)[len(self._prefix) + 1 : -len(":meta")] for key in keys)
        return sorted(name for name in names if name and ":" not in name)

    async def workers(self, queues: Sequence[str]) -> dict[str, set[str]]:
        try:
            lists = [await server.command("CLIENT", "LIST") for server in await self._each_server()]
        except Unreachable:
            raise
        except BackendError:
            return {}  # hosted servers and ACLs may refuse it
        named: dict[str, set[str]] = {}
        for queue, worker in re.findall(r" name=(\S+?):w:(\S+)", text_of(b"".join(lists))):
            named.setdefault(queue, set()).add(worker)
        return {
            queue: named.get(f"{self._prefix}:{b64encode(queue.encode()).decode()}", set())
            for queue in queues
        }

    async def prepare(self, *, groups: bool = False) -> None:
        """Redis needs no schema, and BullMQ's scripts trim what they write."""

    async def describe(self) -> ServerInfo:
        return await health.read_info(self._space(""))

    async def count(self, queues: Sequence[str]) -> dict[str, QueueCounts]:
        counts = await asyncio.gather(*(self.queue(name).counts(self._sightings) for name in queues))
        return dict(zip(queues, counts, strict=True))

    async def watch(self, queues: Sequence[str], on_change: Callable[[Iterable[str]], None]) -> None:
        await watching.watch([self._space(checked_queue_name(queue)) for queue in queues], on_change)

    async def add(self, entries: Sequence[Entry]) -> list[str]:
        return await self._adder.add(entries)

    async def footprints(self, queues: Sequence[str], added_since: int = 0) -> dict[str, Footprint]:
        found = {}
        for space in map(self._space, queues):
            keys = space.keys(f"events completed failed {_UNFINISHED}")
            reply = await space.run(script("footprint"), keys, space.base, added_since)
            events, completed, failed, *unfinished = reply
            in_all = Stored(*map(sum, zip(*unfinished, strict=True)))
            found[space.queue] = Footprint(in_all, Stored(*completed), Stored(*failed), Stored(*events))
        return found

    async def trim_events(self, queue: str, keep: int) -> None:
        space = self._space(queue)
        await space.command("XTRIM", space.base + "events", "MAXLEN", "~", keep)

    def back_up(self, report: BackupReport, longest_pause_ms: int) -> AsyncGenerator[bytes, None]:
        from oxherd_backends.bullmq.redis.backups import snapshot  # no worker needs it, and it slows a start

        return snapshot.back_up(self._router, self._prefix, report, longest_pause_ms)

    async def restore(self, records: AsyncIterator[bytes], *, replace: bool) -> RestoreReport:
        from oxherd_backends.bullmq.redis.backups import restoring

        return await restoring.restore(self._router, self._prefix, records, replace)

    async def close(self) -> None:
        await super().close()
        await self._router.close()
