"""What a worker holds, on every broker: keeping it, losing it, and leaving it to others."""

import asyncio
import signal
import time
from dataclasses import replace

import pytest

from hack.waiting import eventually
from oxherd.handlers.base import NO_RESULT, Handler
from oxherd_backends.contract.consuming import Completed, HandedBack
from oxherd_backends.contract.errors import JobLost
from tests.support.queues import recorder
from tests.support.servers.catalog import BROKERS
from tests.support.workers import WorkerProcess

pytestmark = pytest.mark.on(*BROKERS)
CANCELLABLE = """
    import asyncio, pathlib

    async def handle(job):
        pathlib.Path("started").touch()
        try:
            await asyncio.Event().wait()
        finally:
            pathlib.Path("cancelled").touch()
"""
# From its first job on, the process can open no file or connection.
OUT_OF_FILES = """
    import asyncio, logging, resource

    async def handle(job):
        resource.setrlimit(resource.RLIMIT_NOFILE, (3, 3))
        logging.getLogger("handler").warning("running %s", job.data)
        if job.data == "long":
            await asyncio.sleep({seconds})
            logging.getLogger("handler").warning("finished long")
        elif job.attempt == 1:
            raise ValueError("once")
"""
BLOCKING = """
    import pathlib, time

    async def handle(job):
        pathlib.Path("started").touch()
        time.sleep({seconds})
        pathlib.Path("ended").touch()
"""


async def test_a_job_that_outlasts_its_visibility_timeout_runs_once_although_it_blocks_the_loop(
    server, server_kind, set_up_for_crashes, tmp_path
):
    line, (seen, handle) = await set_up_for_crashes(), recorder()
    await line.add("blocking")
    source = BLOCKING.format(seconds=1.3 * getattr(server, "shortest_visibility", 2) + 2)
    if server_kind == "rabbitmq":  # it closes a connection that misses two heartbeats
        source += "\n    import oxherd_backends.connections.amqp.link as amqp\n    amqp.HEARTBEAT_SECONDS = 1"
    with WorkerProcess(tmp_path, line.settings, line.queue, source) as blocked:
        await eventually((tmp_path / "started").exists, timeout=60)
        await line.work(handle)
        await eventually((tmp_path / "ended").exists, timeout=60)
        blocked.process.terminate()
        await eventually(lambda: blocked.process.poll() is not None)
        assert not [each for each in blocked.logs() if "lost" in each["message"]]
    await line.add("last")
    assert [job.data for job in await eventually(lambda: seen, timeout=60)] == ["last"]


@pytest.mark.on("imqueue", "rqueue")
async def test_a_lease_that_ran_out_while_redis_refused_writes_is_not_taken_back(server, set_up):
    line, starts, end = await set_up(visibilityTimeout="9s"), [], asyncio.Event()

    async def handle(job):
        starts.append(job.data)
        await end.wait()

    await line.add("long")
    workers = [await line.work(handle, concurrency=2) for _ in range(3)]
    await eventually(lambda: starts)
    server.call("CONFIG", "SET", "min-replicas-to-write", 1)
    try:
        expired_at = time.monotonic() + 10
        await eventually(lambda: time.monotonic() > expired_at, interval=0.5)
    finally:
        server.call("CONFIG", "SET", "min-replicas-to-write", 0)
    await line.counts()
    await line.add("next")
    await eventually(lambda: "next" in starts and all(each.is_ready() for each in workers))
    end.set()
    await eventually(lambda: not any(each.attempts for each in workers))
    assert starts == ["long", "next"]


# RabbitMQ has no visibility timeout.
@pytest.mark.on(*(name for name in BROKERS if name != "rabbitmq"), emulator=False)
async def test_a_paused_worker_learns_that_its_job_has_passed_on_and_sends_no_copy(
    set_up_for_crashes, tmp_path
):
    line, (seen, handle) = await set_up_for_crashes(), recorder()
    await line.add("job")
    with WorkerProcess(tmp_path, line.settings, line.queue, CANCELLABLE) as paused:
        await eventually((tmp_path / "started").exists, timeout=60)
        paused.process.send_signal(signal.SIGSTOP)
        await line.work(handle)
        await eventually(lambda: seen, timeout=60)
        paused.process.send_signal(signal.SIGCONT)
        await eventually((tmp_path / "cancelled").exists, timeout=60)
        paused.process.terminate()
        await eventually(lambda: paused.process.poll() is not None)
        (loss,) = [each["message"] for each in paused.logs() if "lost the claim" in each["message"]]
    assert any(cause in loss for cause in ("visibility timeout", "lock", "partition"))
    await line.add("last")
    await eventually(lambda: seen[-1].data == "last")
    assert [job.data for job in seen] == ["job", "last"]


