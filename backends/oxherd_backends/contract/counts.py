"""What an observer reports of a server and of its queues."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

BUSY_JOBS_READ = 2000
"""Where active jobs record their worker, how many of the oldest are read to find the busy ones."""


@dataclass(frozen=True)
class Hazard:
    """A setting of the server that can lose jobs."""

    reason: str
    message: str


@dataclass(frozen=True)
class OlderClient:
    """A library that uses a queue, and is too old to work fully with our workers."""

    name: str
    message: str


@dataclass(frozen=True)
class Usage:
    """In bytes. 0 stands for what the server does not tell, and for no limit."""

    memory: int = 0
    memory_limit: int = 0
    disk: int = 0


@dataclass(frozen=True)
class ServerInfo:
    version: str
    hazards: tuple[Hazard, ...] = ()
    blocked: str | None = None
    """Why the server accepts no new jobs at present, or None if it does."""
    usage: Usage = field(default=Usage(), compare=False)


class HeardWorker(NamedTuple):
    host: str
    at: int
    """When it last showed that it takes jobs."""


@dataclass(frozen=True)
class ScalingHints:
    """What autoscaling needs to know beside the counts."""

    added: int | None = None
    """A counter of added jobs. Only the difference between two observations is meaningful."""
    concurrency: int | None = None
    rate_limit: tuple[int, int] | None = None
    """At most so many jobs in so many milliseconds."""
    busy: dict[str, int] = field(default_factory=dict)
    """When the oldest running job of each named worker started."""
    heard: tuple[HeardWorker, ...] | None = None
    """The workers that take this queue's jobs, where running jobs are known only from the workers' own word.

    `active` and `busy` then say nothing of a pod that is not among them.
    """
    prefetched: int = 0
    """The waiting jobs that busy workers hold, so that no idle one can start them."""
    grouped: bool = False
    most_workers: int | None = None
    """How many workers the backend can give jobs to."""
    lag_ms: int = 0
    """How stale the counts can be."""
    lead_ms: int = 0
    """How long a new worker takes before it first looks for jobs that are due."""


@dataclass(frozen=True)
class QueueCounts:
    """The counts of one queue. A count that the backend cannot report is None, never 0."""

    waiting: int | None = None
    active: int | None = None
    delayed: int | None = None
    due: int | None = None
    """Delayed jobs whose time has come. They stay delayed until a worker asks for a job."""
    held_back: int | None = None
    """Waiting jobs that cannot start now because their group is paused or at a limit."""
    waiting_children: int | None = None
    completed: int | None = None
    failed: int | None = None
    dead_lettered: int | None = None
    paused: bool | None = None
    oldest_waiting_since: int | None = None
    next_due_at: int | None = None
    sampled_at: int | None = None
    """When the counts were measured. It is set only by backends that report earlier samples."""
    older_client: OlderClient | None = None
    hints: ScalingHints = field(default_factory=ScalingHints, compare=False)

    def flow_since(self, before: "QueueCounts") -> tuple[int, int]:
        """How many jobs have arrived, and how many have finished.

        Backends do not count jobs that are removed as they finish, so the number finished is calculated as
        the arrivals minus the growth in unfinished jobs.
        """
        growth = self.unfinished() - before.unfinished()
        arrived = max(0, growth, (self.hints.added or 0) - (before.hints.added or 0))
        return arrived, arrived - growth

    def unfinished(self) -> int:
        return sum(n or 0 for n in (self.waiting, self.active, self.delayed, self.waiting_children))

    def shown(self, spell_time: Callable[[int], Any]) -> dict[str, Any]:
        """Return the fields to display, without internal and unknown ones."""
        hidden = ("hints", "older_client")
        known = {
            name: value for name, value in vars(self).items() if value is not None and name not in hidden
        }
        return known | {name: spell_time(known[name]) for name in known if name.endswith(("_since", "_at"))}
