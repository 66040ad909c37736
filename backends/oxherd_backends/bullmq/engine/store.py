"""What BullMQ's protocol needs of the place where it is stored. Each call is one atomic step."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from oxherd_backends.bullmq.engine.entries import Entry
from oxherd_backends.bullmq.engine.failures import Failures
from oxherd_backends.bullmq.engine.feed import EventFeed
from oxherd_backends.bullmq.engine.groups import GroupLoad
from oxherd_backends.bullmq.engine.jobs import BullJob
from oxherd_backends.bullmq.engine.records import Records
from oxherd_backends.bullmq.engine.tickets import Ticket
from oxherd_backends.contract.consuming import Children, Hold
from oxherd_backends.contract.counts import QueueCounts
from oxherd_backends.contract.errors import BackendError, InvalidJob, JobLost

LOCK_MS = 20_000
STALLED_CHECK_MS = 5000
MAX_STALLED_COUNT = 2**31 - 1
"""BullMQ's own limit is disabled, since it counts a stall against every job of a dead worker.

The next worker to take a job applies `maxStalls` instead.
"""
STALL_NOTE = "oxherdStalls"
DEFAULT_MAX_EVENTS = 10_000
METRICS_MINUTES = 14 * 24 * 60
NUMERIC_REPEAT_FIELDS = ("every", "limit", "startDate", "endDate")
BULK_STEP = 1000
"""How many jobs one call of a bulk operation touches, so that the server stays responsive."""
TOKEN_PREFIX = "oxherd:"
CANCEL_PREFIX = "cancel:"
"""A lock token with this prefix asks its holder to cancel the job, and keeps it from completing the job.

