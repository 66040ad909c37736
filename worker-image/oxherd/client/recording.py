"""Clients that record what is added, for the unit tests of an application."""

import json
from collections import Counter
from collections.abc import AsyncGenerator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from oxherd.client.asynchronous import Client
from oxherd.client.synchronous import SyncClient
from oxherd_backends.contract import payloads
from oxherd_backends.contract.counts import QueueCounts
from oxherd_backends.contract.errors import JobNotFound
from oxherd_backends.contract.jobs import Flow, JobRef, NewJob
from oxherd_backends.contract.options import JobOptions
from oxherd_backends.contract.records import Ending, JobRecord, QueueEvent
from oxherd_backends.helpers.clock import now_ms


@dataclass(frozen=True)
class AddedJob:
    queue: str
    id: str
    name: str
    data: Any
    """As it would be stored: JSON's own types."""
    options: JobOptions
    parent: JobRef | None
    transaction: object


class _Recorder:
    def __init__(self) -> None:
        self.added: list[AddedJob] = []
        self.outcomes: dict[str, Ending] = {}
        self._jobs: dict[JobRef, JobRecord] = {}

    def here(self) -> Self:
        return self

    def _record(self, flow: Flow, parent: JobRef | None, transaction: object) -> str:
        job, data = flow.job, json.loads(flow.job.payload())
        place = JobRef(flow.queue, job.options.job_id or str(len(self.added) + 1))
        if place not in self._jobs:
            state = "waiting-children" if flow.children else "delayed" if job.options.delay else "waiting"
            self._jobs[place] = JobRecord(place.id, job.name, state, data, 0, now_ms(), parent=parent)
            self.added.append(
                AddedJob(flow.queue, place.id, job.name, data, job.options, parent, transaction)
            )
        for child in flow.children:
            self._record(child, place, transaction)
        return place.id

    def add_inside_sync(self, transaction: object, flows: Sequence[Flow]) -> list[str]:
        return [self._record(flow, None, transaction) for flow in flows]

    async def add_inside(self, transaction: object, flows: Sequence[Flow]) -> list[str]:
        return self.add_inside_sync(transaction, flows)

    async def add_flows(self, flows: Sequence[Flow]) -> list[str]:
        return self.add_inside_sync(None, flows)

    async def add(self, queue: str, jobs: Sequence[NewJob]) -> list[str]:
        return self.add_inside_sync(None, [Flow(queue, job) for job in jobs])

    async def ending(self, job: JobRef) -> Ending:
        if job not in self._jobs:
            raise JobNotFound(f"queue {job.queue!r} has no job {job.id!r}")
        if job.queue not in self.outcomes:
            raise AssertionError(f"no worker runs in a test: first call completes({job.queue!r}, …) or fails")
        return self.outcomes[job.queue]

    async def job(self, job: JobRef) -> JobRecord | None:
        record, ending = self._jobs.get(job), self.outcomes.get(job.queue)
        if not (record and ending):
            return record
        if ending.failed:
            return replace(record, state="failed", failed_reason=ending.text)
        return replace(record, state="completed", result=json.loads(ending.text))

    async def obstacle(self, job: JobRef) -> str | None:
        return None

    async def cancel(self, job: JobRef) -> bool:
        return job.queue not in self.outcomes and self._jobs.pop(job, None) is not None

    async def counts(self, queue: str) -> QueueCounts:
        records = [await self.job(job) for job in self._jobs if job.queue == queue]
        states = Counter(record.state.replace("-", "_") for record in records if record)
        names = ("waiting", "active", "delayed", "waiting_children", "completed", "failed")
        counted: dict[str, Any] = {name: states[name] for name in names}
        return QueueCounts(**counted, paused=False)

    async def follow(self, queue: str) -> AsyncGenerator[list[QueueEvent], None]:
        jobs = [job for job in self.added if job.queue == queue]
        yield [QueueEvent(job.id, now_ms(), "added", {"jobId": job.id, "name": job.name}) for job in jobs]

    async def close(self) -> None:
        """What was recorded stays."""


class _Recording:
    _recorder: _Recorder

    @property
    def added(self) -> list[AddedJob]:
        """Every job in the order of adding, parents before their children."""
        return self._recorder.added

    def completes(self, queue: str, result: Any = None) -> None:
        """Make every job of a queue, added before or after this call, complete with this result."""
        stored = payloads.encode(result, "result", is_report=True)
        self._recorder.outcomes[queue] = Ending(False, stored.decode())

    def fails(self, queue: str, reason: str) -> None:
        self._recorder.outcomes[queue] = Ending(True, reason)


class RecordingClient(_Recording, Client):
    """A `Client` with no server. Its `events` yields one for each job that was added, and ends."""

    def __init__(self) -> None:
        self._recorder = _Recorder()
        super().__init__(self._recorder)


class RecordingSyncClient(_Recording, SyncClient):
    """`RecordingClient`, for code that has no event loop."""

    def __init__(self) -> None:
        self._recorder = _Recorder()
        super().__init__(self._recorder)
