"""Service Bus as its documentation has it in production: lost connections, throttling, quotas and rights."""

import asyncio
import contextlib
import time
import uuid

import pytest
from azure.servicebus.amqp import AmqpAnnotatedMessage

from hack.waiting import eventually
from oxherd import NewJob
from oxherd_backends.brokers.engine.broker import Queue
from oxherd_backends.brokers.servicebus.driver import ServiceBus
from oxherd_backends.brokers.servicebus.settings import ServiceBusSettings
from oxherd_backends.contract.errors import (
    AuthenticationFailed,
    BackendError,
    JobLost,
    PublishingBlocked,
    QueueDenied,
    Unavailable,
)
from oxherd_backends.contract.policies import QueuePolicy
from tests.support.queues import counts_are, opened, recorder
from tests.support.servers.servicebus_entities import KEYS
from tests.support.workers import working

pytestmark = pytest.mark.on("servicebus")
BUSY = b"com.microsoft:server-busy"


@contextlib.asynccontextmanager
async def receiver_of(settings, queue):
    broker = ServiceBus(settings, settings.backend_options(ServiceBusSettings))
    receiver = broker.receiver(Queue(queue, 4, 0, 30_000, True), 10)
    try:
        yield receiver
    finally:
        await receiver.close()


async def take(receiver, count):
    held = []
    while len(held) < count:
        held += await receiver.receive(count - len(held))
    return held


async def test_a_job_is_cancelled_when_its_connection_drops_and_the_worker_goes_on(server, set_up):
    line, events = await set_up(visibilityTimeout="5m"), []  # so that no renewal notices the loss instead

    async def handle(job):
        events.append(job.data)
        try:
            if job.data == "held":
                await asyncio.Event().wait()
        except asyncio.CancelledError:
            events.append("cancelled")
            raise

    await line.add("held")
    await line.work(handle)
    await eventually(lambda: events)
    await server.drop_connections()
    await line.add("later")
    await eventually(lambda: "cancelled" in events)
    await eventually(lambda: events == ["held", "cancelled", "later"])


async def test_a_lock_is_not_used_on_another_connection(server, set_up):
    line = await set_up()
    await line.add("held")
    async with receiver_of(line.settings, line.queue) as receiver:
        (held,) = await take(receiver, 1)
        await server.drop_connections()
        with pytest.raises(JobLost, match="ended with the connection"):
            await receiver.ack(held)


async def test_throttling_costs_no_lock(server, set_up):
    line = await set_up()
    await line.add(1, 2)
    async with receiver_of(line.settings, line.queue) as receiver:
        first, second = await take(receiver, 2)
        server.entity(line.queue).faults |= {"settle": [BUSY], "renew": [BUSY]}
        with pytest.raises(Unavailable, match="throttling"):
            await receiver.ack(first)
        assert "throttling" in str((await receiver.extend([second]))[second])
        assert await receiver.extend([first, second]) == {}
        await asyncio.gather(receiver.ack(first), receiver.ack(second))
    assert (await line.counts()).waiting == 0


async def test_renewals_outlive_their_links_and_their_credit(server, set_up, monkeypatch):
    monkeypatch.setattr("azure.servicebus._pyamqp.aio._link_async.DEFAULT_LINK_CREDIT", 4)
    line = await set_up()
    await line.add("held")
    async with receiver_of(line.settings, line.queue) as receiver:
        held = await take(receiver, 1)
        for _ in range(10):
            assert await receiver.extend(held) == {}
        server.detach_management_links()

        async def renewed():
            return not await receiver.extend(held)

        for _ in range(2):
            await eventually(renewed)
        await receiver.ack(held[0])


async def test_a_new_token_costs_no_lock(server, set_up):
    line = await set_up()
    await line.add("held")
    async with receiver_of(line.settings, line.queue) as receiver:
        (held,) = await take(receiver, 1)
        tokens = receiver._link.connection._client._cbs_authenticator
        soon = tokens._expires_on = int(time.time()) + 60
        await eventually(lambda: tokens._expires_on > soon)
        assert await receiver.extend([held]) == {}
        await receiver.ack(held)


async def test_a_refusal_has_the_services_words_and_no_token(server, set_up):
    line = await set_up()
    entity = server.entity(line.queue)
    entity.explanation = "Not with SharedAccessSignature sr=a&sig=hunter2 here. TrackingId:1, Timestamp:2"
    for condition in (b"amqp:not-allowed", b"com.microsoft:precondition-failed"):
        entity.faults["send"] = [condition]
        with pytest.raises(BackendError, match=rf"\({condition.decode()}\): Not with \*\*\* here\.$"):
            await line.add(1)
    server.api.faults.append(403)
    with pytest.raises(BackendError, match=r"answered 403 for .*: Refused\.$"):
        await line.counts()


async def test_settlements_do_not_wait_for_each_other(server, set_up, monkeypatch):
    line = await set_up()
    await line.add(*range(10))
    async with receiver_of(line.settings, line.queue) as receiver:
        held, entity = await take(receiver, 10), server.entity(line.queue)
        # The server acts on them, and its answers are kept back.
        answers, connection = [], entity.messages[0].holder
        monkeypatch.setattr(connection, "_write", answers.append)
        acks = asyncio.gather(*map(receiver.ack, held), return_exceptions=True)
        await eventually(lambda: len(answers) == 10 and not entity.messages)
        assert not acks.done()
        await server.drop_connections()
        await acks


