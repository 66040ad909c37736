"""RabbitMQ's time limits, its delays, and failing jobs on queues that Oxherd did not create."""

import asyncio
import random
from collections import Counter

import aiormq
import pytest
from pydantic import BaseModel

from hack.waiting import eventually
from oxherd import Job, JobOptions, NewJob, RetryLater, Unrecoverable
from oxherd_backends.brokers.engine import parking
from oxherd_backends.brokers.engine.broker import REASON_HEADER
from oxherd_backends.brokers.rabbitmq.delays import passing_on_to
from oxherd_backends.helpers.clock import now_ms
from tests.support.queues import counts_are, hang, opened, recorder
from tests.support.servers.rabbitmq import RabbitMqServer
from tests.support.workers import working

pytestmark = pytest.mark.on("rabbitmq")
TIMEOUT_MS = 3000


class Order(BaseModel):
    total: int


@pytest.fixture
async def channel(server):
    """It has every right."""
    async with aiormq.Connection(server.url) as link:
        yield await link.channel()


async def declare_theirs(channel, queue, *, dead_letters):
    await channel.queue_declare(f"{queue}.dlq", durable=True)
    arguments = {"x-dead-letter-exchange": "", "x-dead-letter-routing-key": f"{queue}.dlq"}
    await channel.queue_declare(queue, durable=True, arguments=arguments if dead_letters else {})


async def first_message(channel, queue):
    async def got():
        return (message := await channel.basic_get(queue, no_ack=True)).body and message

    return await eventually(got, timeout=60, interval=0.1)


class TestWithAShortConsumerTimeout:
    @pytest.fixture
    def server(self, shared, server_kind):
        config = {"consumer_timeout": TIMEOUT_MS}
        return shared("impatient rabbitmq", lambda: RabbitMqServer(more_config=config))

    async def test_a_job_on_our_queue_runs_to_its_end(self, set_up):
        line, ends = await set_up(visibilityTimeout="2s"), []

        async def handle(job):
            await asyncio.sleep(2 * TIMEOUT_MS / 1000)
            ends.append(job.attempt)

        await line.add({})
        worker = await line.work(handle)
        assert await eventually(lambda: ends) == [1]
        assert worker.metrics.queues[line.queue].lost == 0

    async def test_on_a_released_queue_the_job_fails_once_and_names_the_setting(
        self, set_up, channel, queue, caplog
    ):
        arguments = passing_on_to(f"{queue}.dlq") | {"x-delivery-limit": 4}
        await channel.queue_declare(queue, durable=True, arguments=arguments)
        line, starts = await set_up(), []

        async def handle(job):
            starts.append(job.id)
            await hang(job)

        await line.add({})
        await line.work(handle)
        (letter,) = await line.dead_letters(1)
        assert "consumer_timeout of 3 s" in letter.failed_reason
        assert (len(starts), "consumer_timeout" in caplog.text) == (1, True)

    async def test_on_someone_elses_queue_the_dead_letter_names_it_too(self, set_up, channel, queue):
        await declare_theirs(channel, queue, dead_letters=True)
        line = await set_up(provision=False)
        await line.add({})
        await line.work(hang)
        assert (
            "consumer_timeout"
            in (await first_message(channel, f"{queue}.dlq")).header.properties.headers[REASON_HEADER]
        )


async def test_a_timeout_that_a_policy_sets_is_named_too(server, set_up, channel, queue):
    server.api(
        "PUT", f"policies/%2F/{queue}", {"pattern": f"^{queue}$", "definition": {"consumer-timeout": 2000}}
    )
    arguments = passing_on_to(f"{queue}.dlq") | {"x-delivery-limit": 4}
    await channel.queue_declare(queue, durable=True, arguments=arguments)
    line = await set_up(visibilityTimeout="2s")
    await line.add({})
    await line.work(hang)
    assert "consumer_timeout of 2 s" in (await line.dead_letters(1))[0].failed_reason


async def test_time_spent_parked_is_not_taken_from_the_next_run(server, set_up, channel, queue):
    server.api(
        "PUT", f"policies/%2F/{queue}", {"pattern": f"^{queue}$", "definition": {"consumer-timeout": 8000}}
    )
    await declare_theirs(channel, queue, dead_letters=True)
    # The API shows a new queue's policy only with its first statistics.
    await eventually(
        lambda: server.api("GET", f"queues/%2F/{queue}").get("effective_policy_definition"), interval=0.1
    )
    line, steps = await set_up(provision=False, visibilityTimeout="2s"), []

    async def handle(job):
        steps.append("start")
        if len(steps) == 1:
            raise RetryLater("5s")
        await asyncio.sleep(5)
        steps.append("end")

    await line.add({})
    await line.work(handle)
    await eventually(lambda: "end" in steps)
    assert steps == ["start", "start", "end"]


