"""The administration service: every call that the command and the client make on queues and jobs.

To add a call, add a method with `@call` and full annotations. It is then served by the scheduler pod, and
offered by `AdminProxy`. A method that yields is streamed, and a number that it yields counts the jobs of a
step. Arguments that come from the network are validated against the annotations.
"""

import asyncio
import contextlib
import uuid
from collections.abc import AsyncGenerator, AsyncIterator, Sequence
from dataclasses import replace
from typing import Annotated, Literal, NamedTuple

from pydantic import Field

from oxherd_admin.calls import Level, call
from oxherd_admin.survey import Survey, take_survey
from oxherd_backends.backend import Backend
from oxherd_backends.contract.counts import QueueCounts
from oxherd_backends.contract.errors import BackendError, JobNotFound, Unreachable
from oxherd_backends.contract.jobs import Flow, JobRef, NewJob
from oxherd_backends.contract.options import MAX_PRIORITY
from oxherd_backends.contract.parts import Cleanup, Discovery, JobAdmin, QueueCreator
from oxherd_backends.contract.policies import QueuePolicy
from oxherd_backends.contract.records import Ending, JobRecord, QueueEvent, ScheduleRecord
from oxherd_backends.helpers.clock import now_ms

MOST_JOBS_IN_A_TREE = 1000
_LONGEST_REASON = 500
_CLOSE_SECONDS = 1

Finished = Literal["completed", "failed"]
State = Literal["waiting", "active", "delayed", "waiting-children", Finished]
Natural = Annotated[int, Field(ge=0, lt=2**53)]
PageSize = Annotated[int, Field(ge=1, le=1001)]  # with the job that shows whether another page follows
Priority = Annotated[int, Field(ge=0, le=MAX_PRIORITY)]


class Traits(NamedTuple):
    """What a caller needs in order to explain a failed add, when the server can no longer be asked."""

    name: str
    adds_batches_atomically: bool
    deduplication: str | None


class TreeJob(NamedTuple):
    depth: int
    queue: str
    id: str
    summary: str


class JobDetails(NamedTuple):
    record: JobRecord
    logs: list[str]
    flow: list[TreeJob]
    """The whole tree that the job is in, parents first. It is empty for a job on its own."""


