"""Administrative operations on BullMQ's queues, on any store."""

import asyncio
import json
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Sequence

from oxherd_backends.bullmq.engine import groups, retention
from oxherd_backends.bullmq.engine.children import in_order
from oxherd_backends.bullmq.engine.endings import Endings
from oxherd_backends.bullmq.engine.entries import Entry, checked_queue_name
from oxherd_backends.bullmq.engine.records import Records
from oxherd_backends.bullmq.engine.store import CANCEL_PREFIX, TOKEN_PREFIX, Store
from oxherd_backends.contract.errors import InvalidJob
from oxherd_backends.contract.jobs import JobRef
from oxherd_backends.contract.parts import Cleanup, DeadLetters, Discovery, EventLog, JobAdmin
from oxherd_backends.contract.records import Ending, JobRecord, QueueEvent, ScheduleRecord
from oxherd_backends.helpers.clock import now_ms

# This metadata field lists the settings that Oxherd made, so that it never undoes another client's.
DECLARED = "oxherd.declared"
_TRIES = 3  # a worker may take a job, or give it back, between a look at it and a change


class BullAdministration(Store, JobAdmin, DeadLetters, Cleanup, Discovery, EventLog):
    def __init__(self) -> None:
        self._endings = Endings(self)

    async def each_job(
        self, queue: str, state: str, offset: int, limit: int
    ) -> AsyncGenerator[JobRecord, None]:
        records = self.queue(queue)
        for job_id in await records.job_ids(state, offset, limit):
            if job := await records.read_job(job_id, state):
                yield job

    def each_failed(self, queue: str, offset: int, limit: int) -> AsyncGenerator[JobRecord, None]:
        return self.each_job(queue, "failed", offset, limit)

    async def job(self, job: JobRef) -> JobRecord | None:
        return await self.queue(job.queue).read_job(job.id)

    async def job_logs(self, job: JobRef) -> list[str]:
        return await self.queue(job.queue).logs(job.id)

    async def job_children(self, job: JobRef) -> list[JobRef]:
        return await self.queue(job.queue).list_children(job.id)

    async def awaited_in_vain(self, job: JobRef) -> list[JobRef]:
        return in_order(await self.queue(job.queue).awaited_in_vain(job.id), "", {})

    async def existing_ids(self, queue: str, ids: Sequence[str]) -> set[str]:
        return set(await self.queue(queue).endings(ids))

    async def _change(
        self,
        job: JobRef,
        allowed: Sequence[str],
        change: Callable[[Records, str], Awaitable[int]],
        obstacle: str = "keeps changing its state: try again",
    ) -> None:
        """`change` is given the job's state. It checks that again as it acts, and returns whether it did."""
        for _ in range(_TRIES):
            if (record := await self.job(job)) is None:
                raise InvalidJob(f"queue {job.queue!r} has no job {job.id!r}")
            if record.state not in allowed:
                raise InvalidJob(f"job {job.id!r} is {record.state}, not {' or '.join(allowed)}")
            if await change(self.queue(job.queue), record.state):
                return
        raise InvalidJob(f"job {job.id!r} {obstacle}")

    async def withdraw(self, job: JobRef) -> bool:
        for _ in range(_TRIES):
            if (record := await self.job(job)) is None or record.state in ("completed", "failed"):
                break
            if record.state != "active" and await self.queue(job.queue).remove_flow(job.id, cancels=True):
                return True
            if await self.cancel(job):
                return True
        return False

    async def cancel(self, job: JobRef, *, retry: bool = False) -> bool:
        return await self.queue(job.queue).request_cancel(job.id, retry)

    async def cancellable(self, queue: str) -> list[str]:
        locks = await self.queue(queue).locks()
        return [job_id for job_id, token in locks.items() if token.startswith((TOKEN_PREFIX, CANCEL_PREFIX))]

    async def retry(self, job: JobRef) -> None:
        await self._change(
            job, ("failed", "completed"), lambda records, state: records.retry([job.id], state)
        )

    async def promote(self, job: JobRef) -> None:
        await self._change(job, ("delayed",), lambda records, _: records.promote(job.id))

    async def set_priority(self, job: JobRef, priority: int) -> None:
        allowed = ("waiting", "delayed", "waiting-children")
        await self._change(job, allowed, lambda records, _: records.set_priority(job.id, priority))

    async def set_delay(self, job: JobRef, delay_ms: int) -> None:
        await self._change(job, ("delayed",), lambda records, _: records.set_delay(job.id, delay_ms))

    async def remove(self, job: JobRef) -> None:
        allowed = ("waiting", "delayed", "waiting-children", "completed", "failed")
        obstacle = "belongs to a schedule, or has a child that is running"
        await self._change(job, allowed, lambda records, _: records.remove_flow(job.id), obstacle)

    async def set_paused(self, queue: str, paused: bool, group: str | None = None) -> bool:
        store, field = self.queue(queue), "paused" if group is None else groups.PAUSED + group
        meta = await store.read_meta()
        if group is None:
            await store.set_paused(paused)
        elif groups.ENABLED in meta:
            await store.write_meta({field: "1" if paused else None})
        else:
            raise InvalidJob(f"queue {queue!r} has no groups: set them in its QueueServer's spec.queues")
        return bool(json.loads(meta.get(DECLARED, "{}")).get(field, paused)) != paused

    async def count_finished(self, queue: str, state: str, before: int) -> int:
        return await self.queue(queue).count_finished(state, before)

    async def retry_failed(self, queue: str) -> AsyncIterator[int]:
        records, began = self.queue(queue), now_ms()
        while (ids := await records.oldest_failed(began)) and (count := await records.retry(ids, "failed")):
            yield count

    async def clean(self, queue: str, state: str, before: int) -> AsyncIterator[int]:
        records = self.queue(queue)
        async for count in retention.trim(records, state, keep=0, before=before, added_since=0):
            if count:
                await records.announce_cleaned(count)
            yield count

    async def drain(self, queue: str, delayed: bool) -> AsyncIterator[int]:
        records = self.queue(queue)
        counts = (await self.count([queue]))[queue]
        await records.prepare_to_drain()
        # Stop after the number of jobs counted at the start, or a busy producer would keep the loop running.
        for state, left in (("waiting", counts.waiting or 0), ("delayed", (counts.delayed or 0) * delayed)):
            # Of the jobs that were not removed, some have been taken and some are still at the front.
            offset, tried = 0, set[str]()
            while left > 0 and (page := await records.cheapest_to_remove(state, offset)):
                ids, tried = [each for each in page if each not in tried][:left], set(page)
                if ids:
                    left -= len(ids)
                    yield await records.remove(ids, state)
                else:
                    offset += len(page)

    async def schedules(self, queue: str) -> list[ScheduleRecord]:
        store = self.queue(queue)
        found = [
            ScheduleRecord(name, stored.template.repeat, stored.due_at)
            for name in await store.schedule_ids()
            if (stored := await store.read_schedule(name))
        ]
        return sorted(found, key=lambda schedule: (schedule.next_run_at, schedule.id))

    async def run_schedule(self, queue: str, schedule_id: str) -> str:
        if (stored := await self.queue(queue).read_schedule(schedule_id)) is None:
            raise InvalidJob(f"queue {queue!r} has no schedule {schedule_id!r}")
        job = stored.template
        [job_id] = await self.add([Entry(queue, "", job.name, job.data, {"attempts": 0} | job.options)])
        return job_id

    async def events(self, queue: str, after: str | None) -> list[QueueEvent]:
        return await self.queue(queue).events(after)

    async def follow(self, queue: str) -> AsyncGenerator[list[QueueEvent], None]:
        records, has_news = self.queue(queue), asyncio.Event()
        cursor = await self.newest_cursor(queue)
        # It reads for itself, so a slow caller leaves the events on the server and not in our memory.
        with self.feed.listening(queue, lambda news: None if news == [] else has_news.set()):
            yield []
            while not self.feed.is_closed:
                has_news.clear()
                if page := await records.events(cursor):
                    cursor = page[-1].cursor
                    yield page
                else:
                    await has_news.wait()

    async def ending(self, job: JobRef) -> Ending:
        return await self._endings.wait(checked_queue_name(job.queue), job.id)
