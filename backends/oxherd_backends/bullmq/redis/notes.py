"""What Oxherd records in Redis beside the queues.

These keys have no colon after the prefix's. So they belong to no queue, and no backup or dashboard has them.
"""

import asyncio
from collections.abc import Mapping, Sequence
from urllib.parse import quote

from oxherd_backends.bullmq.redis.encoding import as_text
from oxherd_backends.bullmq.redis.scripts import script
from oxherd_backends.connections.redis.keyspace import Keyspace
from oxherd_backends.connections.redis.router import Router
from oxherd_backends.contract.parts import Declarations
from oxherd_backends.helpers.clock import now_ms


class RedisNotes(Declarations):
    _router: Router
    _prefix: str

    def _place(self, name: str) -> tuple[Keyspace, str]:
        key = f"{self._prefix}:oxherd.{quote(name, safe='/{}')}"
        return Keyspace(self._router, self._prefix, "", self._router.slot(key)), key

    async def read_notes(self, subjects: Sequence[str]) -> dict[str, dict[str, str]]:
        places = [self._place(f"declarers/{subject}") for subject in subjects]
        found = await asyncio.gather(*(space.command("HGETALL", key) for space, key in places))
        return dict(zip(subjects, map(as_text, found), strict=True))

    async def write_notes(self, subject: str, changes: Mapping[str, str | None]) -> None:
        space, key = self._place(f"declarers/{subject}")
        pairs = [part for name, text in changes.items() for part in (name, text or "")]
        await space.run(
            script("despite_memory+set_fields+write_notes"), [key], key, self.NOTES_LAST_MS, *pairs
        )

    async def first_seen(self) -> int:
        space, key = self._place("first-seen")
        return int(await space.run(script("despite_memory+first_seen"), [key], key, now_ms()))
