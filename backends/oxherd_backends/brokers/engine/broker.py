"""What a broker's driver implements.

Every method raises a `BackendError`, whose text holds no credential, and fails within seconds when the broker
is down. A driver connects at its first call, and reconnects at a later one if it must. Retrying,
dead-lettering, prefetching and schedules are handled by the engine.

`Unavailable` is for the whole server, and callers wait it out. A problem with one queue never raises it, and
must not affect calls on other queues: see `QueueDenied`, `QueueMissing` and `QueueConflict`.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from typing import Any
from urllib.parse import quote

from oxherd_backends.brokers.engine.history import History, without_history
from oxherd_backends.contract.consuming import Surroundings
from oxherd_backends.contract.counts import QueueCounts, ServerInfo
from oxherd_backends.contract.errors import BackendError, InvalidJob
from oxherd_backends.reliability.claims import Setback


@dataclass(frozen=True)
class Terms:
    """The rules that its owner has given a queue which Oxherd did not create."""

    most_deliveries: int | None = None
    dead_letters: str | None = None
    """Where the broker moves a message after those deliveries."""


@dataclass
class Queue:
    """A consumer has its own, whose `retry_limit` and `owners_terms` follow what the broker says."""

    name: str
    retry_limit: int
    retry_delay_ms: int | None
    """None lets it grow with each attempt."""
    visibility_ms: int
    is_provisioned: bool
    """False for `provision: false`: use no administrative call to consume it or publish to it."""
    failures: "Queue | None" = None
    """Where its consumer sends a notice of each job that fails for good."""
    worker_name: str = ""
    surroundings: Surroundings = field(default_factory=Surroundings)
    explicit_rules: frozenset[str] = frozenset()
    """The names of the delivery rules that the manifest sets. The others are defaults."""
    owners_terms: Terms | None = None
    """None for a queue of Oxherd's, and for one whose settings cannot be read."""


@dataclass(slots=True)
class Message:
    """Its body and headers are what the broker's other clients see."""

    body: bytes
    headers: Mapping[str, str] = field(default_factory=dict)
    """With `content-type`, wherever the broker keeps that."""
    id: str | None = None
    """When sending, brokers that can deduplicate do so by this id."""
    group: str | None = None
    """What the broker keeps in order: Kafka's key, a FIFO queue's group."""
    delay_ms: int = 0
    properties: Any = None
    """Other broker properties, in the driver's own form. Copies and dead letters keep them."""


@dataclass(slots=True, eq=False)
class Received:
    message: Message
    """Its id is the same at each delivery."""
    deliveries: int
    """How many times it has been delivered, including this time."""
    sent_at: int | None
    receipt: Any
    """What the driver needs to settle it."""
    key: str | None = None
    """A unique key, used to detect that a message which is still held has been delivered again."""
    history: History | None = None
    """The job's history, for drivers that do not keep it in the headers."""
    refusal: str | None = None
    """If set, the job fails for good with this reason, without being run."""
    most_attempts: int | None = None
    """A limit that the message itself carries."""
    held_since: float = 0
    """When the worker got it, on the monotonic clock."""
    was_parked: bool = False


class Redelivery(Enum):
    """How a job gets back to its queue."""

    RELEASE = auto()
    """The message itself is delivered again. It has no history, and the broker counts each delivery."""
    COPY = auto()
    """A copy with the job's history is published, and then the original is acknowledged.

    It suits a queue where the copy reaches no other consumer and breaks no order. If the broker refuses the
    copy, the original is released.
    """
    REQUEUE = auto()
    """`Receiver.requeue` puts the message back with its history, in one step."""
    RERUN = auto()
    """As `REQUEUE`, but the message never leaves its worker, and the driver records which job runs alone."""


class NoDeadLetters(BackendError):
    """Someone else's queue has no place for a failed job, or none that can be seen."""


class Reader(AbstractAsyncContextManager["Reader"]):
    """Reads dead letters. They can be released any number of times."""

    @abstractmethod
    async def receive(self, limit: int) -> Sequence[Received]:
        """Return as soon as there are messages, and after 5 s at the latest. One task calls it at a time."""

    @abstractmethod
    async def ack(self, received: Received) -> None: ...

    async def release(self, received: Received) -> None:
        """Give it back for the next reader. That is needless if only `ack` removes or hides a message."""

    async def close(self) -> None:
        """Send the acknowledgements that are still buffered."""

    async def __aexit__(self, *_: object) -> None:
        await self.close()


