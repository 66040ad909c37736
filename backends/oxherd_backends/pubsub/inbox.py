"""Pulling from one subscription. A streaming pull would hold more messages than were asked for."""

import asyncio
import contextlib
import math
from collections.abc import Sequence
from dataclasses import dataclass

from google.api_core.exceptions import DeadlineExceeded
from google.pubsub_v1.types import PullResponse

from oxherd_backends.brokers.broker import Inbox, Message, Queue, Received, store_dead_letter
from oxherd_backends.errors import BackendError, InvalidSettings
from oxherd_backends.pubsub.connection import ONCE, Link
from oxherd_backends.pubsub.sending import MOST_MESSAGES, send

RECEIVE_SECONDS = 4
SHORTEST_DEADLINE, LONGEST_DEADLINE = 10, 600
MOST_REMEMBERED = 10_000


def deadline_seconds(queue: Queue) -> int:
    if (seconds := math.ceil(queue.visibility_ms / 1000)) > LONGEST_DEADLINE:
        raise InvalidSettings(f"pubsub cannot give queue {queue.name} a visibilityTimeout of more than 10m")
    return max(SHORTEST_DEADLINE, seconds)


def dead_letter_queue(queue: Queue) -> str:
    return f"{queue.name}-dlq"


@dataclass(slots=True)
class Receipt:
    ack_id: str
    is_released: bool = False


class PubSubInbox(Inbox):
    def __init__(self, link: Link, queue: Queue, pull_seconds: int) -> None:
        """A pull may outlast a `receive`, because each that ends can strand messages until their deadline."""
        self.takes_copies = queue.is_ours
        self._link = link
        self._queue = queue
        self._pull_seconds = pull_seconds
        self._pull: asyncio.Task[list[Received]] | None = None
        # Pub/Sub counts deliveries only under a working dead-letter policy.
        self._deliveries_of_released: dict[str, int] = {}

    async def receive(self, limit: int) -> Sequence[Received]:
        pull = self._pull = self._pull or asyncio.create_task(self._pull_once(limit))
        await asyncio.wait([pull], timeout=RECEIVE_SECONDS)
        if not pull.done():
            return []
        self._pull = None
        received = [] if pull.cancelled() else pull.result()
        if not self._queue.is_ours:  # its own deadline may end before the first extension
            with contextlib.suppress(BackendError):
                await self.extend(received)
        return received

    async def _pull_once(self, limit: int) -> list[Received]:
        deadline_seconds(self._queue)  # refuses a timeout that extensions could not keep
        async with self._link.asking(self._queue.name) as session:
            try:
                answer = await session.subscriber.pull(
                    subscription=session.subscription(self._queue.name),
                    max_messages=min(limit, MOST_MESSAGES),
                    retry=None,
                    timeout=self._pull_seconds,
                )
            except DeadlineExceeded:
                if session.channel.get_state().name != "READY":
                    raise
                return []
        found = []
        for each in PullResponse.pb(answer).received_messages:
            native = each.message
            headers = {
                "content-type" if name.lower() == "content-type" else name: value
                for name, value in native.attributes.items()
            }
            message = Message(native.data, headers, native.message_id, native.ordering_key or None)
            deliveries = max(
                each.delivery_attempt, self._deliveries_of_released.pop(native.message_id, 0) + 1
            )
            found.append(
                Received(message, deliveries, native.publish_time.ToMilliseconds(), Receipt(each.ack_id))
            )
        return found

    async def ack(self, received: Received) -> None:
        async with self._link.asking(self._queue.name) as session:
            await session.subscriber.acknowledge(
                subscription=session.subscription(self._queue.name), ack_ids=[received.receipt.ack_id], **ONCE
            )

    async def release(self, received: Received, delay_ms: int = 0) -> None:
        received.receipt.is_released, remembered = True, self._deliveries_of_released
        remembered[received.message.id or ""] = received.deliveries
        if len(remembered) > MOST_REMEMBERED:
            del remembered[next(iter(remembered))]
        await self._set_deadline([received], min(LONGEST_DEADLINE, math.ceil(delay_ms / 1000)))

    async def dead_letter(self, received: Received, reason: str) -> None:
        if not self._queue.is_ours:  # Pub/Sub has no rejection, so the owner's policy must move it
            await self.release(received, self._queue.visibility_ms)
            return
        target = dead_letter_queue(self._queue)
        await store_dead_letter(lambda letter: send(self._link, target, [letter]), received, reason)
        await self.ack(received)

    async def extend(self, held: Sequence[Received]) -> None:
        for start in range(0, len(held), MOST_MESSAGES):
            if some := [each for each in held[start : start + MOST_MESSAGES] if not each.receipt.is_released]:
                await self._set_deadline(some, deadline_seconds(self._queue))

    async def _set_deadline(self, held: Sequence[Received], seconds: int) -> None:
        async with self._link.asking(self._queue.name) as session:
            await session.subscriber.modify_ack_deadline(
                subscription=session.subscription(self._queue.name),
                ack_ids=[each.receipt.ack_id for each in held],
                ack_deadline_seconds=seconds,
                **ONCE,
            )

    async def stop(self) -> None:
        if self._pull:
            self._pull.cancel()

    async def close(self) -> None:
        if pull := self._pull:
            self._pull = None
            pull.cancel()
            await asyncio.wait([pull])
            if not pull.cancelled() and not pull.exception() and (unread := pull.result()):
                await self._set_deadline(unread, 0)
