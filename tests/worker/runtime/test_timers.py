"""When a worker retries, times out, recovers and exits, with the real timers on virtual time."""

import asyncio
import logging
import random
import time
from datetime import timedelta
from itertools import pairwise

import pytest

from hack.waiting import eventually
from oxherd.handlers.loading import Function
from oxherd.handlers.python import PythonHandler
from oxherd.runtime.worker import WorkerOptions
from oxherd_backends.bullmq.engine.store import LOCK_MS, STALLED_CHECK_MS
from oxherd_backends.reliability.blame import SHARED_CRASHES
from tests.support.queues import hang
from tests.support.simulation.broker import ConnectionBound, Leasing
from tests.support.simulation.bullmq import BullMq
from tests.support.simulation.processes import Process
from tests.support.simulation.virtual_time import PROCESS, on_virtual_time

pytestmark = pytest.mark.unit
on_brokers = pytest.mark.parametrize("kind", [ConnectionBound, Leasing])
HOUR = 3600


@pytest.fixture
def server(kind, caplog):
    caplog.set_level(logging.CRITICAL)
    random.seed(1)  # the workers' own jitter
    return kind(random.Random(1))


def start_worker(server, function, **options):
    process = Process("pod", server)
    work = process.work(PythonHandler(Function.of(function)), WorkerOptions({"jobs": 1}, "pod", **options))
    process.exited = process.start(work)
    return process


def until(check):
    return eventually(check, timeout=HOUR, interval=0.1)


@on_brokers
@on_virtual_time
async def test_a_brokers_retries_wait_one_second_and_then_twice_as_long_each_time(server):
    starts = []

    async def fail(job):
        starts.append(time.monotonic())
        raise ValueError("no")

    server.add("job", "mail", attempts=1)
    start_worker(server, fail, concurrency=2)
    await until(lambda: server.failed)
    # An idle worker looks at the simulated broker every 2 s.
    waits = [later - earlier for earlier, later in pairwise(starts)]
    assert all(least <= wait < least + 2.5 for least, wait in zip([1, 2, 4, 8], waits, strict=True)), waits


@on_brokers
@on_virtual_time
async def test_of_fifty_messages_only_the_one_that_kills_its_workers_is_dead_lettered(server):
    attempts, deaths, dead = {}, [], asyncio.Event()

    async def handle(job):
        await asyncio.sleep(1 if job.name == "poison" else 2)
        if job.name == "poison":
            deaths.append(PROCESS.get())
            dead.set()
            await hang(job)
        attempts[job.id] = job.attempt

    async def restart_after_each_death():
        while True:
            process = start_worker(server, handle, concurrency=50)
            await dead.wait()
            dead.clear()
            process.end()

    for number in range(50):
        server.add(str(number), "poison" if number == 25 else "sound", attempts=1)
    restarting = asyncio.create_task(restart_after_each_death())
    await until(lambda: not server.messages)
    restarting.cancel()
    assert len(deaths) == SHARED_CRASHES + 2
    assert server.failed == {
        "25": "its worker crashed or stalled 2 times while this job ran alone (maxStalls is 1)"
    }
    assert attempts == {str(number): 1 for number in range(50) if number != 25}


@pytest.mark.parametrize("kind", [BullMq])
class TestOnBullMq:
    @on_virtual_time
    async def test_a_dead_workers_job_runs_again_within_two_checks_of_its_locks_end(self, server):
        starts = []

        async def handle(job):
            starts.append((job.id, time.monotonic()))
            await hang(job)

        for job_id in ("orphan", "kept"):
            server.add(job_id, "long", attempts=1)
        killed = start_worker(server, handle)
        await until(lambda: starts)
        start_worker(server, handle, concurrency=3)
        await asyncio.sleep(60)
        killed.end()
        lock_ends_at = time.monotonic() + server.jobs["orphan"].locked_until / 1000 - time.time()
        assert 0 < lock_ends_at - time.monotonic() <= LOCK_MS / 1000
        await asyncio.sleep(300)
        assert [job_id for job_id, _ in starts] == ["orphan", "kept", "orphan"]
        assert 0 < starts[-1][1] - lock_ends_at < 2 * STALLED_CHECK_MS / 1000

    @pytest.mark.parametrize(("work_seconds", "is_in_time"), [(3, True), (6, False)])
    @on_virtual_time
    async def test_only_a_jobs_own_work_counts_towards_its_timeout(self, server, work_seconds, is_in_time):
        async def handle(job):
            outage = asyncio.create_task(server.suffer("down", 60))
            await job.update_data("saved")
            await outage
            await asyncio.sleep(work_seconds)

        server.add("job", "save", attempts=1)
        start_worker(server, handle, timeout=timedelta(seconds=4))
        await until(lambda: server.completed or server.failed)
        assert server.jobs["job"].data == b'"saved"'
        assert server.failed == ({} if is_in_time else {"job": "timed out after 4s"})


@pytest.mark.parametrize("kind", [BullMq, ConnectionBound, Leasing])
@pytest.mark.parametrize("fault", ["down", "frozen", "locked"])
@on_virtual_time
async def test_a_worker_whose_server_is_away_exits_within_its_pods_grace_period(server, fault):
    server.add("job", "long", attempts=1)
    process = start_worker(server, hang, concurrency=2, drain_timeout=timedelta(seconds=30))
    await until(lambda: process.worker and process.worker.attempts)
    outage = asyncio.create_task(server.suffer(fault, HOUR))
    process.worker.stop()
    stopped_at = time.monotonic()
    await process.exited
    outage.cancel()
    assert time.monotonic() - stopped_at < 30 + 15  # the operator gives a pod 15 s beyond the drain
