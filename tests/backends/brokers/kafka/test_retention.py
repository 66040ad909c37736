"""Kafka's jobs stay until they have run, its dead letters until they are replayed, and neither comes back."""

import pytest
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition

from hack.waiting import eventually
from oxherd import NewJob
from oxherd_backends.brokers.kafka import patches, topics
from oxherd_backends.brokers.kafka.connection import Link
from oxherd_backends.brokers.kafka.settings import KafkaSettings
from oxherd_backends.brokers.kafka.trimming import Trimmer
from oxherd_backends.contract.policies import QueuePolicy
from oxherd_backends.contract.settings import ServerSettings
from oxherd_backends.helpers.clock import now_ms
from tests.support.queues import counts_are, opened, recorder
from tests.support.servers.kafka import administering
from tests.support.servers.kafka_acls import ROLES
from tests.support.servers.owners import KafkaOwner
from tests.support.workers import working

pytestmark = pytest.mark.on("kafka")

MARKED = {"cleanup.policy": "delete", "max.message.bytes": "33554432", "delete.retention.ms": "86400072"}
FOR_EVER = {"retention.ms": "-1", "retention.bytes": "-1"}
MARKED_QUEUE = {"cleanup.policy": "delete", "delete.retention.ms": "86400071"}
LIFTED = {"retention.ms": "7100604800000"}


def has(server, topic, settings):
    async def check():
        return settings.items() <= (await KafkaOwner(server).settings(topic)).items()

    return eventually(check)


async def add_aged(server, topic, *days):
    async with AIOKafkaProducer(bootstrap_servers=server.address) as producer:
        for age in days:
            await producer.send_and_wait(topic, b"1", partition=0, timestamp_ms=now_ms() - age * 86_400_000)


async def first_offset(server, topic):
    async with AIOKafkaConsumer(bootstrap_servers=server.address) as consumer:
        (offset,) = (await consumer.beginning_offsets([TopicPartition(topic, 0)])).values()
    return offset


async def pass_and_trim(server, queue, offset):
    link = Link(ServerSettings(backend="kafka", url=server.url), KafkaSettings())
    try:
        await link.about(topics.commit, queue, queue, {0: offset})
        await Trimmer(link, queue, queue)._trim_both()
    finally:
        await link.close()
    return await first_offset(server, queue)


async def test_jobs_outlast_the_brokers_retention_in_new_topics_and_those_of_both_releases(
    server, set_up, queue
):
    owner, backend = KafkaOwner(server), (await set_up()).backend
    ours, theirs = [queue, f"{queue}-first", f"{queue}-second"], f"{queue}-theirs"
    await owner.make_as_released(ours[1])
    await backend.queue_creator.mark_released_queue(ours[1])
    await has(server, ours[1], MARKED_QUEUE)
    await owner.make_topic(ours[2], 6, MARKED_QUEUE)
    await owner.make_theirs(theirs)
    for name in (*ours[1:], theirs):
        await backend.provision(name, QueuePolicy())
    for name in ours:
        await has(server, name, MARKED_QUEUE | LIFTED)
        await add_aged(server, name, 30)
    await add_aged(server, theirs, 30)
    await eventually(lambda: first_offset(server, theirs))  # the broker has applied its retention
    assert [counts.waiting for counts in (await backend.observe(ours)).values()] == [1, 1, 1]
    assert "JobsExpire" not in [each.reason for each in (await backend.describe()).hazards]


@pytest.mark.parametrize(
    ("committed", "first_left"), [(1, 1), (4, 2), (5, 0)], ids=["unfinished", "recent", "stale-offset"]
)
async def test_only_jobs_that_are_both_finished_and_old_are_removed(server, set_up, committed, first_left):
    line = await set_up()
    await has(server, line.queue, LIFTED)
    await add_aged(server, line.queue, 30, 7, 6, 0)
    assert await pass_and_trim(server, line.queue, committed) == first_left


async def test_provisioning_removes_finished_jobs_in_the_background(server, set_up):
    line = await set_up()
    await has(server, line.queue, LIFTED)
    await add_aged(server, line.queue, 30, 0)
    await line.work(recorder()[1])
    await counts_are(line.backend, line.queue, waiting=0)
    await set_up()
    assert await eventually(lambda: first_offset(server, line.queue)) == 1


