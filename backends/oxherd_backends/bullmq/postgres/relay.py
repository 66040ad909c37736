"""The finished jobs of one queue in PostgreSQL, and the relay of its failures."""

import json

from oxherd_backends.bullmq.engine.entries import Entry
from oxherd_backends.bullmq.engine.failures import EVENTS_IN_A_STEP, MARK, STATE_FIELD, Scan
from oxherd_backends.bullmq.engine.store import BULK_STEP
from oxherd_backends.bullmq.postgres import adding
from oxherd_backends.bullmq.postgres.calls import QueueCalls
from oxherd_backends.bullmq.postgres.event_log import outlast_event_writers
from oxherd_backends.contract.failures import Tally
from oxherd_backends.contract.records import QueueEvent

_EVENTS_COUNTED_AT_ONCE = 10 * EVENTS_IN_A_STEP


class PostgresFailures(QueueCalls):
    async def scan_endings(self, after: str, listed: int) -> Scan:
        [(_, newest)] = await self._rows("event_range")
        if newest is None or newest <= (cursor := int(after)):
            return Scan(Tally(after), [], False)
        await outlast_event_writers(self._pool)
        size = EVENTS_IN_A_STEP if listed else _EVENTS_COUNTED_AT_ONCE
        rows = await self._rows("scan_endings", cursor, newest, size, bool(listed))
        [(oldest, _)] = await self._rows("event_range")
        has_gap = cursor > 0 and (oldest is None or oldest > cursor)
        kinds = [row["event"] for row in rows]
        last, has_more = (rows[-1]["id"], rows[-1]["n"] == size) if rows else (newest, True)
        failures = [QueueEvent(str(n), at, kind, json.loads(text)) for n, kind, at, text, _ in rows if text]
        return Scan(
            Tally(str(last), kinds.count("completed"), kinds.count("failed"), has_more), failures, has_gap
        )

    async def unmarked(self, since: int, skip: int) -> tuple[list[str], bool]:
        rows = await self._rows("unmarked", MARK, since, skip, BULK_STEP)
        return [job_id for job_id, is_marked in rows if not is_marked], len(rows) == BULK_STEP

    async def is_marked(self, job_id: str) -> bool:
        return bool(await self._value("is_marked", job_id, MARK))

    async def advance_relay(
        self, before: str | None, after: str, notice: Entry | None = None, mark: str | None = None
    ) -> bool:
        notices = adding.as_argument([notice] if notice else [])
        state = (STATE_FIELD, before, after)
        return bool(await self._rows("advance_relay", *state, notices, mark, MARK))
