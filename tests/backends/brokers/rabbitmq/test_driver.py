"""What is particular to RabbitMQ."""

import asyncio

import aiormq
import pytest

from hack.waiting import eventually
from oxherd import NewJob
from oxherd_backends.contract.consuming import Completed
from oxherd_backends.contract.errors import InvalidJob, QueueConflict, Unreachable
from oxherd_backends.contract.settings import SecretFile
from tests.support.queues import opened

pytestmark = pytest.mark.on("rabbitmq")


async def test_rabbitmq_is_verified_under_its_server_name(server):
    secure = {
        "url": f"amqps://jobs:secret@127.0.0.1:{server.tls_port}",
        "secrets": {"ca": SecretFile(path=server.folder / "ca")},
    }
    async with opened(server.settings(**secure, tls_server_name="rabbit.test")) as backend:
        assert await backend.describe()
    async with opened(server.settings(**secure, tls_server_name="other.test")) as backend:
        with pytest.raises(Unreachable, match="mismatch"):
            await backend.describe()


async def test_another_retry_limit_clashes_on_rabbitmq_and_the_queue_stays(set_up):
    line = await set_up(retryLimit=1)
    await line.add({})
    with pytest.raises(QueueConflict, match="x-delivery-limit"):
        await set_up(retryLimit=2)
    assert (await line.counts()).waiting == 1


async def test_rabbitmq_itself_dead_letters_what_dying_workers_were_given(server, set_up):
    line = await set_up(retryLimit=1)
    await line.add("fatal")
    for _ in range(2):
        async with aiormq.Connection(server.url) as connection:
            channel = await connection.channel()
            await eventually(lambda channel=channel: takes_one(channel, line.queue))
    assert (await line.dead_letters(1))[0].data == "fatal"


async def test_acks_that_go_in_one_frame_never_cover_a_running_job(server, set_up):
    line = await set_up()
    await line.add(*range(8))
    consumer = line.backend.consumers.consumer(line.queue, "worker", prefetch=8)
    receiving = asyncio.create_task(consumer.maintain())
    jobs = [await eventually(consumer.poll) for _ in range(8)]
    for job in reversed(jobs):
        if job.data() not in (3, 6):
            await consumer.settle(job, Completed(b"null"), take_next=False)
    consumer.stop()
    await consumer.close()
    receiving.cancel()
    async with aiormq.Connection(server.url) as connection:
        channel = await connection.channel()
        left = {await eventually(lambda: takes_one(channel, line.queue)) for _ in range(2)}
        assert left == {b"3", b"6"}
        assert not await takes_one(channel, line.queue)


async def takes_one(channel, queue):
    return (await channel.basic_get(queue)).body


async def test_a_missing_dead_letter_queue_does_not_block_a_rabbitmq_worker(server, set_up):
    line, seen = await set_up(retryLimit=0), []

    async def handle(job):
        seen.append(job.data)
        raise ValueError("no")

    async with aiormq.Connection(server.url) as connection:
        await (await connection.channel()).queue_delete(f"{line.queue}.dlq")
    await line.add(1, 2)
    await line.work(handle)
    await eventually(lambda: seen == [1, 2])


async def test_routing_headers_and_long_ids_survive_a_delayed_retry_and_a_replay(server, set_up):
    line, seen = await set_up(retryLimit=1, retryDelay="100ms"), []

    async def handle(job):
        seen.append(job.id)
        raise ValueError("no")

    await server.send_natively(line.queue, b"1", {"CC": ["elsewhere"]})
    await line.add(2, job_id="é" * 200)
    with pytest.raises(InvalidJob, match="content-type"):
        await line.backend.publish(line.queue, [NewJob(headers={"content-type": "x" * 256})])
    await line.work(handle)
    await line.dead_letters(2)
    assert seen.count("é" * 200) == 2
    assert sum([count async for count in line.backend.dead_letters.retry_failed(line.queue)]) == 2
