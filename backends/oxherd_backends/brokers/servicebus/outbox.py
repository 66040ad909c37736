"""Sending to one queue or topic: in batches where it takes them, with retries after a transient failure."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable, Sequence

from azure.servicebus.aio import ServiceBusSender
from azure.servicebus.amqp import AmqpAnnotatedMessage
from azure.servicebus.exceptions import MessageSizeExceededError

from oxherd_backends.brokers.servicebus.link import Link
from oxherd_backends.brokers.servicebus.namespace import Namespace
from oxherd_backends.brokers.servicebus.refusals import NotAllowed, Silent, Throttled
from oxherd_backends.contract.errors import AuthenticationFailed, SecretMissing, Unavailable
from oxherd_backends.helpers.tasks import gather_to_the_end

LARGEST_BATCH = 100
PAUSES = (0.0, 0.8, 1.6)
"""Three retries, as in the SDK. The first is at once, because the service drops idle connections."""
THROTTLED_SECONDS = 2.0
"""The pause that the service asks for when it throttles."""


class Outbox:
    def __init__(self, namespace: Namespace, queue: str) -> None:
        self.link = Link(namespace, queue, "Send", self._sender)
        self._namespace = namespace
        self._queue = queue
        self._takes_batches = True

    def _sender(self) -> ServiceBusSender:
        client, (name, _, subscription) = self._namespace.client(), self._queue.partition("/")
        return client.get_topic_sender(name) if subscription else client.get_queue_sender(name)

    async def send(self, messages: Sequence[AmqpAnnotatedMessage]) -> None:
        unsent = deque(messages)
        while len(unsent) > 1 and self._takes_batches:
            try:
                await self._persist(lambda sender: _send_batch(sender, unsent))
            except NotAllowed:
                # A partitioned queue refuses a batch whose ids or keys could lead to several partitions.
                await self._send_one(unsent.popleft())
                self._takes_batches = False
        while unsent:
            some = [unsent.popleft() for _ in range(min(len(unsent), LARGEST_BATCH))]
            await gather_to_the_end(map(self._send_one, some))

    async def _send_one(self, message: AmqpAnnotatedMessage) -> None:
        async def send(sender: ServiceBusSender) -> None:
            (await sender.create_message_batch()).add_message(message)  # it checks the size
            await sender.send_messages(message)

        await self._persist(send)

    async def _persist(self, step: Callable[[ServiceBusSender], Awaitable[None]]) -> None:
        for pause in PAUSES:
            try:
                await self._attempt(step)
                return
            except (AuthenticationFailed, SecretMissing, Silent):
                raise
            except Unavailable as error:
                await asyncio.sleep(THROTTLED_SECONDS if isinstance(error, Throttled) else pause)
        await self._attempt(step)

    async def _attempt(self, step: Callable[[ServiceBusSender], Awaitable[None]]) -> None:
        connection = await self.link.connect()
        await self.link.run(connection, lambda: step(connection.handler))


async def _send_batch(sender: ServiceBusSender, unsent: deque[AmqpAnnotatedMessage]) -> None:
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
