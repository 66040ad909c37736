"""Kafka as a broker: a topic with a consumer group, and another topic for its dead letters."""

import asyncio
import contextlib
import logging
import time
from collections.abc import Awaitable, Callable, Iterator, Sequence
from functools import partial

from oxherd_backends.brokers.engine.broker import Message, Queue, Reader, Receiver
from oxherd_backends.brokers.kafka import patches, topics
from oxherd_backends.brokers.kafka.connection import Link
from oxherd_backends.brokers.kafka.dead_letters import DeadLetterReader
from oxherd_backends.brokers.kafka.provisioning import KafkaProvisioning, dead
from oxherd_backends.brokers.kafka.receiver import KafkaReceiver
from oxherd_backends.brokers.kafka.sending import Sender
from oxherd_backends.brokers.kafka.settings import KafkaSettings
from oxherd_backends.brokers.kafka.trimming import Trimmer
from oxherd_backends.contract.counts import Hazard, QueueCounts, ScalingHints, ServerInfo
from oxherd_backends.contract.errors import BackendError, QueueMissing, Unavailable
from oxherd_backends.contract.settings import ServerSettings

log = logging.getLogger(__name__)

MOST_AWAITING_RETRY = 1000
RETENTION_CHECK_SECONDS = 300
_JOBS_EXPIRE, _DEAD_LETTERS_EXPIRE = "JobsExpire", "DeadLettersExpire"
_ADVICE = {
    _JOBS_EXPIRE: "allow the scheduler pod AlterConfigs and Delete, or set retention.ms on the topic",
    _DEAD_LETTERS_EXPIRE: "set retention.ms and retention.bytes on the topic, or allow the scheduler pod "
    "AlterConfigs",
}


def _lag(partitions: dict[int, topics.Unread]) -> int:
    return sum(end - start for start, end in partitions.values())


class Kafka(KafkaProvisioning):
    longest_provisioned_name = 249 - len(dead(""))

    def __init__(self, settings: ServerSettings, options: KafkaSettings) -> None:
        super().__init__(Link(settings, options), options)
        self._start_from = options.start_from or "earliest"
        self._stores_start = options.store_start is not False
        self._senders: dict[str, Sender] = {}
        self._trimmers: dict[str, Trimmer] = {}
        self._uncounted: set[str] = set()
        # For each hazard and counted topic: when to look again, and whether its records expire.
        self._expiries: dict[str, dict[str, tuple[float, bool]]] = {reason: {} for reason in _ADVICE}

    def _group(self, queue: Queue) -> str:
        return self._options.group.replace("{queue}", queue.name)

    async def describe(self) -> ServerInfo:
        await self._link.ask("", patches.metadata)
        return ServerInfo("unknown", tuple(self._hazards()))  # the protocol does not tell the version

    def _hazards(self) -> Iterator[Hazard]:
        stale_at = time.monotonic() - RETENTION_CHECK_SECONDS
        for reason, advice in _ADVICE.items():
            found = self._expiries[reason].items()
            if names := sorted(topic for topic, (at, expires) in found if expires and at > stale_at):
                listed = ", ".join(names[:3]) + (f" and {len(names) - 3} more" if names[3:] else "")
                yield Hazard(reason, f"the broker's default retention drops from {listed}: {advice}")

    async def _check_retention(self, reason: str, topic: str, check: Callable[[], Awaitable[bool]]) -> None:
        if time.monotonic() >= self._expiries[reason].get(topic, (0, False))[0]:
            expires = False
            with contextlib.suppress(BackendError):  # counting needs no right to read settings
                expires = await check()
            self._expiries[reason][topic] = time.monotonic() + RETENTION_CHECK_SECONDS, expires

    async def provision(self, queue: Queue) -> None:
        await super().provision(queue)
        self._trim(queue)
        if self._start_from == "latest" and self._stores_start:  # before the first job can be added
            await self._link.about(topics.start_at_end, queue.name, self._group(queue))

    def _trim(self, queue: Queue) -> None:
        if not queue.is_provisioned:
            return
        if queue.name not in self._trimmers:
            self._trimmers[queue.name] = Trimmer(self._link, queue.name, self._group(queue))
        self._trimmers[queue.name].trim_if_due()

    async def _count_dead_letters(self, queue: Queue) -> int | None:
        """Return None if they cannot be counted, so that the queue's workers still scale."""
        try:
            count = _lag(await self._link.about(topics.unread, dead(queue.name), dead(self._group(queue))))
            await self._check_retention(
                _DEAD_LETTERS_EXPIRE, dead(queue.name), partial(self._do_dead_letters_expire, queue)
            )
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
        partitions = await self._link.about(
            topics.unread, queue.name, self._group(queue), self._start_from, self._stores_start
        )
        dead_lettered = await self._count_dead_letters(queue) if queue.is_provisioned else None
        hints = ScalingHints(
            added=sum(each.end for each in partitions.values()), most_workers=len(partitions)
        )
        # A new topic has the broker's retention for a moment, and an empty one has nothing to lose.
        if queue.is_provisioned and hints.added:
            await self._check_retention(_JOBS_EXPIRE, queue.name, partial(self._do_jobs_expire, queue))
        return QueueCounts(_lag(partitions), dead_lettered=dead_lettered, hints=hints)

    async def send(self, queue: Queue, messages: Sequence[Message]) -> list[str]:
        return await self._send(queue.name, messages)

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
            partial(self._trim, queue),
        )

    def dead_letters(self, queue: Queue, prefetch: int) -> Reader:
        return DeadLetterReader(self._link, dead(queue.name), dead(self._group(queue)))

    async def close(self) -> None:
        await asyncio.gather(*(each.close() for each in self._trimmers.values()))
        await asyncio.gather(*(sender.close() for sender in self._senders.values()))
        await self._link.close()
