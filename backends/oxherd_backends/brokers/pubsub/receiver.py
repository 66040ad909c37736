"""Pulling from one subscription. A streaming pull would hold more messages than were asked for."""

import asyncio
import contextlib
import logging
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from google.api_core.exceptions import DeadlineExceeded
from google.pubsub_v1.types import PullResponse

from oxherd_backends.brokers.engine.broker import (
    REASON_HEADER,
    Message,
    Queue,
    Received,
    Receiver,
    Redelivery,
    Terms,
    header_name,
    store_dead_letter,
)
from oxherd_backends.brokers.engine.history import due_at_in
from oxherd_backends.brokers.pubsub.connection import ONCE, Link
from oxherd_backends.brokers.pubsub.labels import is_marked
from oxherd_backends.brokers.pubsub.sending import MOST_MESSAGES, send
from oxherd_backends.contract.errors import BackendError, InvalidSettings
from oxherd_backends.helpers.batches import batches
from oxherd_backends.helpers.clock import now_ms

log = logging.getLogger(__name__)

RECEIVE_SECONDS = 4
SHORTEST_DEADLINE, LONGEST_DEADLINE = 10, 600
MOST_REMEMBERED, MOST_SKIPPED = 10_000, 1000
READING_MS = 120_000
CONSUME = "pubsub.subscriptions.consume"
SOURCE_ATTRIBUTE = "CloudPubSubDeadLetterSourceSubscription"


def deadline_seconds(queue: Queue) -> int:
    if (seconds := math.ceil(queue.visibility_ms / 1000)) > LONGEST_DEADLINE:
        raise InvalidSettings(f"pubsub cannot give queue {queue.name} a visibilityTimeout of more than 10m")
    return max(SHORTEST_DEADLINE, seconds)


def dead_letter_queue(queue: Queue) -> str:
    return f"{queue.name}-dlq"


@dataclass(slots=True)
class Receipt:
    ack_id: str
    deliveries: int
    is_released: bool = False


