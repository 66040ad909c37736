"""BullMQ's job schedulers: a chain in which the worker that starts a job adds the next one.

The scheduler pod starts that chain, and repairs it when it differs from the manifest or has broken.
"""

import json
from datetime import UTC, datetime
from fractions import Fraction
from typing import Any

from oxherd_backends.bullmq.engine.entries import stored_options
from oxherd_backends.bullmq.engine.jobs import BullJob
from oxherd_backends.bullmq.engine.store import QueueStore, StoredSchedule, Template
from oxherd_backends.contract.errors import Unavailable
from oxherd_backends.contract.jobs import Schedule, ScheduleState
from oxherd_backends.contract.options import JobDefaults
from oxherd_backends.cron import Cron
from oxherd_backends.cron.pattern import portable_pattern
from oxherd_backends.helpers.clock import now_ms

WRITE_TRIES = 8


def template_of(schedule: Schedule, defaults: JobDefaults) -> Template:
    repeat: dict[str, Any] = {
        "limit": schedule.limit,
        "startDate": schedule.start_at,
        "endDate": schedule.end_at,
    }
    if schedule.pattern is None:
        repeat["every"] = schedule.every_ms
    else:
        # The zone is always stored: without one, a Node worker would use its machine's.
        cron = Cron(schedule.pattern, schedule.time_zone)
        repeat |= {"pattern": portable_pattern(cron.pattern), "tz": cron.time_zone}
    return Template(
        name=schedule.job.name,
        data=schedule.job.payload("job."),
        options=stored_options(schedule.job, defaults),
        repeat={name: value for name, value in repeat.items() if value is not None},
    )


def following(repeat: dict[str, Any], previous: int, now: int) -> int | None:
    """The tick after `previous`. Ticks that have been missed are left out."""
    if every := repeat.get("every"):
        return int(previous + every * max(1, -((previous - now) // every)))
    after = max(previous, now, repeat.get("startDate") or 0)
    return Cron(repeat["pattern"], repeat.get("tz") or "UTC").next_after(after)


def next_job_options(
    schedule_id: str,
    options: dict[str, Any],
    repeat: dict[str, Any],
    due_at: int | None,
    count: int,
    now: int,
) -> dict[str, Any] | None:
    """The options of a schedule's job number `count`, or None if the schedule has ended by then."""
    if due_at is None or count > (repeat.get("limit") or count) or due_at > (repeat.get("endDate") or due_at):
        return None
    return options | {
        "jobId": f"repeat:{schedule_id}:{due_at}",
        "delay": max(0, due_at - now),
        "timestamp": now,
        "prevMillis": due_at,
        "repeatJobKey": schedule_id,
        "repeat": repeat | {"count": count},
    }


def timing_of(repeat: dict[str, Any]) -> dict[str, Any]:
    """Convert the `repeat` option to a job scheduler's form. Older clients store it unnormalised."""
    timing = repeat | {"pattern": repeat.get("pattern") or repeat.get("cron")}
    for name in ("every", "limit"):
        timing[name] = int(repeat[name]) if repeat.get(name) else None
    for name in ("startDate", "endDate"):
        if isinstance(date := repeat.get(name), str) and date:
            moment = datetime.fromisoformat(date)
            timing[name] = round(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() * 1000)
    return timing


async def advance(store: QueueStore, job: BullJob, schedule_id: str) -> None:
    options, now = job.rules.options, now_ms()
    repeat = timing_of(options["repeat"])
    # For `every`, prevMillis is absent from the jobs that Node adds; the id always has the time.
    due_at = following(repeat, int(job.id.rpartition(":")[2]), now)
    count = repeat.get("count", 0) + 1
    if next_options := next_job_options(schedule_id, options, repeat, due_at, count, now):
        next_options["repeat"] = options["repeat"] | {"count": count}  # as its own client would read it
        await store.advance_schedule(job, schedule_id, next_options)


async def keep(
    store: QueueStore, schedule: Schedule, template: Template, known: ScheduleState
) -> ScheduleState:
    refused: int | None = None
    for _ in range(WRITE_TRIES):
        stored, now = await store.read_schedule(schedule.id), now_ms()
        state = _state(stored, known, now)
        waits = stored is not None and stored.job_added_at is not None and not stored.job_started
        intact = waits and stored is not None and _same(stored.template, template)
        due_at = stored.due_at if stored and intact else _next_due(schedule, template, stored, state, now)
        if due_at is not None and due_at == refused and not intact:
            due_at = following(template.repeat, due_at, now)  # a job that has run has this tick's id
        options = next_job_options(
            schedule.id, template.options, template.repeat, due_at, state.runs + 1, now
        )
        if options is None:
            if waits:
                await store.remove_schedule(schedule.id)
            return state
        if intact or await store.write_schedule(schedule.id, template, options, stored):
            return ScheduleState(state.runs, state.last_run_at, due_at)
        refused = due_at if await store.read_schedule(schedule.id) == stored else None
    raise Unavailable(f"schedule {schedule.id!r} kept changing while it was being written")


def _has_run(stored: StoredSchedule, now: int) -> bool:
    # A due job that is gone may have run and been removed. Never repeat it.
    return stored.job_started or (stored.job_added_at is None and stored.due_at <= now)


def _state(stored: StoredSchedule | None, known: ScheduleState, now: int) -> ScheduleState:
    if stored is None:
        return ScheduleState(known.runs, known.last_run_at)
    if _has_run(stored, now):
        runs, last_run_at = stored.count, stored.due_at
    else:
        # A job is added at the moment when the one before it starts.
        runs, last_run_at = stored.count - 1, stored.job_added_at or now
    return ScheduleState(runs, known.last_run_at if runs == known.runs else last_run_at if runs else None)


def _same(stored: Template, wanted: Template) -> bool:
    def canonical(template: Template) -> str:
        # Floats by their value: PostgreSQL gives 1e21 back with all its zeros.
        data = json.loads(template.data, parse_float=Fraction)
        parts = [template.name, data, template.options, template.repeat]
        return json.dumps(parts, sort_keys=True, default=lambda number: {"\0": str(number)})

    return canonical(stored) == canonical(wanted)


def _next_due(
    schedule: Schedule, template: Template, stored: StoredSchedule | None, state: ScheduleState, now: int
) -> int | None:
    earliest = max(now, schedule.start_at or 0)
    if stored and not _has_run(stored, now):
        timing = ("every", "pattern", "tz", "startDate")
        same_timing = all(stored.template.repeat.get(name) == template.repeat.get(name) for name in timing)
        if same_timing or stored.due_at <= now == earliest:
            return stored.due_at  # an edit does not cost a run that is waiting for a worker
    if schedule.immediately and not state.runs:
        return earliest
    if not schedule.every_ms:
        return following(template.repeat, stored.due_at if stored and stored.job_started else 0, now)
    if stored and _has_run(stored, now) and earliest == now:
        return following(template.repeat, stored.due_at, now)
    return max(earliest, state.last_run_at + schedule.every_ms if state.last_run_at else 0)
