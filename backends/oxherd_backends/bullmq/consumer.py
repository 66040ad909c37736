"""Taking and settling BullMQ jobs, through outages.

When a connection breaks, the command under way may have run. Settling again is safe, since it needs
the lock. A job that was fetched for a reply that never came is found by its token and handed back.
"""

import asyncio
import contextlib
import itertools
import json
import logging
import random
import time
import uuid
from typing import cast

from oxherd_backends.bullmq import schedules
from oxherd_backends.bullmq.jobs import MAX_STARTED_ATTEMPTS, BullJob
from oxherd_backends.bullmq.store import (
    STALLED_CHECK_MS,
    TOKEN_PREFIX,
    ChildrenInTheWay,
    Failure,
    Idle,
    QueueStore,
)
from oxherd_backends.consuming import (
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
from oxherd_backends.errors import (
    BackendError,
    InvalidJob,
    InvalidSettings,
    JobLost,
    Unavailable,
    Unreachable,
)

log = logging.getLogger(__name__)

LONGEST_WAIT = 15.0
FIRST_RETRY, LONGEST_RETRY = 1.0, 20.0
# Workers that held jobs through an outage need this long to take their locks again.
GRACE_AFTER_OUTAGE = 10.0
LAST_WORDS_SECONDS = 0.5
MAX_TEXT_LENGTH = 64_000


class BullConsumer:
    def __init__(self, store: QueueStore, worker_name: str) -> None:
        self.connected = False
        self._store = store
        self._claims = store.claims(worker_name)
        worker_id = uuid.uuid4().hex[:16]
        self._tokens = (f"{TOKEN_PREFIX}{worker_id}:{n}" for n in itertools.count())
        self._idle: Idle | None = None
        self._pause = 0.0
        self._knows_groups = False
        self._held = 0
        self._doubtful_tokens: set[str] = set()
        self._recover_after = 0.0
        self._problem: str | None = None
        self._stopped = False
        self._waiting: asyncio.Timeout | None = None

    async def poll(self) -> Delivery | None:
        token = next(self._tokens)
        try:
            if not self._knows_groups:
                await self._learn_groups()
            fetched = await self._claims.fetch(token)
        except BackendError as error:
            self._back_off(error)
            if isinstance(error, Unreachable):
                self._doubtful_tokens.add(token)
            return None
        self._note_answer()
        self._pause = 0.0
        if isinstance(fetched, BullJob):
            self._idle = None
            self._held += 1
            return await self._advance_schedule(fetched) if fetched.schedule_id else fetched
        self._idle = fetched
        return None

    async def _learn_groups(self) -> None:
        self._claims.grouped, self._knows_groups = await self._store.has_groups(), True

    def _back_off(self, error: BackendError) -> None:
        if isinstance(error, InvalidSettings):
            raise error
        self._note_failure(error)
        self._pause = min(self._pause * 2 or FIRST_RETRY, LONGEST_RETRY)

    async def decline(self) -> None:
        await self._claims.wake_others()

    async def wait(self) -> None:
        if self._stopped or not (self._pause or self._idle):
            return
        pause = self._pause * random.uniform(0.8, 1)
        idle = self._idle or Idle()
        until = idle.limited_until or idle.due_at
        seconds = min(until / 1000 - time.time(), LONGEST_WAIT) if until else LONGEST_WAIT
        try:
            async with asyncio.timeout(None) as self._waiting:
                if pause or idle.limited_until:
                    await asyncio.sleep(pause or seconds)
                elif seconds > 0:
                    await self._claims.wait_for_work(seconds)
        except TimeoutError:
            pass
        except BackendError as error:
            self._back_off(error)
            await self.wait()
        finally:
            self._waiting = None

    def _interrupt_wait(self) -> None:
        if self._waiting and not self._waiting.expired():
            self._waiting.reschedule(0)

    def stop(self) -> None:
        self._stopped = True
        self._interrupt_wait()

    async def settle(self, delivery: Delivery, outcome: Outcome, *, take_next: bool) -> Delivery | None:
        job = cast(BullJob, delivery)
        try:
            fetched = await self._record(job, outcome, take_next)
        except BackendError as error:
            await self._settle_with_care(job, outcome, error)
            return None
        finally:
            self._held -= 1
        if isinstance(fetched, BullJob):
            self._held += 1
            return await self._advance_schedule(fetched) if fetched.schedule_id else fetched
        self._idle = fetched
        return None

    async def _settle_with_care(self, job: BullJob, outcome: Outcome, error: BackendError) -> None:
        may_be_recorded = False
        while True:
            if isinstance(error, ChildrenInTheWay):
                outcome = Failed(str(error), retry=not error.failed)
            elif isinstance(error, InvalidJob) and isinstance(outcome, Completed):
                outcome = Failed(str(error), retry=False)  # the store cannot hold this result
            elif isinstance(error, Unavailable):
                self._note_failure(error)
                may_be_recorded |= isinstance(error, Unreachable)
                await asyncio.sleep(FIRST_RETRY)
            elif not isinstance(error, JobLost):
                raise error
            try:
                [hold] = await self._store.hold([job])
                if hold is Hold.CANCELLED and not isinstance(outcome, Completed):
                    outcome = CANCELLED
                if hold is not Hold.LOST:
                    await self._record(job, outcome, fetch=False)
                break
            except BackendError as again:
                if isinstance(again, JobLost) and isinstance(error, JobLost):
                    raise
                error = again
        self._idle = None
        self._note_answer()
        if may_be_recorded:
            self._doubtful_tokens.add(job.token)
        elif hold is Hold.LOST:
            raise JobLost("the job was removed, or passed to another worker, before it finished")

    async def _record(self, job: BullJob, outcome: Outcome, fetch: bool) -> BullJob | Idle | None:
        if isinstance(outcome, Completed):
            return await self._claims.complete(job, outcome.result, fetch)
        if isinstance(outcome, Failed):
            reason, delay = outcome.reason, None
            if outcome.retry and job.attempt < job.rules.attempts and job.starts < MAX_STARTED_ATTEMPTS:
                try:
                    delay = job.rules.backoff_ms(job.attempt)
                except (TypeError, ValueError) as error:
                    reason = f"{reason} (not retried: {error})"
            failure = Failure(_storable(reason), _traces(job, outcome.trace))
            if delay is None:
                return await self._claims.fail(job, failure, fetch)
            await self._claims.retry(job, failure, delay)
        elif isinstance(outcome, Postponed):
            await self._claims.postpone(job, outcome.delay_ms)
        elif not (isinstance(outcome, WaitsForChildren) and await self._claims.wait_for_children(job)):
            await self._claims.hand_back(job.id, job.token)
        return None

    async def _advance_schedule(self, job: BullJob) -> BullJob:
        while job.schedule_id:
            try:
                await schedules.advance(self._store, job, job.schedule_id)
            except Unavailable as error:
                self._note_failure(error)
                if not self._stopped:
                    await asyncio.sleep(FIRST_RETRY)
                    continue
            except (BackendError, LookupError, TypeError, ValueError) as error:
                log.error("cannot add the next job of schedule %r: %s", job.schedule_id, error)
            break
        return job

    async def maintain(self) -> None:
        while True:
            try:
                # Asking first keeps idle queues cheap, and keeps a recovery out of the socket of a
                # frozen server, which would run it on waking, before anyone has renewed a lock.
                active = await self._store.count_active()
                self._note_answer()
                await self._learn_groups()
                await self._hand_back_strays()
                if active > self._held and time.monotonic() > self._recover_after:
                    for job_id in await self._store.recover_stalled():
                        log.warning("recovered a stalled job", extra={"job_id": job_id})
            except BackendError as error:
                self._note_failure(error)
            # Just over the period for which one worker's check shuts out all others.
            await asyncio.sleep(STALLED_CHECK_MS / 1000 + 0.05)

    async def _hand_back_strays(self) -> None:
        if doubtful := set(self._doubtful_tokens):
            for job_id, token in (await self._store.locks()).items():
                if token in doubtful:
                    with contextlib.suppress(JobLost):
                        await self._claims.hand_back(job_id, token)
            self._doubtful_tokens -= doubtful

    def _note_failure(self, error: BackendError) -> None:
        self.connected = False
        if self._problem != str(error):
            self._problem = str(error)
            log.warning("waiting for the backend: %s", error, extra={"reason": error.reason})

    def _note_answer(self) -> None:
        self.connected = True
        if self._problem is not None:
            self._problem = None
            self._recover_after = time.monotonic() + GRACE_AFTER_OUTAGE
            self._interrupt_wait()
            log.info("the backend answers again")

    async def close(self) -> None:
        with contextlib.suppress(BackendError, TimeoutError):
            async with asyncio.timeout(LAST_WORDS_SECONDS):
                await self._claims.close()
                if self.connected:
                    await self._hand_back_strays()

    async def report_progress(self, delivery: Delivery, progress: bytes) -> None:
        with contextlib.suppress(Unavailable):  # not worth failing the job for
            await self._store.report_progress(delivery.id, progress)

    async def append_log(self, delivery: Delivery, line: str) -> None:
        keep = cast(BullJob, delivery).rules.options.get("keepLogs")
        with contextlib.suppress(Unavailable):
            await self._store.append_log(delivery.id, _storable(line), keep or None)

    async def replace_data(self, delivery: Delivery, data: bytes) -> None:
        await self._store.replace_data(delivery.id, data)

    async def children(self, delivery: Delivery) -> Children:
        return await self._store.children(delivery.id)


def _storable(text: str) -> str:
    """Bounded, valid UTF-8, and without the NUL that PostgreSQL refuses."""
    return text[:MAX_TEXT_LENGTH].encode(errors="replace").decode().replace("\0", "\ufffd")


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
