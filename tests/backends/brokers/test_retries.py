"""Jobs that go back to a broker: when they return, and that none is dropped or spends an attempt unasked."""

import asyncio

import pytest
from pydantic import BaseModel

from hack.waiting import eventually
from oxherd import Job, NewJob, RetryLater
from oxherd.handlers.loading import Function
from oxherd.handlers.python import PythonHandler
from oxherd.runtime import passing_on
from oxherd_backends.brokers.engine.driver import BrokerDriver
from oxherd_backends.contract.errors import PublishingBlocked
from oxherd_backends.helpers.backoff import ExponentialBackoff
from tests.support.queues import recorder
from tests.support.servers.catalog import BROKERS

pytestmark = pytest.mark.on(*BROKERS, emulator=False)


class Order(BaseModel):
    total: int


async def test_an_unknown_job_is_passed_on_with_no_attempt_spent_and_fails_in_the_end(set_up, monkeypatch):
    monkeypatch.setattr(passing_on, "DELAYS", ExponentialBackoff(0.1, 0.1))
    monkeypatch.setattr(passing_on, "MOST_PASSES", 3)
    line = await set_up(retryLimit=0)
    await line.add({})
    worker = await line.work(PythonHandler(None, {"other": Function.of(recorder()[1])}))
    (letter,) = await line.dead_letters(1)
    assert "no function takes jobs named 'default'" in letter.failed_reason
    assert worker.metrics.queues[line.queue].unknown == 4


async def test_a_job_that_puts_itself_off_on_someone_elses_queue_uses_no_delivery(set_up):
    await (await set_up(retryLimit=1)).add({})
    line, attempts = await set_up(provision=False), []

    async def handle(job):
        attempts.append(job.attempt)
        if len(attempts) < 7:
            raise RetryLater("50ms")

    await line.work(handle)
    await eventually(lambda: attempts == [1] * 7)


@pytest.mark.on("nats")
async def test_a_parked_job_costs_no_other_a_delivery(set_up):
    await (await set_up()).add("later")
    line, attempts = await set_up(provision=False), []

    async def handle(job):
        if job.data == "later":
            raise RetryLater("20ms")
        await asyncio.sleep(0.03)
        attempts.append(job.attempt)

    await line.work(handle)
    for count in range(1, 16):
        await line.add(count)
        await eventually(lambda count=count: len(attempts) == count)
    assert attempts == [1] * 15


@pytest.mark.on("nats")
async def test_jobs_that_a_handler_adds_together_are_never_sent_twice_in_one_attempt(
    set_up, queue, monkeypatch
):
    line, sends = await set_up(retryLimit=0), []
    await line.add({})

    async def store_some(self, queue, jobs):
        sends.append(len(jobs))
        raise PublishingBlocked("the stream is full")

    monkeypatch.setattr(BrokerDriver, "publish", store_some)
    await line.work(lambda job: job.producer.add_bulk(queue, [NewJob()] * 20))
    assert ((await line.dead_letters(1))[0].failed_reason, sends) == (
        "PublishingBlocked: the stream is full",
        [20],
    )


@pytest.mark.on("nats", "kafka")
async def test_invalid_data_stays_in_a_queue_that_has_no_dead_letters(set_up, caplog):
    await (await set_up()).add({"total": "none"})
    line = await set_up(provision=False)

    async def handle(job: Job[Order]):
        await asyncio.sleep(0)

    worker = await line.work(handle)
    await eventually(lambda: "so it stays in the queue" in caplog.text)
    worker.stop()
    await worker.finished
    counts = await line.counts()
    assert counts.waiting + (counts.active or 0) == 1
