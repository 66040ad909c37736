"""Rqueue as a broker: on Redis, a list of waiting messages, and sorted sets of the running and delayed."""

import asyncio
from collections.abc import Sequence

from oxherd_backends.brokers.backend import BrokerBackend
from oxherd_backends.brokers.broker import Broker, Inbox, Message, Queue
from oxherd_backends.clock import now_ms
from oxherd_backends.consuming import JSON, Consumer
from oxherd_backends.durations import millis
from oxherd_backends.errors import InvalidJob, Unsupported
from oxherd_backends.redis import info
from oxherd_backends.redis.keyspace import Keyspace
from oxherd_backends.redis.router import Router
from oxherd_backends.redis.settings import RedisSettings
from oxherd_backends.redis.wire import Part
from oxherd_backends.rqueue import envelope
from oxherd_backends.rqueue.consumer import RqueueConsumer
from oxherd_backends.rqueue.inbox import DeadLetters, RqueueInbox
from oxherd_backends.rqueue.layout import Layout, layout_of
from oxherd_backends.rqueue.scripts import COUNT
from oxherd_backends.rqueue.settings import CAPABILITIES, RqueueSettings
from oxherd_backends.seam import Backend, QueueCounts, ServerInfo
from oxherd_backends.settings import ServerSettings

PROVEN_VERSION = 3


def open_rqueue(settings: ServerSettings) -> Backend:
    options = settings.backend_options(RqueueSettings)
    return RqueueBackend(Rqueue(settings, options), settings, options)


class RqueueBackend(BrokerBackend):
    def consumer(self, queue: str, worker_name: str, prefetch: int = 1) -> Consumer:
        longest_delay_ms = millis(CAPABILITIES.longest_delay)
        return RqueueConsumer(self._name, self._broker, self._resolve(queue), prefetch, longest_delay_ms)


class Rqueue(Broker):
    def __init__(self, settings: ServerSettings, options: RqueueSettings) -> None:
        self._redis = Keyspace(Router(settings, RedisSettings()), options.prefix, "")
        self._options = options

    def _layout(self, queue: Queue) -> Layout:
        return layout_of(queue.name, self._options)

    async def describe(self) -> ServerInfo:
        return await info.describe(self._redis)

    async def provision(self, queue: Queue) -> None:
        """Its keys appear with its first message."""

    async def delete(self, queue: Queue) -> None:
        layout = self._layout(queue)
        # A list that has a name of its own may hold the dead letters of other queues too.
        is_its_own = layout.dead_letters == f"{queue.name}_dlq"
        await self._redis.command("UNLINK", *layout.keys, *([layout.dead_letters] if is_its_own else []))

    async def count(self, queue: Queue) -> QueueCounts:
        layout = self._layout(queue)
        *counts, dead, next_due_at = await self._redis.run(
            COUNT, [*layout.keys, layout.dead_letters], now_ms()
        )
        waiting, active, delayed, due = counts
        return QueueCounts(waiting, active, delayed, due, dead_lettered=dead, next_due_at=next_due_at)

    async def send(self, queue: Queue, messages: Sequence[Message]) -> list[str]:
        if self._options.version != PROVEN_VERSION:
            raise Unsupported(
                f"rqueue cannot publish to Rqueue {self._options.version}, whose acknowledgement of Oxherd's"
                f" messages is untested: if the listeners run Rqueue {PROVEN_VERSION}, set rqueue.version"
            )
        layout, now = self._layout(queue), now_ms()
        prepared = [_id_and_command(layout, message, now) for message in messages]
        await self._redis.router.route(self._redis.slot)  # once connected, commands leave in order
        await asyncio.gather(*(self._redis.command(*command) for _, command in prepared))
        return [message_id for message_id, _ in prepared]

    def inbox(self, queue: Queue, prefetch: int) -> Inbox:
        return RqueueInbox(self._redis, self._layout(queue), queue.visibility_ms)

    def dead_letters(self, queue: Queue, prefetch: int) -> Inbox:
        return DeadLetters(self._redis, self._layout(queue))

    async def close(self) -> None:
        await self._redis.router.close()


def _id_and_command(layout: Layout, message: Message, now: int) -> tuple[str, tuple[Part, ...]]:
    """A replayed dead letter keeps its sub-queue and class, or its bytes if it cannot be read."""
    headers = message.headers
    lane = layout.lane(headers.get(envelope.QUEUE_HEADER))
    if envelope.REFUSAL_HEADER in headers:
        return "", ("RPUSH", lane.waiting, message.body)
    if headers.get("content-type") != JSON:
        raise InvalidJob("rqueue cannot take data that is not JSON")
    if not (class_name := headers.get(envelope.CLASS_HEADER) or layout.class_name):
        raise InvalidJob(
            f"rqueue cannot publish to {lane.name!r} without the Java class of its payloads:"
            " set className in rqueue.listeners"
        )
    due_at = now + message.delay_ms
    message_id, stored = envelope.seal(message, lane.name, class_name, due_at)
    if message.delay_ms:
        return message_id, ("ZADD", lane.delayed, due_at, stored)
    return message_id, ("RPUSH", lane.waiting, stored)
