"""RabbitMQ as a broker: a quorum queue and its `.dlq`, and TTL queues for delays."""

import asyncio
import contextlib
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from oxherd_backends.brokers.engine import ownership
from oxherd_backends.brokers.engine.broker import Broker, Message, Queue, Receiver
from oxherd_backends.brokers.rabbitmq.delays import LONGEST_DELAYED_NAME, Delays, passing_on_to
from oxherd_backends.brokers.rabbitmq.letters import Letters
from oxherd_backends.brokers.rabbitmq.management import Management
from oxherd_backends.brokers.rabbitmq.marks import MARK, Marks
from oxherd_backends.brokers.rabbitmq.properties import properties_of
from oxherd_backends.brokers.rabbitmq.receiver import RabbitReceiver
from oxherd_backends.brokers.rabbitmq.settings import RabbitMqSettings
from oxherd_backends.connections.amqp.link import Link
from oxherd_backends.connections.amqp.publisher import Outgoing, Publisher
from oxherd_backends.contract.counts import Hazard, QueueCounts, ServerInfo
from oxherd_backends.contract.errors import BackendError, QueueConflict, QueueDenied, QueueMissing
from oxherd_backends.contract.settings import ServerSettings

# There is no delivery limit, so that reading dead letters never drops them.
_DEAD_LETTERS: dict[str, Any] = {"x-queue-type": "quorum", "x-delivery-limit": -1, **MARK}
_OTHER_LIMIT = re.compile(r"inequivalent arg 'x-delivery-limit'.* but current is '(\d+)'")


def _arguments(queue: Queue) -> dict[str, Any]:
    return passing_on_to(f"{queue.name}.dlq") | {"x-delivery-limit": queue.retry_limit, **MARK}


class RabbitMq(Broker):
    longest_provisioned_name = LONGEST_DELAYED_NAME

    def __init__(self, settings: ServerSettings, options: RabbitMqSettings) -> None:
        self._link = Link(settings)
        # Consuming has its own connection: some refusals close a connection, which would lose the running
        # jobs.
        self._consuming = Link(settings)
        self._publisher = Publisher(settings)
        self._management = Management(self._link, options.management_url)
        self._delays = Delays(self._link, self._management)
        self._letters = Letters(self._publisher, self._management)
        self._marks = Marks(self._link, self._management, options.exchange)
        self._exchange = options.exchange

    async def describe(self) -> ServerInfo:
        async with self._link.channel("") as channel:
            version = channel.connection.server_properties["version"]
        problem = self._management.problem
        hazards = (
            (Hazard("InFlightUnknown", f"{problem}, so a busy Worker may be scaled down"),) if problem else ()
        )
        return ServerInfo(str(version), hazards, await self._publisher.alarm())

    async def provision(self, queue: Queue) -> None:
        if await self._exists(queue.name):  # a conflict must leave nothing beside someone else's queue
            await self._declare(queue.name, _arguments(queue))
        async with self._link.channel(queue.name) as channel:
            await channel.exchange_declare(self._exchange, exchange_type="topic", durable=True)
            await channel.queue_declare(f"{queue.name}.dlq", durable=True, arguments=_DEAD_LETTERS)
            await channel.queue_declare(queue.name, durable=True, arguments=_arguments(queue))
            if not {"*", "#"} & set(queue.name.split(".")):  # or it would get other queues' messages
                await channel.queue_bind(queue.name, self._exchange, queue.name)
        await self._delays.keep(queue)

    async def _declare(self, name: str, arguments: dict[str, Any]) -> None:
        async with self._link.channel(name) as channel:
            await channel.queue_declare(name, durable=True, arguments=arguments)

    async def _exists(self, name: str) -> bool:
        try:
            await self._depth(name)
        except QueueMissing:
            return False
        return True

    async def _is_declared_as(self, name: str, arguments: dict[str, Any]) -> bool:
        """RabbitMQ does not compare the argument that is the mark."""
        try:
            await self._declare(name, arguments)
        except QueueConflict as conflict:
            # A queue whose retryLimit has been edited is still ours.
            if (limit := _OTHER_LIMIT.search(str(conflict))) and arguments is not _DEAD_LETTERS:
                return await self._is_declared_as(name, arguments | {"x-delivery-limit": int(limit[1])})
            return False
        return True

    async def mark_released(self, queue: Queue, since: int) -> None:
        """Releases could change no queue, so one with exactly their arguments is theirs."""
        for name, arguments in ((queue.name, _arguments(queue)), (f"{queue.name}.dlq", _DEAD_LETTERS)):
            if not (await self._exists(name) and await self._is_declared_as(name, arguments)):
                return
        await self._marks.mark_released(queue.name)

    async def notes(self, queue: Queue) -> dict[str, str]:
        return await self._marks.notes(queue.name)

    async def write_notes(self, queue: Queue, changes: Mapping[str, str | None]) -> None:
        await self._marks.write_notes(queue.name, changes)

    async def _may_delete(self, name: str, queue: Queue) -> bool:
        return ownership.may_delete(f"queue {name}", is_marked=await self._marks.is_marked(name, queue.name))

    async def delete(self, queue: Queue) -> bool:
        if await self._exists(queue.name) and not await self._may_delete(queue.name, queue):
            return False
        self._delays.forget()
        names, dead_letters = [*await self._delays.names(queue.name), queue.name], f"{queue.name}.dlq"
        if await self._exists(dead_letters) and await self._may_delete(dead_letters, queue):
            names.append(dead_letters)
        for name in names:
            async with self._link.channel(name) as channel:
                await channel.queue_delete(name)
        return True

    async def _depth(self, name: str) -> int | None:
        async with self._link.channel(name) as channel:
            return (await channel.queue_declare(name, passive=True)).message_count

    async def count(self, queue: Queue) -> QueueCounts:
        waiting, dead_lettered = await self._depth(queue.name), None
        if queue.is_provisioned:
            with contextlib.suppress(QueueMissing, QueueDenied):
                dead_lettered = await self._depth(f"{queue.name}.dlq")
        active = await self._management.unacknowledged(queue.name)
        delayed, next_due_at = await self._delays.count(queue)
        return QueueCounts(waiting, active, delayed, dead_lettered=dead_lettered, next_due_at=next_due_at)

    async def send(self, queue: Queue, messages: Sequence[Message]) -> list[str]:
        outgoing = []
        for each in messages:
            properties = properties_of(each, may_expire=not each.delay_ms)
            exchange, route = await self._delays.route(queue.name, each.delay_ms, properties.priority)
            outgoing.append(Outgoing(route, each.body, properties, exchange))
        try:
            await self._publisher.send(queue.name, outgoing)
        except BackendError:
            self._delays.forget()  # a delay queue may have been deleted
            raise
        return [
            each.id or str(sent.properties.message_id) for each, sent in zip(messages, outgoing, strict=True)
        ]

    def receiver(self, queue: Queue, prefetch: int) -> Receiver:
        return RabbitReceiver(self._consuming, self._management, self._letters, queue, prefetch)

    def dead_letters(self, queue: Queue, prefetch: int) -> Receiver:
        letters = replace(queue, name=f"{queue.name}.dlq")
        return RabbitReceiver(self._link, self._management, self._letters, letters, prefetch)

    async def close(self) -> None:
        await self._management.close()
        connected = self._link, self._consuming, self._publisher, self._delays
        await asyncio.gather(*(each.close() for each in connected))
