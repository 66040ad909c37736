"""Schedules for a backend that holds none: each tick is published as a job. The caller keeps the state."""

import hashlib
from dataclasses import replace

from oxherd_backends.contract.capabilities import Capabilities
from oxherd_backends.contract.jobs import Schedule, ScheduleState
from oxherd_backends.contract.parts import Publisher, Scheduler
from oxherd_backends.cron import Cron
from oxherd_backends.helpers.clock import now_ms


def _following(schedule: Schedule, previous: int, now: int) -> int | None:
    """The first tick after `now`. Those in between are skipped."""
    if every := schedule.every_ms:
        return previous + every * (max(0, now - previous) // every + 1)
    return Cron(schedule.pattern or "", schedule.time_zone).next_after(
        max(now, previous, schedule.start_at or 0)
    )


def _within_bounds(schedule: Schedule, state: ScheduleState) -> ScheduleState:
    due_at = state.next_run_at
    has_ended = (
        due_at is None
        or state.runs >= (schedule.limit or state.runs + 1)
        or due_at > (schedule.end_at or due_at)
    )
    return replace(state, next_run_at=None) if has_ended else state


def planned(schedule: Schedule, known: ScheduleState, now: int) -> ScheduleState:
    """Return the state with `next_run_at` set to the next tick, which may already be due."""
    timing = repr((schedule.pattern, schedule.time_zone, schedule.every_ms, schedule.start_at))
    digest, earliest = hashlib.sha256(timing.encode()).hexdigest()[:8], max(now, schedule.start_at or 0)
    due_at = known.next_run_at
    # An edit does not cost a tick that is waiting to be sent.
    is_owed = bool(known.timing) and due_at is not None and due_at <= now == earliest
    if due_at is None or (known.timing != digest and not is_owed):
        if schedule.every_ms:
            due_at = max(earliest, known.last_run_at + schedule.every_ms if known.last_run_at else 0)
        else:
            due_at = _following(schedule, 0, now)  # this also refuses a bad pattern
        if schedule.immediately and not known.runs:
            due_at = earliest
    return _within_bounds(schedule, replace(known, next_run_at=due_at, timing=digest))


def after_firing(schedule: Schedule, state: ScheduleState, now: int) -> ScheduleState:
    assert state.next_run_at is not None
    following = _following(schedule, state.next_run_at, now)
    return _within_bounds(schedule, ScheduleState(state.runs + 1, state.next_run_at, following, state.timing))


def tick_id(queue: str, schedule: Schedule, due_at: int) -> str:
    """A job id that is the same if a tick fires twice, and that every broker accepts."""
    return f"tick-{hashlib.sha256(f'{queue}:{schedule.id}'.encode()).hexdigest()[:12]}-{due_at}"


class TickScheduler(Scheduler):
    def __init__(self, name: str, capabilities: Capabilities, publisher: Publisher) -> None:
        self._name = name
        self._capabilities = capabilities
        self._publisher = publisher

    async def keep_schedule(self, queue: str, schedule: Schedule, known: ScheduleState) -> ScheduleState:
        self._capabilities.check_options(self._name, schedule.job.options)
        self._publisher.check_job(queue, schedule.job)
        state = planned(schedule, known, now := now_ms())
        # A new due time is returned for storing before it fires. Otherwise a retry would give the tick
        # another id.
        if state.next_run_at is None or state.next_run_at > now or state.next_run_at != known.next_run_at:
            return state
        options = schedule.job.options.model_copy(
            update={"job_id": tick_id(queue, schedule, state.next_run_at)}
        )
        await self._publisher.publish(queue, [replace(schedule.job, options=options)])
        return after_firing(schedule, state, now)

    async def remove_schedule(self, queue: str, schedule_id: str) -> None:
        """Nothing to remove: the server does not store the schedule."""
