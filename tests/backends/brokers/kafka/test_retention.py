"""Kafka's dead letters stay until they are replayed, and a replayed one never comes back."""

import pytest
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition

from hack.waiting import eventually
from oxherd_backends.brokers.kafka import topics
from oxherd_backends.brokers.kafka.replayed import KEPT_MS
from oxherd_backends.contract.policies import QueuePolicy
from oxherd_backends.helpers.clock import now_ms
from tests.support.queues import opened
from tests.support.servers.kafka_acls import ROLES
from tests.support.servers.owners import KafkaOwner

pytestmark = pytest.mark.on("kafka")

MARKED = {"cleanup.policy": "delete", "max.message.bytes": "33554432", "delete.retention.ms": "86400072"}
FOR_EVER = {"retention.ms": "-1", "retention.bytes": "-1"}


def has(server, topic, settings):
    async def check():
        return settings.items() <= (await KafkaOwner(server).settings(topic)).items()

    return eventually(check)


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
    letters, long_ago = TopicPartition(f"{line.queue}.dlq", 0), now_ms() - KEPT_MS - 1000
    async with AIOKafkaProducer(bootstrap_servers=server.address) as producer:
        for failed_at in (long_ago, now_ms()):
            await producer.send_and_wait(letters.topic, b"1", timestamp_ms=failed_at)
    assert sum([count async for count in line.backend.dead_letters.retry_failed(line.queue)]) == 2
    commit = topics.commit
    monkeypatch.setattr(topics, "commit", lambda *call: renewed.append(call[1:]) or commit(*call))
    await set_up()
    async with AIOKafkaConsumer(bootstrap_servers=server.address) as consumer:

        async def start():
            return (await consumer.beginning_offsets([letters]))[letters]

        assert await eventually(start) == 1
    assert renewed == [(letters.topic, letters.topic, {0: 2})]
