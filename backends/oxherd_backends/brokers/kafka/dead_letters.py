"""Reading the dead letters that are there now. Their group has no members, so readers never rebalance."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from aiokafka import TopicPartition  # type: ignore[import-untyped]
from aiokafka.errors import KafkaError  # type: ignore[import-untyped]

from oxherd_backends.brokers.engine.broker import Reader, Received
from oxherd_backends.brokers.kafka import patches, topics
from oxherd_backends.brokers.kafka.connection import Link
from oxherd_backends.brokers.kafka.offsets import Offsets
from oxherd_backends.brokers.kafka.records import message_of
from oxherd_backends.brokers.kafka.refusals import explained


class DeadLetterReader(Reader):
    def __init__(self, link: Link, topic: str, group: str) -> None:
        self._link = link
        self._topic = topic
        self._group = group
        self._consumer: Any = None
        self._ends: dict[Any, int] = {}
        self._offsets: defaultdict[int, Offsets] = defaultdict(Offsets)
        self._has_acks = False

    async def _open(self) -> None:
        found = await self._link.about(topics.unread, self._topic, self._group)
        unread = {TopicPartition(self._topic, n): each for n, each in found.items() if each.start < each.end}
        if unread:
            self._consumer = await self._link.consumer(fetch_max_wait_ms=100)
            self._consumer.assign(list(unread))
            for partition, (start, end) in unread.items():
                self._consumer.seek(partition, start)
                self._ends[partition] = end

    async def receive(self, limit: int) -> Sequence[Received]:
        await self._commit()
        if self._consumer is None:
            await self._open()
        if not self._ends:
            return []
        wait_ms = int(self._link.limits.answer_seconds * 800)
        try:
            fetched = await self._consumer.getmany(*self._ends, timeout_ms=wait_ms, max_records=limit)
        except KafkaError as error:
            raise explained(error, self._topic) from None
        letters = []
        for partition, records in fetched.items():
            for record in records:
                (offsets := self._offsets[record.partition]).begin(record.offset)
                letters.append(Received(message_of(record), 1, record.timestamp, (offsets, record.offset)))
            if records[-1].offset + 1 >= self._ends[partition]:
                del self._ends[partition]
        return letters

    async def ack(self, received: Received) -> None:
        offsets, offset = received.receipt
        offsets.finish(offset)
        self._has_acks = True

    async def _commit(self) -> None:
        if self._has_acks:
            self._has_acks = False
            places = {
                n: at for n, offsets in self._offsets.items() if (at := offsets.committable()) is not None
            }
            await self._link.about(topics.commit, self._topic, self._group, places)

    async def close(self) -> None:
        try:
            await self._commit()
        finally:
            if self._consumer:
                await patches.end(self._consumer)
