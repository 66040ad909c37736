"""The order in which a job's children were added.

BullMQ does not store it, and a child may be removed before its parent runs. So the parent has a record: a
digest for each child, in order. Children that are not in the record come first, in the order of their ids.
"""

import base64
import hashlib
import json
import re
import secrets
import time
import uuid
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from oxherd_backends.contract.consuming import Children
from oxherd_backends.contract.jobs import JobRef
from oxherd_backends.helpers.text import bytes_of

_DIGEST_BYTES, _DIGEST_LENGTH = 6, 8
_RANDOM_UUID = re.compile(r"[0-9a-f]{8}-[0-9a-f]{4}-4[0-9a-f]{3}-[0-9a-f]{4}-[0-9a-f]{12}")
_TICKS_IN_A_MILLISECOND = 4096

Clues = Mapping[JobRef, Sequence[int]]
"""For children with random ids that still exist: numbers, such as times, that grow as children are added."""


class FinishedChild(NamedTuple):
    key: str
    has_failed: bool
    text: str
    """The reason of a failure, or else the result as JSON."""


class RisingIds:
    """UUIDs of version 7, each greater than the last. Children that have them need no record."""

    def __init__(self) -> None:
        self._tick = 0

    def __call__(self) -> str:
        self._tick = max(self._tick + 1, time.time_ns() // 1_000_000 * _TICKS_IN_A_MILLISECOND)
        millisecond, turn = divmod(self._tick, _TICKS_IN_A_MILLISECOND)
        version, variant = 7, 0b10
        bits = millisecond << 80 | version << 76 | turn << 64 | variant << 62 | secrets.randbits(62)
        return str(uuid.UUID(int=bits))


new_id = RisingIds()


def digest(queue: str, job_id: str) -> str:
    hashed = hashlib.blake2s(bytes_of(f"{queue}:{job_id}"), digest_size=_DIGEST_BYTES)
    return base64.b64encode(hashed.digest()).decode()


def is_random(job_id: str) -> bool:
    """Whether Node or an earlier release may have generated the id, which then tells nothing of the order."""
    return _RANDOM_UUID.fullmatch(job_id) is not None


def _rank(job_id: str) -> tuple[int, bytes]:
    """Shorter ids come first, so that `page-9` is before `page-10`."""
    return len(encoded := bytes_of(job_id)), encoded


def shortest_record(children: Sequence[JobRef]) -> str:
    """The record for a new parent. It leaves out the first children, as long as their ids rise."""
    greatest = _rank("")
    for place, child in enumerate(children):
        if is_random(child.id) or _rank(child.id) <= greatest:
            return "".join(digest(each.queue, each.id) for each in children[place:])
        greatest = _rank(child.id)
    return ""


def in_order(children: Iterable[JobRef], record: str, clues: Clues) -> list[JobRef]:
    places: dict[str, int] = {}
    for start in range(0, len(record), _DIGEST_LENGTH):
        places.setdefault(record[start : start + _DIGEST_LENGTH], start)

    def place(child: JobRef) -> tuple[object, ...]:
        recorded = places.get(digest(child.queue, child.id), -1) if places else -1
        by_clues = (0, *clues.get(child, ())) if is_random(child.id) else (1,)
        return recorded, by_clues, _rank(child.id), child.queue

    return sorted(children, key=place)


def as_children(finished: Sequence[FinishedChild], pending: int) -> Children:
    return Children(
        {child.key: json.loads(child.text) for child in finished if not child.has_failed},
        {child.key: child.text for child in finished if child.has_failed},
        pending,
    )
