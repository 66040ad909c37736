"""Carrying out the plan for each JobScheduler.

`status.applied` is written before a schedule is created and cleared after it is removed. So whatever
crashes in between, no schedule exists that a status does not name, and the operator can release a
deleted JobScheduler as soon as that field is empty.
"""

from collections.abc import Hashable
from dataclasses import replace
from datetime import UTC, datetime

from oxherd_backends.cron import InvalidSchedule
from oxherd_backends.errors import BackendError
from oxherd_backends.seam import NewJob, Schedule, ScheduleState
from oxherd_operator.api.conditions import SCHEDULED, SCHEDULER, condition, from_millis, to_millis
from oxherd_operator.api.job_scheduler import Claim, JobScheduler, JobSchedulerStatus
from oxherd_operator.api.resource import FINALIZER
from oxherd_operator.errors import TerminalError
from oxherd_operator.kube.kinds import Json, Key
from oxherd_operator.kube.store import Store
from oxherd_operator.kube.work_queue import WorkQueue
from oxherd_operator.scheduler.plan import Idle, in_words, plan
from oxherd_operator.scope import Scope
from oxherd_operator.status import STEADY_INTERVAL, StatusWriter

_SLOW_CHECK = 60.0
_RETRY_DELAY = 2.0
_CONCURRENT_PASSES = 4


def _claims(body: Json) -> set[Hashable]:
    """The places that a JobScheduler wants or holds."""
    scheduler = JobScheduler.model_validate(body)
    return {claim for claim in (scheduler.claim, scheduler.status.applied) if claim}


class Keeper:
    def __init__(self, scope: Scope) -> None:
        self._scope = scope
        self._queue = WorkQueue[Key]()
        self._writer = StatusWriter(scope.client, SCHEDULER, STEADY_INTERVAL)
        self._states: dict[str, ScheduleState] = {}  # by UID; newer and finer than the status
        self._server_is_going = True
        self.schedulers = Store(_claims)
        self.schedulers.listeners.append(self._scheduler_changed)
        scope.servers.listeners.append(self._server_changed)

    async def run(self) -> None:
        await self._queue.run(self.reconcile, _CONCURRENT_PASSES)

    def _scheduler_changed(self, old: Json | None, new: Json | None) -> None:
        for claim in {claim for body in (old, new) if body for claim in _claims(body)}:
            self._queue.add(*self.schedulers.keys_about(claim))
        if old and not new:
            self._states.pop(old["metadata"]["uid"], None)

    def _server_changed(self, _: Json | None, new: Json | None) -> None:
        is_going = new is None or "deletionTimestamp" in new["metadata"]
        if is_going != self._server_is_going:
            self._server_is_going = is_going
            self._queue.add(*self.schedulers.keys())

    async def reconcile(self, key: Key) -> float | None:
        if (body := self.schedulers.get(key)) is None:
            return None
        scheduler = JobScheduler.model_validate(body)
        if FINALIZER not in scheduler.metadata.finalizers and not scheduler.deleting:
            return None  # without it, a deletion could leave the schedule behind
        try:
            wanted = plan(scheduler, self._others(scheduler, scheduler.claim), self._server_is_going)
        except TerminalError:
            return None  # the operator reports a spec that the models refuse
        try:
            if isinstance(wanted, Idle):
                await self._release(scheduler)
                return await self._report(scheduler, None, False, wanted.reason, wanted.message)
            if scheduler.status.applied != scheduler.claim:
                await self._claim(scheduler)
                return 0
            return await self._keep(scheduler, wanted)
        except InvalidSchedule as error:
            reason, message, delay = "InvalidSchedule", f"spec.{error.field}: {error}", None
        except BackendError as error:
            reason, message, delay = error.reason, str(error), _RETRY_DELAY
        return await self._report(scheduler, scheduler.status.applied, False, reason, message) or delay

    def _others(self, scheduler: JobScheduler, claim: Claim) -> list[JobScheduler]:
        everyone = map(JobScheduler.model_validate, self.schedulers.about(claim))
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
        """Remove the schedule that it holds, unless that has passed to another JobScheduler."""
        if (held := scheduler.status.applied) is None:
            return
        heirs = [each for each in self._others(scheduler, held) if each.status.applied == each.claim == held]
        state = self._state(scheduler)
        if all(each.deleting for each in heirs) or self._server_is_going:
            # Ending it first gives the runs since the last look, which `limit` and `immediately` depend on.
            ended = Schedule(held.scheduler_id, NewJob(), every_ms=1, end_at=1)
            state = await self._scope.backend().keep_schedule(held.queue, ended, state)
            self._states[scheduler.metadata.uid] = state
            await self._scope.backend().remove_schedule(held.queue, held.scheduler_id)
        self._states[scheduler.metadata.uid] = replace(state, next_run_at=None)

    async def _claim(self, scheduler: JobScheduler) -> None:
        # A claim on a backend that was never reached would only hold up the JobScheduler's deletion.
        await self._scope.backend().describe()
        await self._release(scheduler)
        status = scheduler.status.model_copy(update={"applied": scheduler.claim})
        await self._writer.write(scheduler, status, self.schedulers, guarded=True)

    async def _keep(self, scheduler: JobScheduler, schedule: Schedule) -> float:
        claim = scheduler.claim
        state = await self._scope.backend().keep_schedule(claim.queue, schedule, self._state(scheduler))
        self._states[scheduler.metadata.uid] = state
        if state.next_run_at is None:
            message = "No run is left within its pattern, limit and endDate"
            return await self._report(scheduler, claim, False, "Finished", message) or _SLOW_CHECK
        held_back = await self._report(scheduler, claim, True, "Scheduled", in_words(scheduler.spec))
        if state.timing:
            return min(_SLOW_CHECK, max(0.001, state.next_run_at / 1000 - datetime.now(UTC).timestamp()))
        # Soon after the run is due. While no worker takes it, less and less often.
        distance = abs(state.next_run_at / 1000 - datetime.now(UTC).timestamp())
        return held_back or min(_SLOW_CHECK, max(STEADY_INTERVAL, distance + 1))

    async def _report(
        self, scheduler: JobScheduler, applied: Claim | None, holds: bool, reason: str, message: str
    ) -> float | None:
        state = self._state(scheduler)
        status = JobSchedulerStatus(
            applied=applied,
            runs=state.runs,
            position=f"{state.timing}@{state.next_run_at}" if state.timing and state.next_run_at else None,
            last_run_at=from_millis(state.last_run_at),
            next_run_at=from_millis(state.next_run_at),
            conditions=[condition(scheduler, SCHEDULED, holds, reason, message, datetime.now(UTC))],
        )
        return await self._writer.write(scheduler, status, self.schedulers, urgent=state.timing is not None)
