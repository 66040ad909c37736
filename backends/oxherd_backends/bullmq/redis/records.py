"""Reading and changing the jobs of one queue in Redis."""

import asyncio
from collections.abc import Sequence

from oxherd_backends.bullmq.engine import groups
from oxherd_backends.bullmq.engine.entries import Entry
from oxherd_backends.bullmq.engine.records import EVENT_PAGE_BYTES, Step
from oxherd_backends.bullmq.engine.store import BULK_STEP
from oxherd_backends.bullmq.redis import removal
from oxherd_backends.bullmq.redis.children import RedisChildren
from oxherd_backends.bullmq.redis.encoding import as_text, read_event
from oxherd_backends.bullmq.redis.large_flows import LargeFlow, clear_abandoned
from oxherd_backends.bullmq.redis.scripts import script
from oxherd_backends.bullmq.redis.sharding import naming_queues_apart, queues_of
from oxherd_backends.connections.redis import scanning
from oxherd_backends.contract.jobs import JobRef
from oxherd_backends.contract.payloads import for_people
from oxherd_backends.contract.records import Ending, JobRecord, QueueEvent
from oxherd_backends.helpers.batches import batches
from oxherd_backends.helpers.clock import now_ms
from oxherd_backends.helpers.text import text_of

_SHORT_STATES = {"prioritized": "waiting"}
_CALLS_AT_ONCE = 100  # Redis may run a whole pipeline before it serves another client


def _texts(replies: Sequence[bytes]) -> list[str]:
    return [text_of(reply) for reply in replies]


