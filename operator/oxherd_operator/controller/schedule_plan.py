"""Whether a JobScheduler is ready. The scheduler pod does the work; the operator reads its report."""

from datetime import datetime

from oxherd_operator.api.conditions import SCHEDULED
from oxherd_operator.api.job_scheduler import JobScheduler
from oxherd_operator.api.queue_server import QueueServer
from oxherd_operator.controller.plan import Plan, Ready, plan_deletion, reported_trouble
from oxherd_operator.controller.server_plan import awaiting_report, server_absence

_AS_ASKED = {"Suspended", "Finished"}


def plan_schedule(scheduler: JobScheduler, server: QueueServer | None, now: datetime) -> Plan:
    if scheduler.deleting:
        claim = scheduler.status.applied
        outstanding = f"the schedule {claim.scheduler_id} from the queue {claim.queue}" if claim else None
        return plan_deletion(scheduler, outstanding, now)
    if absence := server_absence(scheduler.spec.server_ref.name, server):
        return Plan(absence)
    assert server
    scheduled = scheduler.current(SCHEDULED)
    if scheduled is None or scheduled.reason == "Removed":  # by an earlier QueueServer of that name
        return Plan(awaiting_report(server))
    if scheduled.holds or scheduled.reason in _AS_ASKED:
        return Plan(Ready(scheduled.reason, scheduled.message))
    return Plan(reported_trouble(scheduled))
