"""What the administrative commands need from a BullMQ store."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from oxherd_backends.bullmq.engine.entries import Entry
from oxherd_backends.contract.jobs import JobRef
from oxherd_backends.contract.records import Ending, JobRecord, QueueEvent

EVENT_PAGE_BYTES = 2**20
"""A page of events ends with the one that takes it past this size."""


class Step(NamedTuple):
    removed: int
    kept: int


class Records(Protocol):
    """Administrative calls on one queue. A change has no effect on a job that is in the wrong state."""

    async def job_ids(self, state: str, offset: int, limit: int) -> list[str]:
        """Return a page of job ids, in the order of `JobAdmin.each_job`."""

    async def prepare_to_drain(self) -> None:
        """Arrange the jobs that are now waiting so that `cheapest_to_remove` finds them."""

    async def cheapest_to_remove(self, state: str, offset: int) -> list[str]: ...

    async def oldest_failed(self, before: int) -> list[str]: ...

    async def count_finished(self, state: str, before: int) -> int: ...

    async def finish_time(self, state: str, newer: int) -> int | None:
        """When the job finished that has so many newer ones, or None if there are not that many."""

    async def remove_oldest(self, state: str, before: int, added_since: int, skip: int, most: int) -> Step:
        """Pass over `skip` jobs, and then deal with as many as one short step allows, up to `most`.

        A job is kept if it was added before `added_since`, or if it has failed and its parent still needs it.
        Its parent and its deduplication id are left as they are.
        """

    async def read_job(self, job_id: str, state: str | None = None) -> JobRecord | None: ...

    async def logs(self, job_id: str) -> list[str]: ...

    async def list_children(self, job_id: str) -> list[JobRef]:
        """In the order of adding."""

    async def awaited_in_vain(self, job_id: str) -> list[JobRef]: ...

    async def retry(self, ids: Sequence[str], state: str) -> int: ...

    async def existing(self, jobs: Sequence[JobRef]) -> int:
        """How many of these jobs exist. They belong to a flow whose root is in this queue."""

    async def prepare_for_flow(self, entries: Sequence[Entry]) -> None:
        """Refuse a flow whose queues the server keeps apart, and remove an attempt at it that was cut off."""

    async def add_large_flow(self, entries: Sequence[Entry]) -> None:
        """Add new jobs in short steps. Workers get all of them or none."""

    async def remove(self, ids: Sequence[str], state: str = "failed") -> int:
        """Remove the jobs that are still in this state, but not their children or a schedule's next run."""

    async def remove_flow(self, job_id: str, *, cancels: bool = False) -> bool:
        """Remove a job with all below it, in short steps. If it is cut off, it can be repeated.

        False, with nothing removed, if one of them is running or the job is a schedule's next run. From the
        first step on, the job can only fail. One below it that starts meanwhile is left to finish.

        If it `cancels`, only jobs that have never started are removed. Finished ones stay, and the others
        fail as soon as a worker takes them.
        """

    async def prepare_to_delete(self) -> None:
        """Remove, in short steps, what would make one step of deleting the queue long."""

    async def announce_cleaned(self, count: int) -> None: ...

    async def promote(self, job_id: str) -> bool:
        """This and the next two return whether the job was in a state that allows the change."""

    async def set_priority(self, job_id: str, priority: int) -> bool: ...

    async def set_delay(self, job_id: str, delay_ms: int) -> bool: ...

    async def schedule_ids(self) -> list[str]: ...

    async def events(self, after: str | None) -> list[QueueEvent]: ...

    async def endings(self, ids: Sequence[str]) -> dict[str, Ending | None]:
        """Those of the jobs that exist. One that has not finished has None."""

    async def logged_endings(self, ids: Sequence[str]) -> list[QueueEvent]:
        """For each of these jobs that no longer exist, the last event that began or ended it."""
