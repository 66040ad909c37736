"""RabbitMQ as a broker: a quorum queue and its `.dlq`, and a TTL queue for each delay."""

import asyncio
import contextlib
import hashlib
import math
import uuid
from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

from aiormq import spec
from aiormq.abc import AbstractChannel

from oxherd_backends.brokers.backend import BrokerBackend
from oxherd_backends.brokers.broker import Broker, Inbox, Message, Queue
from oxherd_backends.errors import InvalidJob, QueueMissing
from oxherd_backends.rabbitmq.connection import Link
from oxherd_backends.rabbitmq.inbox import RabbitInbox
from oxherd_backends.rabbitmq.management import Management
from oxherd_backends.rabbitmq.settings import RabbitMqSettings
from oxherd_backends.seam import Backend, Hazard, QueueCounts, ServerInfo
from oxherd_backends.settings import ServerSettings

DELAY_QUEUE_LINGERS_MS = 600_000
LONGEST_PROPERTY = 255


def open_rabbitmq(settings: ServerSettings) -> Backend:
    options = settings.backend_options(RabbitMqSettings)
    return BrokerBackend(RabbitMq(settings, options), settings, options)


def _passing_on_to(queue: str) -> dict[str, Any]:
    """A quorum queue keeps what it dead-letters until the target has it, but only with these two."""
    safely = {"x-dead-letter-strategy": "at-least-once", "x-overflow": "reject-publish"}
    return {
        "x-queue-type": "quorum",
        "x-dead-letter-exchange": "",
        "x-dead-letter-routing-key": queue,
        **safely,
    }


def rounded_delay(delay_ms: int) -> int:
    """Up to two digits, since each length of delay needs a queue."""
    step: int = 10 ** max(2, len(str(delay_ms)) - 2)
    return math.ceil(delay_ms / step) * step


class RabbitMq(Broker):
    def __init__(self, settings: ServerSettings, options: RabbitMqSettings) -> None:
        self._link = Link(settings)
        self._management = Management(self._link, options.management_url)
        self._exchange = options.exchange
        self._publishing: AbstractChannel | None = None

    async def describe(self) -> ServerInfo:
        async with self._link.channel("") as channel:
            version = channel.connection.server_properties["version"]
        problem = self._management.problem
        hazards = (
            (Hazard("InFlightUnknown", f"{problem}, so a busy Worker may be scaled down"),) if problem else ()
        )
        return ServerInfo(str(version), hazards)

    async def provision(self, queue: Queue) -> None:
        dead_letters = f"{queue.name}.dlq"
        async with self._link.channel(queue.name) as channel:
            await channel.exchange_declare(self._exchange, exchange_type="topic", durable=True)
            # Reading dead letters must not use them up.
            await channel.queue_declare(
                dead_letters, durable=True, arguments={"x-queue-type": "quorum", "x-delivery-limit": -1}
            )
            arguments = _passing_on_to(dead_letters) | {"x-delivery-limit": queue.retry_limit}
            await channel.queue_declare(queue.name, durable=True, arguments=arguments)
            await channel.queue_bind(queue.name, self._exchange, queue.name)

    async def delete(self, queue: Queue) -> None:
        async with self._link.channel(queue.name) as channel:
            for name in (queue.name, f"{queue.name}.dlq"):
                await channel.queue_delete(name)

    async def _depth(self, name: str) -> int | None:
        async with self._link.channel(name) as channel:
            return (await channel.queue_declare(name, passive=True)).message_count

    async def count(self, queue: Queue) -> QueueCounts:
        waiting, dead_lettered = await self._depth(queue.name), None
        if queue.is_ours:
            with contextlib.suppress(QueueMissing):
                dead_lettered = await self._depth(f"{queue.name}.dlq")
        return QueueCounts(
            waiting, await self._management.unacknowledged(queue.name), dead_lettered=dead_lettered
        )

    async def send(self, queue: Queue, messages: Sequence[Message]) -> list[str]:
        routes = {0: queue.name}
        for delay_ms in {each.delay_ms for each in messages} - {0}:
            routes[delay_ms] = await self._delay_queue(queue, rounded_delay(delay_ms))
        ids = [each.id or uuid.uuid4().hex for each in messages]
        properties = list(map(_properties, messages, ids))
        async with self._link.asking(queue.name):
            if self._publishing is None or self._publishing.is_closed:
                self._publishing = await (await self._link.connection()).channel(on_return_raises=True)
            publish = self._publishing.basic_publish
            sent = await asyncio.gather(
                *(
                    publish(each.body, routing_key=routes[each.delay_ms], properties=its, mandatory=True)
                    for each, its in zip(messages, properties, strict=True)
                ),
                return_exceptions=True,
            )
            if error := next((each for each in sent if isinstance(each, BaseException)), None):
                raise error
        return ids

    async def _delay_queue(self, queue: Queue, delay_ms: int) -> str:
        # Declaring it again at each send puts off its expiry.
        times = {"x-message-ttl": delay_ms, "x-expires": delay_ms + DELAY_QUEUE_LINGERS_MS}
        async with self._link.channel(queue.name) as channel:
            await channel.queue_declare(queue.name, passive=True)
            name = f"{queue.name}.delay.{delay_ms}"
            await channel.queue_declare(name, durable=True, arguments=_passing_on_to(queue.name) | times)
        return name

    def inbox(self, queue: Queue, prefetch: int) -> Inbox:
        return RabbitInbox(self, self._link, queue, prefetch)

    def dead_letters(self, queue: Queue, prefetch: int) -> Inbox:
        return RabbitInbox(self, self._link, replace(queue, name=f"{queue.name}.dlq"), prefetch)

    async def close(self) -> None:
        await self._management.close()
        await self._link.close()


def _properties(message: Message, message_id: str) -> spec.Basic.Properties:
    headers: dict[str, Any] = dict(message.headers)
    for name in ("CC", "BCC"):  # RabbitMQ routes by these, and closes the channel if they are text
        headers.pop(name, None)
    if len((content_type := headers.pop("content-type", "")).encode()) > LONGEST_PROPERTY:
        raise InvalidJob(f"rabbitmq cannot take a content-type of more than {LONGEST_PROPERTY} bytes")
    if len(encoded_id := message_id.encode()) > LONGEST_PROPERTY:
        message_id = hashlib.sha256(encoded_id).hexdigest()
    return spec.Basic.Properties(
        content_type=content_type or None,
        headers=headers,
        delivery_mode=2,
        message_id=message_id,
        timestamp=datetime.now(UTC),
    )
