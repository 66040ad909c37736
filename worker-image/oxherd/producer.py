"""Adding jobs from a handler, to any queue of the worker's server."""

import asyncio
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, Protocol

from oxherd.bridge import Bridge
from oxherd.tracing import current_trace
from oxherd_backends.contract.jobs import Flow, JobRef, NewJob
from oxherd_backends.contract.options import JobOptions


class Publishing(Protocol):
    async def publish(self, queue: str, jobs: Sequence[NewJob]) -> list[str]: ...

    async def publish_flow(self, flow: Flow, parent: JobRef | None = None) -> str: ...


class ParentJob(Protocol):
    """The `Job` that a handler was given."""

    @property
    def queue(self) -> str: ...

    @property
    def id(self) -> str: ...


def _traced(job: NewJob) -> NewJob:
    return replace(job, headers={**headers, **job.headers}) if (headers := current_trace.get()) else job


def _traced_flow(flow: Flow) -> Flow:
    if not current_trace.get():
        return flow
    return Flow(flow.queue, _traced(flow.job), [_traced_flow(child) for child in flow.children])


class Producer:
    """Calls wait out an outage. If the handler lets an outage's error out, no attempt is spent.

    After `Unreachable` it is unknown whether the jobs were added. If each has a `job_id`, a retry is safe.
    """

    def __init__(self, publisher: Publishing, bridge: Bridge) -> None:
        self.publisher = publisher
        self._bridge = bridge

    def add(
        self,
        queue: str,
        data: Any,
        *,
        name: str = "default",
        options: JobOptions | None = None,
        parent: ParentJob | None = None,
    ) -> asyncio.Future[str]:
        """Add a job and return its id. A `parent` cannot complete before this job has finished."""
        job = NewJob(name, data, options or JobOptions())
        if parent:
            return self.add_flow(Flow(queue, job), parent=parent)
        return self._bridge.call(self._add_one(queue, _traced(job)))

    async def _add_one(self, queue: str, job: NewJob) -> str:
        return (await self.publisher.publish(queue, [job]))[0]

    def add_bulk(self, queue: str, jobs: Iterable[NewJob]) -> asyncio.Future[list[str]]:
        """Add jobs in order and in one step, and return their ids."""
        return self._bridge.call(self.publisher.publish(queue, list(map(_traced, jobs))))

    def add_flow(self, flow: Flow, *, parent: ParentJob | None = None) -> asyncio.Future[str]:
        """Add a tree of jobs, whole or not at all, and return the id of its root."""
        parent_ref = JobRef(parent.queue, parent.id) if parent else None
        return self._bridge.call(self.publisher.publish_flow(_traced_flow(flow), parent_ref))
