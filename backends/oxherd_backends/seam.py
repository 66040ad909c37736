"""What a driver implements, and the plain values that cross to and from it.

Times are milliseconds since the epoch. Every method may raise a `BackendError`, and fails within
seconds when the server is away; only a `Consumer` waits for it to come back.
"""

from collections.abc import AsyncIterator, Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from oxherd_backends.administering import Administrator
from oxherd_backends.administering import JobRef as JobRef
from oxherd_backends.consuming import Source
from oxherd_backends.options import JobOptions


@dataclass(frozen=True)
class Hazard:
    """A setting of the server that can lose jobs."""

    reason: str
    message: str


@dataclass(frozen=True)
class ServerInfo:
    version: str
    hazards: tuple[Hazard, ...] = ()


@dataclass(frozen=True)
class Pace:
    """What autoscaling needs to know beside the counts."""

    added: int | None = None
    """Grows by one for each job that is added. Only differences between two looks have a meaning."""
    concurrency: int | None = None
    rate_limit: tuple[int, int] | None = None
    """At most so many jobs in so many milliseconds."""
    busy: dict[str, int] = field(default_factory=dict)
    """When the oldest running job of each named worker started."""
    grouped: bool = False
    most_workers: int | None = None
    """How many workers the backend can give jobs to."""
    lag_ms: int = 0
    """How late the counts can be."""


@dataclass(frozen=True)
class QueueCounts:
    """What a backend cannot tell is None, never 0."""

    waiting: int | None = None
    active: int | None = None
    delayed: int | None = None
    due: int | None = None
    """Those of the delayed whose time has come. They stay delayed until a worker asks for a job."""
    held_back: int | None = None
    """Those of the waiting that their group does not let start now."""
    waiting_children: int | None = None
    completed: int | None = None
    failed: int | None = None
    dead_lettered: int | None = None
    paused: bool | None = None
    oldest_waiting_since: int | None = None
    next_due_at: int | None = None
    sampled_at: int | None = None
    """Set where the counts are older than the look."""
    pace: Pace = field(default_factory=Pace, compare=False)

    def flow_since(self, before: "QueueCounts") -> tuple[int, int]:
        """How many jobs have arrived, and how many have finished.

        Backends do not count jobs that are removed as they finish, so that is the arrivals less the growth.
        """
        growth = self._unfinished() - before._unfinished()
        arrived = max(0, growth, (self.pace.added or 0) - (before.pace.added or 0))
        return arrived, arrived - growth

    def _unfinished(self) -> int:
        return sum(n or 0 for n in (self.waiting, self.active, self.delayed, self.waiting_children))

    def shown(self, spell_time: Callable[[int], Any]) -> dict[str, Any]:
        """The fields that people see and that are known."""
        known = {name: value for name, value in vars(self).items() if value is not None and name != "pace"}
        return known | {name: spell_time(known[name]) for name in known if name.endswith(("_since", "_at"))}


@dataclass(frozen=True)
class GroupPolicy:
    """The limits of each group of a queue."""

    concurrency: int | None = None
    rate_limit: tuple[int, int] | None = None
    paused: tuple[str, ...] = ()


@dataclass(frozen=True)
class QueuePolicy:
    """What is declared for a queue. None leaves a setting to others, and undoes what was declared before."""

    paused: bool | None = None
    concurrency: int | None = None
    rate_limit: tuple[int, int] | None = None
    """At most so many jobs in so many milliseconds."""
    groups: GroupPolicy | None = None


@dataclass(frozen=True)
class NewJob:
    name: str = "default"
    data: Any = field(default_factory=dict)
    options: JobOptions = field(default_factory=JobOptions)
    headers: Mapping[str, str] = field(default_factory=dict)
    """The context of the trace that adds it."""


@dataclass(frozen=True)
class Flow:
    """A job that runs once all its children have finished."""

    queue: str
    job: NewJob
    children: Sequence["Flow"] = ()


@dataclass(frozen=True)
class Schedule:
    id: str
    job: NewJob
    pattern: str | None = None
    time_zone: str = "UTC"
    every_ms: int | None = None
    limit: int | None = None
    start_at: int | None = None
    end_at: int | None = None
    immediately: bool = False


@dataclass(frozen=True)
class ScheduleState:
    runs: int = 0
    """How many of its jobs have started."""
    last_run_at: int | None = None
    next_run_at: int | None = None
    """None once the limit or the end date is reached."""
    timing: str | None = None
    """Set by a backend that holds no schedules: a digest of what `next_run_at` follows from.

    The caller must then store the state at once, and call again at `next_run_at`.
    """


class Observer(Protocol):
    async def describe(self) -> ServerInfo: ...

    async def observe(self, queues: Sequence[str]) -> dict[str, QueueCounts]: ...

    async def watch(self, queues: Sequence[str], on_change: Callable[[Iterable[str]], None]) -> None:
        """Name queues that may have gained work, until cancelled or the connection fails.

        Every queue is named once as soon as it is watched. Nothing is consumed, and the number of
        connections does not depend on the number of queues.
        """


class Publisher(Protocol):
    async def publish(self, queue: str, jobs: Sequence[NewJob]) -> list[str]:
        """Add jobs, with the server's defaults under their options, and return their ids."""

    async def publish_flow(self, flow: Flow, parent: JobRef | None = None) -> str:
        """Add a tree of jobs in one step, optionally as a child of an existing job. Returns the root's id."""


class Provisioner(Protocol):
    async def prepare(self, *, groups: bool = False) -> None:
        """Set up what all queues need, and clear away what piles up. Call it at start and every 30 s.

        `groups` adds what queues with groups need.
        """

    async def provision(self, queue: str, policy: QueuePolicy) -> None:
        """Bring a queue in line with its policy, and write nothing if it already is."""

    def delete_queue(self, queue: str) -> AsyncIterator[int]:
        """Remove a queue, if it exists, with all its jobs and schedules. Each step yields a count."""


class Scheduler(Protocol):
    async def keep_schedule(self, queue: str, schedule: Schedule, known: ScheduleState) -> ScheduleState:
        """Create, update or repair a schedule, and write nothing if it already is as asked.

        `known` is the last state returned for it. That carries the count of runs, and so `limit`
        and `immediately`, across a suspension or a server that lost its data.
        Raises `InvalidSchedule` for a bad pattern or zone.
        """

    async def remove_schedule(self, queue: str, schedule_id: str) -> None:
        """Remove a schedule and the job of its next run. An absent schedule is no error."""


class Backend(Observer, Provisioner, Publisher, Source, Scheduler, Administrator, Protocol):
    async def close(self) -> None: ...
