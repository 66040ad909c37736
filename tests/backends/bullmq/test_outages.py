"""The server fails with jobs in flight. The worker must resume by itself and record every result."""

import asyncio
import contextlib
from collections import Counter

import psutil
import pytest

from hack.waiting import eventually
from oxherd import JobOptions, NewJob
from oxherd_backends.contract.errors import BackendError, Unavailable, Unreachable
from oxherd_backends.helpers.clock import now_ms
from tests.support.constants import set_bullmq_constant
from tests.support.peer import Peer
from tests.support.queues import counts_are, recorder
from tests.support.servers.catalog import DURABLE_SERVERS
from tests.support.servers.network import LossyNetwork
from tests.support.servers.process import free_port
from tests.support.workers import WorkerProcess, working

JOBS, IN_FLIGHT = 60, 5
on_redis = pytest.mark.on("redis")


@pytest.fixture
def server(server_kind):
    """A server of the test's own, since it gets hurt."""
    with DURABLE_SERVERS[server_kind]() as server:
        yield server


class Shift:
    """A worker whose first jobs are held in their handlers until `release`, with more waiting behind."""

    def __init__(self, backend, queue):
        self.backend, self.queue = backend, queue
        self.runs, self.finished, self._released = Counter(), 0, asyncio.Event()

    async def handle(self, job):
        self.runs[job.data] += 1
        await self._released.wait()
        self.finished += 1
        return job.data

    async def release(self):
        self._released.set()
        await eventually(lambda: self.finished >= IN_FLIGHT)

    async def until_disconnected(self):
        await eventually(lambda: not self.worker.is_ready())

    async def each_job_ran_once(self):
        async def all_completed():
            with contextlib.suppress(Unavailable):
                return await counts_are(self.backend, self.queue, completed=JOBS, timeout=0)

        await eventually(all_completed, timeout=60, interval=0.1)
        assert self.runs == Counter(range(JOBS))


@contextlib.asynccontextmanager
async def shift_on(settings, backend, queue, concurrency=IN_FLIGHT):
    shift = Shift(backend, queue)
    await backend.publish(queue, [NewJob(data=n) for n in range(JOBS)])
    async with working(settings, queue, shift.handle, concurrency=concurrency) as shift.worker:
        await eventually(lambda: len(shift.runs) == IN_FLIGHT)
        yield shift


@pytest.fixture
async def shift(server, backend, queue):
    async with shift_on(server.settings(), backend, queue) as shift:
        yield shift


async def test_a_worker_waits_for_a_server_that_is_down_at_its_start(server, backend, queue, tmp_path):
    await backend.publish(queue, [NewJob()])
    server.kill()
    with WorkerProcess(tmp_path, server.settings(), queue, "async def handle(job): ...") as worker:
        await eventually(lambda: any("waiting for the backend" in line["message"] for line in worker.logs()))
        assert (worker.probe("/livez"), worker.probe("/readyz")) == (200, 503)
        with pytest.raises(Unreachable):
            await backend.publish(queue, [NewJob()])
        server.start()
        await counts_are(backend, queue, completed=1)
        await eventually(lambda: worker.probe("/readyz") == 200)


async def test_a_restart_that_outlasts_the_locks_loses_no_result(server, short_lock_ms, shift):
    server.kill()
    locks_end = now_ms() + short_lock_ms
    await shift.release()
    await eventually(lambda: now_ms() > locks_end, interval=0.5)
    assert shift.worker.is_live()
    server.start()
    await shift.each_job_ran_once()


async def test_a_frozen_server_loses_no_result(server, backend, queue, shift):
    server.freeze()
    await shift.release()
    await shift.until_disconnected()
    with pytest.raises(Unreachable):
        await backend.observe([queue])
    server.thaw()
    await shift.each_job_ran_once()


@pytest.mark.parametrize("lost", [("requests", "replies"), ("replies",)], ids=["everything", "replies"])
async def test_lost_packets_lose_no_result_and_strand_no_job(server, backend, node, queue, lost):
    async with LossyNetwork(server) as network, shift_on(network.settings(), backend, queue) as shift:
        network.lose(*lost)
        await shift.release()
        await shift.until_disconnected()
        network.lose()
        await shift.each_job_ran_once()
    assert network.lost_bytes
    jobs = node.run("return queue(q).getCompleted()", q=queue)
    assert [job for job in jobs if job["stalledCounter"] or job["returnvalue"] != job["data"]] == []


