"""The client for code that has an event loop."""

import asyncio
from collections.abc import AsyncGenerator, Generator, Iterable
from contextlib import aclosing
from typing import Any, Self, TypeVar, Unpack, overload

from oxherd.client import values
from oxherd.client.server import Servers
from oxherd.client.values import Options, Timeout
from oxherd_backends.contract.counts import QueueCounts
from oxherd_backends.contract.jobs import Flow, JobRef, NewJob
from oxherd_backends.contract.options import JobOptions
from oxherd_backends.contract.records import JobRecord, QueueEvent

T = TypeVar("T")
_LAST_LOOK_SECONDS = 1


class Client:
    """Make one for the whole application. It can be used from any event loop, and again after `close`."""

    def __init__(self, servers: Servers) -> None:
        self._servers = servers

    async def add(
        self,
        queue: str,
        data: Any,
        *,
        name: str = "default",
        options: JobOptions | None = None,
        transaction: object = None,
        **keywords: Unpack[Options],
    ) -> str:
        """Add a job and return its id. Its options are keywords, such as `delay="5s"`, or a `JobOptions`.

        With `transaction`, a PostgreSQL connection or session, the job exists once that commits.
        """
        job = values.one_job(name, data, options, keywords)
        if transaction is not None:
            return (await self._servers.add_inside(transaction, [Flow(queue, job)]))[0]
        return (await self._servers.here().add(queue, [job]))[0]

    async def add_bulk(self, queue: str, jobs: Iterable[NewJob], *, transaction: object = None) -> list[str]:
        """Add jobs in order, and return their ids. On BullMQ it is one step."""
        prepared = values.many_jobs(jobs)
        if transaction is not None:
            return await self._servers.add_inside(transaction, [Flow(queue, job) for job in prepared])
        return await self._servers.here().add(queue, prepared)

    @overload
    async def add_flow(self, flow: Flow, *, transaction: object = None) -> str: ...

    @overload
    async def add_flow(self, flow: Iterable[Flow], *, transaction: object = None) -> list[str]: ...

    async def add_flow(self, flow: Flow | Iterable[Flow], *, transaction: object = None) -> str | list[str]:
        """Add a tree of jobs, or several trees, whole or not at all. Returns the id of each root."""
        flows = values.many_flows([flow] if isinstance(flow, Flow) else flow)
        if transaction is not None:
            ids = await self._servers.add_inside(transaction, flows)
        else:
            ids = await self._servers.here().add_flows(flows)
        return ids[0] if isinstance(flow, Flow) else ids

    @overload
    async def result(self, queue: str, job_id: str, timeout: Timeout | None = None) -> Any: ...

    @overload
    async def result(
        self, queue: str, job_id: str, timeout: Timeout | None = None, *, returns: type[T]
    ) -> T: ...

    async def result(
        self, queue: str, job_id: str, timeout: Timeout | None = None, *, returns: Any = None
    ) -> Any:
        """Wait for a job's result, as JSON's own types or as `returns`. A bare `timeout` is in seconds.

        Raises `JobFailed`, `JobNotFound` or `TimeoutError`. The job goes on after a timeout.
        """
        job, server = JobRef(queue, str(job_id)), self._servers.here()
        seconds = None if timeout is None else values.seconds(timeout)
        try:
            async with asyncio.timeout(seconds):
                ending = await server.ending(job)
        except TimeoutError:
            # A short timeout can pass before the first look, and a finished job must not time out.
            late = f"job {job.id!r} of queue {queue!r} has no result after {seconds:g} s"
            try:
                async with asyncio.timeout(_LAST_LOOK_SECONDS):
                    if (record := await server.job(job)) and record.state not in ("completed", "failed"):
                        late += f": it is still {record.state}"
                        if record.state == "waiting-children" and (obstacle := await server.obstacle(job)):
                            late += f", and {obstacle}"
                        raise
                    ending = await server.ending(job)
            except TimeoutError:
                raise TimeoutError(late) from None
        return values.result_of(job, ending, returns)

    async def job(self, queue: str, job_id: str) -> JobRecord | None:
        """The job as it is stored, with its `state` and `progress`. None if there is none."""
        return await self._servers.here().job(JobRef(queue, str(job_id)))

    async def cancel(self, queue: str, job_id: str) -> bool:
        """Make sure that a job never completes. One that has not started is removed, and any other fails.

        False if it has finished, is gone, or cannot be stopped, as when a Node worker runs it.
        """
        return await self._servers.here().cancel(JobRef(queue, str(job_id)))

    async def counts(self, queue: str) -> QueueCounts:
        return await self._servers.here().counts(queue)

    async def events(self, queue: str) -> AsyncGenerator[QueueEvent, None]:
        """The queue's events, from the start of the iteration on."""
        async with aclosing(self._servers.here().follow(queue)) as pages:
            async for page in pages:
                for event in page:
                    yield event

    async def close(self) -> None:
        """Close the connections of the running event loop."""
        await self._servers.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    def __await__(self) -> Generator[Any, None, Self]:
        return self.__aenter__().__await__()
