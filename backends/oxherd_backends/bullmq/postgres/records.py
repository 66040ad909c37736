"""Reading and changing the jobs of one queue in PostgreSQL."""

import json
from collections.abc import Sequence

from oxherd_backends.bullmq.engine.entries import Entry
from oxherd_backends.bullmq.engine.records import EVENT_PAGE_BYTES, Step
from oxherd_backends.bullmq.engine.store import BULK_STEP
from oxherd_backends.bullmq.postgres import flows
from oxherd_backends.bullmq.postgres.children import PostgresChildren, without_order
from oxherd_backends.bullmq.postgres.event_log import outlast_event_writers
from oxherd_backends.contract.jobs import JobRef
from oxherd_backends.contract.payloads import for_people
from oxherd_backends.contract.records import Ending, JobRecord, QueueEvent
from oxherd_backends.helpers.batches import batches
from oxherd_backends.helpers.clock import now_ms

_JOBS_AT_ONCE = 200  # in one statement, which holds their rows and their parents' until it ends


class PostgresRecords(PostgresChildren):
    async def job_ids(self, state: str, offset: int, limit: int) -> list[str]:
        return await self._column("list_jobs", state, offset, limit)

    async def prepare_to_drain(self) -> None:
        """Nothing to prepare: all rows cost the same to remove."""

    async def cheapest_to_remove(self, state: str, offset: int) -> list[str]:
        return await self.job_ids(state, offset, BULK_STEP)

    async def oldest_failed(self, before: int) -> list[str]:
        return await self._column("oldest_failed", before, BULK_STEP)

    async def count_finished(self, state: str, before: int) -> int:
        return int(await self._value("count_finished", state, before))

    async def finish_time(self, state: str, newer: int) -> int | None:
        return next(iter(await self._column("finish_time", state, newer)), None)

    async def remove_oldest(self, state: str, before: int, added_since: int, skip: int, most: int) -> Step:
        [row] = await self._rows("remove_oldest", state, before, added_since, skip, min(most, BULK_STEP))
        return Step(*row)

    async def read_job(self, job_id: str, state: str | None = None) -> JobRecord | None:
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
            options=without_order(for_people(row["opts"])),
            progress=for_people(row["progress"]),
            result=for_people(row["return_value"]),
            failed_reason=row["failed_reason"],
            stack_traces=for_people(row["stacktrace"]),
            parent=JobRef(row["parent_queue"], row["parent_id"]) if row["parent_id"] else None,
        )

    async def logs(self, job_id: str) -> list[str]:
        return await self._column("get_job_logs_asc", job_id, 0, None)

    async def prepare_for_flow(self, entries: Sequence[Entry]) -> None:
        """Nothing to do: one table has all the queues, and a flow is added in one transaction."""

    async def existing(self, jobs: Sequence[JobRef]) -> int:
        return int(await self._pool.value("count_existing", *flows.columns(jobs)))

    async def add_large_flow(self, entries: Sequence[Entry]) -> None:
        await flows.add_large(self._pool, entries)

    async def retry(self, ids: Sequence[str], state: str) -> int:
        return sum(
            [(await self._column("retry_each", step, state)).count(1) for step in batches(ids, _JOBS_AT_ONCE)]
        )

    async def remove(self, ids: Sequence[str], state: str = "failed") -> int:
        removed = 0
        for step in batches(ids, _JOBS_AT_ONCE):
            await self._rows("release_past_runs", step)
            removed += await flows.remove_jobs(
                self._pool, [JobRef(self._queue, each) for each in step], state
            )
        return removed

    async def remove_flow(self, job_id: str, *, cancels: bool = False) -> bool:
        await self._rows("release_past_runs", [job_id])
        return await flows.remove_flow(self._pool, JobRef(self._queue, job_id), cancels)

    async def announce_cleaned(self, count: int) -> None:
        await self._rows("announce_cleaned", count)

    async def prepare_to_delete(self) -> None:
        while await self._value("shed_queue", flows.ROWS_AT_ONCE):
            pass

    async def promote(self, job_id: str) -> bool:
        return await self._column("promote_job", job_id) == [0]

    async def set_priority(self, job_id: str, priority: int) -> bool:
        return await self._column("set_priority", job_id, priority) == [0]

    async def set_delay(self, job_id: str, delay_ms: int) -> bool:
        return await self._column("set_delay", job_id, delay_ms, now_ms()) == [0]

    async def schedule_ids(self) -> list[str]:
        return await self._column("list_schedules")

    async def events(self, after: str | None) -> list[QueueEvent]:
        page = (None if after is None else int(after), BULK_STEP, EVENT_PAGE_BYTES)
        rows = await self._rows("list_events", *page)
        if rows and after is not None:
            # Ids are assigned before commit, so a lower id could still appear, and the caller would miss it.
            await outlast_event_writers(self._pool)
            last = rows[-1]["id"]
            rows = [row for row in await self._rows("list_events", *page) if row["id"] <= last]
        return [
            QueueEvent(str(number), at, event, json.loads(details)) for number, at, event, details in rows
        ]

    async def endings(self, ids: Sequence[str]) -> dict[str, Ending | None]:
        rows = await self._rows("endings", ids)
        return {job_id: None if text is None else Ending(failed, text) for job_id, failed, text in rows}

    async def logged_endings(self, ids: Sequence[str]) -> list[QueueEvent]:
        rows = await self._rows("logged_endings", ids)
        return [QueueEvent("", 0, event, json.loads(details)) for event, details in rows]
