"""Explaining why a Redis that shards its keys cannot add jobs to certain queues in one step."""

import contextlib
from collections.abc import Iterator, Sequence

from redis.crc import key_slot

from oxherd_backends.bullmq.engine.entries import Entry
from oxherd_backends.connections.redis.advice import KeysApart


def queues_of(entries: Sequence[Entry]) -> list[str]:
    """The queues that adding these jobs changes. Only the first job can have a parent outside its flow."""
    outside = [entries[0].parent.queue] if entries[0].parent else []
    return list(dict.fromkeys([*outside, *(entry.queue for entry in entries)]))


@contextlib.contextmanager
def naming_queues_apart(prefix: str, queues: Sequence[str]) -> Iterator[None]:
    try:
        yield
    except KeysApart:
        slots = {queue: key_slot(f"{prefix}:{queue}:meta".encode()) for queue in queues}
        if (other := next((queue for queue in queues if slots[queue] != slots[queues[0]]), None)) is None:
            raise
        raise KeysApart(
            f"the queues {queues[0]!r} and {other!r} are in different hash slots of this Redis, so one call "
            "cannot add to both: give their names the same hash tag, as in {shop}-orders and {shop}-emails. "
            "Otherwise redis.prefix needs a hash tag, such as {bull}, and producers need the same prefix"
        ) from None
