"""The part of the seam that people use: looking at jobs, and changing them.

An operation that does not apply to a job as it is raises `InvalidJob`, which says why.
"""

from collections.abc import AsyncIterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol


@dataclass(frozen=True)
class JobRef:
    queue: str
    id: str


@dataclass(frozen=True)
class JobRecord:
    """What is None is not known. Names that end in `_at` are times."""

    id: str
    name: str
    state: str
    data: Any
    attempts_made: int | None = None
    added_at: int | None = None
    started_at: int | None = None
    finished_at: int | None = None
    worker: str | None = None
    options: Any = None
    progress: Any = None
    result: Any = None
    failed_reason: str | None = None
    stack_traces: Any = None
    parent: JobRef | None = None


@dataclass(frozen=True)
class ScheduleRecord:
    id: str
    timing: Mapping[str, Any]
    next_run_at: int


@dataclass(frozen=True)
class QueueEvent:
    cursor: str
    at: int
    event: str
    details: Mapping[str, Any] = field(default_factory=dict)


class Administrator(Protocol):
    async def queues(self) -> list[str]: ...

    async def workers(self, queues: Sequence[str]) -> dict[str, set[str]]:
        """The names of those that are connected, as far as the server tells."""

    async def jobs(self, queue: str, state: str, offset: int, limit: int) -> list[JobRecord]:
        """Finished jobs come newest first, and others in the order in which they will run."""

    async def job(self, job: JobRef) -> JobRecord | None: ...

    async def job_logs(self, job: JobRef) -> list[str]: ...

    async def job_children(self, job: JobRef) -> list[JobRef]: ...

    async def cancel(self, job: JobRef) -> bool:
        """Ask the Oxherd worker that is running a job to fail it. False if none is running it."""

    async def retry(self, job: JobRef) -> None:
        """Run a finished job again, with all its attempts."""

    async def promote(self, job: JobRef) -> None: ...

    async def set_priority(self, job: JobRef, priority: int) -> None: ...

    async def set_delay(self, job: JobRef, delay_ms: int) -> None: ...

    async def remove(self, job: JobRef) -> None:
        """With its children."""

    async def set_paused(self, queue: str, paused: bool, group: str | None = None) -> bool:
        """Returns whether a manifest declares the opposite, and so will undo this."""

    async def count_finished(self, queue: str, state: str, before: int) -> int: ...

    # These go in steps, and yield how many jobs each has touched.

    def retry_failed(self, queue: str) -> AsyncIterator[int]:
        """Those that had failed, or been dead-lettered, when it began."""

    def clean(self, queue: str, state: str, before: int) -> AsyncIterator[int]: ...

    def drain(self, queue: str, delayed: bool) -> AsyncIterator[int]:
        """Remove waiting jobs, except the next run of each schedule."""

    async def schedules(self, queue: str) -> list[ScheduleRecord]: ...

    async def run_schedule(self, queue: str, schedule_id: str) -> str:
        """Add one extra job of a schedule, and return its id."""

    async def events(self, queue: str, after: str | None) -> list[QueueEvent]:
        """A page of the events after a cursor. With no cursor, the last one."""
