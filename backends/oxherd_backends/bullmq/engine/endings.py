"""Waiting for jobs to finish.

An event only says which job to look at. The stored job is the answer, since an event may be that of an
earlier run. A job that was removed as it finished is known by its event alone.
"""

import asyncio
import time
from collections.abc import Sequence

from oxherd_backends.bullmq.engine.feed import News
from oxherd_backends.bullmq.engine.records import Records
from oxherd_backends.bullmq.engine.store import Store
from oxherd_backends.contract.errors import BackendError, JobNotFound, Unavailable, Unreachable
from oxherd_backends.contract.field_paths import half_a_pair
from oxherd_backends.contract.records import Ending, QueueEvent
from oxherd_backends.helpers.tasks import cancel_and_wait

# Time is counted in ticks, so that a caller who blocks the loop does not make the server seem dead.
_TICK_SECONDS = 0.25
_SILENT_TICKS = 17
_TICKS_BETWEEN_FULL_LOOKS = 120  # a job that is drained or obliterated has no event
_REST_PER_SECOND_OF_LOOKING = 9


def _ending_in(event: QueueEvent) -> Ending | None:
    if event.event == "completed":
        return Ending(False, event.details.get("returnvalue") or "null")
    return Ending(True, event.details.get("failedReason") or "") if event.event == "failed" else None


class _QueueWaiters:
    def __init__(self, queue: str, records: Records) -> None:
        self.waiters: dict[str, set[asyncio.Future[Ending]]] = {}
        self._queue = queue
        self._records = records
        self._due: dict[str, Ending | None] = {}
        """The jobs to look at, each with what its event said."""
        self._wake_up = asyncio.Event()
        self._rest_until = 0.0
        self._silent_ticks = self._ticks = 0
        self._problem: BackendError | None = None
        self._timer: asyncio.TimerHandle | None = None

    def add(self, job_id: str, waiter: asyncio.Future[Ending]) -> None:
        self.waiters.setdefault(job_id, set()).add(waiter)
        self._look_at([job_id])

    def remove(self, job_id: str, waiter: asyncio.Future[Ending]) -> None:
        self.waiters[job_id].discard(waiter)
        if not self.waiters[job_id]:
            del self.waiters[job_id]
        if not self.waiters:
            self._wake_up.set()

    def _look_at(self, ids: Sequence[str]) -> None:
        for job_id in ids:
            self._due.setdefault(job_id, None)
        self._wake_up.set()

    def hear(self, news: News) -> None:
        if isinstance(news, BackendError):
            self._problem = news
            return
        self._silent_ticks, self._problem = 0, None
        if news is None:
            self._look_at(list(self.waiters))
        for event in news or ():
            if (job_id := event.details.get("jobId")) in self.waiters:
                if ending := _ending_in(event):
                    self._due[job_id] = ending
                if ending or event.event == "removed":
                    self._look_at([job_id])

    def _tick(self) -> None:
        self._timer = asyncio.get_running_loop().call_later(_TICK_SECONDS, self._tick)
        self._ticks += 1
        self._silent_ticks += 1
        if self._silent_ticks > _SILENT_TICKS:
            self._silent_ticks = 0
            self.fail(self._problem or Unreachable("the server stopped answering"))
        elif self._ticks % _TICKS_BETWEEN_FULL_LOOKS == 0:
            self._look_at(list(self.waiters))

    def _settle(self, job_id: str, outcome: Ending | Exception) -> None:
        for waiter in self.waiters.get(job_id, ()):
            if waiter.done():
                continue
            if isinstance(outcome, Ending):
                waiter.set_result(outcome)
            else:
                waiter.set_exception(outcome)

    def fail(self, error: Exception) -> None:
        for job_id in self.waiters:
            self._settle(job_id, error)

    async def serve(self) -> None:
        """Until nobody waits."""
        self._tick()
        try:
            while self.waiters:
                if self._due and (rest := self._rest_until - time.monotonic()) > 0:
                    await asyncio.sleep(rest)
                    if not self.waiters:
                        break
                self._wake_up.clear()
                due = {job_id: told for job_id, told in self._due.items() if job_id in self.waiters}
                self._due = {}
                await (self._look_patiently(due) if due else self._wake_up.wait())
        finally:
            if self._timer:
                self._timer.cancel()

    async def _look_patiently(self, due: dict[str, Ending | None]) -> None:
        began = time.monotonic()
        try:
            await self._look(due)
        except Unavailable as error:
            self._problem, self._due = error, due | {key: told for key, told in self._due.items() if told}
            self._look_at(list(self.waiters))
            if not isinstance(error, Unreachable):
                self.fail(error)
            await asyncio.sleep(_TICK_SECONDS)
        except Exception as error:
            for job_id in due:
                self._settle(job_id, error)
        else:
            # On PostgreSQL, each event of a busy queue asks for a look.
            self._rest_until = time.monotonic() + min(
                0.1, (time.monotonic() - began) * _REST_PER_SECOND_OF_LOOKING
            )

    async def _look(self, due: dict[str, Ending | None]) -> None:
        stored = await self._records.endings(list(due))
        gone = [job_id for job_id, told in due.items() if job_id not in stored and not told]
        events = await self._records.logged_endings(gone) if gone else []
        logged = {event.details["jobId"]: _ending_in(event) for event in events}
        for job_id, told in due.items():
            if job_id in stored:
                if ending := stored[job_id]:
                    self._settle(job_id, ending)
            else:
                found = told or logged.get(job_id) or self._due.get(job_id)
                self._settle(job_id, found or self._not_found(job_id))

    def _not_found(self, job_id: str) -> JobNotFound:
        return JobNotFound(
            f"queue {self._queue!r} has no job {job_id!r}: it was never added, was removed before it "
            "finished, or was removed so long ago that its events are gone too"
        )


class Endings:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._queues: dict[str, _QueueWaiters] = {}
        self._tasks: set[asyncio.Task[None]] = set()

    async def wait(self, queue: str, job_id: str) -> Ending:
        if "\0" in job_id or half_a_pair(job_id):
            raise JobNotFound(f"{job_id!r} is not a job's id")  # it would fail a look that others share
        if (waiters := self._queues.get(queue)) is None:
            waiters = self._queues[queue] = _QueueWaiters(queue, self._store.queue(queue))
            self._tasks.add(task := asyncio.create_task(self._serve(queue, waiters)))
            task.add_done_callback(self._tasks.discard)
        waiter: asyncio.Future[Ending] = asyncio.get_running_loop().create_future()
        waiters.add(job_id, waiter)
        try:
            return await waiter
        finally:
            waiters.remove(job_id, waiter)

    async def _serve(self, queue: str, waiters: _QueueWaiters) -> None:
        try:
            with self._store.feed.listening(queue, waiters.hear):
                await waiters.serve()
        finally:
            del self._queues[queue]

    async def close(self) -> None:
        for waiters in self._queues.values():
            waiters.fail(Unavailable("the client was closed"))
        await cancel_and_wait(*self._tasks)
