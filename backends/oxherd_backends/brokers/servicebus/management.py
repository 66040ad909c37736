"""Creating, counting and deleting queues and subscriptions, over the HTTPS management API."""

import asyncio
import contextlib
import re
from collections.abc import AsyncIterator, Iterator, Mapping
from datetime import timedelta
from typing import Any

from azure.core.exceptions import AzureError, ClientAuthenticationError, ResourceNotFoundError
from azure.servicebus.aio.management import ServiceBusAdministrationClient
from azure.servicebus.management import QueueProperties, SubscriptionProperties

from oxherd_backends.brokers.engine import notes, ownership
from oxherd_backends.brokers.engine.broker import Queue, Terms
from oxherd_backends.brokers.engine.ownership import Setting
from oxherd_backends.brokers.servicebus.namespace import ANSWER_SECONDS, Namespace
from oxherd_backends.brokers.servicebus.refusals import denied, in_its_words
from oxherd_backends.contract.counts import QueueCounts
from oxherd_backends.contract.errors import (
    AuthenticationFailed,
    BackendError,
    InvalidSettings,
    QueueConflict,
    QueueMissing,
    Unavailable,
    Unreachable,
)

SHORTEST_LOCK, LONGEST_LOCK = timedelta(seconds=5), timedelta(minutes=5)
DEDUPLICATION: dict[str, Any] = {
    "requires_duplicate_detection": True,
    "duplicate_detection_history_time_window": timedelta(minutes=10),
}
MARK = "Created by Oxherd."
"""What an entity's user metadata begins with. The notes follow it."""
_AS_RELEASED = dict.fromkeys(
    (
        *("user_metadata", "authorization_rules", "expires", "enable_express"),
        *("dead_lettering_on_message_expiration", "forward_dead_lettered_messages_to"),
    )
)
_QUEUE_AS_RELEASED = _AS_RELEASED | DEDUPLICATION
# The service spells "never" as a time of about 29,000 years.
_NEVER = timedelta(days=10**6)

Entity = QueueProperties | SubscriptionProperties


class NotPermitted(AuthenticationFailed):
    """The API answers a wrong key and a key without the Manage right alike."""


class Contended(Unavailable):
    """Someone else is creating or changing it."""


def _meaning(error: Exception, queue: str) -> BackendError:
    status = getattr(error, "status_code", None)
    if isinstance(error, ResourceNotFoundError) or status == 404:
        return QueueMissing(queue)
    if status == 401:
        return NotPermitted(f"Service Bus refused the credentials: managing {queue!r} needs the Manage right")
    if isinstance(error, ClientAuthenticationError):
        return AuthenticationFailed("no token for Service Bus: the pod has no working Azure identity")
    if status is None:
        rejection = getattr(getattr(error, "inner_exception", None), "certificate_error", None)
        cause = getattr(rejection, "verify_message", type(error).__name__)
        return Unreachable(f"cannot reach the management API of Service Bus: {cause}")
    kind = Contended if status == 409 else Unavailable if status in (408, 429) or status >= 500 else None
    text = f"the management API of Service Bus answered {status} for {queue!r}"
    detail = re.search(r"<Detail>(.+?)</Detail>", str(error), re.DOTALL)
    return (kind or BackendError)(f"{text}: {in_its_words(detail[1])}" if detail else text)


def _lock_and_deliveries(queue: Queue) -> dict[str, Setting]:
    lock = max(SHORTEST_LOCK, timedelta(milliseconds=queue.visibility_ms))
    if lock > LONGEST_LOCK:
        raise InvalidSettings("servicebus cannot have a visibilityTimeout over 5m: running jobs renew theirs")
    return {
        "lock_duration": Setting(lock, "visibility_timeout"),
        "max_delivery_count": Setting(queue.retry_limit + 1, "retry_limit"),
    }


def _is_marked(found: Entity) -> bool:
    return (found.user_metadata or "").startswith(MARK)


def _packed_notes(found: Entity) -> str:
    return (found.user_metadata or "").removeprefix(MARK) if _is_marked(found) else ""


def _check_is_usable(queue: Queue, found: Entity) -> None:
    if found.requires_session:
        raise QueueConflict(f"{queue.name!r} requires sessions, which Oxherd does not use")
    if found.forward_to:
        raise QueueConflict(f"{queue.name!r} forwards its messages: to publish to it, set provision: false")
    if isinstance(found, QueueProperties) and not found.requires_duplicate_detection:
        raise QueueConflict(
            f"{queue.name!r} was created without duplicate detection: set provision: false to use it as it is"
        )


