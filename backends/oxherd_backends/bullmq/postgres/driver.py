"""A schema in a PostgreSQL database as a store of BullMQ queues."""

import asyncio
import uuid
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from weakref import WeakValueDictionary

from oxherd_backends.bullmq.engine.driver import BullMqDriver
from oxherd_backends.bullmq.engine.entries import Entry, checked_queue_name, entries_of_flows
from oxherd_backends.bullmq.postgres import adding, feed, health, observing, schema
from oxherd_backends.bullmq.postgres.encoding import as_jsonb, job_fields
from oxherd_backends.bullmq.postgres.failures import Refused, SchemaMissing
from oxherd_backends.bullmq.postgres.horizon import Horizon
from oxherd_backends.bullmq.postgres.notes import PostgresNotes
from oxherd_backends.bullmq.postgres.queue import PostgresQueue
from oxherd_backends.bullmq.postgres.sessions import SchemaPool, schema_connector
from oxherd_backends.bullmq.postgres.settings import PostgresSettings
from oxherd_backends.bullmq.postgres.statements import sql
from oxherd_backends.connections.postgres.failures import PermissionDenied
from oxherd_backends.connections.postgres.listener import Listener
from oxherd_backends.contract.counts import QueueCounts, ServerInfo
from oxherd_backends.contract.jobs import Flow, JobRef, Statement
from oxherd_backends.contract.parts import TransactionalPublisher
from oxherd_backends.contract.settings import ServerSettings
from oxherd_backends.helpers.clock import now_ms

_CHANNEL = "bullmq_jobs"


class PostgresDriver(PostgresNotes, BullMqDriver, TransactionalPublisher):
    def __init__(self, settings: ServerSettings) -> None:
        super().__init__(settings.defaults)
        self._options = settings.backend_options(PostgresSettings)
        connector = schema_connector(settings, self._options.schema_name)
        self._listener = Listener(connector, _CHANNEL, make_room=lambda: self._pool.drop_spare())
        self._event_listener = Listener(connector, feed.CHANNEL, make_room=lambda: self._pool.drop_spare())
        self._pool = SchemaPool(
            connector, self._options.schema_name, self._options.pool_size, on_loss=self._drop_listeners
        )
        self.feed = feed.PostgresFeed(self._pool, self._event_listener)
        self._horizon = Horizon(self._pool)
        self._counting = observing.Counting(self._pool)
        self._without_counter: set[str] = set()
        self._turns: WeakValueDictionary[JobRef, asyncio.Lock] = WeakValueDictionary()

    def _drop_listeners(self) -> None:
        self._listener.drop()
        self._event_listener.drop()

    def queue(self, name: str) -> PostgresQueue:
        return PostgresQueue(self._pool, self._listener, checked_queue_name(name))

    async def queues(self) -> list[str]:
        return sorted(name for (name,) in await self._pool.rows("list_queues"))

    async def workers(self, queues: Sequence[str]) -> dict[str, set[str]]:
        named: dict[str, set[str]] = {queue: set() for queue in queues}
        for (connection,) in await self._pool.rows("list_workers"):
            queue, _, worker = connection.partition(":w:")
            named.get(queue, set()).add(worker)
        return named

    async def prepare(self, *, groups: bool = False) -> None:
        if self._options.migrate:
            await schema.migrate(self._pool, self._options.schema_name)
        if groups and not await self._pool.value("has_group_support"):
            if not self._options.migrate:
                raise SchemaMissing("groups need an index and a function: run `oxherd prepare --groups`")
            await self._pool.use(schema.add_group_support)
        await schema.tidy(self._pool)

    async def describe(self) -> ServerInfo:
        return await health.describe(self._pool, self._horizon)

    async def count(self, queues: Sequence[str]) -> dict[str, QueueCounts]:
        return await self._counting.observe(queues)

    async def watch(self, queues: Sequence[str], on_change: Callable[[Iterable[str]], None]) -> None:
        wakers = {checked_queue_name(queue): partial(on_change, [queue]) for queue in queues}
        with self._listener.subscribed(wakers):
            await self._listener.open()
            on_change(queues)
            await self._listener.until_lost()

    def statement(self, flows: Sequence[Flow]) -> Statement:
        return adding.for_a_caller(self._options.schema_name, entries_of_flows(flows, self._defaults))

    async def add(self, entries: Sequence[Entry]) -> list[str]:
        if parent := entries[0].parent:
            # Calls that a handler makes at once would otherwise overtake each other on their connections.
            async with self._turns.setdefault(parent, asyncio.Lock()):
                return await self._add(entries)
        numbered = {entry.queue for entry in entries if not entry.id}
        if numbered.isdisjoint(self._without_counter):
            try:
                return await self._add(entries)
            except PermissionDenied:
                if not numbered:
                    raise
        # BullMQ numbers jobs from a sequence that it creates with a queue's first job. This role may not
        # create it, so the jobs get random ids.
        ids = await self._add(
            [entry if entry.id else replace(entry, id=str(uuid.uuid4())) for entry in entries]
        )
        self._without_counter |= numbered
        return ids

    async def _add(self, entries: Sequence[Entry]) -> list[str]:
        is_plain = adding.are_plain(entries)
        # Only this function reports a duplicate.
        if len(entries) == 1 and not entries[0].parent and (entries[0].id or not is_plain):
            job = job_fields(entries[0], now_ms())
            *arguments, _ = (job | {"opts": as_jsonb(job["opts"], "options")}).values()
            return [(await self._pool.write(sql("add_job"), *arguments))[0][0]]
        # Not add_jobs_bulk, which creates temporary tables at each call.
        text, queue = (adding.plain_sql(), [entries[0].queue]) if is_plain else (adding.linked_sql(), [])
        jobs = adding.as_argument(entries)
        try:
            rows = await self._pool.write(text, jobs, *queue)
        except Refused:  # another transaction has just taken a child, and a second look tells which
            rows = await self._pool.write(text, jobs, *queue)
        return adding.checked_ids(entries, [job_id for (job_id,) in rows])

    async def close(self) -> None:
        await super().close()
        await self._listener.close()
        await self._pool.close()
