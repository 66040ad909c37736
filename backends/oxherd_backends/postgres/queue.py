"""The calls on one queue in PostgreSQL that do not depend on who makes them."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from asyncpg import Record

from oxherd_backends.bullmq import groups, store
from oxherd_backends.bullmq.groups import GroupLoad
from oxherd_backends.bullmq.jobs import BullJob
from oxherd_backends.bullmq.store import Claims, StoredSchedule, Template
from oxherd_backends.clock import now_ms
from oxherd_backends.consuming import Children, Hold
from oxherd_backends.errors import JobLost
from oxherd_backends.postgres.claims import PostgresClaims
from oxherd_backends.postgres.dialling import Connection
from oxherd_backends.postgres.encoding import as_jsonb, jsonb
from oxherd_backends.postgres.listener import Listener
from oxherd_backends.postgres.pool import Pool
from oxherd_backends.postgres.statements import sql


class PostgresQueue:
    def __init__(self, pool: Pool, listener: Listener, name: str) -> None:
        self._pool = pool
        self._listener = listener
        self._name = name

    def claims(self, worker_name: str) -> Claims:
        return PostgresClaims(self._pool, self._listener, self._name, worker_name)

    async def _rows(self, statement: str, *arguments: Any) -> list[Record]:
        return await self._pool.rows(statement, self._name, *arguments)

    async def _value(self, statement: str, *arguments: Any) -> Any:
        return await self._pool.value(statement, self._name, *arguments)

    async def hold(self, jobs: Sequence[BullJob]) -> list[Hold]:
        held = ([job.id for job in jobs], [job.token for job in jobs])
        rows = await self._rows("hold", *held, now_ms() + store.LOCK_MS, store.CANCEL_PREFIX)
        answers = {
            (job_id, token): Hold.CANCELLED if cancelled else Hold.KEPT for job_id, token, cancelled in rows
        }
        return [answers.get((job.id, job.token), Hold.LOST) for job in jobs]

    async def request_cancel(self, job_id: str) -> bool:
        return bool(await self._rows("cancel", job_id, store.TOKEN_PREFIX, store.CANCEL_PREFIX, now_ms()))

    async def count_active(self) -> int:
        return int(await self._value("count_active"))

    async def locks(self) -> dict[str, str]:
        return {row["id"]: row["lock_token"] for row in await self._rows("locks")}

    async def recover_stalled(self) -> list[str]:
        rows = await self._rows("recover_stalled", store.MAX_STALLED_COUNT, now_ms(), store.STALLED_CHECK_MS)
        return [job_id for (job_id,) in rows]

    async def report_progress(self, job_id: str, progress: bytes) -> None:
        if not await self._value("update_progress", job_id, jsonb(progress, "progress")):
            raise JobLost("the job was removed")

    async def append_log(self, job_id: str, line: str, keep: int | None) -> None:
        # Lines that are written at the same moment choose the same number, and only one of them gets it.
        while not await self._rows("append_log", job_id, line, keep):
            pass

    async def replace_data(self, job_id: str, data: bytes) -> None:
        if not await self._rows("update_data", job_id, jsonb(data, "data")):
            raise JobLost("the job was removed")

    async def children(self, job_id: str) -> Children:
        rows = await self._rows("get_dependencies", job_id)

        def values(wanted: str) -> dict[str, Any]:
            return {key: json.loads(value or "null") for status, key, value in rows if status == wanted}

        return Children(values("processed"), values("ignored"), sum(row[0] == "pending" for row in rows))

    async def has_groups(self) -> bool:
        return bool(await self._value("has_queue_meta_field", groups.ENABLED))

    async def group_loads(self) -> list[GroupLoad]:
        return [GroupLoad(*row) for row in await self._rows("group_loads", now_ms())]

    async def read_meta(self) -> dict[str, str]:
        return {row["field"]: row["value"] or "" for row in await self._rows("get_queue_meta")}

    async def write_meta(self, changes: Mapping[str, str | None]) -> None:
        await self._rows("write_meta", list(changes), list(changes.values()))

    async def set_paused(self, paused: bool) -> None:
        await self._rows("pause", paused)

    async def obliterate_some(self) -> bool:
        return bool(await self._value("obliterate", store.BULK_STEP, True) > 0)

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
        key, due_at, repeat = (self._name, schedule_id), job_options["prevMillis"], dict(template.repeat)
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
        following = (job_options["prevMillis"], job.body, as_jsonb(job_options, "options"))
        await self._rows("advance_schedule", schedule_id, *following, job_options["timestamp"], job.id)

    async def remove_schedule(self, schedule_id: str) -> None:
        await self._rows("remove_schedule", schedule_id)
