"""Azure Service Bus as a broker: a queue or a topic's subscription, with its own dead-letter sub-queue."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Mapping, Sequence

from azure.servicebus import ServiceBusSubQueue

from oxherd_backends.brokers.engine.broker import Broker, Message, Queue, Receiver
from oxherd_backends.brokers.servicebus.management import Management, NotPermitted
from oxherd_backends.brokers.servicebus.messages import message_id_of, outgoing
from oxherd_backends.brokers.servicebus.namespace import Namespace
from oxherd_backends.brokers.servicebus.outbox import Outbox
from oxherd_backends.brokers.servicebus.receiver import PeekLockReceiver
from oxherd_backends.brokers.servicebus.refusals import denied
from oxherd_backends.brokers.servicebus.settings import ServiceBusSettings
from oxherd_backends.contract.counts import QueueCounts, ServerInfo
from oxherd_backends.contract.errors import BackendError, QueueDenied
from oxherd_backends.contract.settings import ServerSettings


class ServiceBus(Broker):
    def __init__(self, settings: ServerSettings, options: ServiceBusSettings) -> None:
        self._namespace = Namespace(settings, options)
        self._management = Management(self._namespace)
        self._outboxes: dict[str, Outbox] = {}

    async def describe(self) -> ServerInfo:
        await self._namespace.greet()
        return ServerInfo("AMQP 1.0")  # the service has no version

    @contextlib.asynccontextmanager
    async def _managing(self, queue: Queue) -> AsyncIterator[None]:
        """Tell a wrong key from a missing right by trying AMQP. The management API answers both alike."""
        try:
            yield
        except NotPermitted:
            self._namespace.note_refused(queue.name, "Manage")
            if not self._namespace.was_accepted():
                with contextlib.suppress(BackendError):
                    await self._outbox(queue).link.connect()
            if self._namespace.was_accepted():
                raise denied(queue.name, "Manage") from None
            raise

    async def provision(self, queue: Queue) -> None:
        async with self._managing(queue):
            await self._management.provision(queue)

    async def delete(self, queue: Queue) -> bool:
        async with self._managing(queue):
            return await self._management.delete(queue)

    async def mark_released(self, queue: Queue, since: int) -> None:
        async with self._managing(queue):
            await self._management.mark_released(queue, since)

    async def notes(self, queue: Queue) -> dict[str, str]:
        return await self._management.notes(queue)

    async def write_notes(self, queue: Queue, changes: Mapping[str, str | None]) -> None:
        await self._management.write_notes(queue, changes)

    async def other_readers(self, queue: Queue) -> str:
        topic, is_subscription, _ = queue.name.partition("/")
        with contextlib.suppress(QueueDenied):  # replaying needs no right to manage
            if is_subscription and await self._management.subscription_count(queue) > 1:
                return f"the other subscriptions of topic {topic}"
        return ""

    async def count(self, queue: Queue) -> QueueCounts:
        async with self._managing(queue):
            return await self._management.count(queue)

    async def send(self, queue: Queue, messages: Sequence[Message]) -> list[str]:
        # Their ids are fixed here, so a message that is sent again is a duplicate to the broker.
        ids = [message_id_of(message) for message in messages]
        await self._outbox(queue).send(list(map(outgoing, messages, ids)))
        return ids

    def _outbox(self, queue: Queue) -> Outbox:
        if queue.name not in self._outboxes:
            self._outboxes[queue.name] = Outbox(self._namespace, queue.name)
        return self._outboxes[queue.name]

    def receiver(self, queue: Queue, prefetch: int) -> Receiver:
        return PeekLockReceiver(self._namespace, queue, None)

    def dead_letters(self, queue: Queue, prefetch: int) -> Receiver:
        return PeekLockReceiver(self._namespace, queue, ServiceBusSubQueue.DEAD_LETTER)

    async def close(self) -> None:
        await asyncio.gather(*(outbox.link.close() for outbox in self._outboxes.values()))
        await self._namespace.close()
