"""Receiving under peek-lock. Settling shares the receiver, so a receive waits in short turns."""

import asyncio
import contextlib
import time
from collections.abc import Awaitable, Callable, Sequence

from azure.servicebus import ServiceBusSubQueue
from azure.servicebus.aio import ServiceBusReceiver

from oxherd_backends.brokers.broker import REASON_HEADER, Inbox, Queue, Received, as_dead_letter
from oxherd_backends.errors import BackendError, JobLost
from oxherd_backends.servicebus.link import Link
from oxherd_backends.servicebus.messages import incoming
from oxherd_backends.servicebus.namespace import Namespace

RECEIVE_SECONDS = 2
IDLE_TURN_SECONDS, BUSY_TURN_SECONDS = 0.5, 0.1
READ_SECONDS = 0.05
"""The SDK looks at the clock only between reads."""


class ServiceBusInbox(Inbox):
    def __init__(self, namespace: Namespace, queue: Queue, sub_queue: ServiceBusSubQueue | None) -> None:
        # What is sent to a topic reaches its other subscriptions too.
        self.takes_copies = queue.is_ours and "/" not in queue.name
        self._namespace = namespace
        self._queue = queue
        self._sub_queue = sub_queue
        self._link: Link[ServiceBusReceiver] = Link(queue.name, self._receiver)
        self._unsettled: set[Received] = set()
        self._late_releases: set[asyncio.Task[None]] = set()
        self._stopped = False

    def _receiver(self) -> ServiceBusReceiver:
        client, (name, _, subscription) = self._namespace.client(), self._queue.name.partition("/")
        if subscription:
            return client.get_subscription_receiver(
                name, subscription, sub_queue=self._sub_queue, socket_timeout=READ_SECONDS
            )
        return client.get_queue_receiver(name, sub_queue=self._sub_queue, socket_timeout=READ_SECONDS)

    async def receive(self, limit: int) -> Sequence[Received]:
        async def take_turn(receiver: ServiceBusReceiver) -> list[Received]:
            seconds = BUSY_TURN_SECONDS if self._unsettled else IDLE_TURN_SECONDS
            return [incoming(each) for each in await receiver.receive_messages(limit, seconds)]

        found: list[Received] = []
        deadline = time.monotonic() + RECEIVE_SECONDS
        while not (found or self._stopped) and time.monotonic() < deadline:
            found = await self._link.run(take_turn)
        self._unsettled.update(found)
        return found

    async def _settle(
        self, received: Received, step: Callable[[ServiceBusReceiver], Awaitable[None]]
    ) -> None:
        """A receiver that replaced a broken one settles by lock token, so a job outlives its connection."""
        try:
            await self._link.run(step)
        finally:
            self._unsettled.discard(received)

    async def ack(self, received: Received) -> None:
        await self._settle(received, lambda receiver: receiver.complete_message(received.receipt))

    async def release(self, received: Received, delay_ms: int = 0) -> None:
        if not delay_ms:
            await self._settle(received, lambda receiver: receiver.abandon_message(received.receipt))
            return
        task = asyncio.create_task(self._release_later(received, delay_ms))
        self._late_releases.add(task)
        task.add_done_callback(self._late_releases.discard)

    async def _release_later(self, received: Received, delay_ms: int) -> None:
        """Service Bus has no delayed abandon. If the lock runs out first, that is the release."""
        await asyncio.sleep(min(delay_ms, self._queue.visibility_ms) / 1000)
        with contextlib.suppress(BackendError):
            await self.release(received)

    async def dead_letter(self, received: Received, reason: str) -> None:
        description = as_dead_letter(received, reason).headers[REASON_HEADER]
        await self._settle(
            received,
            lambda receiver: receiver.dead_letter_message(received.receipt, "JobFailed", description),
        )

    async def extend(self, held: Sequence[Received]) -> None:
        await asyncio.gather(*map(self._renew, held))

    async def _renew(self, received: Received) -> None:
        # It may have been settled meanwhile. If it was lost, settling it will say so.
        with contextlib.suppress(JobLost):
            await self._link.run(lambda receiver: receiver.renew_message_lock(received.receipt))

    async def stop(self) -> None:
        self._stopped = True

    async def close(self) -> None:
        self._stopped = True
        for task in self._late_releases:
            task.cancel()
        await self._link.close()
