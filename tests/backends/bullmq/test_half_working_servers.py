"""A server that is slow, read-only or held up is not a dead worker, and costs no job an attempt."""

import asyncio
import contextlib
from collections import Counter

import asyncpg
import pytest

import oxherd
from hack.waiting import eventually
from oxherd import JobOptions, NewJob
from oxherd_backends.contract.consuming import Completed, Postponed
from oxherd_backends.contract.errors import JobLost, Unavailable
from oxherd_backends.contract.jobs import JobRef
from oxherd_backends.helpers.backoff import ExponentialBackoff
from oxherd_backends.helpers.clock import now_ms
from tests.support.faults import refusing_writes, set_read_only
from tests.support.queues import counts_are, opened
from tests.support.servers.catalog import DURABLE_SERVERS
from tests.support.stalls import recover_now

on_postgres = pytest.mark.on("postgres")


@pytest.fixture
def server(server_kind):
    with DURABLE_SERVERS[server_kind]() as server:
        yield server


def waiting_handler():
    starts, end = Counter(), asyncio.Event()

    async def handle(job):
        starts[job.data] += 1
        await end.wait()

    return starts, end, handle


async def abandon_a_job(backend, queue):
    """A worker takes a job, and is never heard of again."""
    await backend.publish(queue, [NewJob(data="abandoned")])
    assert await backend.consumers.consumer(queue, "dead").poll()


async def test_only_a_dead_workers_job_is_recovered_after_writes_were_stopped(
    server, backend, queue, work, caplog, short_lock_ms
):
    caplog.set_level("INFO")
    starts, end, handle = waiting_handler()
    await abandon_a_job(backend, queue)
    await backend.publish(queue, [NewJob(data=n) for n in range(6)])
    workers = [await work(handle, concurrency=2) for _ in range(4)]
    await eventually(lambda: len(starts) == 6)
    async with refusing_writes(server):
        locks_end = now_ms() + short_lock_ms
        await eventually(
            lambda: now_ms() > locks_end and not any(each.is_ready() for each in workers), interval=0.5
        )
        assert "answers again" not in caplog.text
    await eventually(lambda: starts["abandoned"], timeout=60)
    end.set()
    await counts_are(backend, queue, completed=7)
    assert set(starts.values()) == {1}


@on_postgres
@pytest.mark.usefixtures("short_lock_ms")
async def test_a_callers_open_transaction_holds_up_only_the_job_that_it_has_locked(
    server, backend, queue, work, caplog
):
    starts, end, handle = waiting_handler()
    same, end_first = JobOptions(deduplication={"id": "same"}), asyncio.Event()

    def locked_until():
        return server.call("SELECT locked_until_ms FROM job WHERE data = '\"other\"'")[0][0]

    await abandon_a_job(backend, queue)
    await backend.publish(queue, [NewJob("first", options=same), NewJob(data="other"), NewJob(data="row")])
    worker = await work(lambda job: end_first.wait() if job.name == "first" else handle(job), concurrency=4)
    await counts_are(backend, queue, active=4)
    caller = await asyncpg.connect(server.url)
    async with oxherd.connect(server.url) as client, caller.transaction():
        await client.add(queue, {}, options=same, transaction=caller)
        await caller.execute("SELECT FROM bullmq.job WHERE data = '\"row\"' FOR UPDATE")
        end_first.set()
        await eventually(lambda: "another session holds a lock" in caplog.text)
        before = locked_until()
        await eventually(lambda: starts["abandoned"], timeout=60)
        assert (locked_until() > before, worker.is_ready()) == (True, True)
    await caller.close()
    end.set()
    await counts_are(backend, queue, completed=4)
    assert set(starts.values()) == {1}


@on_postgres
async def test_the_calls_of_locked_jobs_leave_connections_for_the_others(server, backend, queue, work):
    locked = asyncio.Event()

    async def handle(job):
        if job.name == "locked":
            await locked.wait()
            await asyncio.gather(job.progress(1), job.log("a line"), job.update_data(job.id))

    await backend.publish(queue, [NewJob("locked")] * 4)
    await work(handle, concurrency=5)
    await counts_are(backend, queue, active=4)
    caller = await asyncpg.connect(server.url)
    async with caller.transaction():
        await caller.execute("SELECT FROM bullmq.job FOR UPDATE")
        locked.set()
        await backend.publish(queue, [NewJob()] * 3)
        await counts_are(backend, queue, completed=3)
    await caller.close()
    await counts_are(backend, queue, completed=7)
    assert server.call("SELECT count(*) FROM job WHERE data = to_jsonb(id) AND progress = '1'") == [(4,)]


@on_postgres
async def test_a_job_is_counted_as_passed_on_although_its_row_was_locked(server, backend, queue):
    await backend.publish(queue, [NewJob()])
    consumer = backend.consumers.consumer(queue, "test")
    job = await consumer.poll()
    caller = await asyncpg.connect(server.url)
    async with caller.transaction():
        await caller.execute("SELECT FROM bullmq.job FOR UPDATE")
        settling = asyncio.create_task(consumer.settle(job, Postponed(1, passes_on=True), take_next=False))
        await eventually(lambda: server.call("SELECT FROM pg_stat_activity WHERE wait_event_type = 'Lock'"))
    await caller.close()
    await settling
    assert (await eventually(consumer.poll)).times_passed_on == 1


