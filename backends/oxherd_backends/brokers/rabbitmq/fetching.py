"""Getting messages one by one, in place of those that are parked in the worker and fill its prefetch."""

import asyncio
from collections.abc import Callable
from typing import Any

from aiormq.abc import AbstractChannel

from oxherd_backends.brokers.engine.broker import Received
from oxherd_backends.brokers.rabbitmq.properties import received_of
from oxherd_backends.connections.amqp.link import Link
from oxherd_backends.contract.errors import BackendError, Unavailable


class Fetcher:
    def __init__(self, link: Link, queue: str, on_closed: Callable[..., None]) -> None:
        self.fetched: dict[int, Received] = {}  # and not settled, by delivery tag
        self._link = link
        self._queue = queue
        self._on_closed = on_closed
        self._channel: AbstractChannel | None = None
        self._can_fetch = True

    async def fetch(self) -> Received | None:
        """Get one message, on a separate channel: a single-active-consumer queue closes it on a get."""
        if not self._can_fetch:
            return None
        try:
            async with self._link.asking(self._queue):
                delivery = await (await self._open()).basic_get(self._queue)
        except Unavailable:
            raise
        except BackendError as error:
            self._can_fetch = "RESOURCE_LOCKED" not in str(error)
            return None
        if not delivery.delivery_tag:
            return None
        received = self.fetched[delivery.delivery_tag] = received_of(delivery)
        return received

    async def _open(self) -> AbstractChannel:
        if self._channel is None or self._channel.is_closed:
            self._channel = await (await self._link.connection()).channel(publisher_confirms=False)
            fetched = self.fetched = {}

            def closed(closing: asyncio.Future[Any]) -> None:
                self._on_closed(fetched, closing)

            self._channel.closing.add_done_callback(closed)
        return self._channel

    async def flush(self) -> None:
        if self._channel and not self._channel.is_closed:
            async with self._link.asking(self._queue):
                await self._channel.basic_qos()  # any round trip would do

    async def close(self) -> None:
        if self._channel and not self._channel.is_closed:
            async with self._link.asking(self._queue):
                await self._channel.close()
