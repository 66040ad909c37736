"""Reading and changing the jobs of one queue in PostgreSQL."""

import asyncio
import json
import time
from collections.abc import Sequence
from typing import Any

from asyncpg import Record

from oxherd_backends.administering import JobRecord, JobRef, QueueEvent
from oxherd_backends.bullmq.store import BULK_STEP
from oxherd_backends.clock import now_ms
from oxherd_backends.payloads import for_people
from oxherd_backends.postgres.pool import Pool

LONGEST_WAIT_FOR_WRITERS = 2


class PostgresRecords:
    def __init__(self, pool: Pool, queue: str) -> None:
        self._pool = pool
        self._queue = queue

    async def _rows(self, statement: str, *arguments: Any) -> list[Record]:
        return await self._pool.rows(statement, self._queue, *arguments)

    async def _column(self, statement: str, *arguments: Any) -> list[Any]:
        return [row[0] for row in await self._rows(statement, *arguments)]

    async def ids(self, state: str, offset: int, limit: int) -> list[str]:
        return await self._column("list_jobs", state, offset, limit)

    async def prepare_to_drain(self) -> None:
        """Any row is as cheap to remove as any other."""

    async def cheapest_to_remove(self, state: str, offset: int) -> list[str]:
        return await self.ids(state, offset, BULK_STEP)

    async def oldest_failed(self, before: int) -> list[str]:
        return await self._column("oldest_failed", before, BULK_STEP)

    async def count_finished(self, state: str, before: int) -> int:
        return int((await self._column("count_finished", state, before))[0])

    async def read(self, job_id: str, state: str | None = None) -> JobRecord | None:
        if not (rows := await self._rows("get_job_data", job_id)):
            return None
        row = rows[0]
        return JobRecord(
            id=job_id,
            name=row["name"],
            state=row["state"],
            data=for_people(row["data"]),
            attempts_made=row["attempts_made"],
            added_at=row["added_at_ms"],
            started_at=row["processed_at_ms"],
            finished_at=row["finished_at_ms"],
            worker=row["processed_by"],
            options=for_people(row["opts"]),
            progress=for_people(row["progress"]),
            result=for_people(row["return_value"]),
            failed_reason=row["failed_reason"],
            stack_traces=for_people(row["stacktrace"]),
            parent=JobRef(row["parent_queue"], row["parent_id"]) if row["parent_id"] else None,
        )

    async def logs(self, job_id: str) -> list[str]:
        return await self._column("get_job_logs_asc", job_id, 0, None)

    async def children(self, job_id: str) -> list[JobRef]:
        return [JobRef(*row) for row in await self._rows("list_children", job_id)]

    async def retry(self, ids: Sequence[str], state: str) -> int:
        return (await self._column("retry_each", ids, state)).count(1)

    async def remove(self, ids: Sequence[str], with_children: bool) -> int:
        await self._rows("release_past_runs", ids)
        return sum(map(bool, await self._column("remove_each", ids, with_children)))

    async def clean(self, state: str, before: int) -> int:
        return len(await self._rows("clean", state, before, BULK_STEP))

    async def promote(self, job_id: str) -> None:
        await self._rows("promote", job_id)

    async def set_priority(self, job_id: str, priority: int) -> None:
        await self._rows("change_priority", job_id, priority, False)

    async def set_delay(self, job_id: str, delay_ms: int) -> None:
        await self._rows("change_delay", job_id, delay_ms, now_ms())

    async def schedule_ids(self) -> list[str]:
        return await self._column("list_schedules")

    async def events(self, after: str | None) -> list[QueueEvent]:
        rows = await self._rows("list_events", None if after is None else int(after), BULK_STEP)
        if rows and after is not None:
            # Ids are drawn before their commit, so a lower one may yet appear, behind the caller's cursor.
            await self._outlast_event_writers()
            last = rows[-1]["id"]
            rows = [
                row for row in await self._rows("list_events", int(after), BULK_STEP) if row["id"] <= last
            ]
        return [
            QueueEvent(str(number), at, event, json.loads(details)) for number, at, event, details in rows
        ]

    async def _outlast_event_writers(self) -> None:
        async def writers() -> set[str]:
            return {row[0] for row in await self._pool.rows("event_writers")}

        unfinished, deadline = await writers(), time.monotonic() + LONGEST_WAIT_FOR_WRITERS
        while unfinished and time.monotonic() < deadline:
            await asyncio.sleep(0.01)
            unfinished &= await writers()
