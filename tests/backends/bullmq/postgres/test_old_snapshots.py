"""While something keeps vacuum from dead rows, a worker stays fast and in order."""

import asyncio
import random

import pytest

from hack.waiting import eventually
from oxherd import JobOptions, NewJob
from oxherd_backends.bullmq.engine.jobs import BullJob
from oxherd_backends.bullmq.engine.store import Failure, NoJob
from oxherd_backends.bullmq.postgres import active_jobs
from oxherd_backends.bullmq.postgres.statements import sql
from oxherd_backends.contract.jobs import Flow
from tests.support.dead_rows import leave_dead_rows, old_snapshot, session
from tests.support.queues import opened
from tests.support.servers.postgres import PostgresServer

FAILURE = Failure("no", b"[]")


@pytest.fixture(scope="module")
def server():
    with PostgresServer("autovacuum = off", "fsync = off") as server:
        yield server


@pytest.fixture
async def admin(server):
    async with session(server) as connection:
        yield connection


def job(name="job", **options):
    return NewJob(name, options=JobOptions.model_validate({"removeOnComplete": True, **options}))


class Worker:
    """A worker's store on a clock that only the test moves, so that no survey comes by itself."""

    def __init__(self, backend, queue):
        self.backend, self.queue, self.now = backend, queue, 0.0
        self.store = backend.consumers.consumer(queue, "pod")._worker_store
        self.store._set_path._clock = lambda: self.now

    async def settle_in(self):
        """Work until the bookmarks are past the dead rows."""
        for _ in range(8):
            await self.backend.publish(self.queue, [job()])
            await self.store.complete(await self.store.fetch("token"), b"null", True)
        for _ in range(2):
            self.now += 1
            await self.store.fetch("token")
        self.store._set_path.bookmarks.survey_at = self.now + 1000


@pytest.fixture
async def worker(server, admin, queue):
    async with old_snapshot(server), opened(server.settings()) as backend:
        await leave_dead_rows(admin, queue, 4000)
        worker = Worker(backend, queue)
        await worker.settle_in()
        yield worker
        await worker.store.close()


async def set_limits(admin, queue, **limits):
    await admin.executemany(
        "INSERT INTO meta VALUES ($1, $2, $3)", [(queue, *each) for each in limits.items()]
    )


@pytest.mark.parametrize("limits", [{}, {"concurrency": "20", "max": "1000", "duration": "1000"}])
async def test_no_kind_of_job_reads_the_dead_rows(worker, admin, queue, limits):
    store, backend = worker.store, worker.backend
    await set_limits(admin, queue, **limits)
    await store.fetch("token")

    async def entries_read():
        """A session reports them late, unless it is told otherwise."""
        await asyncio.gather(*(store._pool.write("SELECT pg_stat_force_next_flush()") for _ in range(4)))
        return await admin.fetchval("SELECT sum(idx_tup_read) FROM pg_stat_all_indexes WHERE relname = 'job'")

    store._trimming._trimmed_at = float("inf")
    kinds = [{}, {"priority": 2}, {"lifo": True}, {"delay": 1}, {"removeOnComplete": 2}]
    before = await entries_read()
    for options in [*kinds, {"deduplication": {"id": "one"}}]:
        await backend.publish(queue, [job(**options)])
        taken = await eventually(lambda: fetch(store), interval=0.001)
        assert isinstance(await store.complete(taken, b"null", True), NoJob)
    await backend.publish_flow(Flow(queue, job("parent"), [Flow(queue, job("child"))]))
    parent = await store.complete(await store.fetch("token"), b"null", True)
    assert isinstance(await store.complete(parent, b"null", True), NoJob)
    await backend.publish(queue, [job()])
    await store.fail(await store.fetch("token"), FAILURE, True)
    await backend.publish(queue, [job()])
    await store.complete(await store.fetch("token"), b"null", False)
    await backend.publish(queue, [job() for _ in range(10)])
    held = [await store.fetch(f"token-{n}") for n in range(10)]
    await asyncio.gather(*(store.complete(each, b"null", True) for each in held))
    assert 0 < await entries_read() - before < 4000  # less than one scan from the front


async def fetch(store):
    return taken if isinstance(taken := await store.fetch("token"), BullJob) else None


