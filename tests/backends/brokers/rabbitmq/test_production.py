"""RabbitMQ with narrow permissions, alarms, long delays and other people's queues."""

import asyncio
import re
from collections import Counter
from datetime import UTC, datetime

import aiormq
import pytest
from yarl import URL

from hack.waiting import eventually
from oxherd import JobOptions, NewJob, RetryLater
from oxherd_backends.brokers.rabbitmq.delays import passing_on_to
from oxherd_backends.connections.amqp import link as amqp
from oxherd_backends.connections.amqp import patches
from oxherd_backends.contract.errors import (
    AuthenticationFailed,
    BackendError,
    PublishingBlocked,
    QueueConflict,
    QueueDenied,
    QueueKept,
    QueueMissing,
)
from oxherd_backends.contract.policies import QueuePolicy
from oxherd_backends.helpers.clock import now_ms
from tests.support.queues import counts_are, listed_jobs, opened, recorder
from tests.support.workers import oxherd, working

pytestmark = pytest.mark.on("rabbitmq")


@pytest.fixture
async def admin(server):
    """`await admin()` is a channel with every right."""
    async with patches.Connection(URL(server.url), None) as link:
        yield link.channel


def names_like(server, queue):
    return {each["name"] for each in server.api("GET", "queues?columns=name") if queue in each["name"]}


async def delete(backend, queue):
    async for _ in backend.provisioner.delete_queue(queue):
        pass


def failing_on_text():
    runs = Counter()

    async def handle(job):
        runs[job.data] += 1
        if isinstance(job.data, str):
            raise ValueError("no")

    return runs, handle


async def test_delayed_jobs_are_counted_in_queues_that_never_expire_and_go_with_theirs(server, set_up, queue):
    line, before = await set_up(), now_ms()
    await line.add(1, 2, delay="1h")
    after = now_ms()
    await line.add(3, delay="2h")
    counts = await counts_are(line.backend, queue, delayed=3, waiting=0)
    assert before <= counts.next_due_at - 3_600_000 <= after
    assert "x-expires" not in server.api("GET", f"queues/%2F/{queue}.delay.2048000ms")["arguments"]
    await delete(line.backend, queue)
    assert not names_like(server, queue)


async def test_a_job_outlives_the_expiry_of_an_earlier_releases_delay_queue(server, set_up, admin, queue):
    """Both are declared, then sent to so late that they expire first. Only one belongs to a counted queue."""
    line, other, channel = await set_up(), await set_up(f"{queue}-other"), await admin()
    for name in (queue, other.queue):
        arguments = passing_on_to(name) | {"x-message-ttl": 9000, "x-expires": 10_000}
        await channel.queue_declare(f"{name}.delay.9000", durable=True, arguments=arguments)
    await line.add("clock", delay="3s")
    seen, handle = recorder()
    await line.work(handle)
    await eventually(lambda: seen)
    for name in (queue, other.queue):
        await channel.basic_publish(b'"late"', routing_key=f"{name}.delay.9000")

    async def has_arrived():
        await line.counts()
        return seen[1:]

    (job,) = await eventually(has_arrived, interval=0.5)
    assert (job.data, job.attempt) == ("late", 1)
    await eventually(lambda: f"{other.queue}.delay.9000" not in names_like(server, queue), interval=0.5)
    assert (await other.counts()).waiting == 0


async def test_counting_from_many_processes_ends_no_delay_early(server, set_up, admin, queue):
    line, channel = await set_up(), await admin()
    arguments = passing_on_to(queue) | {"x-message-ttl": 3_600_000, "x-expires": 4_200_000}
    await channel.queue_declare(f"{queue}.delay.3600000", durable=True, arguments=arguments)
    await channel.basic_publish(b"1", routing_key=f"{queue}.delay.3600000")
    await line.add(2, delay="1h")
    await counts_are(line.backend, queue, delayed=2)
    for _ in range(25):  # RabbitMQ's own limit is 20 deliveries
        async with opened(line.settings) as backend:
            assert (await backend.observe([queue]))[queue].next_due_at
    assert (await line.counts()).waiting == 0


