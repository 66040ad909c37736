"""Taking and settling BullMQ jobs, through outages.

When a connection breaks, the command under way may have run. Settling again is safe, since it needs
the lock. A job that was fetched for a reply that never came is found by its token and handed back.
"""

import asyncio
import contextlib
import itertools
import json
import logging
import time
import uuid
from collections.abc import Callable
from dataclasses import replace
from typing import cast

from oxherd_backends.bullmq.engine import groups
from oxherd_backends.bullmq.engine.advancing import ScheduleAdvancer
from oxherd_backends.bullmq.engine.jobs import BullJob, Keep
from oxherd_backends.bullmq.engine.recovery import StallRecovery
from oxherd_backends.bullmq.engine.relay import must_be_kept
from oxherd_backends.bullmq.engine.stalls import Run, StallNote, StallNotes
from oxherd_backends.bullmq.engine.store import (
    TOKEN_PREFIX,
    ChildrenInTheWay,
    Failure,
    NoJob,
    QueueStore,
)
from oxherd_backends.bullmq.engine.tickets import Ticket
from oxherd_backends.contract.consuming import (
    CANCELLED,
    Children,
    Completed,
    Delivery,
    Failed,
    Hold,
    Outcome,
    Postponed,
    WaitsForChildren,
)
from oxherd_backends.contract.errors import (
    BackendError,
    InvalidJob,
    InvalidSettings,
    JobLost,
    Unavailable,
    Unreachable,
)
from oxherd_backends.helpers.text import bytes_of
from oxherd_backends.reliability.outage import Outage, pause_before_fetching

log = logging.getLogger(__name__)

LONGEST_WAIT = 15.0
LAST_WORDS_SECONDS = LOOK_AGAIN_SECONDS = 0.5
MAX_TEXT_LENGTH = 64_000
_FETCH = "fetch"


