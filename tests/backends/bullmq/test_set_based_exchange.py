"""Completing and taking jobs as a set stores what BullMQ's own scripts and functions do."""

import asyncio
import contextlib
import json
import random
import time
from types import SimpleNamespace

import pytest

from oxherd import JobOptions, NewJob
from oxherd_backends.bullmq.engine.jobs import BullJob
from oxherd_backends.bullmq.engine.store import Failure, NoJob
from oxherd_backends.bullmq.postgres import bookmarks
from oxherd_backends.bullmq.postgres import worker_store as on_postgres
from oxherd_backends.bullmq.redis import worker_store as on_redis
from oxherd_backends.contract.errors import BackendError
from oxherd_backends.contract.jobs import Flow
from oxherd_backends.contract.policies import QueuePolicy
from oxherd_backends.helpers import clock

pytestmark = pytest.mark.on("redis", "redis-cluster", "postgres", "postgres-upgraded-by-node")

STEPS, SLOTS = 60, 12
RETENTIONS = [None, 3, {"age": 40}, {"count": 5, "age": 90}]
RESULTS = [b"null", b'{"b": 1, "a": [1.50, "\\u00e9"]}', '"é\\n"'.encode(), b'"%b"' % (b"x" * 9000)]


class Side:
    """One queue, worked through one of the two paths."""

    event_order = "id"

    def __init__(self, server, backend, queue, as_set):
        self.server, self.backend, self.queue = server, backend, queue
        self.consumer = backend.consumers.consumer(queue, "pod")
        self.store = self.consumer._worker_store
        self.held, self.replies = [], []
        self.one_by_one = not as_set and server.backend == "redis"
        if not as_set and server.backend == "postgres":
            self.store._set_path.is_worth_trying = lambda: False

    def note(self, reply):
        if isinstance(reply, BullJob):
            self.held.append(reply)
            seen = [reply.id, reply.name, reply.body, reply.attempt, reply.starts, reply.token, reply.traces]
            self.replies.append([*seen, reply.added_at, reply.refusal, reply.rules.options])
        else:
            self.replies.append(reply if isinstance(reply, NoJob) else repr(reply))

    async def complete(self, job, result):
        try:
            if self.one_by_one:
                finisher, keep = self.store._completed[False], job.rules.keep_completed
                return await self.store._finish(finisher, job, keep, result, b"", True)
            return await self.store.complete(job, result, True)
        except BackendError as error:
            return type(error)

    async def complete_some(self, chance):
        first = chance.choice(self.held)
        jobs = [job for job in self.held if job is first or self.share_a_batch(first, job)]
        jobs = chance.sample(jobs, chance.randint(1, len(jobs)))
        self.held = [job for job in self.held if job not in jobs]
        with contextlib.suppress(BackendError):  # it may have been handed back, and be gone
            await self.consumer.append_log(jobs[-1], "a line")
        calls = [self.complete(job, chance.choice(RESULTS)) for job in jobs]
        for reply in [await call for call in calls] if self.one_by_one else await asyncio.gather(*calls):
            self.note(reply)

    def share_a_batch(self, one, other):
        """Separate batches would run in any order."""
        if self.server.backend == "redis":
            return one.rules.keep_completed == other.rules.keep_completed
        return one.name == other.name == "plain"

    async def add(self, chance, retentions):
        def job(name="plain", **options):
            options |= {"removeOnComplete": chance.choice(retentions), "attempts": 3}
            return NewJob(name, {"n": chance.randrange(100)}, JobOptions.model_validate(options))

        kinds = [
            lambda: job(priority=chance.randint(1, 3)),
            lambda: job(lifo=True),
            lambda: job(delay=chance.randrange(1000, 60_000)),
            lambda: job("single", deduplication={"id": chance.choice("ab"), "keepLastIfActive": True}),
            *[job] * 12,
        ]
        await self.backend.publish(self.queue, [chance.choice(kinds)() for _ in range(chance.randint(1, 20))])
        if chance.random() < 0.3:
            name = f"flow-{chance.randrange(10**9)}"
            children = [Flow(self.queue, job("child", jobId=f"{name}-{n}")) for n in range(2)]
            await self.backend.publish_flow(Flow(self.queue, job("parent", jobId=name), children))

    async def disturb(self, chance):
        job = chance.choice(self.held)
        match chance.choice(["steal", "retry", "limit", "pause"]):
            case "steal":
                await self.store.hand_back(job.id, job.token)
            case "retry":
                self.held.remove(job)
                await self.store.retry(job, Failure("no", b'["trace"]'), 0)
            case "limit":
                await self.backend.controls.apply_policy(self.queue, QueuePolicy(concurrency=SLOTS // 2))
                await self.complete_some(chance)
                await self.backend.controls.apply_policy(self.queue, QueuePolicy())
            case "pause":
                await self.backend.controls.set_paused(self.queue, True)
                await self.complete_some(chance)
                await self.backend.controls.set_paused(self.queue, False)

    async def work(self, seed, now):
        chance = random.Random(seed)
        retentions = [True, RETENTIONS[seed]]
        for step in range(STEPS):
            now.ns += chance.randrange(1, 9) * 10**9
            if step < STEPS * 0.7 and chance.random() < 0.3:
                await self.add(chance, retentions)
            for slot in range(len(self.held), SLOTS if step < STEPS * 0.8 else 0):
                self.note(await self.store.fetch(f"token-{step}-{slot}"))
            if self.held and chance.random() < 0.2:
                try:
                    await self.disturb(chance)
                except BackendError as error:
                    self.note(type(error))
            elif self.held:
                await self.complete_some(chance)
        await self.store.close()

    async def stored(self):
        state = await (self.in_redis() if self.server.backend == "redis" else self.in_postgres())
        text = json.dumps(state | {"replies": self.replies}, default=repr, indent=0, sort_keys=True)
        return text.replace(self.queue, "QUEUE").splitlines()

    async def in_redis(self):
        space, state = self.store._space, {}
        readers = {
            b"hash": ["HGETALL"],
            b"list": ["LRANGE", 0, -1],
            b"zset": ["ZRANGE", 0, -1, "WITHSCORES"],
            b"set": ["SMEMBERS"],
            b"string": ["GET"],
            b"stream": ["XRANGE", "-", "+"],
        }
        for key in await space.command("KEYS", f"{space.base}*"):
            command, *arguments = readers[kind := await space.command("TYPE", key)]
            value = await space.command(command, key, *arguments)
            if kind == b"hash":
                fields = zip(value[::2], value[1::2], strict=True)
                # The record of a parent's children has digests of their queue's name.
                value = sorted(
                    (name, len(text) if b"oxherd.children." in name else text) for name, text in fields
                )
            elif kind == b"stream":
                value = [fields for _, fields in value]
            elif kind == b"set":
                value = sorted(value)
            state[key.decode()] = [value, await space.command("PTTL", key) > 0]
        return state

    async def in_postgres(self):
        # Sequences are shared between queues, so only the order of their numbers is compared.
        tables = {
            "job": ("queue", "seq", "seq"),
            "event": ("queue", self.event_order, "id created_at_ms"),
            "job_log": ("queue", "job_id, idx", ""),
            "job_dependency": ("parent_queue", "child_id", ""),
            "dedup": ("queue", "dedup_id", ""),
            "dedup_next": ("queue", "dedup_id", ""),
        }
        return {
            table: self.server.call(
                f"SELECT to_jsonb(t) - $2::text[] FROM {table} t WHERE {column} = $1 ORDER BY {order}",
                self.queue,
                left_out.split(),
            )
            for table, (column, order, left_out) in tables.items()
        }


@pytest.fixture
def taken_as_a_set(monkeypatch):
    """A list that gets an entry for each job that the set-based path answers."""
    answered, read_taken, run = [], on_redis.read_taken, on_postgres.PostgresWorkerStore._as_set

    async def noting_run(store, *arguments):
        answered.extend((rows := await run(store, *arguments)) or ())
        return rows

    monkeypatch.setattr(on_redis, "read_taken", lambda *fields: answered.append(1) or read_taken(*fields))
    monkeypatch.setattr(on_postgres.PostgresWorkerStore, "_as_set", noting_run)
    return answered


@pytest.mark.parametrize("seed", range(len(RETENTIONS)))
async def test_both_paths_leave_the_same_jobs_and_events(
    server, backend, queue, seed, monkeypatch, taken_as_a_set
):
    start, now = time.time_ns(), SimpleNamespace()
    monkeypatch.setattr(clock, "time", SimpleNamespace(time_ns=lambda: now.ns))
    stored = []
    for as_set in (False, True):
        assert not taken_as_a_set
        now.ns = start
        side = Side(server, backend, f"{queue}-{int(as_set)}", as_set)
        await side.work(seed, now)
        stored.append(await side.stored())
    assert stored[1] == stored[0]
    assert len(taken_as_a_set) > 10


@pytest.mark.on("postgres-upgraded-by-node")
async def test_bookmarks_change_no_job_and_no_event(server, backend, queue, monkeypatch):
    start, now = time.time_ns(), SimpleNamespace()
    monkeypatch.setattr(clock, "time", SimpleNamespace(time_ns=lambda: now.ns))
    monkeypatch.setattr(Side, "event_order", "data ->> 'jobId', id")  # a promotion comes a little sooner
    for name in ("WORK_WORTH_AVOIDING", "WORK_WORTH_A_GAP"):
        monkeypatch.setattr(bookmarks, name, 0)
    stored = []
    for as_set in (False, True):
        now.ns = start
        side = Side(server, backend, f"{queue}-{int(as_set)}", as_set)
        if as_set:
            side.store._set_path.bookmarks = bookmarks.Bookmarks(0)
        await side.work(0, now)
        stored.append(await side.stored())
    assert stored[1] == stored[0]
