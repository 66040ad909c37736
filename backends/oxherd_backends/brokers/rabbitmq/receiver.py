"""Consuming one queue. A message is ours until its channel closes, so nothing is extended."""

import asyncio
import contextlib
import math
import time
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, cast

from aiormq import Channel
from aiormq.abc import AbstractChannel, DeliveredMessage

from oxherd_backends.brokers.engine.broker import Queue, Received, Receiver, Redelivery
from oxherd_backends.brokers.rabbitmq.consumer_timeout import ConsumerTimeout
from oxherd_backends.brokers.rabbitmq.fetching import Fetcher
from oxherd_backends.brokers.rabbitmq.letters import Letters
from oxherd_backends.brokers.rabbitmq.management import Management
from oxherd_backends.brokers.rabbitmq.properties import received_of
from oxherd_backends.brokers.rabbitmq.settings import CAPABILITIES
from oxherd_backends.connections.amqp.link import CLIENT_ERRORS, Link, reason_of
from oxherd_backends.contract.consuming import Failed
from oxherd_backends.contract.errors import JobLost
from oxherd_backends.helpers.buffer import Buffer
from oxherd_backends.helpers.durations import millis
from oxherd_backends.reliability.claims import Setback

WAIT_SECONDS, FILL_SECONDS, FETCH_SECONDS = 2, 2, 0.25
SETTINGS_SECONDS = 60
# A message is parked for less than the queue's consumer_timeout. While that is unknown, our own queues are
# taken to have the default of 30 minutes, and others the 5 minutes that RabbitMQ advises as the least.
_PARKING_SHARE, _OUR_TIMEOUT_SECONDS, _OTHERS_TIMEOUT_SECONDS = 0.8, 1800, 300
_RERUN_SHARE = 0.1
_LOST = "its channel closed, so RabbitMQ delivers it again"


