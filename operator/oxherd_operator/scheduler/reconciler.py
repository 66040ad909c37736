"""Carrying out the plan for each JobScheduler.

`status.applied` is written before a schedule is created and cleared after it is removed. So whatever
crashes in between, no schedule exists that a status does not name, and the operator can release a
deleted JobScheduler as soon as that field is empty.
"""

from collections.abc import Hashable
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial

from oxherd_api.conditions import SCHEDULED, SCHEDULER, condition, from_millis, to_millis
from oxherd_api.errors import TerminalError
from oxherd_api.job_scheduler import JobScheduler, JobSchedulerStatus, ScheduleKey
from oxherd_api.kinds import Json, Key
from oxherd_api.resource import FINALIZER
from oxherd_backends.contract.errors import BackendError
from oxherd_backends.contract.jobs import NewJob, Schedule, ScheduleState
from oxherd_backends.contract.parts import NativeSchedules
from oxherd_backends.cron import InvalidSchedule
from oxherd_operator import process
from oxherd_operator.kube.cache import Cache
from oxherd_operator.kube.work_queue import WorkQueue
from oxherd_operator.scheduler.declarer import Declarer, Rivals, names_of
from oxherd_operator.scheduler.plan import NoSchedule, in_words, plan
from oxherd_operator.server_context import ServerContext
from oxherd_operator.status import STEADY_INTERVAL, StatusWriter

_SLOW_CHECK = 60.0
_CHECK_BEHIND_A_RIVAL = 15.0
_RETRY_DELAY = 2.0
_CONCURRENT_PASSES = 4


def _schedule_keys(body: Json) -> set[Hashable]:
    """The schedule keys that a JobScheduler asks for or holds."""
    scheduler = JobScheduler.model_validate(body)
    return set(filter(None, (scheduler.schedule_key, scheduler.status.applied)))


def _subject(schedule_key: ScheduleKey) -> str:
    return f"{schedule_key.queue}:{schedule_key.scheduler_id}"