async def test_a_job_that_is_cancelled_as_it_is_passed_on_stays_cancelled(backend, queue):
    [job_id] = await backend.publish(queue, [NewJob()])
    consumer = backend.consumers.consumer(queue, "test")
    job = await consumer.poll()
    await backend.job_admin.cancel(JobRef(queue, job_id))
    await consumer.settle(job, Postponed(60_000, passes_on=True), take_next=False)
    await counts_are(backend, queue, timeout=0, failed=1, delayed=0)


@on_postgres
async def test_adds_that_time_out_behind_a_lock_leave_no_session_waiting(server, backend, queue):
    def sessions():
        return server.call("SELECT count(*) FROM pg_stat_activity WHERE wait_event_type = 'Lock'")[0][0]

    await backend.publish(queue, [NewJob()])
    async with refusing_writes(server):
        for _ in range(5):
            adds = [asyncio.create_task(backend.publish(queue, [NewJob()])) for _ in range(8)]
            assert await eventually(sessions) <= 4
            for add in adds:
                add.cancel()
            await asyncio.wait(adds)
        await eventually(lambda: not sessions())
    await counts_are(backend, queue, timeout=0, waiting=1)


@on_postgres
async def test_after_a_switchover_readers_leave_the_old_primary(server, queue):
    with DURABLE_SERVERS["postgres"]() as new:
        hosts = f"127.0.0.1:{server.port},127.0.0.1:{new.port}"
        for each in (server, new):  # as replication would have it
            async with opened(each.settings()) as backend:
                await backend.publish(queue, [NewJob()])
        set_read_only(new, True)
        settings = server.settings(url=f"postgres://postgres@{hosts}/postgres")
        async with opened(settings) as counter, opened(settings) as waiter, opened(settings) as adder:
            await counts_are(counter, queue, waiting=1)
            await adder.describe()
            ending = asyncio.create_task(waiter.event_log.ending(JobRef(queue, "1")))
            await eventually(lambda: waiter.driver._event_listener.is_open)
            set_read_only(new, False)
            set_read_only(server, True)
            await adder.publish(queue, [NewJob()] * 2)
            consumer = adder.consumers.consumer(queue, "test")
            await consumer.settle(await consumer.poll(), Completed(b"7"), take_next=False)
            await consumer.close()
            await counts_are(counter, queue, waiting=2, completed=1)
            assert (await asyncio.wait_for(ending, 30)).text == "7"


@pytest.mark.parametrize("is_async", [True, False], ids=["async", "thread"])
async def test_a_jobs_calls_wait_out_a_restart(server, backend, queue, work, caplog, is_async):
    starts = []

    async def save(job):
        starts.append(job.attempt)
        server.kill()
        await job.log("a line")
        await job.progress(50)
        await asyncio.gather(job.update_data("saved"), job.children(), job.producer.add(f"{queue}-next", 1))

    def save_in_a_thread(job):
        starts.append(job.attempt)
        server.kill()
        job.log("a line")
        job.progress(50)
        job.update_data("saved")
        job.producer.add(f"{queue}-next", 1)

    await backend.publish(queue, [NewJob()])
    await work(save if is_async else save_in_a_thread)
    await eventually(lambda: "a job is waiting for the backend" in caplog.text)
    await asyncio.to_thread(server.start)

    async def has_completed():
        with contextlib.suppress(Unavailable):
            return await counts_are(backend, queue, timeout=0, completed=1)

    await eventually(has_completed)
    job = await backend.job_admin.job(ref := JobRef(queue, "1"))
    assert (starts, job.data, job.progress, await backend.job_admin.job_logs(ref)) == (
        [1],
        "saved",
        50,
        ["a line"],
    )
    await counts_are(backend, f"{queue}-next", waiting=1)


@pytest.mark.on("redis")
async def test_a_handler_that_cannot_add_to_a_full_redis_is_postponed(
    server, backend, queue, work, monkeypatch
):
    monkeypatch.setattr("oxherd.runtime.patient_calls.PATIENCE_SECONDS", 0)
    monkeypatch.setattr("oxherd.runtime.passing_on.DELAYS", ExponentialBackoff(0.1, 0.1))
    attempts = []

    async def handle(job):
        attempts.append(job.attempt)
        server.call("CONFIG", "SET", "maxmemory", int(len(attempts) < 3))
        await job.update_data(len(attempts))
        await job.producer.add(f"{queue}-next", {})

    await backend.publish(queue, [NewJob()])
    await work(handle)
    await counts_are(backend, queue, completed=1, failed=0)
    assert attempts == [1, 1, 1]


async def test_an_earlier_run_cannot_overwrite_a_later_checkpoint(server, backend, queue):
    await backend.publish(queue, [NewJob()])
    first, second = (backend.consumers.consumer(queue, name) for name in ("first", "second"))
    earlier = await first.poll()
    await recover_now(server, backend, queue)
    await second.replace_data(await second.poll(), b"2")
    with pytest.raises(JobLost, match="started again"):
        await first.replace_data(earlier, b"1")
    assert (await backend.job_admin.job(JobRef(queue, "1"))).data == 2


async def test_progress_that_cannot_be_stored_as_it_is_fails_no_job(server_kind, backend, queue, work):
    async def handle(job):
        await job.progress({"file": "a\0b", "text": "\\u0000"})
        await job.progress({"file": "\udc80"})

    await backend.publish(queue, [NewJob()])
    await work(handle)
    await counts_are(backend, queue, completed=1)
    stored = None if server_kind == "postgres" else {"file": "a\0b", "text": "\\u0000"}
    assert (await backend.job_admin.job(JobRef(queue, "1"))).progress == stored