@pytest.mark.on("rabbitmq")
async def test_a_closed_connection_loses_its_jobs_with_rabbitmqs_reason(server, set_up):
    line, losses = await set_up(), []
    await line.add("job")
    async with line.consuming() as consumer:
        consumer.on_lost = lambda job, reason: losses.append((job, reason))
        job = await eventually(consumer.poll)

        async def is_lost():
            await asyncio.to_thread(server.close_connections, "for maintenance")
            return losses

        await eventually(is_lost, interval=0.5)
        assert losses == [(job, "its channel to RabbitMQ closed: CONNECTION_FORCED - for maintenance")]
        with pytest.raises(JobLost):
            await consumer.settle(job, HandedBack(), take_next=False)
        await consumer.settle(await eventually(consumer.poll), Completed(b"null"), take_next=False)
        await line.add("last")
        assert (await eventually(consumer.poll)).data() == "last"


async def test_a_worker_whose_handler_is_down_leaves_every_job_to_another(set_up):
    line, runs = await set_up(retryLimit=1), []

    class Failing(Handler):
        async def run(self, attempt):
            runs.append(attempt.delivery.data())
            self.breaker.available = False
            return NO_RESULT

        async def recover(self):
            await asyncio.sleep(0.05)

    failing = Failing()
    await line.add("first")
    down = await line.work(failing, concurrency=5)
    await eventually(lambda: runs and not down.attempts)
    await line.add(*range(12))
    seen, handle = recorder()
    other = await line.work(handle, concurrency=5)
    await eventually(lambda: len(seen) == 12, timeout=60)
    assert (runs, {(job.data, job.attempt) for job in seen}) == (["first"], {(n, 1) for n in range(12)})

    other.stop()
    await other.finished
    failing.breaker.available = True
    await line.add("again")
    await eventually(lambda: len(runs) == 2, timeout=60)


# moto closes its connection after every answer, which SQS does not.
@pytest.mark.on(*(name for name in BROKERS if name != "sqs"), emulator=False)
async def test_a_worker_that_can_open_nothing_more_keeps_retries_and_finishes_its_jobs(
    server, set_up_for_crashes, tmp_path
):
    line = await set_up_for_crashes()
    source = OUT_OF_FILES.format(seconds=1.3 * getattr(server, "shortest_visibility", 2))
    await line.add("long", "flaky")
    with WorkerProcess(tmp_path, line.settings, line.queue, source, "--concurrency=3") as worker:

        def said():
            assert worker.process.poll() is None, worker.logs()
            lines = [each["message"] for each in worker.logs()]
            assert "finished long" in lines, lines
            assert lines.count("running flaky") == 2, lines
            return lines

        lines = await eventually(said, timeout=60, interval=0.1)
    assert lines.count("running long") == 1
    assert not [each for each in lines if "lost" in each]


@pytest.mark.on("imqueue", "rqueue")
@pytest.mark.parametrize("limit", ["maxmemory", "maxclients"])
async def test_a_full_or_crowded_redis_is_worked_off(server, set_up, monkeypatch, limit):
    monkeypatch.setattr("oxherd_backends.brokers.engine.held_messages.LONGEST_TICK_SECONDS", 0.05)
    line, done = await set_up(visibilityTimeout="60s", retryLimit=1, retryDelay="10ms"), []
    begun = asyncio.Event()

    async def handle(job):
        await begun.wait()
        if job.data == "long":
            keeper, now = job._services.calls._consumers[job.queue]._intake._held.keeper, time.monotonic()
            keeper._lease = replace(keeper._lease, renew_after=0)  # so that an extension is due
            await eventually(lambda: keeper.renewed_at > now)
        elif job.data == "bad" or (job.data == 7 and job.attempt == 1):
            raise ValueError("no")
        done.append(job.data)

    await line.add("long", "bad", *range(200))
    await line.add("delayed", delay="500ms")
    worker = await line.work(handle, concurrency=5)
    await eventually(lambda: worker.attempts)
    with server.client() as client:
        usual = client.config_get(limit)[limit]
        client.config_set(limit, 1)
        try:
            begun.set()
            await eventually(lambda: len(done) >= 202 and not worker.attempts)
        finally:
            client.config_set(limit, usual)
    assert sorted(done, key=str) == sorted(["long", "delayed", *range(200)], key=str)
    assert worker.metrics.queues[line.queue].lost == 0
    assert (await line.dead_letters(1))[0].data == "bad"
