"""Where a queue's messages are in Redis."""

from dataclasses import dataclass

from oxherd_backends.brokers.rqueue.settings import Listener, RqueueSettings


@dataclass(frozen=True)
class SubQueue:
    """A queue, or one of its priority sub-queues."""

    name: str
    waiting: str
    in_flight: str
    delayed: str


@dataclass(frozen=True)
class Layout:
    lanes: tuple[SubQueue, ...]
    """The most urgent sub-queue is first. New jobs go to the last."""
    dead_letters: str
    class_name: str | None
    claims: str
    """Oxherd's own: how often its workers have taken each message that they have not settled.

    It also holds the notes of the QueueServers that declare the queue.
    """
    patterns: tuple[str, ...]
    """The key patterns that an ACL must allow."""
    is_sub_queue: bool
    """A sub-queue shares `claims` and `dead_letters` with the rest of its listener."""
    shares_dead_letters: bool
    """Whether another listener has that list too."""

    @property
    def keys(self) -> list[str]:
        """Three keys for each sub-queue, in the order that the scripts expect."""
        return [key for lane in self.lanes for key in (lane.waiting, lane.in_flight, lane.delayed)]

    def lane(self, name: str | None) -> SubQueue:
        return next((lane for lane in self.lanes if lane.name == name), self.lanes[-1])


def layout_of(queue: str, options: RqueueSettings) -> Layout:
    """As in Java, `orders_high` names the sub-queue `high` of `orders`."""
    for listener in options.listeners:
        suffixes = [f"_{priority}" for priority in listener.priorities]
        if queue == listener.queue:
            return _layout(listener, [*suffixes, ""], options)
        if own := [suffix for suffix in suffixes if queue == listener.queue + suffix]:
            return _layout(listener, own, options)
    return _layout(Listener.model_construct(queue=queue), [""], options)


def _layout(listener: Listener, suffixes: list[str], options: RqueueSettings) -> Layout:
    queue, prefix = listener.queue, options.prefix
    tag = queue if options.cluster_mode is False else f"{{{queue}}}"
    dead_letters, claims = _dead_letters(listener), f"oxherd:{prefix}claims::{tag}"

    def lane(suffix: str) -> SubQueue:
        keys = (f"{prefix}{kind}::{tag}{suffix}" for kind in ("queue", "p-queue", "d-queue"))
        return SubQueue(queue + suffix, *keys)

    return Layout(
        tuple(map(lane, suffixes)),
        dead_letters,
        listener.class_name or options.class_name,
        claims,
        (*(f"{prefix}*queue::{tag}{suffix}" for suffix in suffixes), claims, dead_letters),
        is_sub_queue="" not in suffixes,
        shares_dead_letters=any(
            other.queue != queue and _dead_letters(other) == dead_letters for other in options.listeners
        ),
    )


def _dead_letters(listener: Listener) -> str:
    return listener.dead_letter_queue or f"{listener.queue}_dlq"
