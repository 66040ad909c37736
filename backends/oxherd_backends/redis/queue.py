"""The calls on one queue in Redis that do not depend on who makes them."""

import asyncio
import json
from collections.abc import Mapping, Sequence
from typing import Any

from oxherd_backends.bullmq import groups, store
from oxherd_backends.bullmq.groups import GroupLoad
from oxherd_backends.bullmq.jobs import BullJob
from oxherd_backends.bullmq.store import Claims, StoredSchedule, Template
from oxherd_backends.clock import now_ms
from oxherd_backends.consuming import Children, Hold
from oxherd_backends.errors import JobLost
from oxherd_backends.redis.claims import RedisClaims
from oxherd_backends.redis.encoding import as_dict, as_text, pack_options, packb, read_options
from oxherd_backends.redis.keyspace import Keyspace
from oxherd_backends.redis.scripts import script
from oxherd_backends.redis.wire import Part
from oxherd_backends.seam import Pace, QueueCounts

# `wait` stands in for `paused`: the scripts look there for a paused queue's jobs, but they stay in `wait`.
_SCHEDULE_KEYS = "repeat delayed wait wait meta prioritized marker id events pc"
_MOST_SORTS = 200  # of 1,000 jobs each, in one look


class RedisQueue:
    def __init__(self, space: Keyspace) -> None:
        self._space = space
        self._base = space.base

    def claims(self, worker_name: str) -> Claims:
        return RedisClaims(self._space, worker_name)

    async def _run(self, name: str, keys: str, *arguments: Part) -> Any:
        return await self._space.run(script(name), self._space.keys(keys), *arguments)

    async def counts(self) -> QueueCounts:
        keys = "wait prioritized active delayed waiting-children completed failed meta id"
        *counts, paused, oldest, due, pace = await self._run(
            "observe", keys, self._base, now_ms(), store.BUSY_JOBS_READ
        )
        added, concurrency, most, duration, busy, grouped = pace
        names = ("waiting", "active", "delayed", "due", "waiting_children", "completed", "failed")
        return QueueCounts(
            **dict(zip(names, counts, strict=True)),
            paused=bool(paused),
            oldest_waiting_since=oldest if oldest >= 0 else None,
            next_due_at=due if due >= 0 else None,
            pace=Pace(
                added=added,
                concurrency=concurrency or None,
                rate_limit=(most, duration) if most and duration else None,
                busy={name.decode(errors="replace"): since for name, since in busy},
                grouped=bool(grouped),
            ),
        )

    async def hold(self, jobs: Sequence[BullJob]) -> list[Hold]:
        held: list[Part] = [part for job in jobs for part in (job.id, job.token, job.starts)]
        answers = await self._run(
            "hold", "active stalled", self._base, store.LOCK_MS, store.CANCEL_PREFIX, *held
        )
        return [Hold(answer) for answer in answers]

    async def request_cancel(self, job_id: str) -> bool:
        lock = f"{self._base}{job_id}:lock"
        return bool(await self._space.run(script("cancel"), [lock], store.TOKEN_PREFIX, store.CANCEL_PREFIX))

    async def count_active(self) -> int:
        return int(await self._space.command("LLEN", self._base + "active"))

    async def locks(self) -> dict[str, str]:
        return as_text([part for lock in await self._run("locks", "active", self._base) for part in lock])

    async def recover_stalled(self) -> list[str]:
        keys = "stalled wait active stalled-check meta paused marker events repeat"
        arguments = (store.MAX_STALLED_COUNT, self._base, now_ms(), store.STALLED_CHECK_MS)
        return [
            job.decode(errors="replace")
            for job in await self._run("moveStalledJobsToWait-9", keys, *arguments)
        ]

    async def _on_job(self, name: str, keys: Sequence[str], *arguments: Part) -> None:
        if await self._space.run(script(name), [self._base + key for key in keys], *arguments) < 0:
            raise JobLost("the job was removed")

    async def report_progress(self, job_id: str, progress: bytes) -> None:
        await self._on_job("updateProgress-3", [job_id, "events", "meta"], job_id, progress)

    async def append_log(self, job_id: str, line: str, keep: int | None) -> None:
        await self._on_job("addLog-2", [job_id, f"{job_id}:logs"], job_id, line, keep or "")

    async def replace_data(self, job_id: str, data: bytes) -> None:
        await self._on_job("updateData-1", [job_id], data)

    async def children(self, job_id: str) -> Children:
        key, command = self._base + job_id, self._space.command
        pending, values, failures = await asyncio.gather(
            command("SCARD", f"{key}:dependencies"),
            command("HGETALL", f"{key}:processed"),
            command("HGETALL", f"{key}:failed"),
        )
        results = {child: json.loads(value) for child, value in as_text(values).items()}
        return Children(results, as_text(failures), pending)

    async def has_groups(self) -> bool:
        return bool(await self._space.command("HEXISTS", self._base + "meta", groups.ENABLED))

    async def group_loads(self) -> list[GroupLoad]:
        for step in range(1, _MOST_SORTS + 1):
            loads = await self._run("group_sort+group_loads", "meta", self._base, int(step == _MOST_SORTS))
            if loads is not None:
                break
        return [
            GroupLoad(
                name.decode(errors="replace"),
                waiting,
                running,
                started,
                now_ms() + left if left > 0 else None,
            )
            for name, waiting, running, started, left in loads
        ]

    async def read_meta(self) -> dict[str, str]:
        return as_text(await self._space.command("HGETALL", self._base + "meta"))

    async def write_meta(self, changes: Mapping[str, str | None]) -> None:
        pairs = [part for name, value in changes.items() for part in (name, value or "")]
        await self._run("write_meta", "meta marker oxherd:ready oxherd:held oxherd:limited", *pairs)

    async def set_paused(self, paused: bool) -> None:
        keys = f"{'wait paused' if paused else 'paused wait'} meta prioritized events delayed marker"
        # A resume moves the jobs that BullMQ 5 kept in a list of their own, and says how many are left.
        while await self._run("pause-7", keys, "paused" if paused else "resumed", 1):
            pass

    async def obliterate_some(self) -> bool:
        keys = [self._base + "meta", self._base]
        if await self._space.run(script("obliterate-2"), keys, store.BULK_STEP, "force") > 0:
            return True
        await self._run("group_forget", "meta", self._base)
        return False

    async def read_schedule(self, schedule_id: str) -> StoredSchedule | None:
        if (reply := await self._run("read_schedule", "repeat", schedule_id)) is None:
            return None
        flat, due_at, added_at, starts = reply
        fields = as_dict(flat)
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
        written = await self._space.run(
            script("write_schedule", around="addJobScheduler-11"),
            self._space.keys(f"{_SCHEDULE_KEYS} active"),
            *(due_at, packb(repeat | {"name": template.name}), schedule_id, template.data),
            *(
                pack_options(template.options),
                pack_options(job_options),
                job_options["timestamp"],
                self._base,
                "",
            ),
            *((seen.due_at, int(seen.job_started)) if seen else ("", 0)),
            *fields,
        )
        return bool(written)

    async def advance_schedule(self, job: BullJob, schedule_id: str, job_options: dict[str, Any]) -> None:
        await self._space.run(
            script("updateJobScheduler-12"),
            [*self._space.keys(_SCHEDULE_KEYS), self._base + job.id, self._base + "active"],
            *(job_options["prevMillis"], schedule_id, job.body, pack_options(job_options)),
            *(job_options["timestamp"], self._base, job.id),
        )

    async def remove_schedule(self, schedule_id: str) -> None:
        await self._run("removeJobScheduler-3", "repeat delayed events", schedule_id, self._base)


def _number(stored: bytes) -> int:
    return int(float(stored))