class BullConsumer:
    def __init__(self, store: QueueStore, worker_name: str, notes: StallNotes) -> None:
        # It is `hold` that finds a lock lost or cancelled, so this consumer calls neither.
        self.on_lost: Callable[[Delivery, str], None] = lambda *_: None
        self.on_cancelled: Callable[[Delivery, Failed], None] = lambda *_: None
        self._notes = notes
        self._outage = Outage()
        self._recovery = StallRecovery(store, self._outage)
        self._schedules = ScheduleAdvancer(store)
        self._failed_waits = 0
        self._store = store
        self._worker_store = store.for_worker(worker_name)
        worker_id = uuid.uuid4().hex[:16]
        self._tokens = (f"{TOKEN_PREFIX}{worker_id}:{n}" for n in itertools.count())
        self._idle: NoJob | None = None
        self._failed_fetches = 0
        self._knows_groups = False
        self._held: set[str] = set()  # the tokens of its jobs
        self._doubtful_tokens: set[str] = set()
        self._stopped = False
        self._waiting: asyncio.Timeout | None = None

    @property
    def connected(self) -> bool:
        return self._outage.is_connected

    def note_renewal(self) -> None:
        self._recovery.steadiness.note_write()

    async def poll(self) -> Delivery | None:
        token = next(self._tokens)
        try:
            if not self._knows_groups:
                await self._learn_groups()
            fetched = await self._worker_store.fetch(token)
        except InvalidSettings:
            raise
        except BackendError as error:
            self._outage.failed(_FETCH, error)
            self._failed_fetches += 1
            if isinstance(error, Unreachable):
                self._doubtful_tokens.add(token)
            return None
        self._outage.succeeded(_FETCH)
        self._failed_fetches = 0
        if isinstance(fetched, BullJob):
            self._idle = None
            self._held.add(token)
            return await self._prepare(fetched) if _needs_preparing(fetched) else fetched
        self._idle = fetched
        return None

    async def take_over(self, ticket: Ticket, run: str, pod: str | None) -> BullJob:
        if not self._knows_groups:
            await self._learn_groups()
        job = await self._worker_store.take_over(ticket, run, pod)
        self._outage.succeeded(_FETCH)
        if job is None:
            self._held.discard(ticket.token)
            raise JobLost("the claim has ended, or another pod has it")
        self._held.add(ticket.token)
        job.refusal = None  # the consumer that fetched it has judged that, and has advanced its schedule
        return job

    async def _learn_groups(self) -> None:
        self._worker_store.grouped = bool(await self._store.meta_field(groups.ENABLED))
        self._knows_groups = True

    async def decline(self) -> None:
        await self._worker_store.wake_others()

    async def wait(self) -> None:
        if self._stopped or not (self._failed_fetches or self._idle):
            return
        pause = pause_before_fetching(self._failed_fetches) if self._failed_fetches else 0
        idle = self._idle or NoJob()
        until = idle.limited_until or idle.due_at
        seconds = min(until / 1000 - time.time(), LONGEST_WAIT) if until else LONGEST_WAIT
        try:
            async with asyncio.timeout(None) as self._waiting:
                if pause or idle.limited_until:
                    await asyncio.sleep(pause or seconds)
                elif seconds > 0:
                    await self._listen(seconds)
        except TimeoutError:
            pass
        finally:
            self._waiting = None

    async def _listen(self, seconds: float) -> None:
        """Wait for jobs on a separate connection.

        A failure here may only mean that the server has no free connections, so it is left to the next poll
        to report an outage.
        """
        try:
            await self._worker_store.wait_for_work(seconds)
        except InvalidSettings:
            raise
        except BackendError as error:
            self._failed_waits += 1
            if self._failed_waits == 2:
                log.warning("cannot listen for jobs, so looking twice a second: %s", error)
            await asyncio.sleep(min(seconds, LOOK_AGAIN_SECONDS))
        else:
            self._failed_waits = 0

    def set_capacity(self, jobs: int) -> None:
        """Nothing to do: this consumer does not prefetch jobs."""

    async def begin_alone(self, delivery: Delivery) -> None:
        job = cast(BullJob, delivery)
        if job.stall_note and job.stall_note.run is Run.SHARED:
            job.stall_note = replace(job.stall_note, run=Run.ALONE)
            await self._store_note(job)

    def _interrupt_wait(self) -> None:
        if self._waiting and not self._waiting.expired():
            self._waiting.reschedule(0)

    def stop(self) -> None:
        self._stopped = True
        self._interrupt_wait()

    async def settle(self, delivery: Delivery, outcome: Outcome, *, take_next: bool) -> Delivery | None:
        job = cast(BullJob, delivery)
        if type(outcome) is Postponed and outcome.passes_on:
            await self._pass_on(job, outcome)
            return None
        try:
            fetched = await self._record(job, outcome, take_next)
        except BackendError as error:
            await self._settle_with_care(job, outcome, error)
            return None
        finally:
            self._held.discard(job.token)
        if isinstance(fetched, BullJob):
            self._held.add(fetched.token)
            return await self._prepare(fetched) if _needs_preparing(fetched) else fetched
        self._idle = fetched
        return None

    async def _pass_on(self, job: BullJob, outcome: Postponed) -> None:
        note = job.stall_note or StallNote()
        job.stall_note = replace(note, passed_on=note.passed_on + 1)
        try:
            await self._settle_with_care(job, outcome)
        finally:
            self._held.discard(job.token)

    async def _settle_with_care(
        self, job: BullJob, outcome: Outcome, error: BackendError | None = None
    ) -> None:
        """Renew the lock, which may have expired or have a cancel mark, store the note, and then settle.

        `error` is that of an earlier try.
        """
        may_be_recorded = isinstance(error, Unreachable)

        async def lock_and_record() -> Hold:
            nonlocal outcome, may_be_recorded
            try:
                [hold] = await self._store.hold([job], waits=True)
                if hold.cancellation and (hold is Hold.CANCELLED or not isinstance(outcome, Completed)):
                    outcome = hold.cancellation
                if not hold.loss:
                    await self._record(job, outcome, fetch=False)
                return hold
            except Unreachable:
                may_be_recorded = True
                raise

        while True:
            if isinstance(error, ChildrenInTheWay):
                outcome = Failed(str(error), retry=not error.failed)
            elif isinstance(error, InvalidJob) and isinstance(outcome, Completed):
                outcome = Failed(str(error), retry=False)  # the store cannot hold this result
            elif error and not isinstance(error, Unavailable | JobLost):
                raise error
            try:
                hold = await self._outage.outlast(lock_and_record)
                break
            except BackendError as again:
                if isinstance(again, JobLost) and isinstance(error, JobLost):
                    raise
                error = again
        self._idle = None
        self._interrupt_wait()
        if may_be_recorded:
            self._doubtful_tokens.add(job.token)
        elif hold.loss:
            raise JobLost(hold.loss)

    async def _record(self, job: BullJob, outcome: Outcome, fetch: bool) -> BullJob | NoJob | None:
        if isinstance(outcome, Completed):
            return await self._worker_store.complete(job, outcome.result, fetch)
        if isinstance(outcome, Failed):
            reason, delay = outcome.reason, None
            if outcome.retry and job.attempt < job.rules.attempts:
                try:
                    delay = job.rules.backoff_ms(job.attempt)
                except (TypeError, ValueError) as error:
                    reason = f"{reason} (not retried: {error})"
            failure = Failure(_storable(reason), _traces(job, outcome.trace))
            if delay is None:
                if await must_be_kept(self._store, job.rules):
                    job.rules = replace(job.rules, keep_failed=Keep())  # the relay removes it
                return await self._worker_store.fail(job, failure, fetch)
            await self._worker_store.retry(job, failure, delay)
        elif isinstance(outcome, Postponed):
            await self._worker_store.postpone(job, outcome.delay_ms)
        elif not isinstance(outcome, WaitsForChildren):
            await self._worker_store.hand_back(job.id, job.token)
        elif not await self._worker_store.wait_for_children(job):
            # This counts as a start, so the limit on starts stops a handler that keeps waiting with no
            # children.
            await self._worker_store.hand_back(job.id, job.token, counts_as_start=True)
        return None

    async def _prepare(self, job: BullJob) -> BullJob:
        if job.stalls or job.stall_note:
            job.stall_note, job.refusal = self._notes.at_start(
                job.stall_note, job.stalls, job.starts, job.added_at, job.refusal
            )
            await self._store_note(job)
        if job.schedule_id:
            # A copy, since the next job may be added later, when this one's data has changed.
            await self._schedules.advance(replace(job), job.schedule_id)
        return job

    async def _store_note(self, job: BullJob) -> None:
        with contextlib.suppress(BackendError):  # the next renewal of its lock stores it, or reports why not
            [hold] = await self._store.hold([job], waits=True)
            if hold is Hold.CANCELLED:
                job.refusal = CANCELLED.reason
            elif hold.cancellation:  # a refusal would fail the whole job, so leave it to the next renewal
                await self._store.request_cancel(job.id, True)

    async def maintain(self) -> None:
        await asyncio.gather(self._schedules.keep_catching_up(), self._recovery.keep_checking(self._tidy))

    async def _tidy(self, is_back: bool) -> int:
        """Runs after each check that has succeeded. Returns how many of the active jobs are this worker's."""
        if is_back:
            self._interrupt_wait()
        elif not self._waiting:  # a worker with no free slot does not fetch again
            self._outage.succeeded(_FETCH)
        await self._learn_groups()
        await self._hand_back_strays()
        return len(self._held)

    async def _hand_back_strays(self) -> None:
        if doubtful := set(self._doubtful_tokens):
            for job_id, token in (await self._store.locks()).items():
                if token in doubtful:
                    with contextlib.suppress(JobLost):
                        await self._worker_store.hand_back(job_id, token)
            self._doubtful_tokens -= doubtful

    async def close(self) -> None:
        with contextlib.suppress(BackendError, TimeoutError):
            async with asyncio.timeout(LAST_WORDS_SECONDS):
                await self._worker_store.close()
                if self.connected:
                    await self._hand_back_strays()
                    await self._schedules.catch_up()
        for schedule_id in self._schedules.owed:
            log.error("schedule %r has no next job until it is written again", schedule_id)

    async def report_progress(self, delivery: Delivery, progress: bytes) -> None:
        await self._store.report_progress(delivery.id, progress)

    async def append_log(self, delivery: Delivery, line: str) -> None:
        keep = cast(BullJob, delivery).rules.options.get("keepLogs")
        await self._store.append_log(delivery.id, _storable(line), keep or None)

    async def replace_data(self, delivery: Delivery, data: bytes) -> None:
        await self._store.replace_data(cast(BullJob, delivery), data)
        delivery.body = data  # a pod's only job may be sent to its application again

    async def children(self, delivery: Delivery) -> Children:
        return await self._store.children(delivery.id)


def _needs_preparing(job: BullJob) -> object:
    return job.schedule_id or job.stalls or job.stall_note


def _storable(text: str) -> str:
    """Truncate text, make it valid UTF-8, and replace the NUL characters that PostgreSQL rejects."""
    return bytes_of(text[:MAX_TEXT_LENGTH]).decode().replace("\0", "\ufffd")


def _traces(job: BullJob, trace: str | None) -> bytes:
    try:
        traces = list(json.loads(job.traces or "[]"))
    except (TypeError, ValueError):
        traces = []
    if trace:
        traces.append(_storable(trace[-MAX_TEXT_LENGTH:]))
    limit = job.rules.options.get("stackTraceLimit")
    if isinstance(limit, int):
        traces = traces[-limit:] if limit else []
    return json.dumps(traces).encode()