If "attempt:" follows it, only this attempt is to fail.
"""


class ChildrenInTheWay(BackendError):
    """A job cannot complete, or wait, because of its children."""

    def __init__(self, *, failed: bool) -> None:
        super().__init__(f"the job has {'a failed child' if failed else 'children that have not finished'}")
        self.failed = failed


@dataclass(frozen=True, slots=True)
class NoJob:
    """No job could be taken."""

    due_at: int | None = None
    """When a delayed job becomes due."""
    limited_until: int | None = None
    """When the rate limit lets the next job through."""


@dataclass(frozen=True, slots=True)
class Failure:
    reason: str
    traces: bytes
    """All the stack traces that the job keeps, as JSON."""


@dataclass(frozen=True)
class Template:
    """What a schedule adds, and when."""

    name: str
    data: bytes
    options: dict[str, Any]
    repeat: dict[str, Any]
    """Those of pattern, tz, every, limit, startDate and endDate that are set."""


@dataclass(frozen=True)
class StoredSchedule:
    template: Template
    count: int
    """The number of its newest job, from 1."""
    due_at: int
    """The time of its newest job, whose id is `repeat:<schedule>:<due_at>`."""
    job_added_at: int | None
    """None if that job no longer exists."""
    job_started: bool


class WorkerStore(Protocol):
    """The calls of one worker on one queue. A call on a job raises `JobLost` if the lock is lost."""

    grouped: bool
    """Whether jobs are taken group by group."""

    async def fetch(self, token: str) -> BullJob | NoJob: ...

    async def take_over(self, ticket: Ticket, run: str, pod: str | None) -> BullJob | None:
        """Renew a lock as `hold` does, but leave a cancel mark on it, and record the run or its pod.

        Returns None, and changes nothing, if the claim has ended or another pod of the run has it.
        """

    async def complete(self, job: BullJob, result: bytes, fetch: bool) -> BullJob | NoJob: ...

    async def fail(self, job: BullJob, failure: Failure, fetch: bool) -> BullJob | NoJob: ...

    async def retry(self, job: BullJob, failure: Failure, delay_ms: int) -> None: ...

    async def postpone(self, job: BullJob, delay_ms: int) -> None:
        """Delay a job, without counting an attempt or a start."""

    async def hand_back(self, job_id: str, token: str, *, counts_as_start: bool = False) -> None: ...

    async def wait_for_children(self, job: BullJob) -> bool:
        """Move a job to waiting-children. Returns False, and keeps the job, if no child is unfinished."""

    async def wait_for_work(self, timeout: float) -> None:
        """Return when a job may have arrived since the last fetch, and after `timeout` at the latest."""

    async def wake_others(self) -> None: ...

    async def close(self) -> None:
        """Let other workers know that this one takes no more."""


class QueueStore(Records, Failures, Protocol):
    """All the calls on one queue."""

    def for_worker(self, worker_name: str) -> WorkerStore: ...

    async def hold(self, jobs: Sequence[BullJob], *, waits: bool = False) -> list[Hold]:
        """Renew locks, and store stall notes.

        A lock that has expired is taken again, if its job has not been moved since. A job that another
        session has locked is left as it is, unless the call `waits`, which it does briefly before `HeldUp`.
        Only a call that `waits` takes the mark off a cancelled job's lock, and its caller must fail that job.
        """

    async def request_cancel(self, job_id: str, retry: bool) -> bool: ...

    async def count_active(self) -> int: ...

    async def locks(self) -> dict[str, str]:
        """The token of each locked job, by the job's id."""

    async def check_writes(self) -> int:
        """Fail, or wait, as a renewal of locks would. Returns a time for `recover_stalled`."""

    async def recover_stalled(self, checked_at: int) -> list[str]:
        """Recover no job whose lock may have expired only because the server stopped after `checked_at`."""

    async def report_progress(self, job_id: str, progress: bytes) -> None: ...

    async def append_log(self, job_id: str, line: str, keep: int | None) -> None: ...

    async def replace_data(self, job: BullJob, data: bytes) -> None:
        """Raises `JobLost` if the job has been started again, since that run may have newer data."""

    async def children(self, job_id: str) -> Children: ...

    async def group_loads(self) -> list[GroupLoad]: ...

    async def read_meta(self) -> dict[str, str]: ...

    async def meta_field(self, name: str) -> str | None: ...

    async def write_meta(self, changes: Mapping[str, str | None]) -> None:
        """Set fields, remove those that are None, and wake the workers."""

    async def set_paused(self, paused: bool) -> None: ...

    async def obliterate_some(self) -> int:
        """Remove up to `BULK_STEP` jobs, and return how many: 0 if the queue is gone, -1 if not paused."""

    async def read_schedule(self, schedule_id: str) -> StoredSchedule | None: ...

    async def write_schedule(
        self, schedule_id: str, template: Template, job_options: dict[str, Any], seen: StoredSchedule | None
    ) -> bool:
        """Store a schedule with its next job, in place of a next job that has not started.

        The job is due at `job_options["prevMillis"]`, also for `every`, whose phase it sets. It is
        number `job_options["repeat"]["count"]`. Returns False, and changes nothing, if `due_at` or
        `job_started` are no longer as `seen`, or if another job has that id already.
        """

    async def advance_schedule(self, job: BullJob, schedule_id: str, job_options: dict[str, Any]) -> None:
        """Add the job that follows `job`, unless that has been done."""

    async def remove_schedule(self, schedule_id: str) -> None: ...


class Store(ABC):
    """A server that holds BullMQ's queues. Each driver implements these calls for `BullMqDriver`."""

    feed: EventFeed

    @abstractmethod
    def queue(self, name: str) -> QueueStore:
        """The name goes through `checked_queue_name`."""

    @abstractmethod
    async def count(self, queues: Sequence[str]) -> dict[str, QueueCounts]:
        """As `observe`, but without what groups hold back."""

    @abstractmethod
    async def add(self, entries: Sequence[Entry]) -> list[str]:
        """Add jobs in order and in one step, all of them or none. Parents come before their children.

        A child that exists is attached to its new parent, unless its former parent still exists.
        """


class ChildOfAnother(InvalidJob):
    def __init__(self, entry: Entry) -> None:
        super().__init__(entry)
        self.entry = entry

    def __str__(self) -> str:
        return f"job {self.entry.id!r} exists already, as the child of another job"


def refused_entry(entry: Entry, code: int) -> InvalidJob:
    """The meaning of a negative code in place of a new job's id."""
    if code == -5 and entry.parent:
        return InvalidJob(f"the parent job {entry.parent.id!r} is not in queue {entry.parent.queue!r}")
    return ChildOfAnother(entry)


def refused_move(code: int) -> BackendError:
    """The meaning of the negative code with which BullMQ refuses to move a job that a worker holds."""
    if code in (-4, -9):
        return ChildrenInTheWay(failed=code == -9)
    return JobLost("the job was removed" if code == -1 else "the job's lock was lost")
