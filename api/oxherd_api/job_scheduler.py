"""The JobScheduler resource."""

from datetime import datetime
from typing import Any

from pydantic import AwareDatetime, Field

from oxherd_api.names import JOB_SCHEDULER
from oxherd_api.resource import (
    LONGER_THAN_ZERO,
    Column,
    OneLine,
    QueueName,
    Reported,
    Resource,
    ServerRef,
    Status,
)
from oxherd_backends.contract.options import PositiveCount, ScheduledJobOptions
from oxherd_backends.helpers.durations import Duration
from oxherd_backends.helpers.model import Model, with_rules


class JobTemplate(Model):
    name: OneLine | None = None
    """The name of each job. Default: the schedule's id."""
    data: Any = None
    """The data of each job: any JSON. Default: `{}`."""
    options: ScheduledJobOptions | None = None
    """The options of each job. They override the QueueServer's `defaults`."""


class JobSchedulerSpec(Model):
    """When to add which job."""

    model_config = with_rules(
        ("has(self.pattern) != has(self.every)", "set exactly one of pattern and every"),
        ("has(self.pattern) || !has(self.timeZone)", "timeZone applies only to a pattern"),
        (
            "!self.immediately || !has(self.startDate)",
            "set at most one of immediately and startDate",
        ),
        (
            "!has(self.startDate) || !has(self.endDate) || self.startDate < self.endDate",
            "endDate must be after startDate",
        ),
        (
            "self.serverRef == oldSelf.serverRef",
            "serverRef cannot be changed: delete this JobScheduler, which stops its schedule, and "
            "apply it again",
        ),
    )

    server_ref: ServerRef
    """The QueueServer that holds the queue. Immutable."""
    queue: QueueName
    """The queue to add jobs to."""
    pattern: OneLine | None = None
    """A cron pattern of five fields, or of six with seconds first, read as BullMQ reads it."""
    time_zone: OneLine | None = None
    """The IANA time zone of `pattern`, such as `Europe/Berlin`. Default: UTC."""
    every: Duration | None = Field(default=None, json_schema_extra=LONGER_THAN_ZERO)
    """A fixed interval, in place of a pattern. The first run is at once, or at `startDate`."""
    limit: PositiveCount | None = None
    """Stop after this many runs."""
    start_date: AwareDatetime | None = None
    """No run before this time, such as `2027-01-01T00:00:00Z`."""
    end_date: AwareDatetime | None = None
    """No run after this time."""
    immediately: bool = False
    """Also run once when the schedule is created, without waiting for the pattern."""
    suspend: bool = False
    """Add no jobs. Runs that fall in the suspension are skipped."""
    scheduler_id: OneLine | None = None
    """BullMQ's id of the schedule. Set it to take over an existing one. Default: `metadata.name`."""
    job: JobTemplate | None = None
    """The job that each run adds."""


class ScheduleKey(Reported):
    """What identifies a schedule in a backend: its queue and its id."""

    queue: str
    """The queue."""
    scheduler_id: str
    """The schedule's id."""


class JobSchedulerStatus(Status):
    """What Oxherd observed."""

    next_run_at: datetime | None = None
    """When the next run is due. It stays in the past until a worker takes that run's job."""
    last_run_at: datetime | None = None
    """When the latest run was due."""
    runs: int | None = None
    """How many runs have started."""
    position: str | None = None
    """On a broker, the exact point that the schedule has reached. The scheduler resumes from it after a
    restart."""
    applied: ScheduleKey | None = None
    """The schedule that this resource holds in the backend, and removes when it is deleted."""
    shared_with: list[str] | None = None
    """The other QueueServers, as `namespace/name`, that have a JobScheduler with this id on this queue."""


class JobScheduler(Resource[JobSchedulerSpec, JobSchedulerStatus]):
    """A schedule that adds jobs to a queue. In BullMQ it is a native job scheduler."""

    KIND = JOB_SCHEDULER
    SPEC = JobSchedulerSpec
    COLUMNS = (
        Column("Server", ".spec.serverRef.name", wide=True),
        Column("Queue", ".spec.queue"),
        Column("Schedule", ".spec['pattern','every']"),
        Column("Time Zone", ".spec.timeZone", wide=True),
        Column("Runs", ".status.runs", "integer"),
        Column("Last Run", ".status.lastRunAt", "date", wide=True),
        Column("Next Run", ".status.nextRunAt"),
    )

    @property
    def schedule_key(self) -> ScheduleKey:
        """The queue and id that the spec asks for. They can be read even if the spec is invalid."""
        return ScheduleKey(
            queue=self.raw_spec["queue"], scheduler_id=self.raw_spec.get("schedulerId", self.name)
        )