@pytest.fixture
def node(server):
    with Peer(server.peer_config()) as peer:
        yield peer


async def test_an_idle_worker_notices_a_dead_connection_and_leaves_none_open(
    server, backend, queue, monkeypatch
):
    set_bullmq_constant(monkeypatch, "LONGEST_WAIT", 1)  # until then, silence is what it expects
    async with LossyNetwork(server) as network:
        async with working(network.settings(), queue, recorder()[1]) as worker:
            await eventually(worker.is_ready)
            network.lose("requests", "replies")
            await backend.publish(queue, [NewJob()] * 2)
            await eventually(lambda: not worker.is_ready())
            network.lose()
            await counts_are(backend, queue, completed=2)
        await eventually(lambda: network.open_connections == 0)


async def test_restarts_leak_no_sockets(server, backend, queue, tmp_path):
    def descriptors(worker):
        """Not its connections, which leave out a socket that was reset."""
        return psutil.Process(worker.process.pid).num_fds()

    with WorkerProcess(tmp_path, server.settings(), queue, "async def handle(job): ...") as worker:
        most = 0
        for done in range(1, 6):
            await backend.publish(queue, [NewJob()])
            await counts_are(backend, queue, completed=done)
            if done <= 2:
                most = max(most, await eventually(lambda: descriptors(worker)) + 1)
            await eventually(lambda most=most: descriptors(worker) <= most)
            server.kill()
            server.start()
            await eventually(lambda: answers(backend))


async def answers(backend):
    with contextlib.suppress(BackendError):
        return await backend.describe()


@pytest.mark.parametrize("fault", ["kill", "freeze"])
async def test_a_worker_exits_by_itself_with_its_server_dead(server, backend, queue, tmp_path, fault):
    await backend.publish(queue, [NewJob()])
    source = "import asyncio\nasync def handle(job): await asyncio.sleep(600)"
    arguments = ("--concurrency=2", "--drain-timeout=1s")
    with WorkerProcess(tmp_path, server.settings(), queue, source, *arguments) as worker:
        await counts_are(backend, queue, active=1)
        getattr(server, fault)()
        worker.process.terminate()
        assert worker.process.wait(60) == 0


@pytest.mark.on("redis-sentinel", "redis-cluster")
async def test_a_failover_loses_no_result(server, shift):
    server.fail_over()
    await shift.release()
    await shift.each_job_ran_once()


@pytest.mark.on("redis-cluster")
async def test_a_slot_migration_loses_no_result(server, shift):
    steps = server.migrate_slot()
    next(steps)
    await shift.release()
    await shift.until_disconnected()
    for _ in steps:
        await asyncio.sleep(0)
    await shift.each_job_ran_once()
    assert server.other.call("CLUSTER", "COUNTKEYSINSLOT", server.slot) > JOBS


@on_redis
async def test_flushed_scripts_are_sent_again(server, shift):
    server.call("SCRIPT", "FLUSH")
    await shift.release()
    await shift.each_job_ran_once()


@on_redis
async def test_a_full_redis_refuses_new_jobs_and_still_records_results(server, backend, queue, shift):
    server.call("CONFIG", "SET", "maxmemory", 1)
    for jobs in ([NewJob()], [NewJob()] * 2):
        with pytest.raises(Unavailable, match="out of memory"):
            await backend.publish(queue, jobs)
    await shift.release()
    await shift.each_job_ran_once()


@on_redis
async def test_a_worker_that_starts_on_a_full_redis_makes_room(server, backend, queue, work):
    await backend.publish(
        queue, [NewJob(data="x" * 200_000, options=JobOptions(remove_on_complete=True))] * 30
    )
    server.call("CONFIG", "SET", "maxmemory", "5mb")
    await work(recorder()[1])
    await counts_are(backend, queue, waiting=0, active=0)
    await backend.publish(queue, [NewJob()])
    await counts_are(backend, queue, completed=1)


@on_redis
async def test_a_master_that_became_a_replica_is_used_again_once_it_is_promoted(server, shift):
    server.call("REPLICAOF", "127.0.0.1", free_port())
    await shift.release()
    await shift.until_disconnected()
    server.call("REPLICAOF", "NO", "ONE")
    await shift.each_job_ran_once()
