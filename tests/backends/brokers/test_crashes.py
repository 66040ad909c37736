"""Workers that die, on every broker: only the job that kills them is blamed."""

import asyncio
import contextlib
import signal

import pytest

from hack.waiting import eventually
from oxherd import NewJob, RetryLater
from oxherd_backends.brokers.engine.history import History
from oxherd_backends.brokers.kafka.checkpoint import Checkpoint
from oxherd_backends.contract.consuming import Failed, Postponed
from oxherd_backends.reliability.blame import SHARED_CRASHES
from tests.support.servers.catalog import BROKERS
from tests.support.workers import WorkerProcess

pytestmark = pytest.mark.on(*BROKERS)
BUT_KAFKA = [name for name in BROKERS if name != "kafka"]  # which keeps a history with its offsets
# In a crowd, no job ends before the guilty one has killed the worker.
POISONED = """
    import asyncio, os, pathlib

    running = set()

    async def handle(job):
        running.add(job.data)
        await asyncio.sleep(0.3 if job.data == "poison" else 0.01)
        if job.data == "poison":
            os._exit(9)
        while len(running) > 1:
            await asyncio.sleep(0.01)
        pathlib.Path(f"done-{job.data}-attempt-{job.attempt}").touch()
        running.remove(job.data)
"""
HANGING = """
    import asyncio, pathlib

    async def handle(job):
        pathlib.Path(f"started-{job.data}").touch()
        await asyncio.Event().wait()
"""


@pytest.fixture
def start_worker(tmp_path):
    with contextlib.ExitStack() as stack:
        yield lambda line, source, *arguments: stack.enter_context(
            WorkerProcess(tmp_path, line.settings, line.queue, source, *arguments)
        )


def names(folder, pattern):
    return {path.name for path in folder.glob(pattern)}


# One broker for each place that a history is kept in. tests/worker/runtime/test_timers.py has the logic.
@pytest.mark.on("rabbitmq", "kafka", "imqueue", "rqueue")
async def test_of_fifty_jobs_only_the_one_that_kills_its_workers_is_dead_lettered(
    set_up_for_crashes, start_worker, tmp_path
):
    line, deaths = await set_up_for_crashes(retryLimit=2), 0
    await line.add(*range(25), "poison", *range(25, 49))
    worker = start_worker(line, POISONED, "--concurrency=50")

    def is_over():
        nonlocal worker, deaths
        if worker.process.poll() is not None:
            assert worker.process.returncode == 9, worker.logs()
            deaths, worker = deaths + 1, start_worker(line, POISONED, "--concurrency=50")
        has_failed = any("job failed" in each["message"] for each in worker.logs())
        return deaths > 5 or (has_failed and len(names(tmp_path, "done-*")) >= 49)

    await eventually(is_over, timeout=240, interval=0.1)
    assert deaths == SHARED_CRASHES + 2
    (letter,) = await line.dead_letters(1)
    assert letter.data == "poison"
    assert "2 times while this job ran alone (maxStalls is 1)" in letter.failed_reason
    assert names(tmp_path, "done-*") == {f"done-{number}-attempt-1" for number in range(49)}


async def test_the_jobs_of_one_killed_worker_run_side_by_side_again_and_spend_no_attempt(
    set_up_for_crashes, start_worker, tmp_path, monkeypatch
):
    # A pull that ended just as the leases do could take a message with it, which looks like a second crash.
    monkeypatch.setattr("oxherd_backends.brokers.pubsub.driver.PULL_SECONDS", 30)
    line, attempts, together = await set_up_for_crashes(retryLimit=1), [], asyncio.Barrier(8)
    await line.add(*range(8))
    killed = start_worker(line, HANGING, "--concurrency=8")
    await eventually(lambda: len(names(tmp_path, "started-*")) == 8, timeout=60)
    killed.process.kill()

    async def handle(job):
        await together.wait()
        attempts.append(job.attempt)

    await line.work(handle, concurrency=8, max_stalls=0)
    await eventually(lambda: attempts == [1] * 8, timeout=60)


def suspect(data, stalls=0):
    return NewJob(data=data, headers=History(shared_deaths=SHARED_CRASHES, stalls=stalls).written_over({}))


