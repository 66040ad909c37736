"""Telling the other QueueServers on a backend what this one declares, and learning what they declare.

They may be in other namespaces or clusters, so the backend is all that they share. Each keeps a note on every
queue and schedule that it declares. A note is renewed once a day, and at every look while another QueueServer
has one beside it. So a note that stands still while we watch is that of a QueueServer which has stopped.
"""

import hashlib
import logging
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Self

from oxherd_backends.contract.errors import BackendError, InvalidSettings, Unavailable
from oxherd_backends.contract.parts import Declarations, NativeSchedules
from oxherd_backends.helpers.clock import now_ms
from oxherd_operator.server_context import ServerContext

log = logging.getLogger(__name__)
SILENT_AFTER_MS = 600_000
# One with our own namespace and name is most likely our predecessor, whose namespace was deleted.
NAMESAKE_GONE_AFTER_MS = 120_000
_RENEW_MS, _RENEW_BESIDE_OTHERS_MS = 86_400_000, 10_000
_LONGEST_NAME = 140
_NOTE = re.compile(r"([a-z0-9./-]{1,140}) ([0-9]{1,15}) ([0-9]{1,15}) ([0-9a-f]{12}|-)( silent)?")


def digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:12]


@dataclass(frozen=True)
class Note:
    server: str
    """The QueueServer's namespace and name."""
    since: int
    renewed_at: int
    settings: str | None = None
    """A digest of what it declares for a queue, if it does more than name it."""
    is_silent: bool = False
    """It has stopped answering. It is then in conflict with nobody, but its jobs are not deleted."""

    def __str__(self) -> str:
        return (
            f"{self.server} {self.since} {self.renewed_at} {self.settings or '-'}"
            + " silent" * self.is_silent
        )

    @classmethod
    def read(cls, text: str) -> Self | None:
        if not (match := _NOTE.fullmatch(text)):
            return None
        server, since, renewed_at, settings, silent = match.groups()
        return cls(server, int(since), int(renewed_at), settings.strip("-") or None, bool(silent))


@dataclass(frozen=True)
class Rivals:
    """The other running QueueServers that declare a subject, by whether they did so before this one."""

    earlier: tuple[Note, ...] = ()
    later: tuple[Note, ...] = ()

    @property
    def all(self) -> tuple[Note, ...]:
        return self.earlier + self.later


def names_of(notes: Iterable[Note]) -> list[str]:
    return sorted({note.server for note in notes})