@pytest.mark.parametrize("seed", range(2))
async def test_jobs_are_taken_in_bullmqs_order_with_no_survey(worker, admin, queue, seed):
    chance, store, held = random.Random(seed), worker.store, []
    first = "SELECT id FROM job WHERE queue = $1 AND state = 'waiting' ORDER BY priority, seq LIMIT 1"
    kinds = [{}, {}, {"lifo": True}, {"delay": 10**6}, {"deduplication": {"id": "one"}}]
    for step in range(150):
        worker.now += 0.06
        if chance.random() < 0.4:
            jobs = [job(priority=chance.randrange(4), **chance.choice(kinds)) for _ in range(2)]
            await worker.backend.publish(queue, jobs)
        if chance.random() < 0.1:
            due = "process_at_ms = (extract(epoch FROM now()) * 1000)::bigint - 1"
            await admin.execute(f"UPDATE job SET {due} WHERE queue = $1 AND state = 'delayed'", queue)
        if held and chance.random() < 0.2:
            back = held.pop()
            await (store.retry(back, FAILURE, 0) if step % 2 else store.hand_back(back.id, back.token))
        if not held or chance.random() < 0.3:
            taken = await store.fetch(f"token-{step}")
        elif chance.random() < 0.2:
            taken = await store.fail(held.pop(0), FAILURE, True)
        else:
            taken = await store.complete(held.pop(0), b"null", True)
        if isinstance(taken, NoJob):
            assert await admin.fetchval(first, queue) is None
        else:
            held.append(taken)
            ahead = """SELECT count(*) FROM job, job AS taken WHERE job.queue = $1 AND job.state = 'waiting'
                AND (taken.queue, taken.id) = ($1, $2)
                AND (job.priority, job.seq) < (taken.priority, taken.seq)"""
            assert await admin.fetchval(ahead, queue, taken.id) == 0
        due = "SELECT min(process_at_ms) - extract(epoch FROM now()) * 1000 FROM job WHERE queue = $1"
        assert (await admin.fetchval(f"{due} AND state = 'delayed'", queue) or 1) > 0
    assert len(store._set_path.bookmarks.start().spans) > 4


@pytest.mark.parametrize("limits", [{"concurrency": "7"}, {"max": "7", "duration": "3600000"}])
async def test_workers_with_and_without_bookmarks_share_a_limit(server, worker, admin, queue, limits):
    async def first_jobs(each, name):
        replies = await asyncio.gather(*(each.store.fetch(f"{name}-{n}") for n in range(8)))
        return [reply for reply in replies if isinstance(reply, BullJob)]

    await set_limits(admin, queue, **limits)
    await worker.store.fetch("token")
    await worker.backend.publish(queue, [job() for _ in range(30)])
    ours = [await worker.store.fetch("one"), await worker.store.fetch("two")]
    async with opened(server.settings()) as backend:
        others = await asyncio.gather(first_jobs(worker, "a"), first_jobs(Worker(backend, queue), "b"))
    assert sum(map(len, others)) == 5
    large = b'"%b"' % (b"x" * 40_000)
    replies = [
        await worker.store.complete(each, result, True)
        for each, result in zip(ours, [b"1", large], strict=True)
    ]
    if "max" in limits:
        [(points, ends_at)] = await admin.fetch(
            "SELECT points, expire_at_ms FROM rate_limit WHERE queue = $1", queue
        )
        assert (points, replies) == (7, [NoJob(None, ends_at)] * 2)
    else:
        assert all(isinstance(reply, BullJob) for reply in replies)
        assert not await fetch(worker.store)
    assert worker.store._set_path._is_limited


async def work_past(worker, count=3):
    """Later jobs are taken, so that a gap covers every number that has been drawn so far."""
    for _ in range(count):
        worker.now += 1
        await worker.backend.publish(worker.queue, [job()])
        await worker.store.complete(await worker.store.fetch("token"), b"null", True)


async def test_a_job_that_commits_late_is_found_without_a_survey(server, worker, queue):
    async with session(server, "BEGIN") as producer:
        await producer.execute(
            f"""SELECT add_flow('[{{"queue": "{queue}", "id": "late", "name": "late"}}]')"""
        )
        await work_past(worker)
        await producer.execute("COMMIT")
    assert not await fetch(worker.store)
    assert worker.store._look_again < 0.01
    assert (await fetch(worker.store)).id == "late"