async def test_under_an_alarm_adds_are_refused_by_name_and_sound_jobs_run_once(server, set_up):
    line, (runs, handle) = await set_up(retryDelay="1h"), failing_on_text()
    await line.add(*"abcd", *range(90))
    assert (await line.backend.describe()).blocked is None
    async with server.memory_alarm():
        await eventually(lambda: blocked(line.backend))
        assert "low on memory" in await blocked(line.backend)
        with pytest.raises(PublishingBlocked, match="low on memory"):
            await line.add(-1)
        settings = line.settings.model_dump_json()
        added = await asyncio.to_thread(oxherd, "add", line.queue, OXHERD_SETTINGS=settings)
        assert added.returncode
        assert "low on memory" in added.stderr
        await line.work(handle, concurrency=4)
        await eventually(lambda: len(runs) == 94)
        await counts_are(line.backend, line.queue, waiting=0, active=4)

    async def is_over():
        return not await blocked(line.backend)

    await eventually(is_over)
    await line.add(90)
    await eventually(lambda: 90 in runs)
    assert runs == Counter([*"abcd", *range(91)])


async def blocked(backend):
    return (await backend.describe()).blocked


@pytest.mark.parametrize(("rules", "dead"), [({"retryLimit": 1}, 2), ({"retryDelay": "1h"}, 0)])
async def test_a_read_only_users_failed_jobs_hold_no_slot(server, set_up, queue, caplog, rules, dead):
    line, (runs, handle) = await set_up(**rules), failing_on_text()
    reader = server.settings(url=server.add_user(queue, queue, read=["{q}"]), queues={queue: rules})
    await line.add("a", "b", *range(10))
    async with working(reader, queue, handle, concurrency=2):
        await eventually(lambda: len(runs) == 12)
        await counts_are(line.backend, queue, waiting=0, dead_lettered=dead)
    assert "ACCESS_REFUSED" in caplog.text


async def test_each_role_works_with_its_documented_rights_alone(server, queue):
    def acting_as(role):
        url = server.add_user(f"{queue}-{role}", queue, role)
        return server.settings(url=url, queues={queue: {"retryLimit": 1, "retryDelay": "100ms"}})

    consuming, (runs, handle) = acting_as("consuming"), failing_on_text()
    async with opened(acting_as("provisioning")) as owner, opened(acting_as("counting")) as counter:
        await owner.provision(queue, QueuePolicy())
        async with opened(consuming) as producer:
            await producer.publish(queue, [NewJob(data="a"), NewJob(options=JobOptions(delay="1h"))])
        async with working(consuming, queue, handle):
            counts = await counts_are(counter, queue, dead_lettered=1, delayed=1, active=0)
        assert counts.next_due_at
        assert runs == {"a": 2}
        assert [job.data for job in await listed_jobs(counter, queue, "failed", 0, 1)] == ["a"]
        info = await counter.describe()
        assert (info.hazards, info.blocked) == ((), None)
        with pytest.raises(QueueDenied, match=f"'{queue}'.* write access to exchange 'amq.default'"):
            await counter.publish(queue, [NewJob()])
        await delete(owner, queue)
    assert not names_like(server, queue)


async def test_a_refusal_about_one_queue_disturbs_no_call_about_another(server, set_up, queue):
    line = await set_up()
    url = server.add_user(queue, queue, "consuming", "provisioning")
    async with opened(server.settings(url=url)) as backend:
        same_id = NewJob(options=JobOptions(job_id="same"))
        answers = await asyncio.gather(
            backend.publish("absent", [same_id]),
            backend.publish("absent", [same_id]),
            backend.provision(f"{queue}-denied", QueuePolicy()),
            backend.publish(queue, [same_id] * 50),
            return_exceptions=True,
        )
    assert list(map(type, answers)) == [QueueMissing, QueueMissing, QueueDenied, list]
    assert "configure access" in str(answers[2])
    await counts_are(line.backend, queue, waiting=50)


async def test_a_refused_virtual_host_and_an_exclusive_consumer_are_named(server, set_up, admin, caplog):
    async with opened(server.settings(url=f"{server.url}/nowhere")) as backend:
        with pytest.raises(AuthenticationFailed, match="virtual host 'nowhere'"):
            await backend.describe()
    line, channel = await set_up(provision=False), await admin()
    await channel.queue_declare(line.queue, durable=True)
    await channel.basic_consume(line.queue, print, exclusive=True)
    await line.work(print)
    await eventually(lambda: "in exclusive use" in caplog.text)
    assert "denies" not in caplog.text


