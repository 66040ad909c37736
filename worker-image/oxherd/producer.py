"""Adding jobs from a handler, to any queue of the worker's server."""

import asyncio
from collections.abc import Iterable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from oxherd.bridge import Bridge
from oxherd.runtime.tracing import current_trace
from oxherd_backends.options import JobOptions
from oxherd_backends.seam import Flow, JobRef, NewJob, Publisher

if TYPE_CHECKING:
    from oxherd.job import Job


def _traced(job: NewJob) -> NewJob:
    return replace(job, headers={**headers, **job.headers}) if (headers := current_trace.get()) else job


def _traced_flow(flow: Flow) -> Flow:
    if not current_trace.get():
        return flow
    return Flow(flow.queue, _traced(flow.job), [_traced_flow(child) for child in flow.children])


class Producer:
    """Calls fail fast when the server is away. Raised in a handler, that retries the job."""

    def __init__(self, publisher: Publisher, bridge: Bridge) -> None:
        self.publisher = publisher
        self._bridge = bridge

    def add(
        self,
        queue: str,
        data: Any,
        *,
        name: str = "default",
        options: JobOptions | None = None,
        parent: "Job[Any] | None" = None,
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

    def add_flow(self, flow: Flow, *, parent: "Job[Any] | None" = None) -> asyncio.Future[str]:
        """Add a tree of jobs in one step, and return the id of its root."""
        parent_ref = JobRef(parent.queue, parent.id) if parent else None
        return self._bridge.call(self.publisher.publish_flow(_traced_flow(flow), parent_ref))
