"""Which schedule a JobScheduler should have, given the others that ask for the same queue and id."""

from dataclasses import dataclass

from oxherd_api.conditions import to_millis
from oxherd_api.job_scheduler import JobScheduler, JobSchedulerSpec, JobTemplate
from oxherd_backends.contract.jobs import NewJob, Schedule
from oxherd_backends.contract.options import JobOptions, ScheduledJobOptions
from oxherd_backends.helpers.durations import format_duration, millis


@dataclass(frozen=True)
class NoSchedule:
    """Why a JobScheduler is to hold no schedule."""

    reason: str
    message: str


def plan(
    scheduler: JobScheduler, others: list[JobScheduler], server_is_deleted: bool
) -> Schedule | NoSchedule:
    if scheduler.deleting:
        return NoSchedule("Removed", "The schedule was removed")
    if server_is_deleted:
        return NoSchedule("Removed", "The schedule was removed, because its QueueServer was deleted")
    schedule_key = scheduler.schedule_key
    winner = min(
        (each for each in (scheduler, *others) if each.schedule_key == schedule_key and not each.deleting),
        key=_rank,
    )
    if winner is not scheduler:
        message = (
            f"JobScheduler {winner.name} is older and has the id {schedule_key.scheduler_id} on the queue "
            f"{schedule_key.queue}: set another spec.schedulerId"
        )
        return NoSchedule("Conflict", message)
    if scheduler.raw_spec.get("suspend"):  # also while the rest of the spec is refused
        return NoSchedule("Suspended", "No jobs are added while spec.suspend is true")
    return _schedule(schedule_key.scheduler_id, scheduler.spec)


def _rank(scheduler: JobScheduler) -> tuple[object, ...]:
    # Creation times are whole seconds. In a tie, the one that already holds the schedule wins.
    return (
        scheduler.metadata.creation_timestamp,
        scheduler.status.applied != scheduler.schedule_key,
        scheduler.name,
    )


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