@pytest.mark.parametrize(
    "reason",
    [
        "home node 'rabbit@a' of durable queue 'q' in vhost '/' is down or inaccessible",
        "failed to perform operation on queue 'q' in vhost '/': its leader x may be stopping",
    ],
)
async def test_a_queue_without_a_leader_is_neither_missing_nor_an_outage(server, reason):
    with pytest.raises(BackendError, match=reason) as error:
        async with amqp.Link(server.settings()).asking("q"):
            raise aiormq.exceptions.ChannelNotFoundEntity(f"NOT_FOUND - {reason}")
    assert error.type is BackendError


async def test_a_delay_that_someone_elses_queue_cannot_keep_is_logged(server, set_up, queue, caplog):
    await (await set_up()).add("later", "now")
    url, seen = server.add_user(queue, queue, read=["{q}"]), []

    async def handle(job):
        seen.append(job.data)
        if job.data == "later":
            raise RetryLater("1h")

    async with working(server.settings(url=url, queues={queue: {"provision": False}}), queue, handle):
        await eventually(lambda: seen == ["later", "now"])
    assert re.search(r"comes back 3[56]\d\d s early", caplog.text)  # as its worker stopped


async def test_only_our_own_queues_are_deleted_or_bound_to(server, set_up, admin, queue):
    channel, theirs = await admin(), {f"{queue}-theirs", f"{queue}.delay.5000"}
    for name in theirs:
        await channel.queue_declare(name, durable=True)
    line, wild = await set_up(retryLimit=1), await set_up(f"{queue}.#")
    with pytest.raises(QueueConflict):
        await set_up(f"{queue}-theirs")
    await server.send_natively(queue, b"1", {})
    await counts_are(line.backend, queue, waiting=1)
    assert (await wild.counts()).waiting == 0
    async with opened(server.settings()) as backend:  # with another retryLimit
        for name in (queue, wild.queue):
            await delete(backend, name)
        with pytest.raises(QueueKept):
            await delete(backend, f"{queue}-theirs")
    assert names_like(server, queue) == theirs


async def test_a_failed_job_of_a_queue_in_conflict_is_not_dropped(server, admin, queue, caplog):
    channel = await admin()
    await channel.queue_declare(queue, durable=True)
    await channel.basic_publish(b"1", routing_key=queue)

    async def handle(job):
        raise ValueError("no")

    async with working(server.settings(queues={queue: {"retryLimit": 0}}), queue, handle):
        await eventually(lambda: "so it stays in the queue" in caplog.text)
    async with opened(server.settings()) as backend:
        await counts_are(backend, queue, waiting=1)


async def test_a_retry_a_dead_letter_and_a_replay_keep_the_native_properties(set_up, admin, queue):
    line, channel = await set_up(retryLimit=1, retryDelay="100ms"), await admin()
    headers = {
        "array": bytearray(b"\xff\0"),
        "bytes": "\udcfe",
        "name\udcff": "v",
        "n": 7,
        "pi": 3.141592653589793,
        "t": {"a": [1]},
    }
    kept = {
        "content_type": "text/plain; x=\udcff",
        "content_encoding": "identity",
        "priority": 7,
        "correlation_id": b"c\xff".decode(errors="surrogateescape"),
        "reply_to": "r",
        "message_id": b"m\xfe".decode(errors="surrogateescape"),
        "message_type": "t",
        "app_id": "a",
        "timestamp": datetime(2020, 1, 1, tzinfo=UTC),
    }
    sent = patches.Properties(headers=headers, expiration="600000", user_id="jobs", **kept)
    await channel.basic_publish(b"text", routing_key=queue, properties=sent)
    worker = await line.work(failing_on_text()[1])
    assert (await line.dead_letters(1))[0].id == r"m\xfe"
    worker.stop()
    await worker.finished

    async def first_of(name):
        async def got():
            return (message := await channel.basic_get(name)).body and message

        message = await eventually(got)
        await channel.basic_reject(message.delivery_tag)
        found = message.header.properties
        assert {key: getattr(found, key) for key in kept} == kept
        assert found.headers.items() >= (headers | {"oxherd-user-id": "jobs"}).items()
        return found

    assert (await first_of(f"{queue}.dlq")).expiration is None
    assert sum([count async for count in line.backend.dead_letters.retry_failed(queue)]) == 1
    assert (await first_of(queue)).expiration == "600000"