class Management:
    def __init__(self, namespace: Namespace) -> None:
        self._namespace = namespace

    @contextlib.asynccontextmanager
    async def _asking(self, queue: Queue) -> AsyncIterator[ServiceBusAdministrationClient]:
        client = self._namespace.manager()
        try:
            async with asyncio.timeout(ANSWER_SECONDS):
                yield client
            self._namespace.note_accepted(queue.name, "Manage")
        except (AzureError, OSError) as error:
            raise _meaning(error, queue.name) from None
        except AttributeError:  # how the SDK fails on the description of another kind of entity
            raise QueueConflict(
                f"{queue.name!r} is another kind of entity: name a queue, or TOPIC/SUBSCRIPTION"
            ) from None

    async def provision(self, queue: Queue) -> None:
        wanted = _lock_and_deliveries(queue)
        try:
            found = await self._find(queue)
        except QueueMissing:
            with contextlib.suppress(Contended):
                await self._create(queue, ownership.values_of(wanted) | {"user_metadata": MARK})
                return
            found = await self._find(queue)
        _check_is_usable(queue, found)
        if changes := ownership.changes(queue, vars(found), wanted, is_marked=_is_marked(found)):
            await self._update(queue, found, changes)

    async def _update(self, queue: Queue, found: Entity, changes: Mapping[str, Any]) -> None:
        """The API takes only a whole description, so the other fields are written as they were found."""
        async with self._asking(queue) as client:
            if isinstance(found, QueueProperties):
                await client.update_queue(found, **changes)
            else:
                await client.update_subscription(queue.name.partition("/")[0], found, **changes)

    async def mark_released(self, queue: Queue, since: int) -> None:
        with contextlib.suppress(QueueMissing, QueueConflict):
            _check_is_usable(queue, found := await self._find(queue))
            lifetimes = found.default_message_time_to_live, found.auto_delete_on_idle
            expires = any(isinstance(each, timedelta) and each < _NEVER for each in lifetimes)
            as_released = _QUEUE_AS_RELEASED if isinstance(found, QueueProperties) else _AS_RELEASED
            described, created_at = vars(found) | {"expires": expires}, await self._created_at(queue)
            if ownership.was_made_by_release(described, as_released, created_at, since):
                await self._update(queue, found, {"user_metadata": MARK})

    async def _created_at(self, queue: Queue) -> float:
        name, _, subscription = queue.name.partition("/")
        async with self._asking(queue) as client:
            if subscription:
                at = (await client.get_subscription_runtime_properties(name, subscription)).created_at_utc
            else:
                at = (await client.get_queue_runtime_properties(name)).created_at_utc
        return at.timestamp() * 1000 if at else 0

    @contextlib.contextmanager
    def _optional_right(self, queue: Queue) -> Iterator[None]:
        """For a call without which a queue can be used, so that a refusal is not taken for a wrong key."""
        try:
            yield
        except (NotPermitted, InvalidSettings):  # the latter for an emulator with no management API
            raise denied(queue.name, "Manage") from None

    async def owners_terms(self, queue: Queue) -> Terms | None:
        with self._optional_right(queue):
            found = await self._find(queue)
        return None if _is_marked(found) else Terms(found.max_delivery_count)

    async def subscription_count(self, queue: Queue) -> int:
        with self._optional_right(queue):
            async with self._asking(queue) as client:
                topic = await client.get_topic_runtime_properties(queue.name.partition("/")[0])
        return topic.subscription_count or 0

    async def notes(self, queue: Queue) -> dict[str, str]:
        with self._optional_right(queue):
            return notes.unpack(_packed_notes(await self._find(queue)))

    async def write_notes(self, queue: Queue, changes: Mapping[str, str | None]) -> None:
        with self._optional_right(queue):
            if _is_marked(found := await self._find(queue)):
                metadata = MARK + notes.repack(_packed_notes(found), changes)
                await self._update(queue, found, {"user_metadata": metadata})

    async def _find(self, queue: Queue) -> Entity:
        name, _, subscription = queue.name.partition("/")
        async with self._asking(queue) as client:
            if subscription:
                return await client.get_subscription(name, subscription)
            return await client.get_queue(name)

    async def _create(self, queue: Queue, wanted: dict[str, Any]) -> None:
        name, _, subscription = queue.name.partition("/")
        if not subscription:
            async with self._asking(queue) as client:
                await client.create_queue(name, **wanted, **DEDUPLICATION)
            return
        with contextlib.suppress(Contended):  # a topic that exists is shared, and stays as it is
            async with self._asking(queue) as client:
                await client.create_topic(name, user_metadata=MARK, **DEDUPLICATION)
        async with self._asking(queue) as client:
            await client.create_subscription(name, subscription, **wanted)

    async def delete(self, queue: Queue) -> bool:
        name, _, subscription = queue.name.partition("/")
        with contextlib.suppress(QueueMissing):
            found = await self._find(queue)
            if not ownership.may_delete(repr(queue.name), is_marked=_is_marked(found)):
                return False
            async with self._asking(queue) as client:
                if subscription:
                    await client.delete_subscription(name, subscription)
                else:
                    await client.delete_queue(name)
        return True

    async def count(self, queue: Queue) -> QueueCounts:
        if queue.is_provisioned:
            return await self._count(queue)
        if self._namespace.has_management:
            with contextlib.suppress(NotPermitted):
                return await self._count(queue)
        return QueueCounts()

    async def _count(self, queue: Queue) -> QueueCounts:
        """Locked messages are among the active, so running jobs count as waiting."""
        name, _, subscription = queue.name.partition("/")
        async with self._asking(queue) as client:
            if subscription:  # its scheduled messages are still in the topic
                part = await client.get_subscription_runtime_properties(name, subscription)
                return QueueCounts(part.active_message_count, dead_lettered=part.dead_letter_message_count)
            whole = await client.get_queue_runtime_properties(name)
            return QueueCounts(
                whole.active_message_count,
                delayed=whole.scheduled_message_count,
                dead_lettered=whole.dead_letter_message_count,
            )
