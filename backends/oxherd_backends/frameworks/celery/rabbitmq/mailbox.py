"""Remote control on RabbitMQ: a question goes to a fanout exchange, and replies to a queue of our own."""

from collections.abc import Sequence

from aiormq import spec
from aiormq.abc import AbstractChannel, DeliveredMessage

from oxherd_backends.connections.amqp.link import Link
from oxherd_backends.contract.errors import PublishingBlocked
from oxherd_backends.contract.settings import ServerSettings
from oxherd_backends.frameworks.celery.mailbox import Audience, Mailbox, Reply
from oxherd_backends.frameworks.celery.serializers import Body
from oxherd_backends.frameworks.celery.settings import CelerySettings
from oxherd_backends.helpers.buffer import Buffer

# RabbitMQ drops a question that a blocked worker has not fetched by then.
_EXPIRES_MS = 5000
_REPLIES_AT_ONCE = 1000


class RabbitMqMailbox(Mailbox):
    def __init__(self, settings: ServerSettings, options: CelerySettings) -> None:
        super().__init__(options)
        self._link = Link(settings)  # its own: under an alarm, RabbitMQ stops reading from a publisher
        self._channel: AbstractChannel | None = None
        self._replies = Buffer[Reply]()

    async def broadcast(self, questions: Sequence[Body]) -> list[Audience]:
        [question] = questions
        self._replies.take_all()
        properties = spec.Basic.Properties(
            content_type=question.content_type,
            content_encoding=question.content_encoding,
            headers={"clock": 1, "expires": 0},
            expiration=str(_EXPIRES_MS),
        )
        async with self._link.asking(self.inbox):
            connection = await self._link.connection()
            if connection.blocked.done():
                raise PublishingBlocked(f"{self._link.server} has a resource alarm")
            if self._channel is None or self._channel.is_closed:
                channel = await connection.channel(publisher_confirms=False)
                # Publishing to a missing exchange would close the channel without a word to this call.
                await channel.exchange_declare(self.exchange, passive=True)
                await channel.queue_declare(self.inbox, exclusive=True)
                await channel.basic_consume(self.inbox, self._received, no_ack=True)
                self._channel = channel
            await self._channel.basic_publish(question.content, exchange=self.exchange, properties=properties)
        return [Audience()]

    async def _received(self, message: DeliveredMessage) -> None:
        properties = message.header.properties
        body = Body(message.body, properties.content_type or "")
        self._replies.put(Reply((properties.headers or {}).get("ticket"), body))

    async def receive(self, seconds: float) -> list[Reply]:
        return await self._replies.take(_REPLIES_AT_ONCE, seconds)

    async def close(self) -> None:
        await self._link.close()
