"""Topics, groups and records that Oxherd shares with other clients, and with its earlier versions."""

import asyncio
import subprocess

import pytest
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition
from aiokafka.admin import NewTopic
from aiokafka.partitioner import DefaultPartitioner

from hack.waiting import eventually
from oxherd import RetryLater, Unrecoverable
from oxherd_backends.contract.errors import QueueConflict, QueueKept, QueueMissing
from tests.support.queues import counts_are, opened, recorder
from tests.support.servers.kafka import administering
from tests.support.servers.kafka_java import java
from tests.support.workers import working

pytestmark = pytest.mark.on("kafka")

PLAIN = {"cleanup.policy": "delete"}


async def create(server, **configs):
    async with administering(server) as admin:
        await admin.create_topics([NewTopic(name, 1, 1, topic_configs=c) for name, c in configs.items()])

        async def are_listed():
            return configs.keys() <= {*await admin.list_topics()}

        await eventually(are_listed)


async def is_missing(backend, queue):
    (result,) = await asyncio.gather(backend.observe([queue]), return_exceptions=True)
    return isinstance(result, QueueMissing)


async def test_a_topic_that_was_there_before_is_used_but_never_deleted(server, set_up, queue, caplog):
    await create(server, **{queue: PLAIN})
    line = await set_up()
    await line.add(1)
    with pytest.raises(QueueKept):
        await anext(line.backend.provisioner.delete_queue(queue))
    await eventually(lambda: is_missing(line.backend, f"{queue}.dlq"))
    assert (await line.counts()).waiting == 1
    assert f"keeping topic {queue}," in caplog.text


async def test_a_queue_is_not_taken_for_the_dead_letters_of_another(set_up, queue):
    line = await set_up(f"{queue}.dlq")
    with pytest.raises(QueueConflict, match="cannot hold dead letters"):
        await set_up()
    await anext(line.backend.provisioner.delete_queue(queue))
    assert await line.add(1)


async def test_a_worker_shares_a_group_with_a_default_java_consumer(server, set_up, tmp_path):
    line, (seen, handle) = await set_up(), recorder()

    def java_has(count):
        return eventually(lambda: shares.read_text().split()[-1:] == [str(count)], timeout=120)

    with (shares := tmp_path / "shares").open("w") as output:
        command = java("DefaultConsumer", server.address, line.queue, heap="64m")
        consumer = await asyncio.create_subprocess_exec(*command, stdout=output, stderr=subprocess.DEVNULL)
    try:
        await java_has(6)
        await line.work(handle)
        await java_has(3)
        await line.add(*range(12))
        await eventually(lambda: len(seen) == 6)
    finally:
        consumer.kill()
        await consumer.wait()


async def test_a_worker_joins_earlier_ones_and_goes_on_from_their_offsets(server, set_up):
    """They offer only the library's default assignor, and commit no metadata."""
    line, (seen, handle) = await set_up(options={"partitions": 2}), recorder()
    await line.add(*range(4))
    options = {"group_id": line.queue, "enable_auto_commit": False, "heartbeat_interval_ms": 200}
    async with AIOKafkaConsumer(line.queue, bootstrap_servers=server.address, **options) as earlier:
        await earlier.commit({TopicPartition(line.queue, n): 1 for n in range(2)})
        await line.work(handle)
        await eventually(lambda: len(earlier.assignment()) == 1 and seen)
    await counts_are(line.backend, line.queue, waiting=0)
    assert sorted(job.data for job in seen) == [2, 3]


async def test_a_new_group_can_start_at_the_end_and_then_misses_nothing(server, set_up):
    line, (seen, handle) = await set_up(), recorder()
    await line.add("old")
    settings = server.settings(options={"startFrom": "latest", "provision": False})
    async with opened(settings) as backend:
        await counts_are(backend, line.queue, waiting=0)
        await line.add("while no worker ran")
        await counts_are(backend, line.queue, waiting=1)
        async with working(settings, line.queue, handle):
            await counts_are(backend, line.queue, waiting=0)
    assert [job.data for job in seen] == ["while no worker ran"]


async def test_someone_elses_group_that_starts_at_the_end_is_counted_and_not_written_to(server, set_up):
    line, group = await set_up(options={"partitions": 2}), "$Default"
    await line.add(*range(10))
    options = {"startFrom": "latest", "storeStart": False, "provision": False, "group": group}
    async with opened(server.settings(options=options)) as backend, administering(server) as admin:
        await counts_are(backend, line.queue, waiting=2)
        assert not await admin.list_consumer_group_offsets(group)
        async with AIOKafkaConsumer(bootstrap_servers=server.address, group_id=group) as theirs:
            theirs.assign([first := TopicPartition(line.queue, 0)])
            await theirs.commit({first: 2})
        await counts_are(backend, line.queue, waiting=3 + 1)


async def test_a_key_goes_to_the_partition_that_other_producers_choose(set_up):
    line, keys, partitions = await set_up(), ["a", "tenant-7", "größe"], list(range(6))
    ids = [(await line.add(1, group={"id": key}))[0] for key in keys]
    expected = [DefaultPartitioner()(key.encode(), partitions, partitions) for key in keys]
    assert [int(each.split("-")[0]) for each in ids] == expected


async def test_a_dead_letter_and_its_replay_keep_binary_keys_and_headers(server, set_up):
    line = await set_up(options={"partitions": 1})
    key, headers = b"\xff\x00", [("trace", b"\x80\x01"), ("hop", b"a"), ("hop", b"b"), ("none", None)]

    async def refuse(job):
        raise Unrecoverable("no")

    async with AIOKafkaProducer(bootstrap_servers=server.address) as producer:
        await producer.send_and_wait(line.queue, None, key, headers=headers)
    async with working(line.settings, line.queue, refuse):
        await counts_are(line.backend, line.queue, dead_lettered=1)
    assert sum([count async for count in line.backend.dead_letters.retry_failed(line.queue)]) == 1
    async with AIOKafkaConsumer(
        line.queue, f"{line.queue}.dlq", bootstrap_servers=server.address, auto_offset_reset="earliest"
    ) as consumer:
        for _ in range(3):
            record = await consumer.getone()
            theirs = [each for each in record.headers if not each[0].startswith("oxherd-")]
            assert (record.key, record.value, theirs) == (key, None, headers)


async def test_a_delay_outlasts_the_worker_that_began_it(set_up):
    line, runs = await set_up(options={"partitions": 1, "ordered": False}), []

    async def handle(job):
        runs.append(job.data)
        if job.data == "later":
            raise RetryLater("1h")

    await line.add("later", "first")
    async with working(line.settings, line.queue, handle):
        await eventually(lambda: "first" in runs)
    await line.add("second")
    await line.work(handle)
    await eventually(lambda: "second" in runs)
    assert runs.count("later") == 1


async def test_a_jobs_attempts_are_not_counted_afresh_by_the_next_worker(set_up):
    line, attempts = await set_up(options={"partitions": 1}, retryLimit=1, retryDelay="1s"), []

    async def handle(job):
        attempts.append(job.attempt)
        if len(attempts) == 1:
            asyncio.get_running_loop().call_soon(first.stop)
        raise ValueError("no")

    await line.add({})
    first = await line.work(handle)
    await first.finished
    await line.work(handle)
    await line.dead_letters(1)
    assert attempts == [1, 2]
