"""Google Cloud Pub/Sub as a broker: a subscription and its topic, and another pair for dead letters."""

import contextlib
from collections.abc import Mapping, Sequence

from oxherd_backends.brokers.engine.broker import Broker, Message, Queue, Receiver
from oxherd_backends.brokers.pubsub.connection import Link
from oxherd_backends.brokers.pubsub.monitoring import GOOGLE_URL, Monitoring
from oxherd_backends.brokers.pubsub.provisioning import Provisioner
from oxherd_backends.brokers.pubsub.receiver import DeadLetterReader, PubSubReceiver, dead_letter_queue
from oxherd_backends.brokers.pubsub.sending import is_reserved, send
from oxherd_backends.brokers.pubsub.settings import PubSubSettings
from oxherd_backends.contract.counts import QueueCounts, ServerInfo
from oxherd_backends.contract.errors import InvalidJob, QueueDenied, QueueMissing
from oxherd_backends.contract.settings import ServerSettings

PROBE = "oxherd-probe"
PULL_SECONDS = 10


class PubSub(Broker):
    longest_provisioned_name = 255 - len("-dlq")

    def __init__(self, settings: ServerSettings, options: PubSubSettings) -> None:
        self._link = Link(settings, options.emulator_host)
        self._topics = options.topics or {}
        url = options.monitoring_url or (None if options.emulator_host else GOOGLE_URL)
        self._monitoring = Monitoring(self._link, url) if url else None

    async def describe(self) -> ServerInfo:
        with contextlib.suppress(QueueMissing):
            await self._look_for(PROBE)
        return ServerInfo("v1")

    async def _look_for(self, name: str) -> None:
        """Look up a subscription. A denial is ignored, since it still proves that the credentials work."""
        with contextlib.suppress(QueueDenied):
            await self._link.subscription(name)

    def _provisioner(self, queue: Queue) -> Provisioner:
        return Provisioner(self._link, queue, self._topics.get(queue.name))

    async def provision(self, queue: Queue) -> None:
        await self._provisioner(queue).provision()

    async def delete(self, queue: Queue) -> bool:
        return await self._provisioner(queue).delete()

    async def mark_released(self, queue: Queue, since: int) -> None:
        await self._provisioner(queue).mark_released()

    async def notes(self, queue: Queue) -> dict[str, str]:
        return await self._provisioner(queue).notes()

    async def write_notes(self, queue: Queue, changes: Mapping[str, str | None]) -> None:
        await self._provisioner(queue).write_notes(changes)

    async def other_readers(self, queue: Queue) -> str:
        topic = self._topics.get(queue.name)
        return await self._provisioner(queue).other_readers(topic, queue.name) if topic else ""

    async def count(self, queue: Queue) -> QueueCounts:
        names = [queue.name, dead_letter_queue(queue)] if queue.is_provisioned else [queue.name]
        if self._monitoring:
            self._monitoring.want(names)  # before any wait, so that queues counted together share a query
        await self._look_for(queue.name)
        samples = await self._monitoring.samples(names) if self._monitoring else {}
        jobs, letters = samples.get(queue.name), samples.get(dead_letter_queue(queue))
        return QueueCounts(
            waiting=jobs.messages if jobs else None,
            dead_lettered=letters.messages if letters else None,
            sampled_at=sample.taken_at if (sample := jobs or letters) else None,
        )

    def check_headers(self, headers: Mapping[str, str]) -> None:
        if name := next(filter(is_reserved, headers), None):
            raise InvalidJob(f"pubsub cannot take the header {name[:50]!r}: Google reserves the prefix goog")

    async def send(self, queue: Queue, messages: Sequence[Message]) -> list[str]:
        return await send(self._link, queue.name, messages, self._topics.get(queue.name))

    def receiver(self, queue: Queue, prefetch: int) -> Receiver:
        return PubSubReceiver(self._link, queue, PULL_SECONDS, owns_topic=queue.name not in self._topics)

    def dead_letters(self, queue: Queue, prefetch: int) -> Receiver:
        return DeadLetterReader(self._link, queue)

    async def close(self) -> None:
        if self._monitoring:
            await self._monitoring.close()
        await self._link.close()
