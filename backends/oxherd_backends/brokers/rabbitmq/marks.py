"""The mark on the queues that Oxherd creates, and notes. Only the management API can read either.

The mark is an argument that nobody else would choose. Arguments cannot be changed, so whatever is recorded
later is a binding, with a routing key under which nothing is published.
"""

from collections.abc import Mapping

from oxherd_backends.brokers.rabbitmq.consumer_timeout import NO_TIMEOUT_MS
from oxherd_backends.brokers.rabbitmq.management import Listing, Management
from oxherd_backends.connections.amqp.link import Link

MARK = {"x-consumer-timeout": NO_TIMEOUT_MS}
_RELEASED_KEY, _NOTE_KEY = "oxherd.created-with-its-dlq", "oxherd.declared-by."


class Marks:
    def __init__(self, link: Link, management: Management, exchange: str) -> None:
        self._link = link
        self._management = management
        self._exchange = exchange

    async def is_marked(self, name: str, queue: str) -> bool:
        """`name` is that of the queue, or of its dead-letter queue."""
        arguments = await self._management.arguments_of(name)
        return MARK.items() <= arguments.items() or any(
            each["routing_key"] == _RELEASED_KEY for each in await self._management.bindings_of(queue)
        )

    async def mark_released(self, queue: str) -> None:
        """The documented rights allow no binding of the dead-letter queue, so this one stands for both."""
        async with self._link.channel(queue) as channel:
            await channel.queue_bind(queue, self._exchange, _RELEASED_KEY)

    async def _note_bindings(self, queue: str) -> Listing:
        bindings = await self._management.bindings_of(queue)
        return [each for each in bindings if each["routing_key"].startswith(_NOTE_KEY)]

    async def notes(self, queue: str) -> dict[str, str]:
        return {
            each["routing_key"].removeprefix(_NOTE_KEY): str(each["arguments"].get("note", ""))
            for each in await self._note_bindings(queue)
        }

    async def write_notes(self, queue: str, changes: Mapping[str, str | None]) -> None:
        if not await self.is_marked(queue, queue):
            return
        earlier = await self._note_bindings(queue)
        async with self._link.channel(queue) as channel:
            for key, text in changes.items():
                if text is not None:
                    await channel.queue_bind(queue, self._exchange, _NOTE_KEY + key, arguments={"note": text})
            for each in earlier:
                key, arguments = each["routing_key"].removeprefix(_NOTE_KEY), each["arguments"]
                if key in changes and arguments.get("note") != changes[key]:
                    await channel.queue_unbind(
                        queue, each["source"], each["routing_key"], arguments=arguments
                    )
