"""Kafka as a broker: a topic with a consumer group, and another topic for its dead letters."""

import asyncio
import contextlib
import itertools
import random
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial

from oxherd_backends.brokers.backend import BrokerBackend
from oxherd_backends.brokers.broker import Broker, Inbox, Message, Queue
from oxherd_backends.errors import QueueConflict, QueueMissing
from oxherd_backends.kafka import topics
from oxherd_backends.kafka.connection import LARGEST_RECORD, Link
from oxherd_backends.kafka.dead_letters import DeadLetters
from oxherd_backends.kafka.inbox import KafkaInbox
from oxherd_backends.kafka.settings import KafkaSettings
from oxherd_backends.seam import Backend, Pace, QueueCounts, ServerInfo
from oxherd_backends.settings import ServerSettings

MOST_AWAITING_RETRY = 1000
SENT_AT_ONCE = 500


def open_kafka(settings: ServerSettings) -> Backend:
    options = settings.backend_options(KafkaSettings)
    return BrokerBackend(Kafka(settings, options), settings, options)


def _dead(name: str) -> str:
    return f"{name}.dlq"


def _lag(partitions: dict[int, topics.Unread]) -> int:
    return sum(end - start for start, end in partitions.values())


class Kafka(Broker):
    def __init__(self, settings: ServerSettings, options: KafkaSettings) -> None:
        self._link = Link(settings, options.sasl_mechanism)
        self._options = options
        # From a random start, or each short-lived producer would fill the first partition.
        self._turns: defaultdict[str, Iterator[int]] = defaultdict(
            lambda: itertools.count(random.getrandbits(16))
        )

    def _group(self, queue: Queue) -> str:
        return self._options.group.replace("{queue}", queue.name)

    async def describe(self) -> ServerInfo:
        await self._link.ask("", topics.metadata)
        return ServerInfo("unknown")  # the protocol does not tell it

    async def provision(self, queue: Queue) -> None:
        # A dead letter is a little larger than the message was.
        await self._provision(_dead(queue.name), 1, {"max.message.bytes": str(LARGEST_RECORD)})
        await self._provision(queue.name, self._options.partitions, {})

    async def _provision(self, topic: str, partitions: int, config: dict[str, str]) -> None:
        try:
            await self._link.ask(topic, lambda client: topics.leaders(client, topic))
        except QueueMissing:
            replicas, config = self._options.replication_factor, config | {"cleanup.policy": "delete"}
            await self._link.ask(
                topic, lambda client: topics.create(client, topic, partitions, replicas, **config)
            )
        if "compact" in (policy := await self._link.ask(topic, partial(topics.cleanup_policy, topic=topic))):
            raise QueueConflict(
                f"topic {topic} has cleanup.policy {policy}, which drops jobs that share a key: "
                "set provision: false to use it as it is"
            )

    async def delete(self, queue: Queue) -> None:
        for topic in (queue.name, _dead(queue.name)):
            await self._link.ask(topic, partial(topics.delete, topic=topic))

    async def _unread(self, topic: str, group: str) -> dict[int, topics.Unread]:
        return await self._link.ask(topic, lambda client: topics.unread(client, topic, group))

    async def count(self, queue: Queue) -> QueueCounts:
        partitions, dead_lettered = await self._unread(queue.name, self._group(queue)), None
        if queue.is_ours:
            with contextlib.suppress(QueueMissing):
                dead_lettered = _lag(await self._unread(_dead(queue.name), _dead(self._group(queue))))
        pace = Pace(added=sum(each.end for each in partitions.values()), most_workers=len(partitions))
        return QueueCounts(_lag(partitions), dead_lettered=dead_lettered, pace=pace)

    async def send(self, queue: Queue, messages: Sequence[Message]) -> list[str]:
        ids: list[str] = []
        for start in range(0, len(messages), SENT_AT_ONCE):
            ids += await self._send(queue.name, messages[start : start + SENT_AT_ONCE])
        return ids

    async def _send(self, topic: str, messages: Sequence[Message]) -> list[str]:
        async with self._link.asking(topic) as producer:
            if not (known := producer.client.cluster.partitions_for_topic(topic)):
                await topics.leaders(producer.client, topic)  # the producer would wait for a missing topic
                known = await producer.partitions_for(topic)
            turns, receipts = self._turns[topic], []
            try:
                for each in messages:
                    key = None if each.group is None else each.group.encode()
                    partition = next(turns) % len(known) if key is None else None
                    headers = [(name, value.encode()) for name, value in each.headers.items()]
                    receipts.append(await producer.send(topic, each.body, key, partition, headers=headers))
            finally:
                all_stored = asyncio.gather(*receipts, return_exceptions=True)
            await all_stored
            return [f"{each.result().partition}-{each.result().offset}" for each in receipts]

    def inbox(self, queue: Queue, prefetch: int) -> Inbox:
        width = 1 if self._options.ordered else prefetch + MOST_AWAITING_RETRY
        return KafkaInbox(
            self._link,
            queue,
            self._group(queue),
            width,
            lambda letter: self._send(_dead(queue.name), [letter]),
        )

    def dead_letters(self, queue: Queue, prefetch: int) -> Inbox:
        return DeadLetters(self._link, _dead(queue.name), _dead(self._group(queue)))

    async def close(self) -> None:
        await self._link.close()