class Receiver(Reader):
    """Receives one queue's messages for one worker. Settling raises `JobLost` if a message was taken back."""

    redelivery = Redelivery.RELEASE
    longest_release_delay_ms: float = math.inf
    longest_copy_delay_ms = 0
    """A longer delay is written into the copy, and the worker that gets it early puts it off again."""
    silent_expiry_seconds: float | None = None
    """How long a lease lasts, if the broker does not say when one has expired."""
    lease_seconds: float = math.inf
    """How long a lease lasts, if the queue's own setting decides that. It may change at any `receive`."""
    longest_parking_seconds: float = 600
    """How long a message may be held while its job is not running."""
    rerun_within_seconds: float = math.inf
    """After a message has been held for this long, its job needs a new delivery to have time to run."""
    on_lost: Callable[[Received, str], None] = staticmethod(lambda received, reason: None)
    """The driver calls it when it learns, between calls, that the broker has taken a message back."""

    @abstractmethod
    async def release(self, received: Received, delay_ms: int = 0) -> None:
        """Have it delivered again, counting this delivery. `longest_release_delay_ms` limits the delay."""

    @abstractmethod
    async def dead_letter(self, received: Received, reason: str) -> None:
        """Move it to the dead-letter queue. Raises `NoDeadLetters` if the message would be lost."""

    async def owners_terms(self) -> Terms | None:
        """Read the queue's own rules, unless Oxherd created it. It is never called for `provision: false`."""
        return None

    async def discard(self, received: Received, reason: str) -> None:
        """Replaces `dead_letter` under `provision: false` if the handler gave the job up. It may be lost."""
        await self.dead_letter(received, reason)

    async def requeue(self, received: Received, history: History, delay_ms: int) -> None:
        """In one step, have it delivered again with this history, and its deliveries counted from 1."""
        raise NotImplementedError

    async def extend(self, held: Sequence[Received]) -> Mapping[Received, Setback]:
        """Start their visibility timeouts again. Returns those for which that was not all that happened."""
        return {}

    async def set_capacity(self, jobs: int) -> None:
        """Cancel any request for more messages than this. It is never called during `receive`."""

    async def leave(self) -> None:
        """Give up this worker's assignments until the next `receive`. It is called when nothing is held."""

    async def flush(self) -> None:
        """Return once the broker has the acknowledgements that were buffered."""

    async def begin_alone(self, received: Received) -> None:
        """Record that this job is about to run alone. Only `Redelivery.RERUN` needs it."""

    async def excuse(self, held: Sequence[Received]) -> bool:
        """Store that a death of this worker must not count against these. False if that cannot be stored."""
        return False

    async def stop(self) -> None:
        """Stop requesting messages, and make `receive` return soon. Messages can still be settled."""

    def unread(self) -> Sequence[Received]:
        """Remove and return the messages that the broker has pushed and `receive` has not returned."""
        return ()


class Broker(ABC):
    longest_provisioned_name: float = math.inf
    """The longest queue name that leaves room for those derived from it, such as its dead-letter queue's."""

    @abstractmethod
    async def describe(self) -> ServerInfo: ...

    async def provision(self, queue: Queue) -> None:  # noqa: B027
        """Create the queue and its dead-letter queue, for `retry_limit` + 1 deliveries.

        Mark what is created, and change what exists only as `ownership.changes` allows.
        Raises `QueueConflict`. Where a queue is only keys that its first message creates, it does nothing.
        """

    async def mark_released(self, queue: Queue, since: int) -> None:  # noqa: B027
        """As `QueueCreator.mark_released_queue`, for a broker on which Oxherd creates queues."""

    @abstractmethod
    async def delete(self, queue: Queue) -> bool:
        """Delete the queue and its dead-letter queue, if they are marked. False if the queue itself stays."""

    @abstractmethod
    async def notes(self, queue: Queue) -> dict[str, str]:
        """The notes of `Declarations` on a queue. Raises `QueueDenied` if they cannot be known."""

    @abstractmethod
    async def write_notes(self, queue: Queue, changes: Mapping[str, str | None]) -> None:
        """Write only to what Oxherd has created. It may undo another process's simultaneous write."""

    @abstractmethod
    async def count(self, queue: Queue) -> QueueCounts:
        """Count the queue's messages without receiving any. Raises `QueueMissing`."""

    async def other_readers(self, queue: Queue) -> str:
        """Who else gets what is sent to the queue, as the other subscriptions of a topic do."""
        return ""

    async def watch(self, queues: Sequence[Queue], on_change: Callable[[Iterable[str]], None]) -> None:
        """As `Watcher.watch`, for a driver whose capabilities have no `poll_seconds`."""
        raise NotImplementedError

    def check_headers(self, headers: Mapping[str, str]) -> None:  # noqa: B027
        """Raise `InvalidJob` for a new job's header that `send` would leave out."""

    @abstractmethod
    async def send(self, queue: Queue, messages: Sequence[Message]) -> list[str]:
        """Send messages in order, and return their ids once they are stored. Raises `QueueMissing`."""

    @abstractmethod
    def receiver(self, queue: Queue, prefetch: int) -> Receiver:
        """Return a receiver. At most `prefetch` messages are requested or unsettled at any time."""

    @abstractmethod
    def dead_letters(self, queue: Queue, prefetch: int) -> Reader: ...

    @abstractmethod
    async def close(self) -> None: ...


ID_HEADER = "oxherd-job-id"
REASON_HEADER = "oxherd-failed-reason"


def header_name(given: str) -> str:
    """Producers spell `content-type` in any letter case."""
    return "content-type" if given.lower() == "content-type" else given


def short_reason(reason: str) -> str:
    """One line of ASCII, which every broker takes in a header."""
    return " ".join(reason.encode("ascii", "replace").decode().split())[:500] or "failed"


def as_dead_letter(received: Received, reason: str) -> Message:
    """Build a message's dead letter. The id moves to a header, so that it is not dropped as a duplicate."""
    message = received.message
    headers = {ID_HEADER: quote(message.id or ""), **without_history(message.headers)}
    headers[REASON_HEADER] = short_reason(reason)
    return Message(message.body, headers, group=message.group, properties=message.properties)


async def store_dead_letter(
    send: Callable[[Message], Awaitable[object]], received: Received, reason: str
) -> None:
    try:
        await send(as_dead_letter(received, reason))
    except InvalidJob:  # it has no room for more headers
        await send(replace(received.message, id=None))
