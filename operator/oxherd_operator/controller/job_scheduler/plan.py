"""Whether a JobScheduler is ready. The scheduler pod does the work; the operator reads its report."""

from datetime import datetime

from oxherd_api.conditions import ACCEPTING_JOBS, BACKEND_REACHABLE, EXCLUSIVE, SCHEDULED
from oxherd_api.errors import NotReady
from oxherd_api.job_scheduler import JobScheduler
from oxherd_api.queue_server import QueueServer
from oxherd_backends.contract.parts import NativeSchedules
from oxherd_backends.registry import DRIVERS
from oxherd_operator.controller.plan import (
    Caveat,
    Plan,
    Readiness,
    Ready,
    plan_deletion,
    reported_problem,
    some,
    usual_urgency,
)
from oxherd_operator.controller.queue_server.dependents import (
    awaiting_report,
    provisioning_problem,
    server_absence,
    shared_queues,
)

_INTENDED_STOPS = {"Suspended", "Finished"}


def plan_schedule(
    scheduler: JobScheduler, server: QueueServer | None, now: datetime, scheduler_runs: bool = True
) -> Plan:
    if scheduler.deleting:
        applied = scheduler.status.applied
        outstanding = (
            f"the schedule {applied.scheduler_id} from the queue {applied.queue}" if applied else None
        )
        return plan_deletion(scheduler, outstanding, now)
    if absence := server_absence(scheduler.spec.server_ref.name, server):
        return Plan(absence)
    assert server
    readiness = _readiness(scheduler, server, scheduler_runs)
    return Plan(readiness, usual_urgency(scheduler, readiness), caveats=_sharing(scheduler, server))


def _readiness(scheduler: JobScheduler, server: QueueServer, scheduler_runs: bool) -> Readiness:
    scheduled = scheduler.current(SCHEDULED)
    # "Removed" is left over from a deleted QueueServer of the same name.
    if scheduled is None or scheduled.reason == "Removed":
        return awaiting_report(server)
    capabilities = DRIVERS[server.raw_spec.get("backend", "redis")].capabilities
    is_sent_by_us = scheduled.holds and not capabilities.offers(NativeSchedules)
    if is_sent_by_us and (not_ready := _why_nothing_sends(server, scheduler, scheduler_runs)):
        return not_ready
    if scheduled.holds or scheduled.reason in _INTENDED_STOPS:
        return Ready(scheduled.reason, scheduled.message)
    return reported_problem(scheduled)


def _why_nothing_sends(server: QueueServer, scheduler: JobScheduler, scheduler_runs: bool) -> NotReady | None:
    """A broker holds no schedule, so its next tick needs the scheduler pod, the server and the queue."""
    if not scheduler_runs:
        return awaiting_report(server)
    for report in map(server.status.condition, (BACKEND_REACHABLE, ACCEPTING_JOBS)):
        if report and not report.holds:
            return reported_problem(report)
    if missing := scheduler.current(BACKEND_REACHABLE):
        return provisioning_problem(server, [scheduler.spec.queue]) or reported_problem(missing)
    return None


def _sharing(scheduler: JobScheduler, server: QueueServer) -> list[Caveat]:
    if not (scheduler.status.shared_with and (key := scheduler.status.applied)):
        return shared_queues(server, [scheduler.spec.queue])
    message = (
        f"A JobScheduler of QueueServer {some(scheduler.status.shared_with)} also has the id "
        f"{key.scheduler_id} on the queue {key.queue}. Only the one that declared it first runs"
    )
    return [Caveat(EXCLUSIVE, "SharedSchedule", message)]
