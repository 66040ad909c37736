"""Who declares what, in the table of the queues' metadata.

Each subject is stored under a name that begins with a colon, which no queue's can.
"""

from collections.abc import Mapping, Sequence

from oxherd_backends.bullmq.postgres.sessions import SchemaPool
from oxherd_backends.contract.parts import Declarations

_PREFIX = ":oxherd.declarers/"


class PostgresNotes(Declarations):
    _pool: SchemaPool

    async def read_notes(self, subjects: Sequence[str]) -> dict[str, dict[str, str]]:
        notes: dict[str, dict[str, str]] = {subject: {} for subject in subjects}
        for name, field, text in await self._pool.rows("read_notes", [_PREFIX + each for each in subjects]):
            notes[name.removeprefix(_PREFIX)][field] = text
        return notes

    async def write_notes(self, subject: str, changes: Mapping[str, str | None]) -> None:
        await self._pool.rows("write_meta", _PREFIX + subject, list(changes), list(changes.values()))