@pytest.mark.on("nats", "sqs", "pubsub", "servicebus", emulator=False)
async def test_a_crash_is_added_to_the_history_in_a_jobs_headers(set_up_for_crashes, start_worker):
    line, runs = await set_up_for_crashes(), []
    await line.backend.publish(line.queue, [suspect("poison", stalls=1)])
    killed = start_worker(line, POISONED)
    assert await eventually(killed.process.poll, timeout=60) == 9
    await line.work(runs.append)
    (letter,) = await line.dead_letters(1)
    assert "2 times while this job ran alone (maxStalls is 1)" in letter.failed_reason
    assert runs == []


@pytest.mark.on(*BUT_KAFKA)
async def test_max_stalls_is_how_many_crashes_of_its_own_a_job_survives(set_up):
    line, runs = await set_up(), []
    await line.backend.publish(line.queue, [suspect("spared", stalls=3), suspect("refused", stalls=4)])
    worker = await line.work(lambda job: runs.append(job.data), concurrency=2, max_stalls=3)
    (letter,) = await line.dead_letters(1)
    assert (letter.data, await eventually(lambda: runs)) == ("refused", ["spared"])
    assert sum([count async for count in line.backend.dead_letters.retry_failed(line.queue)]) == 1
    await eventually(lambda: runs == ["spared", "refused"] and not worker.attempts)


@pytest.mark.on(*BUT_KAFKA)
async def test_a_job_is_not_blamed_for_the_death_of_a_worker_that_was_told_to_stop(
    server, server_kind, set_up_for_crashes, start_worker, tmp_path
):
    line, runs = await set_up_for_crashes(), []
    await line.backend.publish(line.queue, [suspect("long")])
    preempted = start_worker(line, HANGING, "--max-stalls=0")
    await eventually(lambda: names(tmp_path, "started-*"), timeout=60)
    preempted.process.terminate()

    def has_stored_its_excuse():
        if server_kind == "imqueue":
            return server.call("HLEN", f"oxherd:imq:{line.queue}:held") == 2
        if server_kind == "rqueue":
            (claims,) = server.call("KEYS", f"oxherd:*claims*{line.queue}*")
            return "0" in server.call("HVALS", claims)
        return preempted.process.poll() == 0  # nothing can be stored, so it has handed the job back

    await eventually(has_stored_its_excuse)
    preempted.process.send_signal(signal.SIGKILL)
    await line.work(lambda job: runs.append(job.attempt), max_stalls=0)
    assert await eventually(lambda: runs) == [1]


@pytest.mark.on("kafka")
async def test_a_kafka_worker_that_is_told_to_stop_leaves_no_blame_behind(set_up):
    line = await set_up()
    await line.add({})
    async with line.consuming() as consumer:
        lane, offset = (await eventually(consumer.poll)).received.receipt

        def deaths_for_the_next_owner():
            return Checkpoint.take_over(*lane.committed).history_of(offset).shared_deaths

        assert deaths_for_the_next_owner() == 1
        consumer.stop()
        await eventually(lambda: deaths_for_the_next_owner() == 0)


@pytest.mark.on(*BUT_KAFKA)
async def test_retries_that_pass_from_worker_to_worker_are_not_taken_for_crashes(set_up):
    line, seen = await set_up(retryLimit=3, retryDelay="125ms"), []
    await line.add({})
    for outcome in (Failed("1"), Postponed(125), Failed("2"), Failed("3"), Failed("4")):
        async with line.consuming(max_stalls=0) as consumer:
            job = await eventually(consumer.poll)
            seen.append((job.attempt, job.must_run_alone, job.refusal))
            consumer.stop()
            await consumer.settle(job, outcome, take_next=False)
    assert seen == [(attempt, False, None) for attempt in (1, 2, 2, 3, 4)]
    await line.work(lambda job: None)  # on SQS, a worker's receives move the letter
    assert (await line.dead_letters(1))[0].failed_reason == "4"


async def test_putting_a_job_off_spends_no_attempt(set_up):
    line, attempts = await set_up(retryLimit=0), []

    async def handle(job):
        attempts.append(job.attempt)
        if len(attempts) < 4:
            raise RetryLater("100ms")

    await line.add({})
    await line.work(handle)
    await eventually(lambda: attempts == [1] * 4)
