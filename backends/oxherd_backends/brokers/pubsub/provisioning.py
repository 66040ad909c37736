"""Creating, updating and deleting a queue's subscriptions and topics, and nothing that others use."""

import contextlib
import logging
from collections.abc import Awaitable, Callable, Mapping
from datetime import timedelta
from functools import partial
from typing import Any

from google.api_core.exceptions import AlreadyExists, InvalidArgument, NotFound
from google.pubsub_v1.types import DeadLetterPolicy, ExpirationPolicy, Subscription, Topic

from oxherd_backends.brokers.engine import ownership
from oxherd_backends.brokers.engine.broker import Queue
from oxherd_backends.brokers.engine.ownership import Setting
from oxherd_backends.brokers.pubsub import labels
from oxherd_backends.brokers.pubsub.connection import ONCE, Link, Session
from oxherd_backends.brokers.pubsub.receiver import SHORTEST_DEADLINE, dead_letter_queue, deadline_seconds
from oxherd_backends.contract.errors import QueueConflict, QueueMissing

log = logging.getLogger(__name__)

FEWEST_ATTEMPTS, MOST_ATTEMPTS = 5, 100
DEFAULT_RETENTION, LONGEST_RETENTION = timedelta(days=7), timedelta(days=31)
_UPDATE = "pubsub.subscriptions.update"
DELETED_TOPIC = "_deleted-topic_"
# Administrative calls take seconds. A quick lookup always comes first, and detects a dead server.
ADMINISTERING: dict[str, Any] = {"retry": None, "timeout": 30}
_SUBSCRIPTION_AS_RELEASED = {
    "message_retention_duration": DEFAULT_RETENTION,
    **dict.fromkeys(("labels", "filter", "retry_policy", "push_config", "retain_acked_messages")),
    **dict.fromkeys(("enable_message_ordering", "enable_exactly_once_delivery", "message_transforms")),
}
_TOPIC_AS_RELEASED = dict.fromkeys(
    ("labels", "schema_settings", "kms_key_name", "message_retention_duration")
)


