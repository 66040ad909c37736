"""Consuming one queue. A message is ours until its channel closes, so nothing needs extending."""

import asyncio
import contextlib
import hashlib
import math
import time
from collections.abc import Sequence
from dataclasses import replace
from typing import cast

from aiormq import Channel
from aiormq.abc import AbstractChannel, DeliveredMessage

from oxherd_backends.brokers.broker import Broker, Inbox, Message, Queue, Received, as_dead_letter
from oxherd_backends.brokers.buffer import Buffer
from oxherd_backends.errors import BackendError, JobLost, Unavailable
from oxherd_backends.rabbitmq.connection import CLIENT_ERRORS, Link

WAIT_SECONDS, FILL_SECONDS = 2, 2
_TAG = "oxherd"
_LOST = "its channel closed, so RabbitMQ delivers it again"


class RabbitInbox(Inbox):
    def __init__(self, broker: Broker, link: Link, queue: Queue, prefetch: int) -> None:
        self.takes_copies = queue.is_ours
        self._broker = broker
        self._link = link
        self._queue = queue
        self._prefetch = prefetch
        self._channel: AbstractChannel | None = None
        self._buffer = Buffer()
        self._unsettled: set[int] = set()  # the channel's delivery tags
        self._to_ack: set[int] = set()
        self._acking: asyncio.Task[None] | None = None
        self._cancelling = asyncio.Lock()
        self._stopped = False

    async def receive(self, limit: int) -> Sequence[Received]:
        channel = self._channel
        # RabbitMQ cancels the consumers of a queue that is deleted.
        if not self._stopped and (
            channel is None or channel.is_closed or _TAG not in cast(Channel, channel).consumers
        ):
            await self._subscribe()
        return await self._buffer.take(limit, 0 if self._stopped else WAIT_SECONDS)

    async def _subscribe(self) -> None:
        await self.close()
        self._buffer.take_all()  # they came back when their channel closed
        self._unsettled, self._to_ack = set(), set()
        async with self._link.asking(self._queue.name):
            self._channel = await (await self._link.connection()).channel(publisher_confirms=False)
            await self._channel.basic_qos(prefetch_count=self._prefetch)
            await self._channel.basic_consume(self._queue.name, self._delivered, consumer_tag=_TAG)

    async def _delivered(self, delivery: DeliveredMessage) -> None:
        properties, native = delivery.header.properties, delivery.header.properties.headers or {}
        headers = {
            name: value.decode(errors="replace") if isinstance(value, bytes | bytearray) else str(value)
            for name, value in native.items()
            if not name.startswith(
                ("x-death", "x-first-death", "x-last-death", "x-delivery-count", "x-acquired-count")
            )
        }
        if properties.content_type:
            headers["content-type"] = properties.content_type
        # A classic queue says only whether there was an earlier delivery.
        earlier = native.get("x-delivery-count", int(bool(delivery.redelivered)))
        message_id = properties.message_id or hashlib.sha256(delivery.body).hexdigest()[:32]
        sent_at = int(properties.timestamp.timestamp() * 1000) if properties.timestamp else None
        deliveries = 1 + (earlier if isinstance(earlier, int) else 0)
        self._unsettled.add(cast(int, delivery.delivery_tag))
        self._buffer.put(Received(Message(delivery.body, headers, message_id), deliveries, sent_at, delivery))

    async def ack(self, received: Received) -> None:
        channel = received.receipt.channel
        if channel.is_closed:
            raise JobLost(_LOST)
        self._to_ack.add(received.receipt.delivery_tag)
        if self._acking is None or self._acking.done():
            self._acking = asyncio.create_task(self._send_acks(channel))

    async def _send_acks(self, channel: AbstractChannel) -> None:
        """One frame acks all that came before the oldest job that is still running."""
        with contextlib.suppress(*CLIENT_ERRORS):  # the next receive notices
            while self._to_ack:
                await self._until_cancelled()
                tags, self._to_ack = self._to_ack, set()
                self._unsettled -= tags
                oldest = min(self._unsettled, default=math.inf)
                if earlier := {tag for tag in tags if tag < oldest}:
                    await channel.basic_ack(max(earlier), multiple=True, wait=False)
                for tag in tags - earlier:
                    await channel.basic_ack(tag, wait=False)

    async def _reject(self, received: Received, requeue: bool) -> None:
        await self._until_cancelled()
        tag, unsettled = received.receipt.delivery_tag, self._unsettled
        # Not a nack, which from RabbitMQ 4.3 does not count as a delivery.
        try:
            await received.receipt.channel.basic_reject(tag, requeue=requeue, wait=False)
        except CLIENT_ERRORS:
            raise JobLost(_LOST) from None
        unsettled.discard(tag)  # only now may an ack of a later tag pass it

    async def release(self, received: Received, delay_ms: int = 0) -> None:
        await asyncio.sleep(min(delay_ms / 1000, 60))  # on someone else's queue, only holding it can delay it
        await self._reject(received, requeue=True)

    async def dead_letter(self, received: Received, reason: str) -> None:
        if not self._queue.is_ours:
            await self._reject(received, requeue=False)
            return
        if received.receipt.channel.is_closed:
            raise JobLost(_LOST)
        # A rejection would get there too, but without the reason.
        letter = replace(as_dead_letter(received, reason), id=received.message.id)
        try:
            await self._broker.send(replace(self._queue, name=f"{self._queue.name}.dlq"), [letter])
        except Unavailable:
            raise
        except BackendError:  # left unsettled, it would keep its place in the prefetch for good
            await self._reject(received, requeue=False)
        else:
            await self.ack(received)

    async def stop(self) -> None:
        try:
            if self._channel and not self._channel.is_closed:
                async with self._cancelling, self._link.asking():
                    await self._until_nothing_is_on_its_way(self._channel)
                    await self._channel.basic_cancel(_TAG)
        finally:
            self._stopped = True
            self._buffer.interrupt()

    async def _until_nothing_is_on_its_way(self, channel: AbstractChannel) -> None:
        """A quorum queue counts a delivery that a cancel overtakes, although it never arrives."""
        give_up_at = time.monotonic() + FILL_SECONDS
        while len(self._unsettled) < self._prefetch and time.monotonic() < give_up_at:
            if not (await channel.queue_declare(self._queue.name, passive=True)).message_count:
                return
            await asyncio.sleep(0.005)

    async def _until_cancelled(self) -> None:
        """Settling would make room for another delivery."""
        async with self._cancelling:
            pass

    def unread(self) -> Sequence[Received]:
        return self._buffer.take_all()

    async def close(self) -> None:
        if self._channel and not self._channel.is_closed:
            async with self._link.asking():
                if self._acking:
                    await asyncio.wait([self._acking])
                await self._channel.close()
        if self._acking:
            self._acking.cancel()
            self._acking = None
