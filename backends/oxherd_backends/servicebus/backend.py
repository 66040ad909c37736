"""Azure Service Bus as a broker: a queue or a topic's subscription, with its own dead-letter sub-queue."""

import asyncio
from collections import deque
from collections.abc import Sequence

from azure.servicebus import ServiceBusMessage, ServiceBusSubQueue
from azure.servicebus.aio import ServiceBusSender
from azure.servicebus.exceptions import MessageSizeExceededError

from oxherd_backends.brokers.backend import BrokerBackend
from oxherd_backends.brokers.broker import Broker, Inbox, Message, Queue
from oxherd_backends.seam import Backend, QueueCounts, ServerInfo
from oxherd_backends.servicebus.inbox import ServiceBusInbox
from oxherd_backends.servicebus.link import Link
from oxherd_backends.servicebus.management import Management
from oxherd_backends.servicebus.messages import outgoing
from oxherd_backends.servicebus.namespace import Namespace
from oxherd_backends.servicebus.settings import ServiceBusSettings
from oxherd_backends.settings import ServerSettings

LARGEST_BATCH = 100


def open_servicebus(settings: ServerSettings) -> Backend:
    options = settings.backend_options(ServiceBusSettings)
    return BrokerBackend(ServiceBus(Namespace(settings, options)), settings, options)


class ServiceBus(Broker):
    def __init__(self, namespace: Namespace) -> None:
        self._namespace = namespace
        self._management = Management(namespace)
        self._senders: dict[str, Link[ServiceBusSender]] = {}

    async def describe(self) -> ServerInfo:
        await self._namespace.greet()
        return ServerInfo("AMQP 1.0")  # the service has no version

    async def provision(self, queue: Queue) -> None:
        await self._management.provision(queue)

    async def delete(self, queue: Queue) -> None:
        await self._management.delete(queue)

    async def count(self, queue: Queue) -> QueueCounts:
        return await self._management.count(queue)

    async def send(self, queue: Queue, messages: Sequence[Message]) -> list[str]:
        if queue.name not in self._senders:
            self._senders[queue.name] = Link(queue.name, lambda: self._sender(queue))
        # Their ids are fixed here, so a batch that is sent again is a duplicate to the broker.
        unsent = deque(map(outgoing, messages))
        ids = [str(each.message_id) for each in unsent]
        while unsent:
            await self._senders[queue.name].run(lambda sender: _send_some(sender, unsent))
        return ids

    def _sender(self, queue: Queue) -> ServiceBusSender:
        client, (name, _, subscription) = self._namespace.client(), queue.name.partition("/")
        return client.get_topic_sender(name) if subscription else client.get_queue_sender(name)

    def inbox(self, queue: Queue, prefetch: int) -> Inbox:
        return ServiceBusInbox(self._namespace, queue, None)

    def dead_letters(self, queue: Queue, prefetch: int) -> Inbox:
        return ServiceBusInbox(self._namespace, queue, ServiceBusSubQueue.DEAD_LETTER)

    async def close(self) -> None:
        await asyncio.gather(*(link.close() for link in self._senders.values()))
        await self._namespace.close()


async def _send_some(sender: ServiceBusSender, unsent: deque[ServiceBusMessage]) -> None:
    batch = await sender.create_message_batch()
    try:
        while len(batch) < min(len(unsent), LARGEST_BATCH):
            batch.add_message(unsent[len(batch)])
    except MessageSizeExceededError:
        if not len(batch):
            raise
    await sender.send_messages(batch)
    for _ in range(len(batch)):
        unsent.popleft()
