"""Which queue a task came from. A message names only the exchange and the routing key that it was sent to."""

import hashlib
from collections.abc import Iterable
from typing import NamedTuple

# With native delayed delivery, a task comes from this exchange. Its key begins with the delay, a bit a word.
DELAYED_DELIVERY, DELAY_BITS = "celery_delayed_delivery", 28


class Route(NamedTuple):
    exchange: str
    key: str


class Binding(NamedTuple):
    queue: str
    exchange: str
    pattern: str


def delayed_key(queue: str) -> str:
    """The key of our own delayed tasks. It is one word, which matches none of the application's keys."""
    return "oxherd-" + hashlib.sha256(queue.encode()).hexdigest()[:32]


def queues_of(route: Route, bindings: Iterable[Binding]) -> set[str]:
    if not route.exchange:
        return {route.key}
    if route.exchange == DELAYED_DELIVERY:
        key = route.key.split(".", DELAY_BITS)[-1]
        return {
            each.queue for each in bindings if matches(each.pattern, key) or key == delayed_key(each.queue)
        }
    return {
        each.queue
        for each in bindings
        if each.exchange == route.exchange and matches(each.pattern, route.key)
    }


def matches(pattern: str, key: str) -> bool:
    """As a topic exchange decides: `*` stands for one word, and `#` for any number of them."""
    words = key.split(".")
    matched = {0}  # how many of the words the pattern so far can cover
    for part in pattern.split("."):
        if part == "#":
            matched = set(range(min(matched), len(words) + 1))
        else:
            matched = {n + 1 for n in matched if n < len(words) and part in ("*", words[n])}
        if not matched:
            return False
    return len(words) in matched
