"""Keeping claims when the server or the process has run out of something, and losing one all the same."""

import asyncio
import resource
import threading
from datetime import timedelta

import pytest

from hack.waiting import eventually
from oxherd import JobOptions, NewJob
from oxherd_backends.contract.jobs import Schedule, ScheduleState
from oxherd_backends.helpers.clock import now_ms
from tests.support.queues import counts_are, hang, recorder
from tests.support.servers.catalog import DURABLE_SERVERS
from tests.support.servers.postgres import PostgresServer
from tests.support.stalls import recover_now
from tests.support.workers import WorkerProcess, lift_timeout, working


@pytest.fixture
def own_server(server_kind):
    with DURABLE_SERVERS[server_kind]() as server:
        yield server


class TestOnACrowdedServer:
    @pytest.fixture
    def server(self, own_server):
        return own_server

    async def test_a_worker_with_one_connection_keeps_its_locks(self, server, backend, queue, caplog):
        await backend.publish(queue, [NewJob()])
        await backend.close()
        if isinstance(server, PostgresServer):
            server.call(
                "CREATE ROLE few LOGIN CONNECTION LIMIT 1 IN ROLE pg_read_all_data, pg_write_all_data"
            )
            settings, cause = server.settings(url=server.url.replace("//postgres", "//few")), "too many"

            def locked_until():
                return server.call("SELECT locked_until_ms FROM job")[0][0] or 0
        else:
            client = server.client()
            client.config_set("maxclients", 2)
            settings, cause = server.settings(), "maxclients"

            def locked_until():
                return client.pexpiretime(f"bull:{queue}:1:lock")

        async with working(settings, queue, hang, concurrency=2):
            first = await eventually(lambda: max(0, locked_until()))
            await eventually(lambda: locked_until() > first)
            [warning] = await eventually(lambda: [each for each in caplog.messages if "renewing" in each])
            assert cause in warning

    @pytest.mark.on("redis")
    async def test_locks_have_their_connection_before_a_job_needs_it(self, server, backend, queue, tmp_path):
        source = "import time\nasync def handle(job): time.sleep(600)"
        await backend.describe()
        with server.client() as client, WorkerProcess(tmp_path, server.settings(), queue, source):
            await eventually(lambda: len(client.client_list()) == 2 + 3)
            client.config_set("maxclients", 1)
            await backend.publish(queue, [NewJob()])
            first = await eventually(lambda: max(0, client.pexpiretime(f"bull:{queue}:1:lock")))
            await eventually(lambda: client.pexpiretime(f"bull:{queue}:1:lock") > first)

    @pytest.mark.on("redis")
    async def test_a_full_redis_drains_past_a_due_schedule_and_a_stalled_job(
        self, server, backend, queue, work
    ):
        schedule = Schedule("s", NewJob("tick"), every_ms=200)
        await backend.scheduler.keep_schedule(queue, schedule, ScheduleState())
        job = NewJob(data="x" * 50_000, options=JobOptions(remove_on_complete=True))
        await backend.publish(queue, [job] * 200)
        dead = backend.consumers.consumer(queue, "dead")
        while (await dead.poll()).name == "tick":
            pass
        due = now_ms() + 200
        await eventually(lambda: now_ms() > due)
        server.call("CONFIG", "SET", "maxmemory", "5mb")
        await recover_now(server, backend, queue)
        seen, handle = recorder()
        await work(handle)
        await eventually(lambda: sum(job.name != "tick" for job in seen) == 200)
        ticks = len(seen)
        await eventually(lambda: len(seen) > ticks + 2)


async def test_a_lost_claim_cancels_the_handler_and_is_reported(server, backend, queue, work, caplog):
    cancelled = asyncio.Event()

    async def handle(job):
        if not cancelled.is_set():
            try:
                await hang(job)
            finally:
                cancelled.set()

    await backend.publish(queue, [NewJob()])
    worker = await work(handle)
    await counts_are(backend, queue, active=1)
    await eventually(lambda: recover_now(server, backend, queue))  # a renewal may come between its passes
    await counts_are(backend, queue, completed=1)
    assert cancelled.is_set()
    [line] = [each for each in caplog.records if "lost the claim" in each.message]
    assert ("lock expired" in line.message, line.job_id) == (True, "1")
    assert f'oxherd_claims_lost_total{{queue="{queue}"}} 1.0' in worker.metrics.exposition().decode()


@pytest.mark.parametrize("cause", ["stall", "timeout"])
async def test_a_job_never_runs_beside_itself(server, backend, queue, work, caplog, cause):
    released, steps = threading.Event(), []

    def handle(job):
        steps.append("start")
        released.wait(60)
        steps.append("end")

    await backend.publish(queue, [NewJob(options=JobOptions(attempts=100))])
    worker = await work(handle, concurrency=2, timeout=timedelta(seconds=0.5) if cause == "timeout" else None)
    await eventually(lambda: steps)
    if cause == "stall":
        await eventually(lambda: recover_now(server, backend, queue))
    await eventually(lambda: any("earlier run" in each for each in caplog.messages))
    if cause == "timeout":
        lift_timeout(worker)
    released.set()
    await counts_are(backend, queue, completed=1)
    assert steps == ["start", "end"] * 2


HOARDING = """
    import asyncio, os, oxherd

    hoard, seen = [], set()

    async def handle(job):
        try:
            while True:
                hoard.append(os.open("/dev/null", os.O_RDONLY))
        except OSError:
            pass
        while job.name == "release" and hoard:
            os.close(hoard.pop())
        is_first = job.id not in seen
        seen.add(job.id)
        await job.progress(1)
        await job.log("a line")
        if is_first and job.name == "fail":
            raise ValueError("no")
        if is_first and job.name == "later":
            raise oxherd.RetryLater("10ms")
        await asyncio.sleep(3.5 if job.name == "long" else 0)
"""


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="only Linux can limit another process")
async def test_a_worker_with_no_file_descriptor_left_goes_on(server, backend, queue, tmp_path):
    with WorkerProcess(tmp_path, server.settings(), queue, HOARDING, "--concurrency=2") as worker:
        await eventually(lambda: worker.probe("/readyz") == 200)
        resource.prlimit(worker.process.pid, resource.RLIMIT_NOFILE, (128, 128))
        options = JobOptions(attempts=2)
        await backend.publish(queue, [NewJob(name, options=options) for name in ("long", "fail", "later")])
        await counts_are(backend, queue, completed=3)
        schedule = Schedule("s", NewJob(), pattern="* * * * * *", time_zone="Europe/Oslo", limit=2)
        await backend.scheduler.keep_schedule(queue, schedule, ScheduleState())
        await counts_are(backend, queue, completed=4)
        await backend.publish(queue, [NewJob("release")])  # the time zone's file has to wait for this
        await counts_are(backend, queue, completed=6)
        worker.process.terminate()
        assert worker.process.wait(20) == 0