class ScheduleReconciler:
    def __init__(self, context: ServerContext) -> None:
        self._context = context
        self._queue = WorkQueue[Key]()
        self._writer = StatusWriter(context.client, SCHEDULER, STEADY_INTERVAL)
        self._states: dict[str, ScheduleState] = {}  # by UID; newer and more precise than the status
        self._vanished: dict[Key, JobScheduler] = {}  # gone, with a schedule that is still to be removed
        self._declarer = Declarer(context)
        self._server_is_deleted = True
        self.schedulers = Cache(_schedule_keys)
        self.schedulers.listeners.append(self._scheduler_changed)
        context.servers.listeners.append(self._server_changed)

    async def run(self) -> None:
        await self._queue.run(self.reconcile, _CONCURRENT_PASSES)

    def _scheduler_changed(self, old: Json | None, new: Json | None) -> None:
        for body in filter(None, (old, new)):
            for schedule_key in _schedule_keys(body):
                self._queue.add(*self.schedulers.keys_by_index(schedule_key))
        if old and not (new and new["metadata"]["uid"] == old["metadata"]["uid"]):
            gone = JobScheduler.model_validate(old)
            self._states.pop(gone.metadata.uid, None)
            # The API server misses a finalizer that is added while it carries out a deletion.
            if gone.status.applied and FINALIZER in gone.metadata.finalizers and not gone.deleting:
                self._vanished[gone.key] = gone
                self._queue.add(gone.key)

    def _server_changed(self, _: Json | None, new: Json | None) -> None:
        is_deleted = new is None or "deletionTimestamp" in new["metadata"]
        if is_deleted != self._server_is_deleted:
            self._server_is_deleted = is_deleted
            self._queue.add(*self.schedulers.keys())

    async def reconcile(self, key: Key) -> float | None:
        await self._context.until_leading()
        if gone := self._vanished.get(key):
            try:
                await self._release(gone)
            except BackendError:
                return _RETRY_DELAY
            del self._vanished[key], self._states[gone.metadata.uid]
        if (body := self.schedulers.get(key)) is None:
            return None
        scheduler = JobScheduler.model_validate(body)
        if FINALIZER not in scheduler.metadata.finalizers and not scheduler.deleting:
            return None  # until the finalizer is set, a deletion could leave the schedule behind
        try:
            wanted = plan(scheduler, self._others(scheduler, scheduler.schedule_key), self._server_is_deleted)
        except TerminalError:
            return None  # the operator reports a spec that the models refuse
        try:
            if isinstance(wanted, NoSchedule):
                await self._release(scheduler)
                return await self._report(scheduler, None, False, wanted.reason, wanted.message)
            if scheduler.status.applied != scheduler.schedule_key:
                await self._record_key(scheduler)
                return 0
            # A stop between sending a broker's tick and recording it would send the tick twice.
            return await process.uninterrupted(self._keep(scheduler, wanted))
        except InvalidSchedule as error:
            reason, message, delay = "InvalidSchedule", f"spec.{error.field}: {error}", None
        except BackendError as error:
            reason, message, delay = error.reason, str(error), _RETRY_DELAY
        return await self._report(scheduler, scheduler.status.applied, False, reason, message) or delay

    def _others(self, scheduler: JobScheduler, schedule_key: ScheduleKey) -> list[JobScheduler]:
        everyone = map(JobScheduler.model_validate, self.schedulers.by_index(schedule_key))
        return [each for each in everyone if each.name != scheduler.name]

    def _state(self, scheduler: JobScheduler) -> ScheduleState:
        status = scheduler.status
        written = ScheduleState(
            status.runs or 0, to_millis(status.last_run_at), to_millis(status.next_run_at)
        )
        if status.position:
            timing, _, due_at = status.position.partition("@")
            written = replace(written, timing=timing, next_run_at=int(due_at))
        return self._states.get(scheduler.metadata.uid, written)

    async def _release(self, scheduler: JobScheduler) -> None:
        """Remove the schedule that it holds, unless another JobScheduler has it, of any QueueServer."""
        if (held := scheduler.status.applied) is None:
            return
        other_holders = [
            each for each in self._others(scheduler, held) if each.status.applied == each.schedule_key == held
        ]
        state = self._state(scheduler)
        if all(each.deleting for each in other_holders) or self._server_is_deleted:
            if not (await self._declare(held)).earlier:
                # End the schedule before removing it. That returns the runs since the last check, which
                # `limit` and `immediately` depend on.
                ended = Schedule(held.scheduler_id, NewJob(), every_ms=1, end_at=1)
                state = await self._context.leaders_backend().scheduler.keep_schedule(
                    held.queue, ended, state
                )
                self._states[scheduler.metadata.uid] = state
                await self._context.leaders_backend().scheduler.remove_schedule(held.queue, held.scheduler_id)
            await self._declarer.withdraw({_subject(held)} & self._declarer.declared)
        self._states[scheduler.metadata.uid] = replace(state, next_run_at=None)

    async def _declare(self, schedule_key: ScheduleKey) -> Rivals:
        """A backend that holds no schedules has none that another QueueServer could replace."""
        if not self._context.backend().offers(NativeSchedules):
            return Rivals()
        return (await self._declarer.declare({_subject(schedule_key): None}))[_subject(schedule_key)]

    async def _record_key(self, scheduler: JobScheduler) -> None:
        # Check first that the backend answers and can run schedules. Otherwise `status.applied` would name
        # a schedule that cannot exist, and delay the JobScheduler's deletion.
        await self._context.leaders_backend().describe()
        _ = self._context.leaders_backend().scheduler  # raises Unsupported if it cannot
        await self._release(scheduler)
        status = scheduler.status.model_copy(update={"applied": scheduler.schedule_key})
        await self._writer.write(scheduler, status, self.schedulers, guarded=True)

    async def _keep(self, scheduler: JobScheduler, schedule: Schedule) -> float:
        schedule_key = scheduler.schedule_key
        rivals = await self._declare(schedule_key)
        report = partial(self._report, scheduler, schedule_key, shared_with=names_of(rivals.all))
        if rivals.earlier:
            self._states[scheduler.metadata.uid] = replace(self._state(scheduler), next_run_at=None)
            message = (
                f"A JobScheduler of QueueServer {rivals.earlier[0].server} already has the id "
                f"{schedule_key.scheduler_id} on the queue {schedule_key.queue} of this server: give each "
                "QueueServer its own prefix or schema, or set another spec.schedulerId"
            )
            return await report(False, "Conflict", message) or _CHECK_BEHIND_A_RIVAL
        state = await self._context.leaders_backend().scheduler.keep_schedule(
            schedule_key.queue, schedule, self._state(scheduler)
        )
        self._states[scheduler.metadata.uid] = state
        if state.next_run_at is None:
            message = "No run is left within its pattern, limit and endDate"
            return await report(False, "Finished", message) or _SLOW_CHECK
        held_back = await report(True, "Scheduled", in_words(scheduler.spec))
        if state.timing:
            return min(_SLOW_CHECK, max(0.001, state.next_run_at / 1000 - datetime.now(UTC).timestamp()))
        # Check again soon after the run is due, and then less and less often while no worker takes it.
        distance = abs(state.next_run_at / 1000 - datetime.now(UTC).timestamp())
        return held_back or min(_SLOW_CHECK, max(STEADY_INTERVAL, distance + 1))

    async def _report(
        self,
        scheduler: JobScheduler,
        applied: ScheduleKey | None,
        holds: bool,
        reason: str,
        message: str,
        shared_with: list[str] | None = None,
    ) -> float | None:
        state = self._state(scheduler)
        status = JobSchedulerStatus(
            applied=applied,
            shared_with=shared_with or None,
            runs=state.runs,
            position=f"{state.timing}@{state.next_run_at}" if state.timing and state.next_run_at else None,
            last_run_at=from_millis(state.last_run_at),
            next_run_at=from_millis(state.next_run_at),
            conditions=[condition(scheduler, SCHEDULED, holds, reason, message, datetime.now(UTC))],
        )
        is_urgent = state.timing is not None or status.shared_with != scheduler.status.shared_with
        return await self._writer.write(scheduler, status, self.schedulers, urgent=is_urgent)
