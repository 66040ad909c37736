"""What to do about one JobScheduler: a pure function of it and of those that want the same schedule."""

from dataclasses import dataclass

from oxherd_backends.durations import format_duration, millis
from oxherd_backends.options import JobOptions, ScheduledJobOptions
from oxherd_backends.seam import NewJob, Schedule
from oxherd_operator.api.conditions import to_millis
from oxherd_operator.api.job_scheduler import JobScheduler, JobSchedulerSpec, JobTemplate


@dataclass(frozen=True)
class Idle:
    """Why a JobScheduler is to hold no schedule."""

    reason: str
    message: str


def plan(scheduler: JobScheduler, rivals: list[JobScheduler], server_is_going: bool) -> Schedule | Idle:
    if scheduler.deleting:
        return Idle("Removed", "The schedule was removed")
    if server_is_going:
        return Idle("Removed", "The schedule was removed, because its QueueServer was deleted")
    claim = scheduler.claim
    winner = min(
        (each for each in (scheduler, *rivals) if each.claim == claim and not each.deleting), key=_rank
    )
    if winner is not scheduler:
        message = (
            f"JobScheduler {winner.name} is older and has the id {claim.scheduler_id} on the queue "
            f"{claim.queue}: set another spec.schedulerId"
        )
        return Idle("Conflict", message)
    if scheduler.spec.suspend:
        return Idle("Suspended", "No jobs are added while spec.suspend is true")
    return _schedule(claim.scheduler_id, scheduler.spec)


def _rank(scheduler: JobScheduler) -> tuple[object, ...]:
    # Creation times are whole seconds. Within one, whichever got there first is the older.
    return scheduler.metadata.creation_timestamp, scheduler.status.applied != scheduler.claim, scheduler.name


def _schedule(schedule_id: str, spec: JobSchedulerSpec) -> Schedule:
    job = spec.job or JobTemplate()
    options = JobOptions.layered(job.options or ScheduledJobOptions())
    return Schedule(
        id=schedule_id,
        job=NewJob(job.name or schedule_id, {} if job.data is None else job.data, options),
        pattern=spec.pattern,
        time_zone=spec.time_zone or "UTC",
        every_ms=millis(spec.every) if spec.every else None,
        limit=spec.limit,
        start_at=to_millis(spec.start_date),
        end_at=to_millis(spec.end_date),
        immediately=spec.immediately,
    )


def in_words(spec: JobSchedulerSpec) -> str:
    when = f"every {format_duration(spec.every)}" if spec.every else f'at "{spec.pattern}"'
    zone = "" if spec.every else f" in {spec.time_zone or 'UTC'}"
    return f"Adds a job to {spec.queue} {when}{zone}"