class RedisRecords(RedisChildren):
    async def job_ids(self, state: str, offset: int, limit: int) -> list[str]:
        end = offset + limit
        if state not in ("waiting", "active"):
            command = "ZREVRANGE" if state in ("completed", "failed") else "ZRANGE"
            return _texts(await self._ask(command, state, offset, end - 1))
        ids: list[str] = []
        # BullMQ 5 keeps the jobs of a paused queue in a list of their own.
        for key in ("paused", "wait") if state == "waiting" else (state,):
            if end <= 0:
                break
            start = max(0, offset)
            found, length = await asyncio.gather(
                self._ask("LRANGE", key, -end, -start - 1), self._ask("LLEN", key)
            )
            ids += _texts(found[::-1]) if start < length else []
            offset, end = offset - length, end - length
        if state == "waiting" and end > 0:
            ids += _texts(await self._ask("ZRANGE", "prioritized", max(0, offset), end - 1))
        return ids

    async def prepare_to_drain(self) -> None:
        # BullMQ searches the whole list to remove one job, so move the jobs to a sorted set first.
        if await self._ask("HEXISTS", "meta", groups.ENABLED):
            # With groups, use their own sorting: workers would not find a job that was moved in another way.
            while await self._run("group_sort+group_sort_some", "meta", self._base):
                pass
        else:
            for key in ("wait", "paused"):
                while await self._run("list_to_set", f"{key} prioritized", BULK_STEP) == BULK_STEP:
                    pass

    async def cheapest_to_remove(self, state: str, offset: int) -> list[str]:
        key = "delayed" if state == "delayed" else "prioritized"
        return _texts(await self._ask("ZRANGE", key, offset, offset + BULK_STEP - 1))

    async def oldest_failed(self, before: int) -> list[str]:
        return _texts(await self._ask("ZRANGEBYSCORE", "failed", 0, before, "LIMIT", 0, BULK_STEP))

    async def count_finished(self, state: str, before: int) -> int:
        return int(await self._ask("ZCOUNT", state, 0, before))

    async def finish_time(self, state: str, newer: int) -> int | None:
        found = await self._ask("ZRANGE", state, newer, newer, "REV", "WITHSCORES")
        return int(float(found[1])) if found else None

    async def remove_oldest(self, state: str, before: int, added_since: int, skip: int, most: int) -> Step:
        arguments = (self._base, before, added_since, skip, min(most, BULK_STEP))
        remover = removal.remover("remove_oldest")
        return Step(*await self._space.run(remover, [self._base + state], *arguments))

    async def read_job(self, job_id: str, state: str | None = None) -> JobRecord | None:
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

    async def logs(self, job_id: str) -> list[str]:
        pages = scanning.ranges(self._space, "LRANGE", f"{self._base}{job_id}:logs", BULK_STEP)
        return [line async for page in pages for line in _texts(page)]

    async def prepare_for_flow(self, entries: Sequence[Entry]) -> None:
        with naming_queues_apart(self._space.prefix, queues := queues_of(entries)):
            await self.existing([JobRef(queue, "meta") for queue in queues])
        await clear_abandoned(self._space, entries[0].id)

    async def existing(self, jobs: Sequence[JobRef]) -> int:
        keys = [f"{self._space.prefix}:{job.queue}:{job.id}" for job in jobs]
        return int(await self._space.command("EXISTS", *keys))

    async def add_large_flow(self, entries: Sequence[Entry]) -> None:
        await LargeFlow(self._space, entries).add(self._adder)

    async def retry(self, ids: Sequence[str], state: str) -> int:
        keys = self._space.keys(f"events {state} wait meta active marker prioritized pc")
        field = "failedReason" if state == "failed" else "returnvalue"
        again, retried = script("reprocessJob-9"), 0
        for some in batches(ids, _CALLS_AT_ONCE):
            calls = (
                self._space.run(again, [self._base + each, *keys], each, "LPUSH", field, state, 1, 1)
                for each in some
            )
            retried += (await asyncio.gather(*calls)).count(1)
        return retried

    async def remove(self, ids: Sequence[str], state: str = "failed") -> int:
        jobs = [(self._base.encode(), each.encode()) for each in ids]
        # `prepare_to_drain` has moved the waiting jobs there.
        return await removal.remove_jobs(self._space, jobs, "prioritized" if state == "waiting" else state)

    async def remove_flow(self, job_id: str, *, cancels: bool = False) -> bool:
        return await removal.remove_flow(self._space, job_id, cancels)

    async def announce_cleaned(self, count: int) -> None:
        await self._run("despite_memory+announce_cleaned", "events", self._base, count)

    async def prepare_to_delete(self) -> None:
        """Redis frees a large key in the background."""

    async def promote(self, job_id: str) -> bool:
        keys = "delayed wait paused meta prioritized active pc events marker"
        return bool(await self._run("promote-9", keys, self._base, job_id) == 0)

    async def set_priority(self, job_id: str, priority: int) -> bool:
        keys, arguments = "wait paused meta prioritized active pc marker", (priority, self._base, job_id, 0)
        return bool(await self._run("set_priority", keys, *arguments, around="changePriority-7") == 0)

    async def set_delay(self, job_id: str, delay_ms: int) -> bool:
        arguments = (delay_ms, now_ms(), job_id, self._base + job_id)
        return bool(await self._run("changeDelay-4", "delayed meta marker events", *arguments) == 0)

    async def schedule_ids(self) -> list[str]:
        return _texts(await scanning.members(self._space, "ZSCAN", self._base + "repeat"))

    async def events(self, after: str | None) -> list[QueueEvent]:
        if after is None:
            entries = await self._ask("XREVRANGE", "events", "+", "-", "COUNT", 1)
        else:
            entries = await self._run("read_events", "events", after, BULK_STEP, EVENT_PAGE_BYTES)
        return [read_event(cursor, flat) for cursor, flat in entries]

    async def endings(self, ids: Sequence[str]) -> dict[str, Ending | None]:
        endings: dict[str, Ending | None] = {}
        done = 0
        while page := ids[done : done + BULK_STEP]:
            answers = await self._run("endings", "failed", self._base, EVENT_PAGE_BYTES, *page)
            for job_id, answer in zip(page, answers, strict=False):
                if answer:
                    endings[job_id] = None if answer == 1 else Ending(bool(answer[0]), *_texts(answer[1:]))
            done += len(answers)
        return endings

    async def logged_endings(self, ids: Sequence[str]) -> list[QueueEvent]:
        events, wanted, cursor = [], set(ids), b"+"
        while wanted and cursor:
            cursor, found = await self._run(
                "logged_endings", "events", cursor, BULK_STEP, EVENT_PAGE_BYTES, *wanted
            )
            for event in (read_event(b"0", flat) for flat in found):
                wanted.discard(event.details["jobId"])
                events.append(event)
        return events
