"""The calls on one queue in Redis that are not specific to a worker."""

from collections.abc import Sequence
from typing import Any

from oxherd_backends.bullmq.engine import store
from oxherd_backends.bullmq.engine.jobs import BullJob
from oxherd_backends.bullmq.engine.store import StoredSchedule, Template, WorkerStore
from oxherd_backends.bullmq.redis import older_clients, repeatables
from oxherd_backends.bullmq.redis.bulk import RedisBulk
from oxherd_backends.bullmq.redis.encoding import as_dict, pack_options, packb, read_options
from oxherd_backends.bullmq.redis.failures import RedisFailures
from oxherd_backends.bullmq.redis.locks import RedisLocks
from oxherd_backends.bullmq.redis.records import RedisRecords
from oxherd_backends.bullmq.redis.scripts import script
from oxherd_backends.bullmq.redis.worker_store import RedisWorkerStore
from oxherd_backends.connections.redis.wire import Part
from oxherd_backends.contract.counts import BUSY_JOBS_READ, QueueCounts, ScalingHints
from oxherd_backends.contract.errors import JobLost
from oxherd_backends.helpers.clock import now_ms
from oxherd_backends.helpers.text import text_of

_SCHEDULE_KEYS = "repeat delayed wait paused meta prioritized marker id events pc"


class RedisQueue(RedisLocks, RedisBulk, RedisRecords, RedisFailures):
    def for_worker(self, worker_name: str) -> WorkerStore:
        return RedisWorkerStore(self._space, worker_name)

    async def counts(self, sightings: older_clients.Sightings) -> QueueCounts:
        keys = "wait prioritized active delayed waiting-children completed failed meta id paused"
        *counts, paused, oldest, due, hints, clients = await self._run(
            "older_client+observe", keys, self._base, now_ms(), BUSY_JOBS_READ
        )
        added, concurrency, most, duration, busy, grouped = hints
        names = ("waiting", "active", "delayed", "due", "waiting_children", "completed", "failed")
        return QueueCounts(
            **dict(zip(names, counts, strict=True)),
            paused=bool(paused),
            oldest_waiting_since=oldest if oldest >= 0 else None,
            next_due_at=due if due >= 0 else None,
            older_client=sightings.client_of(self._space.queue, *clients),
            hints=ScalingHints(
                added=added,
                concurrency=concurrency or None,
                rate_limit=(most, duration) if most and duration else None,
                busy={text_of(name): since for name, since in busy},
                grouped=bool(grouped),
            ),
        )

    async def _on_job(self, name: str, keys: Sequence[str], *arguments: Part) -> None:
        if await self._space.run(script(name), [self._base + key for key in keys], *arguments) < 0:
            raise JobLost("the job was removed")

    async def report_progress(self, job_id: str, progress: bytes) -> None:
        await self._on_job("updateProgress-3", [job_id, "events", "meta"], job_id, progress)

    async def append_log(self, job_id: str, line: str, keep: int | None) -> None:
        await self._on_job("addLog-2", [job_id, f"{job_id}:logs"], job_id, line, keep or "")

    async def replace_data(self, job: BullJob, data: bytes) -> None:
        replacing = script("replace_data", around="updateData-1")
        if (code := await self._space.run(replacing, [self._base + job.id], data, job.token, job.starts)) < 0:
            raise JobLost("the job was removed" if code == -1 else "the job has been started again")

    async def set_paused(self, paused: bool) -> None:
        keys = f"{'wait paused' if paused else 'paused wait'} meta prioritized events delayed marker"
        event = "paused" if paused else "resumed"
        while await self._run("older_client+pause", keys, event, 1, self._base, now_ms(), around="pause-7"):
            pass

    async def read_schedule(self, schedule_id: str) -> StoredSchedule | None:
        if (reply := await self._run("read_schedule", "repeat", schedule_id)) is None:
            return None
        flat, due_at, added_at, starts = reply
        fields = as_dict(flat)
        if b"ic" not in fields and (
            older := await repeatables.read(self._space, schedule_id, _number(due_at))
        ):
            return older
        kinds = {"pattern": bytes.decode, "tz": bytes.decode} | dict.fromkeys(
            store.NUMERIC_REPEAT_FIELDS, _number
        )
        template = Template(
            name=fields.get(b"name", b"").decode(),
            data=fields.get(b"data", b"{}"),
            options=read_options(fields.get(b"opts", b"{}")),
            repeat={
                name: read(fields[name.encode()]) for name, read in kinds.items() if name.encode() in fields
            },
        )
        added = _number(added_at) if added_at else None
        return StoredSchedule(template, int(fields.get(b"ic", 1)), _number(due_at), added, bool(starts))

    async def write_schedule(
        self, schedule_id: str, template: Template, job_options: dict[str, Any], seen: StoredSchedule | None
    ) -> bool:
        due_at, repeat = job_options["prevMillis"], dict(template.repeat)
        fields: list[Part] = ["ic", job_options["repeat"]["count"]]
        # Given `every`, BullMQ would choose the time itself, so it is set afterwards.
        if every := repeat.pop("every", None):
            fields += ["every", every, "offset", due_at % every]
        written = await self._run(
            "write_schedule",
            f"{_SCHEDULE_KEYS} active",
            *(due_at, packb(repeat | {"name": template.name}), schedule_id, template.data),
            *(pack_options(template.options), pack_options(job_options)),
            *(job_options["timestamp"], self._base, ""),
            *((seen.due_at, int(seen.job_started)) if seen else ("", 0)),
            *fields,
            around="addJobScheduler-11",
        )
        return bool(written)

    async def advance_schedule(self, job: BullJob, schedule_id: str, job_options: dict[str, Any]) -> None:
        if repeatables.is_repeatable(job, schedule_id):
            await repeatables.advance(self._space, job, schedule_id, job_options)
            return
        await self._space.run(
            script("advance_schedule", around="updateJobScheduler-12"),
            [*self._space.keys(_SCHEDULE_KEYS), self._base + job.id, self._base + "active"],
            *(job_options["prevMillis"], schedule_id, job.body, pack_options(job_options)),
            *(job_options["timestamp"], self._base, job.id, job_options["repeat"]["count"] - 1),
        )

    async def remove_schedule(self, schedule_id: str) -> None:
        await self._run("removeJobScheduler-3", "repeat delayed events", schedule_id, self._base)


def _number(stored: bytes) -> int:
    return int(float(stored))
