"""Where a queue's messages are in Redis."""

from dataclasses import dataclass

from oxherd_backends.rqueue.settings import Listener, RqueueSettings


@dataclass(frozen=True)
class Lane:
    """A queue, or one of its priority sub-queues."""

    name: str
    waiting: str
    in_flight: str
    delayed: str


@dataclass(frozen=True)
class Layout:
    lanes: tuple[Lane, ...]
    """The most urgent first. New jobs go to the last."""
    dead_letters: str
    class_name: str | None

    @property
    def keys(self) -> list[str]:
        """Three for each lane, as the scripts expect them."""
        return [key for lane in self.lanes for key in (lane.waiting, lane.in_flight, lane.delayed)]

    def lane(self, name: str | None) -> Lane:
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
    queue = listener.queue

    def lane(suffix: str) -> Lane:
        keys = (f"{options.prefix}{kind}::{{{queue}}}{suffix}" for kind in ("queue", "p-queue", "d-queue"))
        return Lane(queue + suffix, *keys)

    return Layout(
        tuple(map(lane, suffixes)),
        listener.dead_letter_queue or f"{queue}_dlq",
        listener.class_name or options.class_name,
    )
