"""NATS's messages and streams. Rights, limits and topologies have files of their own."""

import asyncio

import nats
import pytest

from hack.waiting import eventually
from oxherd import NewJob, RetryLater
from oxherd_backends.brokers.nats.connection import Link
from oxherd_backends.brokers.nats.patches import block_of
from oxherd_backends.contract.errors import InvalidJob, QueueConflict, QueueKept
from oxherd_backends.contract.policies import QueuePolicy
from tests.support.queues import counts_are, opened, recorder
from tests.support.workers import working

pytestmark = pytest.mark.on("nats")


async def delete(line, name=None):
    async for _ in line.backend.provisioner.delete_queue(name or line.queue):
        pass


async def make_as_first_released(server, stream, subject, consumer):
    """With no description and no filter. A stream that exists is kept."""
    if "error" in await server.api(f"STREAM.INFO.{stream}"):
        await server.add_stream(stream, subject, discard="new", num_replicas=1)
    await server.add_consumer(stream, consumer, ack_wait=10**9, max_deliver=-1, max_ack_pending=-1)


async def mark_released(settings, queue):
    async with opened(settings) as backend:
        await backend.queue_creator.mark_released_queue(queue)


async def streams_like(server, queue):
    return [name for name in (await server.api("STREAM.NAMES"))["streams"] or () if name.startswith(queue)]


@pytest.fixture
def sharing(queue):
    """The options under which all queues are in one stream."""
    return {"stream": queue, "subject": f"{queue}.{{queue}}"}


async def test_a_stream_with_another_retention_clashes_and_can_be_used_as_it_is(server, set_up, queue):
    await server.add_stream(queue, queue, retention="limits")
    await server.add_consumer(queue, queue)
    with pytest.raises(QueueConflict, match="retention limits"):
        await set_up()
    line, (seen, handle) = await set_up(provision=False), recorder()
    await line.add("theirs")
    await line.work(handle)
    await eventually(lambda: seen)


async def test_a_dead_workers_message_counts_as_work_and_spends_no_attempt(server, set_up):
    line = await set_up(retryLimit=0, visibilityTimeout="1s")
    await line.add("orphan")
    async with await nats.connect(server.url) as client:
        await (await client.jetstream().pull_subscribe_bind(line.queue, line.queue)).fetch(1)
    assert (await line.counts()).active == 1
    seen, handle = recorder()
    await line.work(handle)
    assert (await eventually(lambda: seen))[0].attempt == 1


async def test_a_message_with_no_room_for_headers_is_retried_dead_lettered_and_replayed(server, set_up):
    line, attempts, body = await set_up(retryLimit=1), [], b"x" * (2**20 - 20)

    async def handle(job):
        attempts.append(job.attempt)
        raise RetryLater("0s") if len(attempts) == 1 else ValueError("no")

    await server.send_natively(line.queue, body, {})
    await line.work(handle)
    await eventually(lambda: attempts == [1, 1])
    await line.dead_letters(1)
    assert sum([count async for count in line.backend.dead_letters.retry_failed(line.queue)]) == 1
    for job in (NewJob(data=body), NewJob(headers={"a name": "x"})):
        with pytest.raises(InvalidJob, match="header"):
            await line.backend.publish(line.queue, [job])


async def test_a_message_with_no_room_for_its_history_cannot_kill_workers_for_ever(server, set_up):
    line, (seen, handle) = await set_up(retryLimit=0), recorder()
    await server.send_natively(line.queue, b"x" * (2**20 - 20), {})
    async with await nats.connect(server.url) as client:
        subscription = await client.jetstream().pull_subscribe_bind(line.queue, line.queue)
        for _ in range(4):
            await (await subscription.fetch(1))[0].nak()
        await client.flush()
    await line.work(handle)
    await line.dead_letters(1)
    assert seen == []


async def test_repeated_and_binary_headers_outlive_a_retry_the_dead_letters_and_a_replay(server, set_up):
    line, lines = await set_up(retryLimit=1), [b"Via: a", b"Via: b", b"Sum: \xff\x00", b"Content-Type: a/b"]
    block = b"\r\n".join([b"NATS/1.0", *lines, b"Nats-Expected-Last-Sequence: 0", b"", b""])

    async def handle(job):
        raise ValueError(job.headers["Via"])

    link = Link(line.settings, None)  # the library's own client can send neither
    try:
        subscription = await (await link.client()).subscribe(line.queue)
        await link.request(line.queue, line.queue, b"1", block)
        worker = await line.work(handle)
        assert "b" in (await line.dead_letters(1))[0].failed_reason
        worker.stop()
        await worker.finished
        assert sum([count async for count in line.backend.dead_letters.retry_failed(line.queue)]) == 1
        _, retried, replayed = [block_of(await subscription.next_msg(30)) for _ in range(3)]
    finally:
        await link.close()
    for copy in (retried, replayed):
        assert [each for each in copy.split(b"\r\n") if each in lines] == lines
        assert b"Nats-" not in copy


async def test_a_flush_confirms_what_was_sent_before_it(server, queue):
    link = Link(server.settings(), None)
    try:
        client = await link.client()
        subscription = await client.subscribe(queue)
        for count in range(1, 500):
            await client.publish(queue, b"1")
            await client.flush()
            assert subscription.pending_msgs == count
    finally:
        await link.close()


