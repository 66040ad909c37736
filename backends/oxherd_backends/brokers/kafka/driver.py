"""Kafka as a broker: a topic with a consumer group, and another topic for its dead letters."""

import asyncio
import logging
from collections.abc import Sequence
from functools import partial

from oxherd_backends.brokers.engine.broker import Broker, Message, Queue, Receiver
from oxherd_backends.brokers.engine.driver import BrokerDriver
from oxherd_backends.brokers.kafka import clients, topics
from oxherd_backends.brokers.kafka.connection import Link
from oxherd_backends.brokers.kafka.dead_letters import DeadLetterReceiver
from oxherd_backends.brokers.kafka.provisioning import Provisioner, dead
from oxherd_backends.brokers.kafka.receiver import KafkaReceiver
from oxherd_backends.brokers.kafka.sending import Sender
from oxherd_backends.brokers.kafka.settings import CAPABILITIES, KafkaSettings
from oxherd_backends.contract.counts import QueueCounts, ScalingHints, ServerInfo
from oxherd_backends.contract.errors import BackendError, QueueMissing, Unavailable
from oxherd_backends.contract.settings import ServerSettings

log = logging.getLogger(__name__)

MOST_AWAITING_RETRY = 1000
SENT_AT_ONCE = 500


def open_kafka(settings: ServerSettings) -> BrokerDriver:
    options = settings.backend_options(KafkaSettings)
    return BrokerDriver(lambda: Kafka(settings, options), CAPABILITIES, settings, options)


def _lag(partitions: dict[int, topics.Unread]) -> int:
    return sum(end - start for start, end in partitions.values())


class Kafka(Broker):
    longest_provisioned_name = 249 - len(dead(""))

    def __init__(self, settings: ServerSettings, options: KafkaSettings) -> None:
        self._link = Link(settings, options)
        self._options = options
        self._start_from = options.start_from or "earliest"
        self._stores_start = options.store_start is not False
        self._provisioner = Provisioner(self._link, options)
        self._senders: dict[str, Sender] = {}
        self._uncounted: set[str] = set()

    def _group(self, queue: Queue) -> str:
        return self._options.group.replace("{queue}", queue.name)

    async def describe(self) -> ServerInfo:
        await self._link.ask("", clients.metadata)
        return ServerInfo("unknown")  # the protocol does not tell it

    async def provision(self, queue: Queue) -> None:
        await self._provisioner.provision(queue.name)
        if self._start_from == "latest" and self._stores_start:  # before the first job can be added
            await self._link.ask(
                queue.name, partial(topics.start_at_end, topic=queue.name, group=self._group(queue))
            )

    async def delete(self, queue: Queue) -> None:
        await self._provisioner.delete(queue.name)

    async def _unread(self, topic: str, group: str, start_from: str = "earliest") -> dict[int, topics.Unread]:
        return await self._link.ask(
            topic, lambda client: topics.unread(client, topic, group, start_from, self._stores_start)
        )

    async def _count_dead_letters(self, queue: Queue) -> int | None:
        """Return None if they cannot be counted, so that the queue's workers still scale."""
        try:
            count = _lag(await self._unread(dead(queue.name), dead(self._group(queue))))
        except Unavailable:
            raise
        except BackendError as error:
            if not isinstance(error, QueueMissing) and queue.name not in self._uncounted:
                self._uncounted.add(queue.name)
                log.warning("cannot count the dead letters of %s: %s", queue.name, error)
            return None
        self._uncounted.discard(queue.name)
        return count

    async def count(self, queue: Queue) -> QueueCounts:
        partitions = await self._unread(queue.name, self._group(queue), self._start_from)
        dead_lettered = await self._count_dead_letters(queue) if queue.is_ours else None
        hints = ScalingHints(
            added=sum(each.end for each in partitions.values()), most_workers=len(partitions)
        )
        return QueueCounts(_lag(partitions), dead_lettered=dead_lettered, hints=hints)

    async def send(self, queue: Queue, messages: Sequence[Message]) -> list[str]:
        ids: list[str] = []
        for start in range(0, len(messages), SENT_AT_ONCE):
            ids += await self._send(queue.name, messages[start : start + SENT_AT_ONCE])
        return ids

    async def _send(self, topic: str, messages: Sequence[Message]) -> list[str]:
        if topic not in self._senders:
            self._senders[topic] = Sender(self._link, topic)
        return await self._senders[topic].send(messages)

    def receiver(self, queue: Queue, prefetch: int) -> Receiver:
        width = 1 if self._options.ordered else prefetch + MOST_AWAITING_RETRY
        return KafkaReceiver(
            self._link,
            queue,
            self._group(queue),
            width,
            self._start_from,
            lambda letter: self._send(dead(queue.name), [letter]),
        )

    def dead_letters(self, queue: Queue, prefetch: int) -> Receiver:
        return DeadLetterReceiver(self._link, dead(queue.name), dead(self._group(queue)))

    async def close(self) -> None:
        await asyncio.gather(*(sender.close() for sender in self._senders.values()))
        await self._link.close()
