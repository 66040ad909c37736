"""The calls on one queue in PostgreSQL that are not specific to a worker."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from oxherd_backends.bullmq.engine import store
from oxherd_backends.bullmq.engine.groups import GroupLoad
from oxherd_backends.bullmq.engine.jobs import BullJob
from oxherd_backends.bullmq.engine.store import StoredSchedule, Template, WorkerStore
from oxherd_backends.bullmq.postgres.active_jobs import ActiveJobs
from oxherd_backends.bullmq.postgres.children import without_order
from oxherd_backends.bullmq.postgres.encoding import as_jsonb, jsonb
from oxherd_backends.bullmq.postgres.records import PostgresRecords
from oxherd_backends.bullmq.postgres.relay import PostgresFailures
from oxherd_backends.bullmq.postgres.sessions import SchemaPool
from oxherd_backends.bullmq.postgres.statements import impatient, sql
from oxherd_backends.bullmq.postgres.worker_store import PostgresWorkerStore
from oxherd_backends.connections.postgres.listener import Listener
from oxherd_backends.connections.postgres.patches import Connection
from oxherd_backends.contract.consuming import CANCELLED, Hold
from oxherd_backends.contract.errors import JobLost
from oxherd_backends.helpers.clock import now_ms


class PostgresQueue(ActiveJobs, PostgresRecords, PostgresFailures):
    def __init__(self, pool: SchemaPool, listener: Listener, name: str) -> None:
        super().__init__(pool, name)
        self._listener = listener

    def for_worker(self, worker_name: str) -> WorkerStore:
        return PostgresWorkerStore(self._pool, self._listener, self._queue, worker_name)

    async def hold(self, jobs: Sequence[BullJob], *, waits: bool = False) -> list[Hold]:
        notes = [str(job.stall_note) if job.stall_note else None for job in jobs]
        held = ([job.id for job in jobs], [job.token for job in jobs], notes)
        terms = (now_ms() + store.LOCK_MS, store.CANCEL_PREFIX, store.STALL_NOTE, CANCELLED.reason, not waits)
        text = impatient("hold").replace("SKIP LOCKED", "") if waits else sql("hold")
        rows = await self._pool.use(lambda connection: connection.fetch(text, self._queue, *held, *terms))
        return [Hold(answer) for (answer,) in rows]

    async def request_cancel(self, job_id: str, retry: bool) -> bool:
        prefixes = (store.TOKEN_PREFIX, store.CANCEL_PREFIX)
        return bool(await self._rows("cancel", job_id, *prefixes, now_ms(), retry, CANCELLED.reason))

    async def locks(self) -> dict[str, str]:
        return {row["id"]: row["lock_token"] for row in await self._rows("locks")}

    async def check_writes(self) -> int:
        began = now_ms()
        await self.hold([])
        return began

    async def report_progress(self, job_id: str, progress: bytes) -> None:
        if not (await self._change_job("update_progress", job_id, jsonb(progress, "progress")))[0][0]:
            raise JobLost("the job was removed")

    async def append_log(self, job_id: str, line: str, keep: int | None) -> None:
        # Lines that are written at the same moment choose the same number, and only one of them gets it.
        while not await self._change_job("append_log", job_id, line, keep):
            pass

    async def replace_data(self, job: BullJob, data: bytes) -> None:
        if not await self._change_job("replace_data", job.id, jsonb(data, "data"), job.token, job.starts):
            raise JobLost("the job was removed, or has been started again")

    async def group_loads(self) -> list[GroupLoad]:
        return [GroupLoad(*row) for row in await self._rows("group_loads", now_ms())]

    async def read_meta(self) -> dict[str, str]:
        return {row["field"]: row["value"] or "" for row in await self._rows("get_queue_meta")}

    async def meta_field(self, name: str) -> str | None:
        value: str | None = await self._value("meta_field", name)
        return value

    async def write_meta(self, changes: Mapping[str, str | None]) -> None:
        await self._rows("write_meta", list(changes), list(changes.values()))

    async def set_paused(self, paused: bool) -> None:
        await self._rows("pause", paused)

    async def obliterate_some(self) -> int:
        code = int(await self._value("obliterate", store.BULK_STEP, True))
        return store.BULK_STEP if code > 0 else code

    async def read_schedule(self, schedule_id: str) -> StoredSchedule | None:
        if not (rows := await self._rows("read_schedule", schedule_id)):
            return None
        name, data, options, repeat, *newest_job = rows[0]
        return StoredSchedule(
            Template(name, data.encode(), json.loads(options), json.loads(repeat)), *newest_job
        )

    async def write_schedule(
        self, schedule_id: str, template: Template, job_options: dict[str, Any], seen: StoredSchedule | None
    ) -> bool:
        key, due_at, repeat = (self._queue, schedule_id), job_options["prevMillis"], dict(template.repeat)
        # Given `every`, BullMQ would choose the time itself, so it is set afterwards.
        every = repeat.pop("every", None)
        texts = (
            jsonb(template.data, "job.data"),
            as_jsonb(template.options, "job.options"),
            as_jsonb(repeat | {"name": template.name}, "job.name"),
            as_jsonb(job_options, "job.options"),
        )

        async def write(connection: Connection) -> bool:
            await connection.execute(sql("take_turn_on_schedule"), *key)
            stored_due_at = await connection.fetchval(sql("lock_schedule"), *key)
            [(started, id_taken)] = await connection.fetch(
                sql("lock_scheduled_job"), *key, stored_due_at, due_at
            )
            if (stored_due_at, started) != ((seen.due_at, seen.job_started) if seen else (None, False)):
                return False
            if id_taken and (started or due_at != stored_due_at):
                return False
            if started:  # it may be waiting for its retry, and BullMQ would drop it
                await connection.execute(sql("forget_scheduled_job"), *key)
            await connection.execute(
                sql("add_job_scheduler"), *key, due_at, *texts, job_options["timestamp"], None
            )
            await connection.execute(sql("complete_schedule"), *key, job_options["repeat"]["count"], every)
            return True

        return await self._pool.transaction(write)

    async def advance_schedule(self, job: BullJob, schedule_id: str, job_options: dict[str, Any]) -> None:
        options = {name: value for name, value in job_options.items() if name != store.STALL_NOTE}
        following = (job_options["prevMillis"], job.body, as_jsonb(without_order(options), "options"))
        await self._rows("advance_schedule", schedule_id, *following, job_options["timestamp"], job.id)

    async def remove_schedule(self, schedule_id: str) -> None:
        await self._rows("remove_schedule", schedule_id)
