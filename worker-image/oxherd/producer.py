"""Adding jobs from a handler, to any queue of the worker's server."""

import asyncio
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Protocol

from oxherd.bridge import Bridge
from oxherd.tracing import current_trace
from oxherd_backends.contract.errors import InvalidJob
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


def prepared_job(job: NewJob, trace: Mapping[str, str], place: str = "") -> NewJob:
    """Encode a job where it is added, so that neither a later change nor a second try alters it."""
    if not isinstance(job, NewJob):
        raise InvalidJob(f"a job must be a NewJob, such as NewJob(data=…), and not a {type(job).__name__}")
    return (replace(job, headers={**trace, **job.headers}) if trace else job).encoded(place)


def prepared_jobs(jobs: Iterable[NewJob], trace: Mapping[str, str]) -> list[NewJob]:
    return [prepared_job(job, trace, f"jobs.{index}.") for index, job in enumerate(jobs)]


def prepared_flow(flow: Flow, trace: Mapping[str, str], place: str = "") -> Flow:
    def prepared(flow: Flow, place: str) -> Flow:
        children = [prepared(child, f"{place}children.{n}.") for n, child in enumerate(flow.children)]
        return Flow(flow.queue, prepared_job(flow.job, trace, place), children)

    try:
        return prepared(flow, place)
    except RecursionError:
        raise InvalidJob("the flow is nested too deeply") from None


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
        return self._bridge.call(self._add_one(queue, prepared_job(job, current_trace.get())))

    async def _add_one(self, queue: str, job: NewJob) -> str:
        return (await self.publisher.publish(queue, [job]))[0]

    def add_bulk(self, queue: str, jobs: Iterable[NewJob]) -> asyncio.Future[list[str]]:
        """Add jobs in order and in one step, and return their ids."""
        return self._bridge.call(self.publisher.publish(queue, prepared_jobs(jobs, current_trace.get())))

    def add_flow(self, flow: Flow, *, parent: ParentJob | None = None) -> asyncio.Future[str]:
        """Add a tree of jobs, whole or not at all, and return the id of its root."""
        parent_ref = JobRef(parent.queue, parent.id) if parent else None
        prepared = prepared_flow(flow, current_trace.get())
        return self._bridge.call(self.publisher.publish_flow(prepared, parent_ref))
