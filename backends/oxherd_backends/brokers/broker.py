"""What a broker's driver implements.

Every method raises a `BackendError`, whose text holds no credential, and fails within seconds when the broker
is away. Nothing is dialled before the first call, and a later call dials again if it must. Retrying,
dead-lettering, prefetching and schedules are above this.
"""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any
from urllib.parse import quote

from oxherd_backends.errors import InvalidJob
from oxherd_backends.seam import QueueCounts, ServerInfo


@dataclass(frozen=True)
class Queue:
    name: str
    retry_limit: int
    retry_delay_ms: int
    visibility_ms: int
    is_ours: bool
    """False for `provision: false`: use no administrative call to consume it or publish to it."""


@dataclass(slots=True)
class Message:
    """Its body and headers are what the broker's other clients see."""

    body: bytes
    headers: Mapping[str, str] = field(default_factory=dict)
    """With `content-type`, wherever the broker keeps that."""
    id: str | None = None
    """On sending, it deduplicates where the broker can."""
    group: str | None = None
    """What the broker keeps in order: Kafka's key, a FIFO queue's group."""
    delay_ms: int = 0


@dataclass(slots=True, eq=False)
class Received:
    message: Message
    """Its id is the same at each delivery."""
    deliveries: int
    """This one included."""
    sent_at: int | None
    receipt: Any
    """What the driver needs to settle it."""


class Inbox(ABC):
    """One worker's link to one queue. Settling raises `JobLost` if the broker has taken the message back."""

    takes_copies = False
    """Whether sending a message again reaches this queue alone, and spoils no order."""

    @abstractmethod
    async def receive(self, limit: int) -> Sequence[Received]:
        """Return as soon as there are messages, and after 5 s at the latest. One task calls it at a time."""

    @abstractmethod
    async def ack(self, received: Received) -> None: ...

    @abstractmethod
    async def release(self, received: Received, delay_ms: int = 0) -> None:
        """Have it delivered again, and count this delivery. A delay is kept as far as the broker can."""

    @abstractmethod
    async def dead_letter(self, received: Received, reason: str) -> None:
        """Move it to the dead-letter queue. On someone else's queue, reject it in the broker's way."""

    async def extend(self, held: Sequence[Received]) -> None:  # noqa: B027
        """Start their visibility timeouts again."""

    async def stop(self) -> None:  # noqa: B027
        """Ask for no more, and let `receive` return soon. Messages can still be settled."""

    def unread(self) -> Sequence[Received]:
        """Give up what the broker has pushed and `receive` has not returned."""
        return ()

    @abstractmethod
    async def close(self) -> None:
        """Send the acknowledgements that are still buffered."""


class Broker(ABC):
    @abstractmethod
    async def describe(self) -> ServerInfo: ...

    @abstractmethod
    async def provision(self, queue: Queue) -> None:
        """With its dead-letter queue, for `retry_limit` + 1 deliveries. Raises `QueueConflict`."""

    @abstractmethod
    async def delete(self, queue: Queue) -> None:
        """With its dead-letter queue. An absent one is no error."""

    @abstractmethod
    async def count(self, queue: Queue) -> QueueCounts:
        """Without receiving anything. Raises `QueueMissing`."""

    async def watch(self, queues: Sequence[Queue], on_change: Callable[[Iterable[str]], None]) -> None:
        """As `Observer.watch`, for a driver whose capabilities have no `poll_seconds`."""
        raise NotImplementedError

    @abstractmethod
    async def send(self, queue: Queue, messages: Sequence[Message]) -> list[str]:
        """In order. Returns their ids once the broker has stored them. Raises `QueueMissing`."""

    @abstractmethod
    def inbox(self, queue: Queue, prefetch: int) -> Inbox:
        """No more than `prefetch` messages are ever asked for and unsettled."""

    @abstractmethod
    def dead_letters(self, queue: Queue, prefetch: int) -> Inbox:
        """Releasing a dead letter keeps it, however often. It is never extended or dead-lettered."""

    @abstractmethod
    async def close(self) -> None: ...


ID_HEADER = "oxherd-job-id"
REASON_HEADER = "oxherd-failed-reason"


def as_dead_letter(received: Received, reason: str) -> Message:
    """For drivers that move it themselves. Its id is only in a header, lest it be taken for a duplicate."""
    message = received.message
    one_line = " ".join(reason.encode("ascii", "replace").decode().split())[:500] or "failed"
    headers = {ID_HEADER: quote(message.id or ""), **message.headers, REASON_HEADER: one_line}
    return Message(message.body, headers, group=message.group)


async def store_dead_letter(
    send: Callable[[Message], Awaitable[object]], received: Received, reason: str
) -> None:
    try:
        await send(as_dead_letter(received, reason))
    except InvalidJob:  # it has no room for more headers
        await send(replace(received.message, id=None))
