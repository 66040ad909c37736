"""What a key of a BullMQ queue is to a backup. A key is `<prefix>:<queue>:<name>`."""

from collections.abc import AsyncIterator

from oxherd_backends.connections.redis import scanning
from oxherd_backends.connections.redis.pipeline import Pipeline

# The names are in the order that the restore_*.lua scripts expect.
LISTS = (b"wait", b"paused", b"active")
STATES = (*LISTS, b"prioritized", b"delayed", b"waiting-children", b"completed", b"failed")
CONTENTS = (*STATES, b"repeat")
"""A queue that has none of these holds no job and no schedule."""
BOOKKEEPING = (
    *(b"pc", b"limiter", b"meta-paused"),
    *(b"metrics:completed", b"metrics:completed:data", b"metrics:failed", b"metrics:failed:data"),
    *(b"oxherd:ready", b"oxherd:held", b"oxherd:limited", b"oxherd:running", b"oxherd:load", b"oxherd:state"),
)
INDEXES = frozenset((*CONTENTS, *BOOKKEEPING, b"meta", b"id"))
"""The keys of a queue as a whole. Nearly every job changes them, and workers find jobs only through them."""
STAGED = b"oxherd:staged:"
"""Begins the names of keys that a restore has written and not yet moved into place."""
# Notifications and timers, which clients make anew.
_PASSING = frozenset(
    (b"events", b"marker", b"stalled", b"stalled-check", b"oxherd:checked", b"oxherd:purged")
)


def is_backed_up(name: bytes) -> bool:
    return name not in _PASSING and not name.startswith(STAGED)


class Prefix:
    def __init__(self, text: str) -> None:
        self.text = text
        self.start = text.encode() + b":"

    def scan(self, master: Pipeline, pattern: bytes = b"*") -> AsyncIterator[list[bytes]]:
        return scanning.keys(master, f"{self.text}:", pattern)

    def split(self, key: bytes) -> tuple[bytes, bytes]:
        """A key's queue and name. The name is empty if the key belongs to no queue."""
        queue, _, name = key[len(self.start) :].partition(b":")
        return queue, name

    def base(self, queue: bytes) -> bytes:
        return self.start + queue + b":"