class PubSubReceiver(Receiver):
    def __init__(self, link: Link, queue: Queue, pull_seconds: int, *, owns_topic: bool = False) -> None:
        """A pull may outlast a `receive`, because ending a pull can hide messages until their deadline."""
        self.redelivery = Redelivery.COPY if queue.is_provisioned and owns_topic else Redelivery.RELEASE
        self.longest_release_delay_ms = LONGEST_DEADLINE * 1000
        # A second less: the deadline starts before the message arrives, and a late extension gives no error.
        self.silent_expiry_seconds = max(SHORTEST_DEADLINE, math.ceil(queue.visibility_ms / 1000)) - 1
        if queue.is_provisioned and "visibility_timeout" not in queue.explicit_rules:
            self.lease_seconds = SHORTEST_DEADLINE  # until the subscription's own deadline is known
        self._link = link
        self._queue = queue
        self._pull_seconds = pull_seconds
        self._pull: asyncio.Task[list[Received]] | None = None
        self._unread: list[Received] = []
        # Pub/Sub counts deliveries only under a working dead-letter policy.
        self._deliveries_of_released: dict[str, int] = {}

    async def receive(self, limit: int) -> Sequence[Received]:
        pull = self._pull = self._pull or asyncio.create_task(self._pull_once(limit))
        await asyncio.wait([pull], timeout=RECEIVE_SECONDS)
        if not pull.done():
            return []
        self._pull = None
        received = [] if pull.cancelled() else pull.result()
        if not self._queue.is_provisioned:  # its own deadline may end before the first extension
            with contextlib.suppress(BackendError):
                await self.extend(received)
        return received

    async def owners_terms(self) -> Terms | None:
        found = await self._link.subscription(self._queue.name)
        self.lease_seconds = max(SHORTEST_DEADLINE, found.ack_deadline_seconds)
        if is_marked(found):
            return None
        policy = found.dead_letter_policy
        if not policy.dead_letter_topic.startswith("projects/"):  # it has none, or that topic was deleted
            return Terms()
        return Terms(policy.max_delivery_attempts, policy.dead_letter_topic)

    async def _pull_once(self, limit: int) -> list[Received]:
        deadline_seconds(self._queue)  # refuses a timeout that extensions could not keep
        async with self._link.asking(self._queue.name, CONSUME) as session:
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
            headers = {header_name(name): value for name, value in native.attributes.items()}
            message = Message(native.data, headers, native.message_id, native.ordering_key or None)
            if "content-type" in headers and "content-type" not in native.attributes:
                message.properties = next(
                    name for name in native.attributes if name.lower() == "content-type"
                )
            deliveries = max(
                each.delivery_attempt, self._deliveries_of_released.pop(native.message_id, 0) + 1
            )
            sent_at, receipt = native.publish_time.ToMilliseconds(), Receipt(each.ack_id, deliveries)
            if self._is_early(message):  # the worker puts off only a first delivery
                deliveries = 1
            found.append(Received(message, deliveries, sent_at, receipt, native.message_id))
        return found

    def _is_early(self, message: Message) -> bool:
        return self.redelivery is Redelivery.COPY and due_at_in(message.headers) > now_ms()

    async def ack(self, received: Received) -> None:
        async with self._link.asking(self._queue.name, CONSUME) as session:
            await session.subscriber.acknowledge(
                subscription=session.subscription(self._queue.name), ack_ids=[received.receipt.ack_id], **ONCE
            )

    async def release(self, received: Received, delay_ms: int = 0) -> None:
        if (
            self._is_early(received.message)
            and received.receipt.deliveries > 1
            and await self._renew(received)
        ):
            return
        received.receipt.is_released, remembered = True, self._deliveries_of_released
        remembered[received.message.id or ""] = received.receipt.deliveries
        if len(remembered) > MOST_REMEMBERED:
            del remembered[next(iter(remembered))]
        await self._set_deadline([received], min(LONGEST_DEADLINE, math.ceil(delay_ms / 1000)))

    async def _renew(self, received: Received) -> bool:
        """Replace a copy that must wait again, before its deliveries reach the policy's limit."""
        try:
            await send(self._link, self._queue.name, [received.message])
        except BackendError as error:
            log.warning("cannot renew waiting message %s, so this delivery counts: %s", received.key, error)
            return False
        await self.ack(received)
        return True

    async def dead_letter(self, received: Received, reason: str) -> None:
        if not self._queue.is_provisioned:  # Pub/Sub has no rejection, so the owner's policy must move it
            await self.release(received, self._queue.visibility_ms)
            return
        target = (self._queue.owners_terms or Terms()).dead_letters or dead_letter_queue(self._queue)
        await store_dead_letter(lambda letter: send(self._link, target, [letter]), received, reason)
        await self.ack(received)

    async def extend(self, held: Sequence[Received]) -> Mapping[Received, BackendError]:
        for some in batches(held, MOST_MESSAGES):
            if kept := [each for each in some if not each.receipt.is_released]:
                await self._set_deadline(kept, deadline_seconds(self._queue))
        return {}

    async def set_capacity(self, jobs: int) -> None:
        """Wait for the open pull to end, since a cancelled pull can still take messages."""
        while self._pull:
            self._unread += await self.receive(jobs)

    def unread(self) -> Sequence[Received]:
        unread, self._unread = self._unread, []
        return unread

    async def _set_deadline(self, held: Sequence[Received], seconds: int) -> None:
        async with self._link.asking(self._queue.name, CONSUME) as session:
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


class DeadLetterReader(PubSubReceiver):
    """It skips the letters that Pub/Sub moved here from other subscriptions."""

    def __init__(self, link: Link, source: Queue) -> None:
        # Treat the subscription as someone else's, so that each message is extended when it is received.
        letters = replace(
            source, name=dead_letter_queue(source), visibility_ms=READING_MS, is_provisioned=False
        )
        # A pull ends within one `receive`, so that it cannot take back the messages that a listing releases.
        super().__init__(link, letters, RECEIVE_SECONDS - 1)
        self._source = source.name
        self._skipped: list[Received] = []

    async def receive(self, limit: int) -> Sequence[Received]:
        while len(self._skipped) < MOST_SKIPPED and (found := await super().receive(limit)):
            self._skipped += [each for each in found if not self._is_ours(each.message)]
            if ours := [each for each in found if self._is_ours(each.message)]:
                return ours
        return []

    def _is_ours(self, letter: Message) -> bool:
        # A dead letter with a reason was written by our worker. Its source attribute may be left from an
        # earlier queue.
        source = letter.headers.get(SOURCE_ATTRIBUTE, self._source)
        return REASON_HEADER in letter.headers or source.rpartition("/")[2] == self._source

    async def close(self) -> None:
        await super().close()
        await asyncio.gather(*map(self.release, self._skipped), return_exceptions=True)