async def test_a_job_that_another_worker_promoted_is_found_by_the_next_survey(worker, admin, queue):
    await worker.backend.publish(queue, [job("promoted", delay=10**6)])
    await work_past(worker)
    await admin.execute("UPDATE job SET state = 'waiting' WHERE queue = $1 AND state = 'delayed'", queue)
    assert not await fetch(worker.store)
    worker.now += worker.store._look_again
    assert (await fetch(worker.store)).name == "promoted"


async def test_retention_and_events_are_trimmed_in_the_background(worker, admin, queue):
    await worker.store._metrics.close()
    worker.store._metrics.count = lambda *_: None  # its loop would trim at a time of its own
    await worker.backend.publish(queue, [job(str(n), removeOnComplete=2) for n in range(5)])
    taken = await worker.store.fetch("token")
    while isinstance(taken, BullJob):
        taken = await worker.store.complete(taken, b"null", True)
    await admin.execute("INSERT INTO meta VALUES ($1, 'opts.maxLenEvents', '3')", queue)
    await worker.store._listener.open()
    worker.store._trimming._trimmed_at = 0
    await worker.store._trimming.trim_if_due()
    kept = await admin.fetch("SELECT name FROM job WHERE queue = $1 ORDER BY name", queue)
    assert [name for (name,) in kept] == ["3", "4"]
    assert await admin.fetchval("SELECT count(*) FROM event WHERE queue = $1", queue) == 3
    may_trim = f"SELECT pg_try_advisory_xact_lock(hashtext('bullmq:evtrim:{queue}'))"
    assert not await admin.fetchval(may_trim)
    await worker.store._trimming.leave_to_others()
    assert await admin.fetchval(may_trim)


@pytest.mark.parametrize("case", ["fetches", "fetches later", "paused", "grouped"])
async def test_drained_follows_the_last_job_once_and_no_decoy_is_left(worker, admin, queue, case):
    store = worker.store
    if case == "grouped":
        await admin.execute(sql("create_group_function"))
        store.grouped = True
    await admin.execute("DELETE FROM event WHERE queue = $1", queue)
    await worker.backend.publish(queue, [job(), job()])
    last = await store.fail(await store.fetch("token"), FAILURE, True)
    await worker.backend.controls.set_paused(queue, case == "paused")
    await store.fail(last, FAILURE, case != "fetches later")
    assert [await fetch(store), await fetch(store)] == [None, None]
    events = "SELECT event FROM event WHERE queue = $1 AND event IN ('failed', 'drained') ORDER BY id"
    assert [name for (name,) in await admin.fetch(events, queue)] == ["failed", "failed", "drained"]
    assert await admin.fetchval("SELECT count(*) FROM job WHERE queue = $1", queue) == 2


async def test_a_worker_removes_expired_deduplication_keys(worker, admin, queue):
    await admin.execute("INSERT INTO dedup VALUES ($1, 'old', '1', 1), ($1, 'lasting', '2', NULL)", queue)
    worker.store._trimming._tidy_at = 0
    await work_past(worker, 1)
    keys = "SELECT string_agg(dedup_id, ',') = 'lasting' FROM dedup WHERE queue = $1"
    await eventually(lambda: admin.fetchval(keys, queue))


async def test_counts_of_active_jobs_skip_dead_locks_and_return_to_the_front(
    worker, admin, queue, monkeypatch
):
    monkeypatch.setattr(active_jobs, "MANY_DEAD_LOCKS", 1000)
    monkeypatch.setattr(active_jobs, "COUNTS_BETWEEN_FULL_ONES", 2)
    active = active_jobs.ActiveJobs(worker.store._pool, queue)
    await worker.backend.publish(queue, [job(), job()])
    await worker.store.fetch("first")
    assert await active.count_active() == 1
    skewed = await worker.store.fetch("second")
    await admin.execute("UPDATE job SET locked_until_ms = 1 WHERE queue = $1 AND id = $2", queue, skewed.id)
    assert [await active.count_active() for _ in range(4)] == [1, 1, 2, 2]


async def test_a_vacuum_sends_the_worker_back_to_the_front(server, admin, queue):
    async with opened(server.settings()) as backend:
        worker = Worker(backend, queue)
        async with old_snapshot(server):
            await leave_dead_rows(admin, queue, 2000)
            await worker.settle_in()
        await admin.execute("VACUUM job")
        for _ in range(20):
            worker.now += 1000
            await worker.store.fetch("token")
        assert worker.store._set_path.bookmarks is None
        await worker.store.close()
