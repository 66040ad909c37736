"""What a QueueServer should have, and whether it is ready."""

from dataclasses import dataclass, field
from datetime import datetime, timedelta

from oxherd_api.conditions import BACKEND_REACHABLE, PROVISIONED
from oxherd_api.errors import TransientError
from oxherd_api.job_scheduler import JobScheduler
from oxherd_api.kinds import DISRUPTION_BUDGET
from oxherd_api.queue_server import QueueServer
from oxherd_operator.controller.plan import (
    PROGRESSING,
    Changes,
    Plan,
    Readiness,
    Ready,
    plan_deletion,
    progressing,
    reported_problem,
    some,
)
from oxherd_operator.controller.queue_server.dependents import shared_queues, stale_counts
from oxherd_operator.controller.queue_server.redis_plan import RedisFacts, RedisPlan, plan_redis
from oxherd_operator.controller.rollout import Rollout, rollout_problem
from oxherd_operator.controller.spare_pods import with_spares
from oxherd_operator.manifests import scheduler_pod
from oxherd_operator.manifests.pods import Images, disruption_budget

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
    """Its first status is urgent, unlike that of other kinds, because its Workers wait for it."""
    redis = plan_redis(server, facts.redis, images, now) if facts.redis else RedisPlan()
    stale = stale_counts(server, facts.is_silent)
    base = redis.plus(Changes(children=scheduler_pod.access(server), caveats=stale + shared_queues(server)))
    if facts.account_uid is None:
        waiting = progressing("Waiting for the scheduler pod's ServiceAccount")
        return Plan(redis.not_ready or waiting).plus(base)
    scheduler = _plan_scheduler_pods(server, facts, images, now)
    not_ready = redis.not_ready or rollout_problem(scheduler.children[0], facts.scheduler)
    if stale and (not_ready is None or not_ready.reason == PROGRESSING):
        not_ready = TransientError(stale[0].reason, stale[0].message)
    return Plan(not_ready or _backend_readiness(server, redis.remark)).plus(base).plus(scheduler)


def _plan_scheduler_pods(server: QueueServer, facts: ServerFacts, images: Images, now: datetime) -> Changes:
    """The first child is their Deployment."""
    rolls_with = f"{facts.redis and facts.redis.secret_uid} {facts.account_uid}"
    scheduler = scheduler_pod.deployment(server, images, rolls_with)
    others = scheduler_pod.support_roles(server, facts.scheduler.pods) if images.support_roles else []
    if scheduler["spec"]["replicas"] > 1:  # it comes first, since Kubernetes may refuse the Roles
        others.insert(0, disruption_budget(server, scheduler_pod.name(server), scheduler_pod.COMPONENT))
    spared = with_spares(scheduler, facts.scheduler, now, facts.leader if facts.is_silent else None)
    # Users may patch these Leases, and must not be able to stall the QueueServer by disowning one.
    keys = scheduler_pod.key_leases(server)
    return spared.plus(Changes(children=others, optional_children=keys, unwanted=[DISRUPTION_BUDGET]))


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