class RabbitReceiver(Receiver):
    def __init__(
        self, link: Link, management: Management, letters: Letters, queue: Queue, prefetch: int
    ) -> None:
        self.redelivery = Redelivery.COPY if queue.is_provisioned else Redelivery.RELEASE
        self.longest_release_delay_ms, self.longest_copy_delay_ms = 0, millis(CAPABILITIES.longest_delay)
        self.longest_parking_seconds = _PARKING_SHARE * (
            _OUR_TIMEOUT_SECONDS if queue.is_provisioned else _OTHERS_TIMEOUT_SECONDS
        )
        self.rerun_within_seconds = _RERUN_SHARE * _OUR_TIMEOUT_SECONDS
        self._management = management
        self._letters = letters
        self._timeout = ConsumerTimeout()
        self._read_settings_at = 0.0
        self._link = link
        self._queue = queue
        self._prefetch = prefetch
        self._channel: AbstractChannel | None = None
        self._buffer = Buffer[Received]()
        self._unsettled: dict[int, Received] = {}  # by the channel's delivery tags
        self._consumer_tag: str | None = None
        self._to_ack: set[int] = set()
        self._acking: asyncio.Task[None] | None = None
        self._cancelling = asyncio.Lock()
        self._stopped = False
        self._fetcher = Fetcher(link, queue.name, self._channel_closed)

    async def receive(self, limit: int) -> Sequence[Received]:
        if not (self._stopped or self._is_subscribed()):
            await self._subscribe()
        if self._stopped:
            return await self._buffer.take(limit, 0)
        # The worker has room although the prefetch is used up, so it has parked some messages.
        if not self._buffer and len(self._unsettled) - len(self._to_ack) >= self._prefetch:
            fetched = await self._fetcher.fetch()
            return [self._timeout.vet(fetched)] if fetched else await self._buffer.take(limit, FETCH_SECONDS)
        return await self._buffer.take(limit, WAIT_SECONDS)

    def _is_subscribed(self) -> bool:
        """RabbitMQ cancels the consumers of a queue that is deleted."""
        channel = cast(Channel | None, self._channel)
        return bool(channel and not channel.is_closed and self._consumer_tag in channel.consumers)

    async def _subscribe(self) -> None:
        if self._consumer_tag:  # it was not we who ended it
            if self._channel and not self._channel.is_closed:
                self._lose(self._unsettled, "RabbitMQ cancelled the consumer: was its queue deleted?")
            await self._close_channel()
            self._consumer_tag = None
        async with self._link.asking(self._queue.name):
            if self._channel is None or self._channel.is_closed:
                self._buffer.take_all()  # they came back when their channel closed
                self._unsettled, self._to_ack = {}, set()
                self._channel = await (await self._link.connection()).channel(publisher_confirms=False)
                self._channel.closing.add_done_callback(partial(self._channel_closed, self._unsettled))
            await self._channel.basic_qos(prefetch_count=self._prefetch)
            answer = await self._channel.basic_consume(self._queue.name, self._delivered)
            self._consumer_tag = answer.consumer_tag

    def _channel_closed(self, unsettled: dict[int, Received], closing: asyncio.Future[Any]) -> None:
        error = None if closing.cancelled() else closing.exception()
        why = self._timeout.explain(reason_of(error) or "the connection was lost", unsettled.values())
        self._lose(unsettled, f"its channel to RabbitMQ closed: {why}")

    def _lose(self, unsettled: dict[int, Received], reason: str) -> None:
        if unsettled is self._unsettled:
            self._buffer.take_all()
        for received in list(unsettled.values()):
            self.on_lost(received, reason)

    async def _delivered(self, delivery: DeliveredMessage) -> None:
        received = self._timeout.vet(received_of(delivery))
        self._unsettled[cast(int, delivery.delivery_tag)] = received
        self._buffer.put(received)

    async def ack(self, received: Received) -> None:
        channel = received.receipt.channel
        if channel.is_closed:
            raise JobLost(_LOST)
        if channel is not self._channel:  # it was fetched in place of a parked one
            self._fetcher.fetched.pop(received.receipt.delivery_tag, None)
            try:
                await channel.basic_ack(received.receipt.delivery_tag, wait=False)
            except CLIENT_ERRORS:
                raise JobLost(_LOST) from None
            return
        self._to_ack.add(received.receipt.delivery_tag)
        if self._acking is None or self._acking.done():
            self._acking = asyncio.create_task(self._send_acks(received.receipt.channel))

    async def _send_acks(self, channel: AbstractChannel) -> None:
        """One frame acks all that came before the oldest job that is still running."""
        with contextlib.suppress(*CLIENT_ERRORS):  # the next receive notices
            while self._to_ack:
                await self._until_cancelled()
                tags, self._to_ack = self._to_ack, set()
                for tag in tags:
                    self._unsettled.pop(tag, None)
                oldest = min(self._unsettled, default=math.inf)
                if earlier := {tag for tag in tags if tag < oldest}:
                    await channel.basic_ack(max(earlier), multiple=True, wait=False)
                for tag in tags - earlier:
                    await channel.basic_ack(tag, wait=False)

    async def _reject(self, received: Received, requeue: bool) -> None:
        await self._until_cancelled()
        tag = received.receipt.delivery_tag
        unsettled = self._unsettled if received.receipt.channel is self._channel else self._fetcher.fetched
        # Use reject, since from RabbitMQ 4.3 a nack does not count as a delivery.
        try:
            await received.receipt.channel.basic_reject(tag, requeue=requeue, wait=False)
        except CLIENT_ERRORS:
            raise JobLost(_LOST) from None
        unsettled.pop(tag, None)  # only now may an ack of a later tag pass it

    async def release(self, received: Received, delay_ms: int = 0) -> None:
        await self._reject(received, requeue=True)

    async def extend(self, held: Sequence[Received]) -> Mapping[Received, Setback]:
        if time.monotonic() > self._read_settings_at:
            settings = await self._management.settings_of(self._queue.name) or {}
            if isinstance(timeout_ms := settings.get("consumer-timeout"), int):
                self._timeout.seconds = timeout_ms / 1000
                self._read_settings_at = time.monotonic() + SETTINGS_SECONDS
        if self._timeout.seconds is None:
            return {}
        self.longest_parking_seconds = _PARKING_SHARE * self._timeout.seconds
        self.rerun_within_seconds = _RERUN_SHARE * self._timeout.seconds
        return dict.fromkeys(self._timeout.overdue(held), Failed(self._timeout.reason, retry=False))

    async def dead_letter(self, received: Received, reason: str) -> None:
        if received.receipt.channel.is_closed:
            raise JobLost(_LOST)
        if await self._letters.publish(self._queue, received, reason):
            await self.ack(received)
        else:
            await self._reject(received, requeue=False)

    async def discard(self, received: Received, reason: str) -> None:
        await self._reject(received, requeue=False)

    async def set_capacity(self, jobs: int) -> None:
        """A consumer keeps the prefetch that it began with, so the next `receive` starts another."""
        await self._cancel()
        self._prefetch = jobs

    async def stop(self) -> None:
        try:
            await self._cancel()
        finally:
            self._stopped = True
            self._buffer.interrupt()

    async def _cancel(self) -> None:
        async with self._cancelling, self._link.asking(self._queue.name):
            if self._channel and self._consumer_tag and self._is_subscribed():
                await self._until_nothing_is_on_its_way(self._channel)
                await self._channel.basic_cancel(self._consumer_tag)
                self._consumer_tag = None

    async def flush(self) -> None:
        await self._fetcher.flush()
        if self._channel and not self._channel.is_closed:
            async with self._link.asking(self._queue.name):
                if self._acking:
                    await asyncio.wait([self._acking])
                await self._channel.basic_qos(prefetch_count=self._prefetch)  # any round trip would do

    async def _until_nothing_is_on_its_way(self, channel: AbstractChannel) -> None:
        """Wait for deliveries in transit. A quorum queue counts one that a cancel overtakes as delivered."""
        give_up_at = time.monotonic() + FILL_SECONDS
        while len(self._unsettled) < self._prefetch and time.monotonic() < give_up_at:
            if not (await channel.queue_declare(self._queue.name, passive=True)).message_count:
                return
            await asyncio.sleep(0.005)

    async def _until_cancelled(self) -> None:
        """Wait for a cancel in progress, since settling before it ends would trigger another delivery."""
        async with self._cancelling:
            pass

    def unread(self) -> Sequence[Received]:
        return self._buffer.take_all()

    async def close(self) -> None:
        try:
            await self._fetcher.close()
        finally:
            await self._close_channel()

    async def _close_channel(self) -> None:
        if self._channel and not self._channel.is_closed:
            async with self._link.asking(self._queue.name):
                if self._acking:
                    await asyncio.wait([self._acking])
                await self._channel.close()
        if self._acking:
            self._acking.cancel()
            self._acking = None
