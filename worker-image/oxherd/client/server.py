"""What a client needs of a server. `oxherd.testing` has one that only records."""

from collections.abc import AsyncGenerator, Sequence
from typing import Protocol

from oxherd_backends.contract.counts import QueueCounts
from oxherd_backends.contract.jobs import Flow, JobRef, NewJob
from oxherd_backends.contract.records import Ending, JobRecord, QueueEvent


class Server(Protocol):
    async def add(self, queue: str, jobs: Sequence[NewJob]) -> list[str]: ...

    async def add_flows(self, flows: Sequence[Flow]) -> list[str]: ...

    async def ending(self, job: JobRef) -> Ending: ...

    async def job(self, job: JobRef) -> JobRecord | None: ...

    async def obstacle(self, job: JobRef) -> str | None: ...

    async def cancel(self, job: JobRef) -> bool: ...

    async def counts(self, queue: str) -> QueueCounts: ...

    def follow(self, queue: str) -> AsyncGenerator[list[QueueEvent], None]: ...


class Servers(Protocol):
    def here(self) -> Server:
        """The server, as the running event loop reaches it."""

    async def add_inside(self, transaction: object, flows: Sequence[Flow]) -> list[str]: ...

    def add_inside_sync(self, transaction: object, flows: Sequence[Flow]) -> list[str]: ...

    async def close(self) -> None: ...