async def test_publishing_retries_passing_failures_three_times(server, set_up, monkeypatch):
    monkeypatch.setattr("oxherd_backends.brokers.servicebus.outbox.THROTTLED_SECONDS", 0)
    monkeypatch.setattr("oxherd_backends.brokers.servicebus.outbox.PAUSES", (0, 0, 0))
    line = await set_up()
    faults = server.entity(line.queue).faults
    faults["send"] = [BUSY, b"com.microsoft:timeout", b"amqp:internal-error"]
    await line.add(1, 2)
    faults["send"] = [BUSY] * 4
    with pytest.raises(Unavailable, match="throttling"):
        await line.add(3)
    assert (await line.counts()).waiting == 2


async def test_a_partitioned_queue_takes_many_jobs_at_once_and_drops_a_repeated_id(server, set_up, queue):
    async with server.manager() as manager:
        await manager.create_queue(queue, enable_partitioning=True, requires_duplicate_detection=True)
    line = await set_up()
    await line.add(*range(120))
    await line.add("once", "twice", job_id="same")
    assert (await line.counts()).waiting == 121


async def test_a_full_queue_is_named_and_worked_off(server, set_up):
    line = await set_up(retryLimit=1)
    await line.add("bad", "bad", 1, 2, 3)
    server.entity(line.queue).is_full = True
    with pytest.raises(PublishingBlocked, match="is full"):
        await line.add(4)

    async def handle(job):
        assert job.data != "bad"

    await line.work(handle, concurrency=2)
    await counts_are(line.backend, line.queue, waiting=0, dead_lettered=2)


@pytest.mark.parametrize("body", [{"data_body": b"\x00"}, {"value_body": {"to": ["a", 1]}}])
async def test_native_properties_survive_a_retry_a_dead_letter_and_a_replay(server, set_up, body):
    line = await set_up(retryLimit=1)
    texts = ["correlation_id", "subject", "to", "reply_to", "reply_to_group_id", "content_encoding"]
    typed = {"count": 7, "flag": True, "id": uuid.uuid4(), "binary": bytearray(b"\xff\x00"), "text": "é"}
    typed["long"] = {"TYPE": "LONG", "VALUE": 2**40}
    native = AmqpAnnotatedMessage(
        **body,
        properties={name: name for name in texts} | {"message_id": "first"},
        header={"priority": 7, "time_to_live": 3_600_000},
        application_properties=typed,
        annotations={"x-opt-partition-key": "key", "own": 1},
    )
    await server.send_message(line.queue, native)
    (sent,) = [each.message for each in server.entity(line.queue).messages]

    async def fail(job):
        raise ValueError("no")

    async with working(line.settings, line.queue, fail):
        await counts_are(line.backend, line.queue, waiting=0, dead_lettered=1)
    assert sum([count async for count in line.backend.dead_letters.retry_failed(line.queue)]) == 1
    (copy,) = [each.message for each in server.entity(line.queue).messages]
    assert [getattr(copy.properties, name) for name in texts] == [name.encode() for name in texts]
    assert (copy.header.priority, copy.header.ttl) == (7, 3_600_000)
    assert copy.application_properties.items() >= sent.application_properties.items()
    assert copy.message_annotations == sent.message_annotations
    assert (copy.data, copy.value) == (sent.data, sent.value)


async def test_each_right_does_its_own_work_and_a_missing_one_is_named(server, set_up, queue):
    line = await set_up()
    listener, sender = (
        server.settings(url=server.url(name), queues={queue: {"retryDelay": "0s"}})
        for name in ("listener", "sender")
    )
    async with opened(listener) as backend:
        with pytest.raises(QueueDenied, match=f"Manage right on '{queue}'"):
            await backend.observe([queue])
        with pytest.raises(QueueDenied, match=f"Send right on '{queue}'"):
            await backend.publish(queue, [NewJob()])
    async with receiver_of(sender, queue) as receiver:
        with pytest.raises(QueueDenied, match=f"Listen right on '{queue}'"):
            await receiver.receive(1)
    async with opened(sender) as backend:
        await backend.publish(queue, [NewJob(data="bad"), NewJob(data="good")])
    seen, record = recorder()

    async def handle(job):
        await record(job)
        assert job.data == "good"

    async with working(listener, queue, handle):
        await counts_are(line.backend, queue, waiting=0, dead_lettered=1)
    assert sorted(job.data for job in seen) == ["bad"] * 5 + ["good"]


async def test_a_revoked_key_is_not_taken_for_a_missing_right(server, set_up, monkeypatch):
    counting, sending = await set_up(), await set_up()
    await sending.add(1)
    monkeypatch.setitem(KEYS, "owner", "regenerated")
    await server.drop_connections()
    for call in (counting.counts, lambda: sending.add(2)):
        with pytest.raises(AuthenticationFailed):
            await call()


async def test_a_key_that_cannot_create_a_queue_is_told_which_right_it_lacks(server, queue):
    async with opened(server.settings(url=server.url("guest"))) as backend:
        with pytest.raises(QueueDenied, match="Manage right"):
            await backend.provision(queue, QueuePolicy())


async def test_the_key_of_one_queue_is_denied_on_another_and_goes_on_working(server, set_up, queue):
    await set_up()
    own = await set_up(f"{queue}-local")
    async with opened(server.settings(url=server.url("local"))) as backend:
        await backend.publish(own.queue, [NewJob()])
        with pytest.raises(QueueDenied, match=f"Send right on '{queue}'"):
            await backend.publish(queue, [NewJob()])
        with pytest.raises(QueueDenied, match=f"Manage right on '{queue}'"):
            await backend.provision(queue, QueuePolicy())
        await backend.publish(own.queue, [NewJob()])
    assert (await own.counts()).waiting == 2
