"""The pulls that a worker has open, and so how many messages may still come.

A leader that dies forgets its pulls without notice, and a message does not say which pull it answers. So
pulls alternate between two reply inboxes. Each is left unused for longer than a pull lasts, and any messages
that it still expects are then written off.
"""

import asyncio
import functools
import json
import re
import time
from collections.abc import Callable
from dataclasses import dataclass

from nats.aio.msg import Msg
from nats.aio.subscription import Subscription

from oxherd_backends.brokers.nats.connection import ANSWER_SECONDS, Link
from oxherd_backends.brokers.nats.patches import NatsClient, block_of

PULL_SECONDS, GRACE_SECONDS, TURN_SECONDS = 2, 0.5, 3
_UNDELIVERED = re.compile(rb"Nats-Pending-Messages: *(\d+)")


@dataclass(slots=True)
class _Turn:
    subscription: Subscription | None = None
    awaited: int = 0
    until: float = 0.0


class Pulls:
    def __init__(self, link: Link, subject: str, on_message: Callable[[Msg], None]) -> None:
        """`on_message` gets the deliveries, and the statuses with which the server ends a pull."""
        self.subject = subject
        self.client: NatsClient | None = None
        self._link = link
        self._on_message = on_message
        self._round_robin = _Turn(), _Turn()
        self._most_messages: int | None = None
        self._nanoseconds = PULL_SECONDS * 10**9

    def keep_within(self, max_batch: int | None, max_expires: int | None) -> None:
        self._most_messages = max_batch
        self._nanoseconds = min(PULL_SECONDS * 10**9, max_expires or PULL_SECONDS * 10**9)

    @property
    def awaited(self) -> int:
        now, (one, other) = time.monotonic(), self._round_robin
        return (one.awaited if now < one.until else 0) + (other.awaited if now < other.until else 0)

    @property
    def seconds_left(self) -> float:
        return max(turn.until for turn in self._round_robin) - time.monotonic()

    async def ask(self, count: int) -> None:
        async with self._link.asking() as client:
            if client is not self.client:
                self.client, self._round_robin = client, (_Turn(), _Turn())
            turn = self._round_robin[int(time.monotonic() / TURN_SECONDS) % 2]
            if turn.subscription is None:
                turn.subscription = await client.subscribe(
                    f"{client.new_inbox()}.*", cb=functools.partial(self._heard, turn), pending_bytes_limit=0
                )
            now, count = time.monotonic(), min(count, self._most_messages or count)
            turn.awaited = count + (turn.awaited if now < turn.until else 0)
            turn.until = now + self._nanoseconds / 10**9 + GRACE_SECONDS
            request = json.dumps({"batch": count, "expires": self._nanoseconds}).encode()
            # A refusal does not say how many messages were requested, so the count goes in the reply subject.
            reply = turn.subscription.subject.replace("*", str(count))
            await client.publish(self.subject, request, reply=reply)

    async def _heard(self, turn: _Turn, message: Msg) -> None:
        if message.reply:
            count = 1
        else:
            left = _UNDELIVERED.search(block_of(message))
            count = int(left[1] if left else message.subject.rpartition(".")[2])
        turn.awaited = max(0, turn.awaited - count)
        self._on_message(message)

    def forget(self) -> None:
        for turn in self._round_robin:
            turn.awaited = 0

    async def end(self) -> None:
        """Unsubscribe from the inboxes, which makes the server drop the open pulls."""
        turns, self._round_robin = self._round_robin, (_Turn(), _Turn())
        if self.client and self.client.is_connected:
            async with self._link.asking(), asyncio.timeout(ANSWER_SECONDS):
                for turn in turns:
                    if turn.subscription:
                        await turn.subscription.drain()  # type: ignore[no-untyped-call]