async def test_a_failing_job_on_a_classic_queue_backs_off(set_up, channel, queue):
    await declare_theirs(channel, queue, dead_letters=False)
    line, starts = await set_up(provision=False, retryDelay="0s", retryLimit=1), []

    async def fail(job):
        starts.append((job.attempt, now_ms()))
        raise ValueError("no")

    await line.add({})
    await line.work(fail)
    await eventually(lambda: len(starts) >= 4)
    assert [attempt for attempt, _ in starts[:4]] == [1, 2, 3, 4]
    assert starts[3][1] - starts[1][1] >= 2900


@pytest.mark.parametrize("dead_letters", [False, True])
async def test_only_the_handlers_own_verdict_can_drop_a_message(set_up, channel, queue, caplog, dead_letters):
    await declare_theirs(channel, queue, dead_letters=dead_letters)
    line, given_up = await set_up(provision=False), []

    async def handle(job: Job[Order]):
        given_up.append(job.data.total)
        raise Unrecoverable("no")

    await line.add({"total": "none"}, {"total": 1})
    worker = await line.work(handle)
    await eventually(lambda: given_up and not worker.attempts)
    worker.stop()
    await worker.finished
    invalid = await first_message(channel, f"{queue}.dlq" if dead_letters else queue)
    assert invalid.body == b'{"total":"none"}'
    assert ("has no dead-letter exchange" in caplog.text) != dead_letters
    await counts_are(line.backend, queue, waiting=0)


async def test_under_an_alarm_no_delivery_is_used_and_a_dead_letter_keeps_its_reason(
    server, set_up, monkeypatch
):
    monkeypatch.setattr(parking, "RETRY_SECONDS", 0.2)
    line, runs = await set_up(retryLimit=2, retryDelay="10ms"), Counter()

    async def handle(job):
        runs[job.data] += 1
        if job.data == "bad":
            raise ValueError("its own reason")
        if runs[job.data] < 8:
            raise RetryLater("10ms")

    await line.add("later", "bad")
    async with server.memory_alarm():
        await eventually(lambda: is_blocked(line.backend))
        await line.work(handle)
        await eventually(lambda: runs == {"later": 8, "bad": 3})
    (letter,) = await line.dead_letters(1)
    assert (letter.data, letter.failed_reason, runs) == (
        "bad",
        "ValueError: its own reason",
        {"later": 8, "bad": 3},
    )


async def is_blocked(backend):
    return (await backend.describe()).blocked


def delay_queues(server, queue):
    names = (each["name"] for each in server.api("GET", "queues?columns=name"))
    return {name.removeprefix(f"{queue}.delay.") for name in names if name.startswith(f"{queue}.delay.")}


async def test_a_delay_is_the_sum_of_the_queues_that_it_goes_through(server, set_up, queue):
    line, (seen, handle), added_at = await set_up(), recorder(), now_ms()
    await line.add("job", delay="2875ms")
    await line.work(handle)
    (job,) = await eventually(lambda: seen)
    assert now_ms() - added_at >= 2875
    assert delay_queues(server, queue) == {"125ms.relay", "250ms.relay", "500ms.relay", "2000ms"}
    assert job._delivery.received.receipt.routing_key == queue


async def test_any_number_of_delays_needs_few_queues_which_go_with_theirs(server, set_up, queue):
    line, chance = await set_up(), random.Random(1)
    delays = [chance.randrange(3_600_000, 7_200_000, 60_000) for _ in range(100)]
    await line.backend.publish(queue, [NewJob(options=JobOptions(delay=each)) for each in delays])
    await counts_are(line.backend, queue, delayed=100, waiting=0)
    assert len(delay_queues(server, queue)) <= 12
    await anext(line.backend.provisioner.delete_queue(queue))
    assert not delay_queues(server, queue)
    assert not [each for each in server.api("GET", "exchanges?columns=name") if queue in each["name"]]


async def test_a_user_who_may_not_write_to_delay_queues_can_still_delay(server, set_up, queue, caplog):
    await set_up()
    url = server.add_user(queue, queue, "provisioning")
    (seen, handle), settings = recorder(), server.settings(url=url)
    async with opened(settings) as backend, working(settings, queue, handle):
        await backend.publish(queue, [NewJob(options=JobOptions(delay="1450ms"))])
        await eventually(lambda: seen)
    assert delay_queues(server, queue) == {"1500ms"}
    assert "rounded up" in caplog.text
