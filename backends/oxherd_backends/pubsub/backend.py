"""Google Cloud Pub/Sub as a broker: a topic with a subscription of its name, and a pair for dead letters."""

import contextlib
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from google.api_core.exceptions import AlreadyExists, NotFound
from google.pubsub_v1.types import DeadLetterPolicy, ExpirationPolicy, Subscription

from oxherd_backends.brokers.backend import BrokerBackend
from oxherd_backends.brokers.broker import Broker, Inbox, Message, Queue
from oxherd_backends.errors import QueueConflict, QueueMissing
from oxherd_backends.pubsub.connection import ONCE, Denied, Link, Session
from oxherd_backends.pubsub.inbox import (
    RECEIVE_SECONDS,
    SHORTEST_DEADLINE,
    PubSubInbox,
    dead_letter_queue,
    deadline_seconds,
)
from oxherd_backends.pubsub.monitoring import GOOGLE_URL, Monitoring
from oxherd_backends.pubsub.sending import send
from oxherd_backends.pubsub.settings import PubSubSettings
from oxherd_backends.seam import Backend, QueueCounts, ServerInfo
from oxherd_backends.settings import ServerSettings

PROBE = "oxherd-probe"
FEWEST_ATTEMPTS, MOST_ATTEMPTS = 5, 100
PULL_SECONDS = 10
READING_MS = 120_000
# Google takes seconds over these. A look comes first, so a dead server has failed by then.
ADMINISTERING: dict[str, Any] = {"retry": None, "timeout": 30}


def open_pubsub(settings: ServerSettings) -> Backend:
    options = settings.backend_options(PubSubSettings)
    return BrokerBackend(PubSub(settings, options), settings, options)


class PubSub(Broker):
    def __init__(self, settings: ServerSettings, options: PubSubSettings) -> None:
        self._link = Link(settings, options.emulator_host)
        url = options.monitoring_url or (None if options.emulator_host else GOOGLE_URL)
        self._monitoring = Monitoring(self._link, url) if url else None

    async def describe(self) -> ServerInfo:
        with contextlib.suppress(QueueMissing):
            await self._look_for(PROBE)
        return ServerInfo("v1")

    async def _look_for(self, name: str) -> None:
        """A denial proves the credentials, so this needs no right."""
        with contextlib.suppress(Denied):
            async with self._link.asking(name) as session:
                await session.subscriber.get_subscription(subscription=session.subscription(name), **ONCE)

    async def provision(self, queue: Queue) -> None:
        deadline, letters = deadline_seconds(queue), dead_letter_queue(queue)
        async with self._link.asking(queue.name) as session:
            # A reader's last pull times out, and can still take letters, which are hidden for this long.
            await _provision(session, letters, ack_deadline_seconds=SHORTEST_DEADLINE)
            # Workers dead-letter at the exact limit. This catches a message that no worker lives to settle.
            policy = DeadLetterPolicy(
                dead_letter_topic=session.topic(letters),
                max_delivery_attempts=max(FEWEST_ATTEMPTS, min(MOST_ATTEMPTS, queue.retry_limit + 1)),
            )
            await _provision(session, queue.name, ack_deadline_seconds=deadline, dead_letter_policy=policy)

    async def delete(self, queue: Queue) -> None:
        await self.describe()
        async with self._link.asking(queue.name) as session:
            for name in (queue.name, dead_letter_queue(queue)):
                with contextlib.suppress(NotFound):
                    await session.subscriber.delete_subscription(
                        subscription=session.subscription(name), **ADMINISTERING
                    )
                with contextlib.suppress(NotFound):
                    await session.publisher.delete_topic(topic=session.topic(name), **ADMINISTERING)

    async def count(self, queue: Queue) -> QueueCounts:
        await self._look_for(queue.name)
        samples = await self._monitoring.samples() if self._monitoring else {}
        jobs = samples.get(queue.name)
        letters = samples.get(dead_letter_queue(queue)) if queue.is_ours else None
        return QueueCounts(
            waiting=jobs.messages if jobs else None,
            dead_lettered=letters.messages if letters else None,
            sampled_at=sample.taken_at if (sample := jobs or letters) else None,
        )

    async def send(self, queue: Queue, messages: Sequence[Message]) -> list[str]:
        return await send(self._link, queue.name, messages)

    def inbox(self, queue: Queue, prefetch: int) -> Inbox:
        return PubSubInbox(self._link, queue, PULL_SECONDS)

    def dead_letters(self, queue: Queue, prefetch: int) -> Inbox:
        # As someone else's, so that each is extended when it is received.
        letters = replace(queue, name=dead_letter_queue(queue), visibility_ms=READING_MS, is_ours=False)
        # No pull stays open, to take back the letters that a listing releases.
        return PubSubInbox(self._link, letters, RECEIVE_SECONDS - 1)

    async def close(self) -> None:
        if self._monitoring:
            await self._monitoring.close()
        await self._link.close()


async def _provision(session: Session, name: str, **rules: Any) -> None:
    topic, path = session.topic(name), session.subscription(name)
    # Without a policy, it would expire after 31 idle days. An empty one means never.
    wanted = Subscription(name=path, topic=topic, expiration_policy=ExpirationPolicy(), **rules)
    try:
        await session.publisher.get_topic(topic=topic, **ONCE)
    except NotFound:
        with contextlib.suppress(AlreadyExists):
            await session.publisher.create_topic(name=topic, **ADMINISTERING)
    try:
        found = await session.subscriber.get_subscription(subscription=path, **ONCE)
    except NotFound:
        with contextlib.suppress(AlreadyExists):
            await session.subscriber.create_subscription(wanted, **ADMINISTERING)
        return
    if found.topic != topic:
        raise QueueConflict(
            f"subscription {name} reads {found.topic}, not {topic}: set provision: false to use it as it is"
        )
    if paths := [
        each for each in (*rules, "expiration_policy") if getattr(found, each) != getattr(wanted, each)
    ]:
        await session.subscriber.update_subscription(
            {"subscription": wanted, "update_mask": {"paths": paths}}, **ADMINISTERING
        )