class Admin:
    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        can = backend.capabilities
        self.traits = Traits(backend.name, can.adds_batches_atomically, can.deduplication)

    async def reach(self) -> None:
        """A proxy connects to its pod here, which can take longer than a call may."""

    async def aclose(self) -> None:
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self._backend.close(), _CLOSE_SECONDS)

    @call(Level.READ)
    async def ping(self) -> None:
        await self._backend.describe()

    @call(Level.READ)
    async def connect(self, queue: str) -> bool:
        """Connect ahead of a change, so that an unreachable server is not reported as an unknown outcome.

        Returns False if the backend has no safe way to check.
        """
        if not self._backend.offers(Cleanup):
            return False  # reading from a broker may take rights, or an address, that sending does not
        try:
            await self._backend.cleanup.count_finished(queue, "failed", 0)
        except Unreachable:
            raise
        except BackendError:
            pass  # the change may still be allowed, and if not, it reports its own error
        return True

    @call(Level.READ)
    async def now(self) -> int:
        """The cluster's clock, which stamps the jobs, may differ from that of a user's machine."""
        return now_ms()

    @call(Level.READ)
    async def queues(self) -> list[str]:
        return await self._backend.discovery.queues()

    @call(Level.READ)
    async def counts(self, queues: list[str]) -> dict[str, QueueCounts]:
        return await self._backend.observe(queues)

    @call(Level.READ)
    async def workers(self, queues: list[str]) -> dict[str, set[str]]:
        return await self._backend.discovery.workers(queues) if self._backend.offers(Discovery) else {}

    @call(Level.READ)
    async def survey(self, queues: list[str]) -> Survey:
        return await take_survey(self._backend, queues)

    @call(Level.READ)
    async def schedules(self, queue: str) -> list[ScheduleRecord]:
        return await self._backend.native_schedules.schedules(queue)

    @call(Level.READ)
    def jobs(
        self, queue: str, state: State, offset: Natural, limit: PageSize
    ) -> AsyncGenerator[JobRecord, None]:
        if state == "failed":
            return self._backend.dead_letters.each_failed(queue, offset, limit)
        return self._backend.job_admin.each_job(queue, state, offset, limit)

    @call(Level.READ)
    async def count_finished(self, queue: str, state: Finished, before: int) -> int:
        return await self._backend.cleanup.count_finished(queue, state, before)

    @call(Level.READ)
    async def cancellable(self, queue: str) -> list[str]:
        return await self._backend.job_admin.cancellable(queue)

    @call(Level.READ)
    async def job(self, queue: str, job_id: str) -> JobRecord | None:
        return await self._backend.job_admin.job(JobRef(queue, job_id))

    @call(Level.READ)
    async def details(self, queue: str, job_id: str) -> JobDetails:
        stored, job = self._backend.job_admin, JobRef(queue, job_id)
        if (record := await stored.job(job)) is None:
            raise JobNotFound(f"queue {queue!r} has no job {job_id!r}")
        root, above = job, record.parent
        while above and (parent := await stored.job(above)):
            root, above = above, parent.parent
        tree = await self._tree(root)
        return JobDetails(record, await stored.job_logs(job), tree if tree[1:] else [])

    @call(Level.READ)
    async def tree_size(self, queue: str, job_id: str) -> int:
        """Count a job and those below it, up to `MOST_JOBS_IN_A_TREE`."""
        return len(await self._tree(JobRef(queue, job_id))) if await self.job(queue, job_id) else 0

    async def _tree(self, root: JobRef) -> list[TreeJob]:
        stored, pending = self._backend.job_admin, [(0, root)]
        tree: list[TreeJob] = []
        while pending and len(tree) < MOST_JOBS_IN_A_TREE:
            depth, job = pending.pop()
            record = await stored.job(job)
            summary = f"{record.name} ({record.state})" if record else "(removed)"
            tree.append(TreeJob(depth, job.queue, job.id, summary))
            pending += [(depth + 1, child) for child in reversed(await stored.job_children(job))]
        return tree

    @call(Level.READ)
    async def obstacle(self, queue: str, job_id: str) -> str | None:
        """What keeps a parent waiting until someone acts, if anything does."""
        if not (awaited := await self._backend.job_admin.awaited_in_vain(JobRef(queue, job_id))):
            return None
        first, record = awaited[0], await self._backend.job_admin.job(awaited[0])
        text = f"it waits for job {first.id!r} of queue {first.queue!r}, which "
        text += f"has failed: {(record.failed_reason or '')[:_LONGEST_REASON]}" if record else "is gone"
        return text + (f" (one of {len(awaited):,} such jobs)" if awaited[1:] else "")

    @call(Level.READ)
    async def last_event(self, queue: str) -> QueueEvent | None:
        return next(iter(await self._backend.event_log.events(queue, None)), None)

    @call(Level.READ)
    def events(self, queue: str) -> AsyncGenerator[list[QueueEvent], None]:
        """Yield an empty page once it listens, and then the events as they come."""
        return self._backend.event_log.follow(queue)

    @call(Level.READ)
    async def ending(self, queue: str, job_id: str) -> Ending:
        return await self._backend.event_log.ending(JobRef(queue, job_id))

    @call(Level.MEND)
    async def retry(self, queue: str, job_id: str) -> None:
        await self._backend.job_admin.retry(JobRef(queue, job_id))

    @call(Level.MEND)
    def replay(self, queue: str) -> AsyncIterator[int]:
        return self._backend.dead_letters.retry_failed(queue)

    @call(Level.MEND)
    async def cancel(self, queue: str, job_id: str, retry: bool) -> bool:
        return await self._backend.job_admin.cancel(JobRef(queue, job_id), retry=retry)

    @call(Level.MEND)
    async def withdraw(self, queue: str, job_id: str) -> bool:
        return await self._backend.job_admin.withdraw(JobRef(queue, job_id))

    @call(Level.MEND)
    async def remove(self, queue: str, job_id: str) -> None:
        await self._backend.job_admin.remove(JobRef(queue, job_id))

    @call(Level.ADMIN)
    async def add(self, queue: str, jobs: Sequence[NewJob]) -> list[str]:
        return await self._backend.publish(queue, jobs)

    @call(Level.ADMIN)
    async def add_new(self, queue: str, jobs: Sequence[NewJob]) -> list[bool] | None:
        """Add jobs, and return which of them were new, or None if the backend cannot tell.

        A backend drops a job whose id it has, and does not say so.
        """
        if not self._backend.offers(JobAdmin):
            await self.add(queue, jobs)
            return None
        named = [job.options.job_id for job in jobs if job.options.job_id]
        taken = await self._backend.job_admin.existing_ids(queue, named) if named else set()
        sent, were_new = [_recognisable(job) for job in jobs], []
        for job, job_id in zip(sent, await self.add(queue, sent), strict=True):
            were_new.append(job.options.job_id in (None, job_id) and job.options.job_id not in taken)
            if were_new[-1]:
                taken.add(job_id)
        return were_new

    @call(Level.ADMIN)
    async def add_flows(self, flows: Sequence[Flow]) -> list[str]:
        return await self._backend.publish_flows(flows)

    @call(Level.ADMIN)
    async def run_now(self, queue: str, schedule_id: str) -> str:
        return await self._backend.native_schedules.run_schedule(queue, schedule_id)

    @call(Level.ADMIN)
    async def promote(self, queue: str, job_id: str) -> None:
        await self._backend.job_admin.promote(JobRef(queue, job_id))

    @call(Level.ADMIN)
    async def change(
        self, queue: str, job_id: str, priority: Priority | None, delay_ms: Natural | None
    ) -> None:
        if delay_ms is not None:
            await self._backend.job_admin.set_delay(JobRef(queue, job_id), delay_ms)
        if priority is not None:
            await self._backend.job_admin.set_priority(JobRef(queue, job_id), priority)

    @call(Level.ADMIN)
    async def set_paused(self, queue: str, paused: bool, group: str | None) -> bool:
        """Returns True if a manifest declares the opposite, and so will undo this."""
        return await self._backend.controls.set_paused(queue, paused, group)

    @call(Level.ADMIN)
    def clean(self, queue: str, state: Finished, before: int) -> AsyncIterator[int]:
        return self._backend.cleanup.clean(queue, state, before)

    @call(Level.ADMIN)
    def drain(self, queue: str, delayed: bool) -> AsyncIterator[int]:
        return self._backend.cleanup.drain(queue, delayed)

    @call(Level.ADMIN)
    def obliterate(self, queue: str) -> AsyncIterator[int]:
        return self._backend.provisioner.delete_queue(queue)

    @call(Level.ADMIN)
    async def prepare(self, queues: list[str], groups: bool, mark_released: bool) -> None:
        await self._backend.prepare(groups=groups)
        for queue in queues if self._backend.offers(QueueCreator) else ():
            if mark_released:
                await self._backend.queue_creator.mark_released_queue(queue)
            await self._backend.provision(queue, QueuePolicy())


def _recognisable(job: NewJob) -> NewJob:
    """A duplicate is answered with the id of the job that it repeats. Only an id of its own shows that."""
    if job.options.job_id or not job.options.deduplication:
        return job
    return replace(job, options=job.options.model_copy(update={"job_id": str(uuid.uuid4())}))
