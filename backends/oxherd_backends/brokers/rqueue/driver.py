"""Rqueue as a broker: on Redis, a list of waiting messages, and sorted sets of the running and delayed."""

import asyncio
from collections.abc import Mapping, Sequence

from oxherd_backends.brokers.engine import redis_notes
from oxherd_backends.brokers.engine.broker import Broker, Message, Queue, Reader, Receiver
from oxherd_backends.brokers.rqueue import envelope
from oxherd_backends.brokers.rqueue.layout import Layout, layout_of
from oxherd_backends.brokers.rqueue.receiver import DeadLetterReader, RqueueReceiver
from oxherd_backends.brokers.rqueue.scripts import COUNT
from oxherd_backends.brokers.rqueue.settings import RqueueSettings
from oxherd_backends.connections.redis import health
from oxherd_backends.connections.redis.keyspace import Keyspace
from oxherd_backends.connections.redis.rights import GuardedKeyspace
from oxherd_backends.connections.redis.router import Router
from oxherd_backends.connections.redis.wire import Part
from oxherd_backends.contract.consuming import JSON
from oxherd_backends.contract.counts import QueueCounts, ServerInfo
from oxherd_backends.contract.errors import InvalidJob, QueueConflict, QueueDenied, Unsupported
from oxherd_backends.contract.settings import ServerSettings
from oxherd_backends.helpers.clock import now_ms

PROVEN_VERSION = 3
DELETE_STEP = 100


class Rqueue(Broker):
    def __init__(self, settings: ServerSettings, options: RqueueSettings) -> None:
        self._router = Router(settings)
        self._options = options
        self._denied_untagged: set[str] = set()

    def _place(self, queue: Queue) -> tuple[GuardedKeyspace, Layout]:
        layout = layout_of(queue.name, self._options)
        redis = GuardedKeyspace(self._router, self._options.prefix, queue.name)
        redis.patterns = layout.patterns
        return redis, layout

    async def describe(self) -> ServerInfo:
        return await health.describe(self._router, 0)

    async def delete(self, queue: Queue) -> bool:
        redis, layout = self._place(queue)
        await redis.command("UNLINK", *layout.keys, *([] if layout.is_sub_queue else [layout.claims]))
        if layout.dead_letters == f"{queue.name}_dlq":
            # Remove them one by one, since other listeners may use the same dead-letter list.
            own = DeadLetterReader(redis, layout)
            while letters := await own.receive(DELETE_STEP):
                await asyncio.gather(*map(own.ack, letters))
        return True

    async def notes(self, queue: Queue) -> dict[str, str]:
        redis, layout = self._place(queue)
        return await redis_notes.read(redis, layout.claims, queue.name)

    async def write_notes(self, queue: Queue, changes: Mapping[str, str | None]) -> None:
        redis, layout = self._place(queue)
        await redis_notes.write(redis, layout.claims, queue.name, changes)

    async def count(self, queue: Queue) -> QueueCounts:
        redis, layout = self._place(queue)
        counts = await _count(redis, layout)
        if self._options.cluster_mode is None and _is_empty(counts):
            await self._check_cluster_mode(redis)
        return counts

    async def _check_cluster_mode(self, redis: GuardedKeyspace) -> None:
        """Raise if the messages are under the other cluster mode's keys, where no Worker would see them."""
        if redis.queue in self._denied_untagged:
            return
        untagged = layout_of(redis.queue, self._options.model_copy(update={"cluster_mode": False}))
        try:
            counts = await _count(redis, untagged)
        except QueueDenied:
            self._denied_untagged.add(redis.queue)
            return
        if not _is_empty(counts):
            raise QueueConflict(
                f"{redis.queue!r} has messages only under the keys of rqueue.cluster.mode=false:"
                " set rqueue.clusterMode to what the applications have"
            )

    async def send(self, queue: Queue, messages: Sequence[Message]) -> list[str]:
        if self._options.version != PROVEN_VERSION:
            raise Unsupported(
                f"rqueue cannot publish to Rqueue {self._options.version}, whose acknowledgement of Oxherd's"
                f" messages is untested: if the listeners run Rqueue {PROVEN_VERSION}, set rqueue.version"
            )
        (redis, layout), now = self._place(queue), now_ms()
        prepared = [_id_and_command(layout, message, now) for message in messages]
        await self._router.route(redis.slot)  # once connected, commands leave in order
        with health.publishing():
            await asyncio.gather(*(redis.command(*command) for _, command in prepared))
        return [message_id for message_id, _ in prepared]

    def receiver(self, queue: Queue, prefetch: int) -> Receiver:
        return RqueueReceiver(*self._place(queue), queue.visibility_ms)

    def dead_letters(self, queue: Queue, prefetch: int) -> Reader:
        return DeadLetterReader(*self._place(queue))

    async def close(self) -> None:
        await self._router.close()


async def _count(redis: Keyspace, layout: Layout) -> QueueCounts:
    *counts, dead, next_due_at = await redis.run(COUNT, [*layout.keys, layout.dead_letters], now_ms())
    waiting, active, delayed, due = counts
    return QueueCounts(waiting, active, delayed, due, dead_lettered=dead, next_due_at=next_due_at)


def _is_empty(counts: QueueCounts) -> bool:
    return not (counts.waiting or counts.active or counts.delayed)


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
