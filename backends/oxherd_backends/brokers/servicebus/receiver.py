"""Receiving under peek-lock. A lock belongs to the connection that took it, and dies with it."""

import asyncio
import contextlib
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence

from azure.servicebus import ServiceBusReceivedMessage, ServiceBusSubQueue
from azure.servicebus.aio import ServiceBusReceiver

from oxherd_backends.brokers.engine.broker import Queue, Received, Receiver, Redelivery, Terms, short_reason
from oxherd_backends.brokers.servicebus.link import Link
from oxherd_backends.brokers.servicebus.management import SHORTEST_LOCK, Management
from oxherd_backends.brokers.servicebus.messages import incoming
from oxherd_backends.brokers.servicebus.namespace import Namespace
from oxherd_backends.brokers.servicebus.patches import Connection
from oxherd_backends.brokers.servicebus.settings import CAPABILITIES
from oxherd_backends.contract.errors import BackendError, JobLost, Unreachable
from oxherd_backends.helpers.durations import millis

RECEIVE_SECONDS = 2
READ_SECONDS = 0.05
"""While it opens and closes a connection, the SDK looks at the clock only between reads."""
SURELY_SHORTER = 0.75
"""A lock that seems only a little shorter may just have been on its way for a while."""
_DISCONNECTED = "its lock ended with the connection to Service Bus"


class PeekLockReceiver(Receiver):
    longest_release_delay_ms, longest_copy_delay_ms = 0, millis(CAPABILITIES.longest_delay)

    def __init__(self, namespace: Namespace, queue: Queue, sub_queue: ServiceBusSubQueue | None) -> None:
        # A subscription cannot republish, since the copy would reach the topic's other subscriptions too.
        if queue.is_provisioned and "/" not in queue.name:
            self.redelivery = Redelivery.COPY
        self.lease_seconds = queue.visibility_ms / 1000
        self._capacity = 0
        self._namespace = namespace
        self._queue = queue
        self._sub_queue = sub_queue
        self._link = Link(namespace, queue.name, "Listen", self._receiver)
        self._unsettled: dict[Received, Connection] = {}
        self._stopped = False

    def _receiver(self) -> ServiceBusReceiver:
        client, (name, _, subscription) = self._namespace.client(), self._queue.name.partition("/")
        if subscription:
            return client.get_subscription_receiver(
                name, subscription, sub_queue=self._sub_queue, socket_timeout=READ_SECONDS
            )
        return client.get_queue_receiver(name, sub_queue=self._sub_queue, socket_timeout=READ_SECONDS)

    async def receive(self, limit: int) -> Sequence[Received]:
        self._capacity = max(self._capacity, limit)
        connection = await self._link.connect()
        connection.on_end = self._lose_all
        deadline = time.monotonic() + RECEIVE_SECONDS
        try:
            while not self._stopped and time.monotonic() < deadline:
                if received := [incoming(each) for each in await connection.take(limit)]:
                    self._unsettled |= dict.fromkeys(received, connection)
                    self._learn_lock_duration(received[0].receipt)
                    return received
                await connection.transition_event()
        except Unreachable:  # the service drops idle connections, so only a failure to connect is an outage
            await asyncio.sleep(READ_SECONDS)
        return []

    def _learn_lock_duration(self, message: ServiceBusReceivedMessage) -> None:
        """A queue's own lock may be shorter than `visibilityTimeout`. Reading that needs no right."""
        if message.locked_until_utc:
            seconds = max(SHORTEST_LOCK.total_seconds(), message.locked_until_utc.timestamp() - time.time())
            if seconds < self.lease_seconds * SURELY_SHORTER:
                self.lease_seconds = seconds

    async def owners_terms(self) -> Terms | None:
        return await Management(self._namespace).owners_terms(self._queue)

    def _lose_all(self, error: BackendError) -> None:
        lost, self._unsettled = self._unsettled, {}
        for received in lost:
            self.on_lost(received, f"{_DISCONNECTED}: {error}")

    async def _with_lock(
        self, received: Received, step: Callable[[ServiceBusReceiver], Awaitable[object]]
    ) -> None:
        if not (connection := self._unsettled.get(received)):
            raise JobLost(_DISCONNECTED)
        try:
            await self._link.run(connection, lambda: step(connection.handler))
        except BackendError as error:
            if connection.ended:
                raise JobLost(f"{_DISCONNECTED}: {error}") from None
            if isinstance(error, JobLost):
                self._unsettled.pop(received, None)
            raise

    async def _settle(
        self, received: Received, step: Callable[[ServiceBusReceiver], Awaitable[None]]
    ) -> None:
        await self._with_lock(received, step)
        self._unsettled.pop(received, None)

    async def ack(self, received: Received) -> None:
        await self._settle(received, lambda receiver: receiver.complete_message(received.receipt))

    async def release(self, received: Received, delay_ms: int = 0) -> None:
        await self._settle(received, lambda receiver: receiver.abandon_message(received.receipt))

    async def dead_letter(self, received: Received, reason: str) -> None:
        description = short_reason(reason)
        await self._settle(
            received,
            lambda receiver: receiver.dead_letter_message(received.receipt, "JobFailed", description),
        )

    async def extend(self, held: Sequence[Received]) -> Mapping[Received, BackendError]:
        errors = await asyncio.gather(*map(self._renew, held))
        return {received: error for received, error in zip(held, errors, strict=True) if error}

    async def _renew(self, received: Received) -> BackendError | None:
        try:
            await self._with_lock(received, lambda receiver: receiver.renew_message_lock(received.receipt))
        except BackendError as error:
            return error
        return None

    async def set_capacity(self, jobs: int) -> None:
        if jobs < self._capacity:
            await self._withdraw_credit()
        self._capacity = jobs

    async def _withdraw_credit(self) -> None:
        if (connection := self._link.connection) and not connection.ended:
            await self._link.run(connection, connection.withdraw_credit)

    async def stop(self) -> None:
        self._stopped = True
        if self._link.connection:
            self._link.connection.stir()
        await self._withdraw_credit()

    async def close(self) -> None:
        with contextlib.suppress(BackendError):
            await self.stop()
        await self._link.close()
