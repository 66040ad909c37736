"""Pulling from one consumer. The library's `fetch` would hold messages back until its batch is full."""

import asyncio
import json
import time
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass

from nats.aio.client import Client
from nats.aio.msg import Msg
from nats.aio.subscription import Subscription

from oxherd_backends.brokers.broker import Inbox, Message, Received, store_dead_letter
from oxherd_backends.brokers.buffer import Buffer
from oxherd_backends.nats.connection import ANSWER_SECONDS, Link

PULL_SECONDS = 2


@dataclass(frozen=True)
class Place:
    queue: str
    stream: str
    consumer: str
    subject: str


class NatsInbox(Inbox):
    def __init__(
        self, link: Link, place: Place, send_dead_letter: Callable[[Message], Awaitable[object]] | None
    ) -> None:
        self.takes_copies = send_dead_letter is not None
        self._link = link
        self._place = place
        self._send_dead_letter = send_dead_letter
        self._buffer = Buffer()
        self._client: Client | None = None
        self._subscription: Subscription | None = None
        self._asked = 0
        self._asked_until = 0.0
        self._has_heard = False
        self._stopped = False

    async def receive(self, limit: int) -> Sequence[Received]:
        if time.monotonic() > self._asked_until:
            self._asked = 0
        if not self._stopped and (missing := limit - self._asked - len(self._buffer)) > 0:
            await self._pull(missing)
        return await self._buffer.take(limit, 0 if self._stopped else self._asked_until - time.monotonic())

    async def _pull(self, count: int) -> None:
        place = self._place
        if (
            not self._has_heard and not self._asked
        ):  # a pull from a consumer that is gone just goes unanswered
            await self._link.api(f"CONSUMER.INFO.{place.stream}.{place.consumer}", queue=place.queue)
        async with self._link.asking(place.queue) as client:
            if client is not self._client or self._subscription is None:
                self._subscription = await client.subscribe(
                    client.new_inbox(), cb=self._delivered, pending_bytes_limit=0
                )
                self._client = client
            request = json.dumps({"batch": count, "expires": PULL_SECONDS * 10**9}).encode()
            subject = f"$JS.API.CONSUMER.MSG.NEXT.{place.stream}.{place.consumer}"
            self._asked, self._asked_until = self._asked + count, time.monotonic() + PULL_SECONDS + 0.5
            self._has_heard = False
            await client.publish(subject, request, reply=self._subscription.subject)

    async def _delivered(self, delivery: Msg) -> None:
        native = delivery.headers or {}
        if not delivery.reply:  # a status: one of the pulls has ended
            if native.get("Status") == "408":
                self._has_heard = True
                self._asked = max(0, self._asked - int(native.get("Nats-Pending-Messages", self._asked)))
                self._buffer.interrupt()
            return
        self._has_heard, self._asked = True, max(0, self._asked - 1)
        # $JS.ACK.[domain.account.]stream.consumer.deliveries.sequence.its own.nanoseconds.pending[.token]
        tokens = delivery.reply.split(".")
        deliveries, sequence, _, sent_at = tokens[4:8] if len(tokens) == 9 else tokens[6:10]
        headers = {
            "content-type" if name.lower() == "content-type" else name: value
            for name, value in native.items()
            if not name.startswith("Nats-")
        }
        message = Message(delivery.data, headers, native.get("Nats-Msg-Id", sequence))
        self._buffer.put(Received(message, int(deliveries), int(sent_at) // 10**6, delivery.reply))

    async def _answer(self, received: Received, word: bytes) -> None:
        """Any connection can answer, so a job outlives a restart of the server."""
        if (client := self._client) and client.is_connected:
            await client.publish(received.receipt, word)
        else:
            async with self._link.asking() as client:
                await client.publish(received.receipt, word)

    async def ack(self, received: Received) -> None:
        await self._answer(received, b"+ACK")

    async def release(self, received: Received, delay_ms: int = 0) -> None:
        await self._answer(received, b'-NAK {"delay": %d}' % (delay_ms * 10**6) if delay_ms else b"-NAK")

    async def dead_letter(self, received: Received, reason: str) -> None:
        if self._send_dead_letter is None:
            await self._answer(received, b"+TERM")
            return
        await store_dead_letter(self._send_dead_letter, received, reason)
        await self.ack(received)

    async def extend(self, held: Sequence[Received]) -> None:
        for received in held:
            await self._answer(received, b"+WPI")

    async def stop(self) -> None:
        try:
            # With nobody listening, the server drops the open pulls.
            if self._subscription and self._client and self._client.is_connected:
                async with self._link.asking(), asyncio.timeout(ANSWER_SECONDS):
                    await self._subscription.drain()  # type: ignore[no-untyped-call]
        finally:
            self._stopped = True
            self._buffer.interrupt()

    def unread(self) -> Sequence[Received]:
        return self._buffer.take_all()

    async def close(self) -> None:
        if not self._stopped:
            await self.stop()
        for unread in self.unread():
            await self.release(unread)
        if self._client and self._client.is_connected:
            async with self._link.asking() as client:
                await client.flush(ANSWER_SECONDS)