async def test_a_queue_neither_takes_nor_deletes_the_stream_of_one_with_a_like_name(set_up, queue):
    line = await set_up(f"{queue}.a")
    await line.add({})
    with pytest.raises(QueueConflict, match="subject"):
        await set_up(f"{queue}_a")
    await delete(line, f"{queue}_a")
    await counts_are(line.backend, line.queue, waiting=1)


async def test_a_queue_named_like_dead_letters_neither_takes_nor_deletes_them(server, set_up, queue):
    line = await set_up()
    await server.send_natively(f"{queue}.dlq", b"1", {})
    with pytest.raises(QueueConflict):
        await set_up(f"{queue}.dlq")
    with pytest.raises(QueueKept):
        await delete(line, f"{queue}.dlq")
    assert (await line.counts()).dead_lettered == 1


async def test_on_someone_elses_stream_a_queue_runs_and_deletes_only_its_own(server, set_up, queue, sharing):
    before = (await server.add_stream(queue, f"{queue}.*"))["config"]
    await server.send_natively(f"{queue}.payments", b'"theirs"', {})
    emails, (seen, handle) = await set_up("emails", sharing | {"maxBytes": 10**6}), recorder()
    await emails.add("ours")
    await counts_are(emails.backend, "emails", waiting=1)
    worker = await emails.work(handle)
    await counts_are(emails.backend, "emails", waiting=0, active=0)
    worker.stop()
    await worker.finished
    await delete(emails)
    after = await server.api(f"STREAM.INFO.{queue}")
    assert [job.data for job in seen] == ["ours"]
    assert (after["config"], after["state"]["messages"], after["state"]["consumer_count"]) == (before, 1, 0)


async def test_queues_share_a_stream_and_the_last_one_takes_it(server, set_up, queue, sharing):
    emails, names = await set_up("emails", sharing), ["payments", "refunds"]
    await asyncio.gather(*(emails.backend.provision(name, QueuePolicy()) for name in names))
    for name in ("emails", *names):
        await emails.backend.publish(name, [NewJob()])
        await server.send_natively(f"{queue}.{name}.dlq", b"1", {})
    await delete(emails)
    for name in names:
        await counts_are(emails.backend, name, waiting=1, dead_lettered=1)
    assert (await server.api(f"STREAM.INFO.{queue}"))["state"]["messages"] == 2
    for name in names:
        await delete(emails, name)
    assert await streams_like(server, queue) == []


async def test_someone_elses_consumer_is_neither_changed_nor_deleted(server, set_up, queue, sharing):
    await server.add_stream(queue, f"{queue}.*")
    theirs = await server.add_consumer(queue, "emails", filter_subject=f"{queue}.emails", max_deliver=3)
    line = await set_up("emails", sharing)
    with pytest.raises(QueueKept):
        await delete(line)
    assert (await server.api(f"CONSUMER.INFO.{queue}.emails"))["config"] == theirs["config"]


async def test_a_consumer_of_other_subjects_clashes_and_is_not_read(server, set_up, queue, sharing, caplog):
    await server.add_stream(queue, f"{queue}.*")
    await server.add_consumer(queue, "emails")
    await server.send_natively(f"{queue}.payments", b"1", {})
    with pytest.raises(QueueConflict, match="not just the subject"):
        await set_up("emails", sharing)
    settings = server.settings(options=sharing)
    async with opened(settings) as backend, working(settings, "emails", recorder()[1]):
        await eventually(lambda: "not just the subject" in caplog.text)
        with pytest.raises(QueueKept):
            await anext(backend.provisioner.delete_queue("emails"))
    assert (await server.api(f"CONSUMER.INFO.{queue}.emails"))["num_pending"] == 1


async def test_a_queue_of_the_first_release_is_worked_changed_and_deleted(server, set_up, queue):
    for stream, subject in ((f"{queue}_dlq", f"{queue}.dlq"), (queue, queue)):
        await make_as_first_released(server, stream, subject, queue)
        await server.send_natively(subject, b'"stored"', {})
    await mark_released(server.settings(), queue)
    line, (seen, handle) = await set_up(options={"maxBytes": 10**6}), recorder()
    assert (await server.api(f"STREAM.INFO.{queue}"))["config"]["max_bytes"] == 10**6
    assert (await line.dead_letters(1))[0].data == "stored"
    await line.work(handle)
    assert (await eventually(lambda: seen))[0].data == "stored"
    await delete(line)
    assert await streams_like(server, queue) == []


async def test_the_first_releases_consumer_of_a_whole_shared_stream_is_narrowed(
    server, set_up, queue, sharing
):
    await server.add_stream(queue, f"{queue}.*")
    await make_as_first_released(server, f"{queue}_dlq", f"{queue}.emails.dlq", "emails")
    await make_as_first_released(server, queue, f"{queue}.*", "emails")
    await server.send_natively(f"{queue}.payments", b'"payment"', {})
    async with await nats.connect(server.url) as client:
        await (await (await client.jetstream().pull_subscribe_bind("emails", queue)).fetch(1))[0].nak()
        await client.flush()
    await mark_released(server.settings(options=sharing), "emails")
    emails, (seen, handle) = await set_up("emails", sharing), recorder()
    await emails.add("email")
    await emails.work(handle)
    await eventually(lambda: seen)
    payments = await set_up("payments", sharing)
    await counts_are(payments.backend, "payments", waiting=1)
    assert [job.data for job in seen] == ["email"]
