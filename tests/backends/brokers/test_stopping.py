"""Pausing a worker, and handing a job back during the drain, on every broker."""

import asyncio

import pytest

from hack.waiting import eventually
from oxherd import HandBack
from oxherd_backends.contract.errors import Unsupported
from tests.support.queues import recorder
from tests.support.servers.catalog import BROKERS


@pytest.mark.on("rabbitmq", "nats", "sqs")
async def test_a_paused_worker_finishes_its_job_and_holds_no_other_message(set_up):
    line, release, by_paused = await set_up(), asyncio.Event(), []

    async def handle_paused(job):
        by_paused.append(job.data)
        await release.wait()

    paused = await line.work(handle_paused, concurrency=4)
    await line.add("running")
    await eventually(lambda: by_paused)
    paused.set_paused(True)
    await line.add(*range(6))
    release.set()
    by_other, handle_other = recorder()
    other = await line.work(handle_other)
    await eventually(lambda: len(by_other) == 6)
    assert (by_paused, {job.attempt for job in by_other}, paused.is_ready()) == (["running"], {1}, True)

    other.stop()
    await other.finished
    paused.set_paused(False)
    await line.add("resumed")
    await eventually(lambda: by_paused == ["running", "resumed"])


@pytest.mark.on(*BROKERS, emulator=False)
async def test_a_job_that_is_handed_back_in_the_drain_runs_again_with_no_attempt_spent(set_up):
    line, refusals = await set_up(), []

    async def hand_back(job):
        try:
            await job.update_data("saved")
        except Unsupported as error:
            refusals.append(str(error))
        await job.stopping
        raise HandBack

    await line.add("original")
    worker = await line.work(hand_back)
    await eventually(lambda: refusals)
    worker.stop()
    await worker.finished
    seen, handle = recorder()
    await line.work(handle)
    [job] = await eventually(lambda: seen)
    assert (job.data, job.attempt) == ("original", 1)
    assert refusals[0].endswith("cannot change a job's data")


@pytest.mark.on("rabbitmq", "nats")
async def test_messages_on_their_way_to_a_stopping_worker_spend_no_attempt(set_up):
    line, done = await set_up(retryLimit=0, visibilityTimeout="2s"), set()

    async def handle(job):
        done.add(job.data)
        if job.data == 50:
            asyncio.get_running_loop().call_soon(first.stop)

    await line.add(*range(200))
    first = await line.work(handle, concurrency=20)
    await first.finished
    await line.work(handle, concurrency=20)

    async def are_all_settled():
        return len(done) + (await line.counts()).dead_lettered >= 200

    await eventually(are_all_settled, interval=0.1)
    assert len(done) == 200
