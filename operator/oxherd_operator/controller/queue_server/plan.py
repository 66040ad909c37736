"""What a QueueServer should have, and whether it is ready."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta

from oxherd_api.conditions import BACKEND_REACHABLE, COUNTS_CURRENT, PROVISIONED, READY
from oxherd_api.errors import NotReady, TransientError
from oxherd_api.job_scheduler import JobScheduler
from oxherd_api.kinds import DISRUPTION_BUDGET
from oxherd_api.queue_server import QueueServer
from oxherd_operator.controller.plan import (
    DELETING,
    PROGRESSING,
    Caveat,
    Plan,
    Readiness,
    Ready,
    earliest,
    plan_deletion,
    progressing,
    reported_problem,
    some,
)
from oxherd_operator.controller.queue_server.dependents import shared_queues
from oxherd_operator.controller.queue_server.redis_plan import RedisFacts, RedisPlan, plan_redis
from oxherd_operator.controller.rollout import Rollout, rollout_problem
from oxherd_operator.controller.spare_pods import with_spares
from oxherd_operator.manifests import scheduler_pod
from oxherd_operator.manifests.pods import Images, disruption_budget

_SILENT = "SchedulerSilent"
_BETWEEN_LOOKS = timedelta(seconds=3)
_TIME_TO_WITHDRAW = timedelta(seconds=5)


@dataclass(frozen=True)
class ServerFacts:
    scheduler: Rollout = field(default_factory=Rollout)
    redis: RedisFacts | None = None
    """None for a server with a `connection`."""
    account_uid: str | None = None
    """The UID of the scheduler pod's ServiceAccount, or None until it exists. A new account invalidates the
    pod's token."""
    is_silent: bool = False
    leader: str | None = None
    """The scheduler pod that holds the Lease."""


def plan_server(server: QueueServer, facts: ServerFacts, images: Images, now: datetime) -> Plan:
    redis = plan_redis(server, facts.redis, images) if facts.redis else RedisPlan()
    plan = Plan(
        redis.not_ready or progressing("Waiting for the scheduler pod's ServiceAccount"),
        children=[*redis.children, *scheduler_pod.access(server)],
        patches=redis.patches,
        caveats=[*redis.caveats, *stale_counts(server, facts.is_silent), *shared_queues(server)],
        status={"volume_bytes": redis.volume_bytes},
        # Nothing that is watched changes when the pod of a StatefulSet is refused.
        recheck_at=now + _BETWEEN_LOOKS
        if facts.redis and not facts.redis.rollout.count("replicas")
        else None,
    )
    if facts.account_uid is None:
        return plan
    rolls_with = f"{facts.redis and facts.redis.secret_uid} {facts.account_uid}"
    scheduler = scheduler_pod.deployment(server, images, rolls_with)
    has_standby = scheduler["spec"]["replicas"] > 1
    budgets = (
        [disruption_budget(server, scheduler_pod.name(server), scheduler_pod.COMPONENT)]
        if has_standby
        else []
    )
    support = scheduler_pod.support_roles(server, facts.scheduler.pods) if images.support_roles else []
    spared = with_spares(scheduler, facts.scheduler, now, facts.leader if facts.is_silent else None)
    not_ready = redis.not_ready or rollout_problem(spared.deployment, facts.scheduler)
    if facts.is_silent and (not_ready is None or not_ready.reason == PROGRESSING):
        not_ready = TransientError(_SILENT, _silence(server))
    return replace(
        plan,
        readiness=not_ready or _backend_readiness(server, redis.remark),
        children=[*plan.children, spared.deployment, *budgets, *support, *scheduler_pod.key_leases(server)],
        unwanted=[] if has_standby else [DISRUPTION_BUDGET],
        patches=plan.patches + spared.patches,
        scaled=spared.event,
        recheck_at=earliest(plan.recheck_at, spared.recheck_at),
    )


def stale_counts(server: QueueServer | None, is_silent: bool) -> list[Caveat]:
    return [Caveat(COUNTS_CURRENT, _SILENT, _silence(server))] if server and is_silent else []


def _silence(server: QueueServer) -> str:
    return (
        f"No scheduler pod of QueueServer {server.name} renews its Lease, so the counts are old "
        "and wake no Worker. Check the pod, its node, and that it can reach the Kubernetes API"
    )


def _backend_readiness(server: QueueServer, remark: str = "") -> Readiness:
    provisioned, reachable = server.current(PROVISIONED), server.current(BACKEND_REACHABLE)
    unprovisioned = [queue.name for queue in server.status.unprovisioned_queues or ()]
    # Provisioned comes first: why a schema could not be created says more than the sidecar's report that it
    # is missing.
    for report in (reachable,) if unprovisioned else (provisioned, reachable):
        if report and not report.holds:
            return reported_problem(report)
    if provisioned is None or reachable is None:
        return progressing("Waiting for the scheduler pod to reach the backend")
    but = f", but the queue {some(unprovisioned)} cannot be set up" if unprovisioned else ""
    remark += "".join(f". {caveat.message}" for caveat in shared_queues(server))
    return Ready("Connected", reachable.message + but + remark)


def provisioning_problem(server: QueueServer, queues: Collection[str]) -> NotReady | None:
    """For a Worker or a JobScheduler: why one of its own queues cannot be set up."""
    problems = (each for each in server.status.unprovisioned_queues or () if each.name in queues)
    return next(map(reported_problem, problems), None)


def plan_server_deletion(server: QueueServer, schedulers: list[JobScheduler], now: datetime) -> Plan:
    """Keep the QueueServer, and so its pods, until they have removed its schedules and owned queues."""
    holders = [each.name for each in schedulers if each.status.applied]
    if holders:
        return plan_deletion(server, f"the schedule of JobScheduler {some(holders)}", now)
    owned = server.status.owned_queues
    plan = plan_deletion(server, f"the queue {some(owned)}" if owned else None, now)
    assert server.metadata.deletion_timestamp
    # A record that is left behind falls silent by itself, so it is worth only a short wait and no warning.
    deadline = server.metadata.deletion_timestamp + _TIME_TO_WITHDRAW
    if plan.release and server.status.declared_queues and now < deadline:
        return Plan(plan.readiness, recheck_at=deadline)
    return plan


def server_absence(name: str, server: QueueServer | None) -> NotReady | None:
    """For a Worker or a JobScheduler: whether its QueueServer is missing, or about to be."""
    if server is None:
        return TransientError("ServerNotFound", f"QueueServer {name} does not exist (spec.serverRef.name)")
    if server.deleting:
        return TransientError("ServerNotFound", f"QueueServer {name} is being deleted (spec.serverRef.name)")
    return None


def awaiting_report(server: QueueServer) -> NotReady:
    """For a Worker or a JobScheduler on which the scheduler pod has not reported: the likely cause."""
    ready = server.status.condition(READY)
    if ready is None or ready.holds or ready.reason == DELETING:
        return progressing(f"Waiting for the scheduler pod of QueueServer {server.name}")
    return TransientError(ready.reason, f"QueueServer {server.name} is not ready: {ready.message}")
