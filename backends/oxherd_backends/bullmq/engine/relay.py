"""Adding one notice for each job that fails for good, whoever ran it.

The queue's events say which jobs failed. A busy queue trims them within seconds, and on PostgreSQL one can
commit behind the cursor. So the failed jobs themselves are swept, after a gap and once a minute.
A mark on each job keeps the two from relaying it twice.
"""

import contextlib
from typing import Any

from pydantic import BaseModel, ValidationError

from oxherd_backends.bullmq.engine.entries import job_entry
from oxherd_backends.bullmq.engine.failures import STATE_FIELD as STATE_FIELD
from oxherd_backends.bullmq.engine.jobs import Rules
from oxherd_backends.bullmq.engine.store import BULK_STEP, QueueStore
from oxherd_backends.contract.errors import InvalidJob
from oxherd_backends.contract.failures import FailedJob, is_notice
from oxherd_backends.contract.options import JobDefaults
from oxherd_backends.contract.records import JobRecord, QueueEvent
from oxherd_backends.helpers.clock import now_ms

_FAILURES_IN_A_STEP = 50
_CLOCK_MARGIN_MS = 300_000  # a job's `finishedOn` is by its worker's clock
_SWEEP_MS, _ABANDONED_MS = 60_000, 86_400_000


class _State(BaseModel, frozen=True, defer_build=True):
    target: str
    since: int
    cursor: str = "0"
    swept_at: int
    """Every failed job from before this time has its notice."""
    has_gap: bool = False
    written_at: int = 0


def _read(text: str | None) -> _State | None:
    with contextlib.suppress(ValidationError):
        if text and (state := _State.model_validate_json(text)).written_at > now_ms() - _ABANDONED_MS:
            return state
    return None


def _outlives_its_failure(rules: Rules) -> bool:
    """Not one with an id of its own: while it stayed, adding that id again would add nothing."""
    return rules.keep_failed.count == 0 and not rules.options.get("jobId")


async def must_be_kept(queue: QueueStore, rules: Rules) -> bool:
    """Whether a job that would be removed as it fails must stay, so that its notice can have its data."""
    return _outlives_its_failure(rules) and _read(await queue.meta_field(STATE_FIELD)) is not None


async def relayed_until(queue: QueueStore, before: int) -> int:
    """The latest time, up to `before`, by which no failed job can still be waiting for its notice."""
    state = _read(await queue.meta_field(STATE_FIELD))
    return min(before, state.swept_at - 1) if state else before


class _Overtaken(Exception):
    """Another process has changed the state."""


class Relay:
    _state: _State

    def __init__(self, store: QueueStore, queue: str, target: str, defaults: JobDefaults) -> None:
        self._store = store
        self._queue, self._target, self._defaults = queue, target, defaults
        self._stored: str | None = None

    async def step(self, since: int) -> bool:
        self._stored = await self._store.meta_field(STATE_FIELD)
        self._state = _read(self._stored) or _State(target="", since=since, swept_at=since, has_gap=True)
        try:
            if self._state.target != self._target:
                await self._advance(target=self._target)
            if await self._follow_events():
                return True
            if self._state.has_gap or now_ms() - self._state.swept_at > _SWEEP_MS:
                await self._sweep()
        except _Overtaken:
            return True
        return False

    async def _advance(self, failed: FailedJob | None = None, **changes: Any) -> None:
        state = self._state.model_copy(update=changes | {"written_at": now_ms()})
        text = state.model_dump_json()
        if failed is None:
            is_ours = await self._store.advance_relay(self._stored, text)
        else:
            whole, short = failed.notices()
            try:
                notice = job_entry(self._target, whole, self._defaults)
            except InvalidJob:
                notice = job_entry(self._target, short, self._defaults)
            is_ours = await self._store.advance_relay(self._stored, text, notice, failed.id)
        if not is_ours:
            raise _Overtaken
        self._state, self._stored = state, text

    async def _follow_events(self) -> bool:
        state = self._state
        scan = await self._store.scan_endings(state.cursor, _FAILURES_IN_A_STEP)
        if scan.has_gap and not state.has_gap:
            await self._advance(has_gap=True)
        for event in scan.failures:
            if event.at >= state.since and not is_notice(event.details["jobId"]):
                await self._relay_event(event)
        if scan.tally.cursor != state.cursor:
            await self._advance(cursor=scan.tally.cursor)
        return scan.tally.has_more

    async def _sweep(self) -> None:
        began, since = now_ms(), max(self._state.since, self._state.swept_at - _CLOCK_MARGIN_MS)
        # Jobs that are removed meanwhile shift the pages, so it ends only after a pass that finds nothing.
        has_found = True
        while has_found:
            skip, has_more, has_found = 0, True, False
            while has_more:
                ids, has_more = await self._store.unmarked(since, skip)
                # An event that came after a job's mark had gone with the job would repeat its notice.
                while ids and await self._follow_events():
                    pass
                for job_id in (each for each in ids if not is_notice(each)):
                    job = await self._store.read_job(job_id, "failed")
                    if job and _has_failed(job):
                        has_found |= await self._relay(job_id, job, job.failed_reason or "")
                skip += BULK_STEP
        await self._advance(swept_at=began, has_gap=False)

    async def _relay_event(self, event: QueueEvent) -> None:
        job = await self._store.read_job(job_id := event.details["jobId"], "failed")
        if job and not _has_failed(job) and (job.added_at or 0) >= event.at:
            job = None  # a new job has taken the id
        await self._relay(job_id, job, event.details.get("failedReason") or "", cursor=event.cursor)

    async def _relay(self, job_id: str, job: JobRecord | None, reason: str, **changes: Any) -> bool:
        """Returns whether a notice was added."""
        if is_new := not await self._store.is_marked(job_id):
            name, data = (job.name, job.data) if job else (None, None)
            await self._advance(FailedJob(self._queue, job_id, name, data, reason), **changes)
        if job and _has_failed(job) and _outlives_its_failure(Rules.read(job.options)):
            await self._store.remove([job_id])
        return is_new


def _has_failed(job: JobRecord) -> bool:
    return bool(job.finished_at and job.failed_reason is not None)
