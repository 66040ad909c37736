"""The notes in which QueueServers declare a broker's queues. Each driver knows a place for them."""

import asyncio
import contextlib
import json
import logging
import time
from collections.abc import Callable, Iterator, Mapping, Sequence

from oxherd_backends.brokers.engine.broker import Broker, Queue
from oxherd_backends.contract.errors import QueueConflict, QueueDenied, QueueMissing
from oxherd_backends.contract.parts import Declarations
from oxherd_backends.helpers.batches import batches

log = logging.getLogger(__name__)

READ_AT_ONCE = 5
AFTER_A_DENIAL_SECONDS = 600
"""Servers log each denial, so it is not provoked at every look."""


def unpack(text: str | bytes | None) -> dict[str, str]:
    """Read the notes of a broker that has one text for all of them."""
    with contextlib.suppress(ValueError, AttributeError):
        return {key: note for key, note in json.loads(text or "{}").items() if isinstance(note, str)}
    return {}


def repack(text: str | bytes | None, changes: Mapping[str, str | None]) -> str:
    """That text after these changes. It is empty if no note is left."""
    notes = {key: note for key, note in {**unpack(text), **changes}.items() if note is not None}
    return json.dumps(notes, separators=(",", ":")) if notes else ""


class BrokerNotes(Declarations):
    def __init__(self, broker: Broker, queue: Callable[[str], Queue], is_name: Callable[[str], bool]) -> None:
        self._broker = broker
        self._queue = queue
        self._is_name = is_name
        self._denials: dict[tuple[str, str], tuple[float, QueueDenied]] = {}

    async def read_notes(self, subjects: Sequence[str]) -> dict[str, dict[str, str]]:
        found: list[dict[str, str]] = []
        for some in batches(subjects, READ_AT_ONCE):
            found += await asyncio.gather(*map(self._read, some))
        return dict(zip(subjects, found, strict=True))

    async def _read(self, name: str) -> dict[str, str]:
        if self._can_be_oxherds(name) and not self._denial(name, "read"):
            with self._asking(name, "read"):
                return await self._broker.notes(self._queue(name))
        return {}

    async def write_notes(self, subject: str, changes: Mapping[str, str | None]) -> None:
        if self._can_be_oxherds(subject) and not (
            self._denial(subject, "read") or self._denial(subject, "write")
        ):
            with self._asking(subject, "write"):
                await self._broker.write_notes(self._queue(subject), changes)

    async def doubt(self, subject: str) -> str | None:
        """A queue that holds nothing is safe to delete: whoever still declares it creates it again."""
        if not (denial := self._denial(subject, "read") or self._denial(subject, "write")):
            return None
        try:
            counts = await self._broker.count(self._queue(subject))
        except QueueMissing:
            return None
        if counts.waiting == 0 and not (counts.unfinished() or counts.dead_lettered):
            return None
        return f"it is not empty, and other QueueServers may declare it: {denial}"

    def _can_be_oxherds(self, name: str) -> bool:
        return self._is_name(name) and len(name) <= self._broker.longest_provisioned_name

    def _denial(self, name: str, action: str) -> QueueDenied | None:
        denied_at, denial = self._denials.get((name, action), (0, None))
        return denial if time.monotonic() < denied_at + AFTER_A_DENIAL_SECONDS else None

    @contextlib.contextmanager
    def _asking(self, name: str, action: str) -> Iterator[None]:
        try:
            yield
        except (QueueMissing, QueueConflict):  # provisioning reports both
            pass
        except QueueDenied as denial:
            if (name, action) not in self._denials and self._queue(name).is_provisioned:
                log.warning("cannot tell whether other QueueServers declare queue %s: %s", name, denial)
            self._denials[name, action] = time.monotonic(), denial
