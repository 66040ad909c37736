"""What a QueueServer should have, and whether it is ready."""

from dataclasses import dataclass, field
from datetime import datetime

from oxherd_operator.api.conditions import BACKEND_REACHABLE, PROVISIONED, READY
from oxherd_operator.api.job_scheduler import JobScheduler
from oxherd_operator.api.queue_server import QueueServer
from oxherd_operator.controller.plan import (
    DELETING,
    Plan,
    Ready,
    Verdict,
    plan_deletion,
    progressing,
    reported_trouble,
)
from oxherd_operator.controller.rollout import Workload, rollout_trouble
from oxherd_operator.errors import NotReady, PassingError
from oxherd_operator.manifests import managed_redis, scheduler_pod
from oxherd_operator.manifests.pods import Images


@dataclass(frozen=True)
class ServerFacts:
    scheduler: Workload = field(default_factory=Workload)
    redis: Workload = field(default_factory=Workload)
    secret_uid: str | None = None
    """Of the managed Redis's Secret. None for a server with a `connection`."""
    account_uid: str | None = None
    """Of the scheduler pod's ServiceAccount, with which the pod's token dies. None until it exists."""


def plan_server(server: QueueServer, facts: ServerFacts, images: Images) -> Plan:
    children, trouble = [], None
    if facts.secret_uid:
        redis = managed_redis.stateful_set(server, images, facts.secret_uid)
        children += [managed_redis.service(server), redis]
        trouble = rollout_trouble(redis, facts.redis)
    scheduler = scheduler_pod.deployment(server, images, f"{facts.secret_uid} {facts.account_uid}")
    children += scheduler_pod.access(server)
    if facts.account_uid is None:
        return Plan(trouble or progressing("Waiting for the scheduler pod's ServiceAccount"), children)
    children.append(scheduler)
    return Plan(trouble or rollout_trouble(scheduler, facts.scheduler) or _backend_verdict(server), children)


def _backend_verdict(server: QueueServer) -> Verdict:
    provisioned, reachable = server.current(PROVISIONED), server.current(BACKEND_REACHABLE)
    # A schema that could not be made explains more than the sidecar's finding that there is none.
    for report in (provisioned, reachable):
        if report and not report.holds:
            return reported_trouble(report)
    if provisioned is None or reachable is None:
        return progressing("Waiting for the scheduler pod to reach the backend")
    return Ready("Connected", reachable.message)


def plan_server_deletion(server: QueueServer, schedulers: list[JobScheduler], now: datetime) -> Plan:
    """Its pods stay as long as it does, so that they can clean up."""
    holders = [each.name for each in schedulers if each.status.applied]
    if holders:
        return plan_deletion(server, f"the schedule of JobScheduler {_some(holders)}", now)
    owned = server.status.owned_queues
    return plan_deletion(server, f"the queue {_some(owned)}" if owned else None, now)


def _some(names: list[str]) -> str:
    return ", ".join(names[:5]) + (f" and {len(names) - 5} more" if names[5:] else "")


def server_absence(name: str, server: QueueServer | None) -> NotReady | None:
    """For a Worker or a JobScheduler: whether its QueueServer is missing, or about to be."""
    if server is None:
        return PassingError("ServerNotFound", f"QueueServer {name} does not exist (spec.serverRef.name)")
    if server.deleting:
        return PassingError("ServerNotFound", f"QueueServer {name} is being deleted (spec.serverRef.name)")
    return None


def awaiting_report(server: QueueServer) -> NotReady:
    """For a Worker or a JobScheduler on which the scheduler pod has not reported: the likely cause."""
    ready = server.status.condition(READY)
    if ready is None or ready.holds or ready.reason == DELETING:
        return progressing(f"Waiting for the scheduler pod of QueueServer {server.name}")
    return PassingError(ready.reason, f"QueueServer {server.name} is not ready: {ready.message}")