class Provisioner:
    """Creates, updates and deletes the subscriptions and topics of one queue."""

    def __init__(self, link: Link, queue: Queue, given_topic: str | None) -> None:
        """A given topic is someone else's, and is never created or deleted."""
        self._link = link
        self._queue = queue
        self._letters = dead_letter_queue(queue)
        self._topic = given_topic or queue.name
        self._owns_topic = given_topic is None

    async def provision(self) -> None:
        queue, deadline = self._queue, deadline_seconds(self._queue)
        found, session = await self._find(queue.name), await self._link.session()
        await self._check(found)
        target = _dead_letter_topic(found) if found else ""
        if target in ("", DELETED_TOPIC, session.topic(self._letters)):
            await self._provision_dead_letters()
            target = session.topic(self._letters)
        if self._owns_topic:
            await self._ensure_topic(self._topic)
        # Workers dead-letter at the exact limit. This catches a message that no worker lives to settle.
        policy = DeadLetterPolicy(
            dead_letter_topic=target,
            max_delivery_attempts=max(FEWEST_ATTEMPTS, min(MOST_ATTEMPTS, queue.retry_limit + 1)),
        )
        wanted = {
            "ack_deadline_seconds": Setting(deadline, "visibility_timeout"),
            "dead_letter_policy": Setting(policy, "retry_limit"),
        }
        await self._apply(queue.name, self._topic, found, wanted)

    async def _provision_dead_letters(self) -> None:
        letters, session = await self._find(self._letters), await self._link.session()
        if letters and letters.topic != session.topic(self._letters):
            raise QueueConflict(
                f"subscription {self._letters} reads {letters.topic}, so it cannot hold the dead letters"
                f" of {self._queue.name}: set provision: false, or give the queue another name"
            )
        await self._ensure_topic(self._letters)
        if not (letters and _dead_letter_topic(letters)):  # else it is a queue too, with its own rules
            # A reader's timed-out pull can still take dead letters, which stay hidden until this deadline.
            wanted = {"ack_deadline_seconds": Setting(SHORTEST_DEADLINE)}
            await self._apply(self._letters, self._letters, letters, wanted)

    async def mark_released(self) -> None:
        """Pub/Sub tells no time of creation, so only their settings show who made them."""
        found, letters = await self._find(self._queue.name), await self._find(self._letters)
        if found and letters and _dead_letter_topic(found) == letters.topic:
            await self._mark_released(letters, self._letters)
            await self._mark_released(found, self._topic if self._owns_topic else None)

    async def _mark_released(self, found: Subscription, topic_name: str | None) -> None:
        if not ownership.was_made_by_release(_fields(found), _SUBSCRIPTION_AS_RELEASED):
            return
        topic = await self._find_topic(topic_name) if topic_name else None
        made_topic = topic is not None and ownership.was_made_by_release(_fields(topic), _TOPIC_AS_RELEASED)
        marks = labels.MARK | (labels.TOPIC_MARK if made_topic else {})
        async with self._link.asking(self._queue.name, _UPDATE) as session:
            await _with_longest_retention(partial(_update, session, found), {"labels": marks})

    async def _holder_of_notes(self) -> Subscription | None:
        for name in (self._queue.name, self._letters):
            if (found := await self._find(name)) and labels.is_marked(found):
                return found
        return None

    async def notes(self) -> dict[str, str]:
        return labels.notes_in(holder.labels) if (holder := await self._holder_of_notes()) else {}

    async def write_notes(self, changes: Mapping[str, str | None]) -> None:
        if holder := await self._holder_of_notes():
            await self._update(holder, {"labels": labels.with_notes(holder.labels, changes)})

    async def delete(self) -> bool:
        name, session = self._queue.name, await self._link.session()
        found, letters = await self._find(name), await self._find(self._letters)
        targets, letters_topic = await self._dead_letter_topics_of_others(), session.topic(self._letters)
        is_gone = not found or ownership.may_delete(f"subscription {name}", is_marked=labels.is_marked(found))
        if is_gone:
            await self._check_topic(found, topic_may_be_gone=True)
            if self._owns_topic and (source := targets.get(session.topic(name))):
                raise QueueConflict(f"queue {name} holds the dead letters of {source}, so it is kept")
            if self._owns_topic:
                await self._delete_topic(name, found)
            await self._delete_subscription(name)
        elif found and _dead_letter_topic(found):  # the subscription that stays needs its target
            return False
        if source := targets.get(letters_topic):
            log.warning("Keeping %s: it also holds the dead letters of %s", self._letters, source)
        elif letters and (_dead_letter_topic(letters) or letters.topic not in (letters_topic, DELETED_TOPIC)):
            log.warning("Keeping %s: it is a queue in its own right", self._letters)
        elif letters is None or ownership.may_delete(
            f"subscription {self._letters}", is_marked=labels.is_marked(letters)
        ):
            await self._delete_topic(self._letters, letters)
            await self._delete_subscription(self._letters)
        return is_gone

    async def other_readers(self, topic: str, subscription: str) -> str:
        """A few of the topic's other subscriptions, as text."""
        async with self._link.asking(topic, "pubsub.topics.get") as session:
            with contextlib.suppress(NotFound):
                pages = await session.publisher.list_topic_subscriptions(topic=session.topic(topic), **ONCE)
                others = [each async for each in pages if each != session.subscription(subscription)]
                return ", ".join(sorted(others)[:3])
        return ""

    async def _check_topic(self, found: Subscription | None, *, topic_may_be_gone: bool = False) -> None:
        topic = (await self._link.session()).topic(self._topic)
        if found and found.topic != topic and not (topic_may_be_gone and found.topic == DELETED_TOPIC):
            raise QueueConflict(
                f"subscription {self._queue.name} reads {found.topic}, not {topic}:"
                " name its topic in pubsub.topics, or set provision: false to use it as it is"
            )

    async def _check(self, found: Subscription | None) -> None:
        await self._check_topic(found)
        name, session = self._queue.name, await self._link.session()
        target = _dead_letter_topic(found) if found else ""
        if target in (session.topic(self._letters), DELETED_TOPIC):
            return
        if found and target and labels.is_marked(found):
            raise QueueConflict(
                f"subscription {name} has a dead-letter policy to {target}:"
                " set provision: false to use it as it is"
            )
        if self._owns_topic and (others := await self.other_readers(self._topic, name)):
            raise QueueConflict(
                f"topic {name} is also read by {others}, which would get every retry:"
                " name it in pubsub.topics, or set provision: false"
            )

    async def _find(self, name: str) -> Subscription | None:
        with contextlib.suppress(QueueMissing):
            return await self._link.subscription(name)
        return None

    async def _dead_letter_topics_of_others(self) -> dict[str, str]:
        """Map other subscriptions' dead-letter topics to one user of each. Other projects are not visible."""
        async with self._link.asking(self._queue.name, "pubsub.subscriptions.list") as session:
            project, ours = f"projects/{session.project}", session.subscription(self._queue.name)
            pages = await session.subscriber.list_subscriptions(project=project, **ADMINISTERING)
            return {_dead_letter_topic(each): each.name async for each in pages if each.name != ours}

    async def _find_topic(self, name: str) -> Topic | None:
        async with self._link.asking(name, "pubsub.topics.get") as session:
            with contextlib.suppress(NotFound):
                return await session.publisher.get_topic(topic=session.topic(name), **ONCE)
        return None

    async def _ensure_topic(self, name: str) -> None:
        if await self._find_topic(name) is None:
            async with self._link.asking(name, "pubsub.topics.create") as session:
                with contextlib.suppress(AlreadyExists):
                    topic = Topic(name=session.topic(name), labels=labels.MARK)
                    await session.publisher.create_topic(topic, **ADMINISTERING)

    async def _apply(
        self, name: str, topic: str, found: Subscription | None, wanted: dict[str, Setting]
    ) -> None:
        # Without a policy, it would expire after 31 idle days. An empty one means never.
        wanted = wanted | {"expiration_policy": Setting(ExpirationPolicy())}
        if found is None:
            await self._create(name, topic, ownership.values_of(wanted))
        elif changes := ownership.changes(
            self._queue, _fields(found), wanted, is_marked=labels.is_marked(found)
        ):
            await self._update(found, changes)

    async def _create(self, name: str, topic: str, fields: Mapping[str, Any]) -> None:
        path = (await self._link.session()).topic(topic)
        rights = f"pubsub.subscriptions.create, and pubsub.topics.attachSubscription on {path}"
        async with self._link.asking(name, rights) as session:
            try:
                await _with_longest_retention(
                    lambda new: session.subscriber.create_subscription(Subscription(**new), **ADMINISTERING),
                    {"name": session.subscription(name), "topic": path, "labels": labels.MARK, **fields},
                )
            except AlreadyExists:
                pass
            except NotFound:
                raise session.topic_missing(name, topic) from None

    async def _update(self, found: Subscription, changes: Mapping[str, Any]) -> None:
        async with self._link.asking(found.name.rpartition("/")[2], _UPDATE) as session:
            await _update(session, found, changes)

    async def _delete_subscription(self, name: str) -> None:
        async with self._link.asking(name, "pubsub.subscriptions.delete") as session:
            with contextlib.suppress(NotFound):
                path = session.subscription(name)
                await session.subscriber.delete_subscription(subscription=path, **ADMINISTERING)

    async def _delete_topic(self, name: str, subscription: Subscription | None) -> None:
        """Call it before the subscription is deleted, since that may carry the topic's mark."""
        if (topic := await self._find_topic(name)) is None:
            return
        is_vouched_for = subscription is not None and labels.TOPIC_MARK.keys() <= subscription.labels.keys()
        if not ownership.may_delete(f"topic {name}", is_marked=is_vouched_for or labels.is_marked(topic)):
            return
        if others := await self.other_readers(name, name):
            log.warning("Keeping the topic %s: it is also read by %s", name, others)
            return
        async with self._link.asking(name, "pubsub.topics.delete") as session:
            with contextlib.suppress(NotFound):
                await session.publisher.delete_topic(topic=session.topic(name), **ADMINISTERING)


async def _with_longest_retention(
    write: Callable[[Mapping[str, Any]], Awaitable[object]], fields: Mapping[str, Any]
) -> None:
    try:
        await write({**fields, "message_retention_duration": LONGEST_RETENTION})
    except InvalidArgument as error:
        if "message_retention_duration" not in error.message:
            raise
        await write(fields)  # emulators allow no more than the default


async def _update(session: Session, found: Subscription, changes: Mapping[str, Any]) -> None:
    changed = Subscription(name=found.name, topic=found.topic, **changes)
    await session.subscriber.update_subscription(
        {"subscription": changed, "update_mask": {"paths": list(changes)}}, **ADMINISTERING
    )


def _fields(resource: Any) -> dict[str, Any]:
    return {name: getattr(resource, name) for name in type(resource).meta.fields}


def _dead_letter_topic(subscription: Subscription) -> str:
    return subscription.dead_letter_policy.dead_letter_topic