class Declarer:
    def __init__(self, context: ServerContext, clock: Callable[[], int] = now_ms) -> None:
        self._context, self._clock = context, clock
        self._name = f"{context.key.namespace}/{context.key.name}"[:_LONGEST_NAME]
        self._key = digest(self._name)
        self._unchanged_since: dict[str, dict[tuple[str, Note], int]] = {}
        self._complaint: str | None = None
        self.declared: set[str] = set()
        context.servers.listeners.append(lambda *_: self._learn_key())
        self._learn_key()

    def _learn_key(self) -> None:
        # A managed Redis goes with the name, so a successor on its volume simply continues the notes.
        if (body := self._context.servers.get(self._context.key)) and "connection" in body["spec"]:
            self._key = digest(body["metadata"]["uid"])

    def _possible(self, subjects: Iterable[str]) -> list[str]:
        """Leaves out names that no queue can have, which would fail the others' reading too."""
        capabilities = self._context.backend().capabilities
        if not capabilities.offers(Declarations):
            return []
        has_schedules = capabilities.offers(NativeSchedules)
        return sorted(each for each in subjects if has_schedules or capabilities.takes_queue(each))

    async def _read(self, subjects: Iterable[str]) -> dict[str, dict[str, Note]]:
        if not (subjects := self._possible(subjects)):
            return {}
        try:
            found = await self._context.backend().declarations.read_notes(subjects)
        except BackendError:
            self._unchanged_since.clear()  # the others may be cut off too
            raise
        return {
            subject: {key: note for key, text in texts.items() if (note := Note.read(text))}
            for subject, texts in found.items()
        }

    async def others(self, subjects: Iterable[str]) -> dict[str, list[Note]]:
        """The other QueueServers that may still exist, silent ones too, for the subjects that have any."""
        oldest = self._clock() - Declarations.NOTES_LAST_MS
        found = {
            subject: [note for key, note in notes.items() if key != self._key and note.renewed_at > oldest]
            for subject, notes in (await self._read(subjects)).items()
        }
        return {subject: others for subject, others in found.items() if others}

    async def reason_to_keep(self, queue: str) -> str | None:
        if others := (await self.others([queue])).get(queue):
            return f"QueueServer {names_of(others)[0]} declares it"
        return await self._context.backend().declarations.doubt(queue) if self._possible([queue]) else None

    async def declare(self, subjects: Mapping[str, str | None]) -> dict[str, Rivals]:
        """`subjects` has the digest of each one's settings. With no right to read notes, it finds none."""
        rivals = dict.fromkeys(subjects, Rivals())
        try:
            found = await self._read(subjects)
        except (Unavailable, InvalidSettings):
            raise
        except BackendError as error:
            self._complain(error)
            return rivals
        for subject, notes in found.items():
            mine = notes.pop(self._key, None)
            changes = self._judge(subject, notes)
            running = {key: note for key, note in notes.items() if not note.is_silent and key not in changes}
            renewed = self._renewed(mine, subjects[subject], list(running.values()))
            if renewed != mine:
                changes[self._key] = renewed
            if (not changes or await self._write(subject, changes)) or mine:
                self.declared.add(subject)
            ranked = sorted(running, key=lambda key: (running[key].since, key))
            earlier = sum((running[key].since, key) < (renewed.since, self._key) for key in ranked)
            in_order = tuple(running[key] for key in ranked)
            rivals[subject] = Rivals(in_order[:earlier], in_order[earlier:])
        return rivals

    def _judge(self, subject: str, notes: Mapping[str, Note]) -> dict[str, Note | None]:
        """What becomes of the notes of others that have stopped."""
        now, known = self._clock(), self._unchanged_since.pop(subject, {})
        changes: dict[str, Note | None] = {}
        for key, note in notes.items():
            since = self._unchanged_since.setdefault(subject, {})[key, note] = known.get((key, note), now)
            is_expired = note.renewed_at <= now - Declarations.NOTES_LAST_MS
            if is_expired or (note.server == self._name and now - since >= NAMESAKE_GONE_AFTER_MS):
                changes[key] = None
            elif now - since >= SILENT_AFTER_MS and not note.is_silent:
                changes[key] = replace(note, is_silent=True)
        return changes

    def _renewed(self, mine: Note | None, settings: str | None, others: list[Note]) -> Note:
        now = self._clock()
        if mine is None:  # it comes after the others, whatever their clocks say
            return Note(self._name, max([now, *(note.since + 1 for note in others)]), now, settings)
        is_due = abs(now - mine.renewed_at) >= (_RENEW_BESIDE_OTHERS_MS if others else _RENEW_MS)
        is_current = mine.settings == settings and not mine.is_silent
        return mine if is_current and not is_due else Note(self._name, mine.since, now, settings)

    async def withdraw(self, subjects: Iterable[str]) -> None:
        """A note that cannot be removed is left to fall silent."""
        for subject in self._possible(subjects):
            self._unchanged_since.pop(subject, None)
            await self._write(subject, {self._key: None})
            self.declared.discard(subject)

    async def _write(self, subject: str, changes: Mapping[str, Note | None]) -> bool:
        texts = {key: str(note) if note else None for key, note in changes.items()}
        try:
            await self._context.leaders_backend().declarations.write_notes(subject, texts)
        except BackendError as error:
            self._complain(error)
            return False
        return True

    def _complain(self, error: BackendError) -> None:
        if self._complaint != error.reason:
            self._complaint = error.reason
            log.warning("Other QueueServers on this server cannot learn what this one declares: %s", error)
