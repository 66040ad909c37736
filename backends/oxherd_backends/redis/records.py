"""Reading and changing the jobs of one queue in Redis."""

import asyncio
from collections.abc import Sequence
from typing import Any

from oxherd_backends.administering import JobRecord, JobRef, QueueEvent
from oxherd_backends.bullmq import groups
from oxherd_backends.bullmq.store import BULK_STEP
from oxherd_backends.clock import now_ms
from oxherd_backends.payloads import for_people
from oxherd_backends.redis.encoding import as_text
from oxherd_backends.redis.keyspace import Keyspace
from oxherd_backends.redis.scripts import script
from oxherd_backends.redis.wire import Part

_SHORT_STATES = {"prioritized": "waiting"}


def _texts(replies: Sequence[bytes]) -> list[str]:
    return [reply.decode(errors="replace") for reply in replies]


class RedisRecords:
    def __init__(self, space: Keyspace) -> None:
        self._space = space
        self._base = space.base

    async def _ask(self, command: str, key: str, *arguments: Part) -> Any:
        return await self._space.command(command, self._base + key, *arguments)

    async def _run(self, name: str, keys: str, *arguments: Part, job_id: str | None = None) -> Any:
        first = [] if job_id is None else [self._base + job_id]
        return await self._space.run(script(name), [*first, *self._space.keys(keys)], *arguments)

    async def ids(self, state: str, offset: int, limit: int) -> list[str]:
        end = offset + limit
        if state not in ("waiting", "active"):
            command = "ZREVRANGE" if state in ("completed", "failed") else "ZRANGE"
            return _texts(await self._ask(command, state, offset, end - 1))
        key = "wait" if state == "waiting" else state
        found, length = await asyncio.gather(
            self._ask("LRANGE", key, -end, -offset - 1), self._ask("LLEN", key)
        )
        ids = _texts(found[::-1]) if offset < length else []
        if state == "waiting" and end > length:
            ids += _texts(await self._ask("ZRANGE", "prioritized", max(0, offset - length), end - length - 1))
        return ids

    async def prepare_to_drain(self) -> None:
        # To remove a job, BullMQ reads the whole list. From a set, it takes no search.
        if await self._ask("HEXISTS", "meta", groups.ENABLED):
            # Workers would never find a job that came into the set in any other way.
            while await self._run("group_sort+group_sort_some", "meta", self._base):
                pass
        else:
            while await self._run("list_to_set", "wait prioritized", BULK_STEP) == BULK_STEP:
                pass

    async def cheapest_to_remove(self, state: str, offset: int) -> list[str]:
        key = "delayed" if state == "delayed" else "prioritized"
        return _texts(await self._ask("ZRANGE", key, offset, offset + BULK_STEP - 1))

    async def oldest_failed(self, before: int) -> list[str]:
        return _texts(await self._ask("ZRANGEBYSCORE", "failed", 0, before, "LIMIT", 0, BULK_STEP))

    async def count_finished(self, state: str, before: int) -> int:
        return int(await self._ask("ZCOUNT", state, 0, before))

    async def read(self, job_id: str, state: str | None = None) -> JobRecord | None:
        if state is None:
            keys = "completed failed delayed active wait paused waiting-children prioritized"
            state = (await self._run("getStateV2-8", keys, job_id)).decode()
        # With no state, the key may be one of the queue's own, such as `meta`.
        if state == "unknown" or not (fields := as_text(await self._ask("HGETALL", job_id))):
            return None

        def number(name: str) -> int | None:
            return int(fields[name]) if fields.get(name, "").isdecimal() else None

        return JobRecord(
            id=job_id,
            name=fields.get("name", ""),
            state=_SHORT_STATES.get(state, state),
            data=for_people(fields.get("data")),
            attempts_made=number("atm") or 0,
            added_at=number("timestamp"),
            started_at=number("processedOn"),
            finished_at=number("finishedOn"),
            worker=fields.get("pb"),
            options=for_people(fields.get("opts")),
            progress=for_people(fields.get("progress")),
            result=for_people(fields.get("returnvalue")),
            failed_reason=fields.get("failedReason"),
            stack_traces=for_people(fields.get("stacktrace")),
            parent=self._reference(fields["parentKey"]) if "parentKey" in fields else None,
        )

    def _reference(self, key: str) -> JobRef:
        return JobRef(*key.removeprefix(f"{self._space.prefix}:").partition(":")[::2])

    async def logs(self, job_id: str) -> list[str]:
        return _texts(await self._ask("LRANGE", f"{job_id}:logs", 0, -1))

    async def children(self, job_id: str) -> list[JobRef]:
        found = await asyncio.gather(
            self._ask("SMEMBERS", f"{job_id}:dependencies"),
            self._ask("HKEYS", f"{job_id}:processed"),
            self._ask("HKEYS", f"{job_id}:failed"),
            self._ask("ZRANGE", f"{job_id}:unsuccessful", 0, -1),
        )
        return [self._reference(key) for keys in found for key in _texts(keys)]

    async def retry(self, ids: Sequence[str], state: str) -> int:
        keys = f"events {state} wait meta active marker prioritized pc"
        field = "failedReason" if state == "failed" else "returnvalue"
        calls = (
            self._run("reprocessJob-9", keys, each, "LPUSH", field, state, 1, 1, job_id=each) for each in ids
        )
        return (await asyncio.gather(*calls)).count(1)

    async def remove(self, ids: Sequence[str], with_children: bool) -> int:
        calls = (
            self._run("removeJob-2", "repeat", each, int(with_children), self._base, job_id=each)
            for each in ids
        )
        return (await asyncio.gather(*calls)).count(1)

    async def clean(self, state: str, before: int) -> int:
        return len(
            await self._run(
                "cleanJobsInSet-3", f"{state} events repeat", self._base, before, BULK_STEP, state
            )
        )

    async def promote(self, job_id: str) -> None:
        await self._run(
            "promote-9", "delayed wait paused meta prioritized active pc events marker", self._base, job_id
        )

    async def set_priority(self, job_id: str, priority: int) -> None:
        await self._run(
            "changePriority-7",
            "wait paused meta prioritized active pc marker",
            priority,
            self._base,
            job_id,
            0,
        )

    async def set_delay(self, job_id: str, delay_ms: int) -> None:
        await self._run(
            "changeDelay-4", "delayed meta marker events", delay_ms, now_ms(), job_id, self._base + job_id
        )

    async def schedule_ids(self) -> list[str]:
        return _texts(await self._ask("ZRANGE", "repeat", 0, -1))

    async def events(self, after: str | None) -> list[QueueEvent]:
        if after is None:
            entries = await self._ask("XREVRANGE", "events", "+", "-", "COUNT", 1)
        else:
            entries = await self._ask("XRANGE", "events", f"({after}", "+", "COUNT", BULK_STEP)
        events = []
        for cursor, flat in entries:
            fields = as_text(flat)
            events.append(
                QueueEvent(cursor.decode(), int(cursor.partition(b"-")[0]), fields.pop("event", ""), fields)
            )
        return events
