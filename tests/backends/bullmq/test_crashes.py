"""Workers die with jobs in flight. Only a job that kills them may fail for it."""

import pytest

from hack.waiting import eventually
from oxherd import JobOptions, NewJob
from oxherd_backends.bullmq.engine.stalls import STALLED_TOO_OFTEN
from oxherd_backends.contract.jobs import Schedule, ScheduleState
from tests.support.queues import counts_are, job_in
from tests.support.servers.postgres import PostgresServer
from tests.support.stalls import recover_now
from tests.support.workers import WorkerProcess, working

POISONED = """
    import asyncio, os

    running = set()

    async def handle(job):
        running.add(job.id)
        while len(running) < 50 and not os.path.exists("calm"):  # the first deaths take every job along
            await asyncio.sleep(0.01)
        if job.data == "poison":
            os._exit(9)
        await asyncio.sleep(0.01)
"""
HANGING = """
    import pathlib, time

    {prefix}def handle(job):
        pathlib.Path("started").touch()
        time.sleep(600)
"""


async def deaths_until(is_done, server, backend, queue, folder, *arguments):
    for deaths in range(10):
        with WorkerProcess(folder, server.settings(), queue, POISONED, *arguments) as worker:

            async def has_ended(worker=worker):
                return worker.process.poll() or is_done((await backend.observe([queue]))[queue])

            await eventually(has_ended, timeout=60)
            if not worker.process.poll():
                return deaths
        if deaths == 1:
            (folder / "calm").touch()
        await recover_now(server, backend, queue)
    raise AssertionError("the job goes on killing workers")


async def test_only_the_job_that_kills_workers_fails(server, backend, node, queue, tmp_path):
    options = JobOptions(attempts=10)
    jobs = [NewJob(data="poison" if n == 25 else n, options=options) for n in range(50)]
    ids = await backend.publish(queue, jobs)

    def is_done(counts):
        return counts.completed + counts.failed == 50

    assert await deaths_until(is_done, server, backend, queue, tmp_path, "--concurrency=50") == 4
    await counts_are(backend, queue, completed=49, failed=1)
    assert (await job_in(node, queue, ids[25], "failed"))["failedReason"] == STALLED_TOO_OFTEN


@pytest.mark.parametrize(("flags", "deaths"), [((), 4), (("--max-stalls=0",), 1), (("--max-stalls=2",), 5)])
async def test_max_stalls_binds_a_scheduled_job(server, backend, queue, tmp_path, flags, deaths):
    (tmp_path / "calm").touch()
    schedule = Schedule("s", NewJob(data="poison"), every_ms=3_600_000)
    await backend.scheduler.keep_schedule(queue, schedule, ScheduleState())
    assert (
        await deaths_until(lambda counts: counts.failed, server, backend, queue, tmp_path, *flags) == deaths
    )
    await counts_are(backend, queue, failed=1, delayed=1)


async def test_the_jobs_of_one_killed_worker_run_side_by_side_again(server, backend, queue, tmp_path):
    await backend.publish(queue, [NewJob()] * 5)
    with WorkerProcess(tmp_path, server.settings(), queue, HANGING.format(prefix=""), "--concurrency=5"):
        await counts_are(backend, queue, active=5)
    await recover_now(server, backend, queue)
    started = []

    async def handle(job):
        started.append(job.id)
        await eventually(lambda: len(started) == 5)

    async with working(server.settings(), queue, handle, concurrency=5):
        await counts_are(backend, queue, completed=5)


@pytest.mark.parametrize("prefix", ["", "async "], ids=["in-a-thread", "blocking-the-loop"])
async def test_a_job_outlives_any_number_of_preemptions(server, backend, queue, work, tmp_path, prefix):
    def stall_note():
        if isinstance(server, PostgresServer):
            return str(server.call("SELECT opts ->> 'oxherdStalls' FROM job WHERE queue = $1", queue))
        return str(server.call("HGET", f"bull:{queue}:1", "oxherdStalls"))

    await backend.publish(queue, [NewJob()])
    source, started = HANGING.format(prefix=prefix), tmp_path / "started"
    for _ in range(2):
        with WorkerProcess(tmp_path, server.settings(), queue, source, "--max-stalls=0") as worker:
            await eventually(started.exists)
            worker.process.terminate()
            await eventually(lambda: "stopping" in stall_note())
        started.unlink()
        await recover_now(server, backend, queue)
    await work(lambda job: None, max_stalls=0)
    await counts_are(backend, queue, completed=1, failed=0)