@pytest.mark.parametrize("by_hand", ["-1", "3153600000000", str(2**63 - 1)])
async def test_a_retention_set_by_hand_stays_and_nothing_is_removed(server, set_up, queue, by_hand):
    await KafkaOwner(server).make_topic(queue, 1, MARKED_QUEUE | {"retention.ms": by_hand})
    await set_up()
    await add_aged(server, queue, 30)
    assert await pass_and_trim(server, queue, 1) == 0
    await has(server, queue, {"retention.ms": by_hand})


@pytest.mark.parametrize("missing", ["AlterConfigs", "Delete"])
async def test_without_both_rights_the_brokers_retention_stays_and_is_reported(server, queue, missing):
    rights = ROLES["provisioning"] + ROLES["counting"] + ROLES["adding"] + ROLES["keeping"]
    server.grant("guest", [(right, kind, queue + end) for right, kind, end in rights if right != missing])
    async with opened(server.settings("guest")) as backend:
        await backend.provision(queue, QueuePolicy())
        await backend.publish(queue, [NewJob()])
        await counts_are(backend, queue, waiting=1)
        (hazard,) = (await backend.describe()).hazards
    assert (hazard.reason, f"drops from {queue}:" in hazard.message) == ("JobsExpire", True)
    await has(server, queue, {"retention.ms": "604800000"})
    server.grant("guest", [(missing, "topic", queue)])
    async with opened(server.settings("guest")) as backend:
        await backend.provision(queue, QueuePolicy())
    await has(server, queue, LIFTED)


@pytest.mark.parametrize("committer", ["worker", "stored-start"])
async def test_commits_last_as_long_as_oxherd_says_and_not_as_the_broker_would(
    server, set_up, monkeypatch, committer
):
    """The broker's own time is a minute at least, so this asks for a shorter one."""
    monkeypatch.setattr(patches, "OFFSETS_KEPT_MS", 3000)
    stored, commit = [], topics.commit
    monkeypatch.setattr(topics, "commit", lambda *call: stored.append(call[2]) or commit(*call))
    line = await set_up(options={"startFrom": "latest"} if committer == "stored-start" else None)
    if committer == "worker":
        await line.add(1)
        async with working(line.settings, line.queue, recorder()[1]):
            await counts_are(line.backend, line.queue, waiting=0)
    else:
        assert stored == [line.queue]
    async with administering(server) as admin:

        async def are_forgotten():
            return not await admin.list_consumer_group_offsets(line.queue)

        await eventually(are_forgotten)


async def test_new_dead_letter_topics_and_those_of_both_releases_keep_everything(server, set_up, queue):
    owner, backend = KafkaOwner(server), (await set_up()).backend
    await owner.make_as_released(f"{queue}-first")
    await backend.queue_creator.mark_released_queue(f"{queue}-first")
    for name, config in (("second", MARKED), ("by-hand", MARKED | {"retention.ms": "1000000"})):
        await owner.make_topic(f"{queue}-{name}.dlq", 1, config)
        await backend.provision(f"{queue}-{name}", QueuePolicy())
    for name in (queue, f"{queue}-first", f"{queue}-second"):
        await has(server, f"{name}.dlq", MARKED | FOR_EVER)
    await has(server, f"{queue}-by-hand.dlq", {"retention.ms": "1000000"})


async def test_without_the_right_to_change_its_retention_a_queue_works_and_is_reported(server, queue):
    await KafkaOwner(server).make_topic(f"{queue}.dlq", 1, MARKED)
    rights = ROLES["provisioning"] + ROLES["counting"]
    server.grant("guest", [(right, kind, queue + end) for right, kind, end in rights])
    async with opened(server.settings("guest")) as backend:
        await backend.provision(queue, QueuePolicy())
        await backend.observe([queue])
        (hazard,) = (await backend.describe()).hazards
    assert hazard.reason == "DeadLettersExpire"
    assert f"{queue}.dlq" in hazard.message


async def test_the_offsets_of_replayed_letters_are_renewed_and_only_old_ones_are_deleted(
    server, set_up, monkeypatch
):
    line, renewed = await set_up(), []
    letters = f"{line.queue}.dlq"
    await add_aged(server, letters, 8, 0)
    assert sum([count async for count in line.backend.dead_letters.retry_failed(line.queue)]) == 2
    commit = topics.commit
    monkeypatch.setattr(topics, "commit", lambda *call: renewed.append(call[1:]) or commit(*call))
    await set_up()
    assert await eventually(lambda: first_offset(server, letters)) == 1
    assert renewed == [(letters, letters, {0: 2})]
