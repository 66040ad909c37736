"""What a Worker should have, and whether it is ready."""

from dataclasses import asdict, dataclass, replace
from datetime import datetime, timedelta

from oxherd_api.conditions import READY
from oxherd_api.errors import NotReady
from oxherd_api.queue_server import QueueServer
from oxherd_api.scaling import Scaling
from oxherd_api.worker import LONGEST_START, Revision, Worker, all_queue_names, queue_names
from oxherd_operator.controller.plan import Changes, Plan, Readiness, Ready, earliest, usual_urgency
from oxherd_operator.controller.queue_server.dependents import shared_queues, stale_counts
from oxherd_operator.controller.worker.readiness import (
    readiness_problem,
    usable_server,
    why_counts_are_unknown,
)
from oxherd_operator.controller.worker.revisions import (
    failed_start,
    judge_revision,
    no_ready_pods_since,
    pod_problem,
)
from oxherd_operator.controller.worker.visibility import blind_spot, consumes_after_stop
from oxherd_operator.controller.worker.workloads.base import Circumstances, Workload, WorkloadPlan
from oxherd_operator.kube.events import Event
from oxherd_operator.kube.work_queue import Urgency
from oxherd_operator.scaling.budget import Budget
from oxherd_operator.scaling.decision import suspended

_WHILE_PODS_STOP = timedelta(seconds=5)  # a preStop hook ends with no event


@dataclass(frozen=True)
class WorkerFacts:
    server: QueueServer | None
    workload: Workload
    sidecar_runs: bool = True
    """While the sidecar is not running, the counts in the status may be stale."""
    sidecar_is_silent: bool = False
    budget: Budget | None = None
    former: Workload | None = None
    """A way to run the Worker that its spec no longer names, and whose pods are seen to their end."""


def plan_worker(worker: Worker, facts: WorkerFacts, now: datetime) -> Plan:
    plan = _plan_pods(worker, facts, now)
    for workload in filter(None, (facts.workload, facts.former)):
        plan = plan.plus(workload.upkeep(worker, now))
    return plan


def _plan_pods(worker: Worker, facts: WorkerFacts, now: datetime) -> Plan:
    """While something is missing, the plan has no children, and pods that exist go on working."""
    pods, target = facts.workload.pods(worker), facts.workload.target()
    if target != worker.status.scale_target:  # the last decision was about other pods
        worker = _with_scaling(worker, None)
    try:
        plan = _plan_workload(worker, facts, pods.ready_replicas, now)
    except NotReady as problem:
        plan = _plan_standstill(worker, facts.workload, problem)
    in_any_case = Changes(
        status=asdict(pods) | {"consumes": ",".join(queue_names(worker.raw_spec)), "scale_target": target},
        caveats=stale_counts(facts.server, facts.sidecar_is_silent)
        + shared_queues(facts.server, all_queue_names(worker.raw_spec)),
        # `suspend` is the emergency brake, so it works whatever else is wrong.
        patches=facts.workload.stop() if worker.raw_spec.get("suspend") else [],
    )
    return plan.plus(in_any_case)


def _plan_standstill(worker: Worker, workload: Workload, problem: NotReady) -> Plan:
    before, scaled = worker.status.scaling, None
    # With no claim, other Workers do not wait for this one to give up pods.
    scaling = before and before.model_copy(update={"claim": None})
    if worker.raw_spec.get("suspend"):
        scaling = suspended(before)
        scaled = _scaling_event(before, scaling) if workload.keeps_pods else None
    status = {"scaling": scaling, "revision": worker.status.revision}
    return Plan(problem, usual_urgency(worker, problem), status=status, scaled=scaled)


def _plan_workload(worker: Worker, facts: WorkerFacts, ready_pods: int, now: datetime) -> Plan:
    """Raises `NotReady` while something is missing."""
    adopted, keeps_pods = facts.workload.replicas_to_adopt(), facts.workload.keeps_pods
    server = usable_server(worker, facts.server, has_pods=facts.workload.exists())
    if adopted is not None and worker.status.scaling is None:
        worker = _with_scaling(worker, Scaling(replicas=adopted, reason="", message=""))
    occupancy = facts.workload.occupancy(worker, now)
    why_unknown = why_counts_are_unknown(worker, server, facts.sidecar_runs)
    given = Circumstances(server, occupancy, why_unknown, facts.budget)
    workload = facts.workload.plan(worker, given, now)
    if verifies := _must_verify(worker, workload):
        workload = facts.workload.plan(worker, replace(given, is_verifying=True), now)

    scaling = workload.scaling
    since = no_ready_pods_since(worker, scaling.replicas, ready_pods, now) if keeps_pods else None
    problem = pod_problem(workload, since, now)
    revision = judge_revision(worker, workload, problem)
    if not scaling.replicas and not worker.spec.suspend:
        problem = failed_start(worker, revision) or problem
    may_hide = not verifies and revision.state != "Failed" and _is_only_scaling(worker, workload)
    readiness = (
        consumes_after_stop(worker, occupancy)
        or readiness_problem(worker, server, problem, may_hide, facts.sidecar_runs)
        or _ready(worker, scaling.replicas if keeps_pods else None, ready_pods, revision)
    )

    too_long_at = since and since + LONGEST_START
    unseen, look_again_at = blind_spot(worker, occupancy, now)
    scaled = _scaling_event(worker.status.scaling, scaling) if keeps_pods else None
    return Plan(
        readiness,
        _urgency(worker, readiness, scaling, is_waking=workload.is_waking and scaled is not None),
        caveats=[unseen] if unseen else [],
        status={"scaling": scaling, "revision": revision, "no_ready_pods_since": since}
        | {"watched_pods": sorted(workload.watched, key=lambda pod: pod.name) or None},
        recheck_at=earliest(
            look_again_at,
            now + _WHILE_PODS_STOP if occupancy.stopping and not occupancy.can_retire else None,
            too_long_at if too_long_at and too_long_at > now else None,
        ),
        scaled=scaled,
    ).plus(workload)


def _must_verify(worker: Worker, workload: WorkloadPlan) -> bool:
    is_wanted = worker.spec.autoscaling and worker.spec.autoscaling.verify and not worker.spec.suspend
    return bool(is_wanted) and judge_revision(worker, workload, None).state != "Started"


def _urgency(worker: Worker, readiness: Readiness, scaling: Scaling, *, is_waking: bool) -> Urgency:
    if scaling.claim and (scaling.claim.wanted or scaling.claim.pods):
        return Urgency.HIGH  # a budget learns only from the status what a Worker has taken
    if is_waking:
        return Urgency.NORMAL  # others may be waiting for their first pod too
    return usual_urgency(worker, readiness)


def _with_scaling(worker: Worker, scaling: Scaling | None) -> Worker:
    return worker.model_copy(update={"status": worker.status.model_copy(update={"scaling": scaling})})


def _scaling_event(before: Scaling | None, after: Scaling) -> Event | None:
    if before is None or before.replicas == after.replicas:
        return None
    reason = "ScaledUp" if after.replicas > before.replicas else "ScaledDown"
    return Event(reason, f"From {before.replicas} to {_pods(after.replicas)}: {after.message}")


def _is_only_scaling(worker: Worker, workload: WorkloadPlan) -> bool:
    """An autoscaled Worker stays Ready while it adds or removes pods, so GitOps sees no rollout."""
    ready = worker.current(READY)
    return bool(worker.spec.autoscaling and ready and ready.holds and not workload.changes_pods)


def _ready(worker: Worker, wanted: int | None, ready: int, revision: Revision) -> Ready:
    """`wanted` is None if pods are made for single jobs."""
    queue = ", ".join(queue_names(worker.raw_spec))
    if worker.spec.suspend:
        return Ready("Suspended", f"No pods take jobs from {queue} while spec.suspend is true")
    if wanted is None:
        return Ready("Running", f"Each job of {queue} gets a pod")
    if wanted == 0:
        advice = ": set autoscaling.verify to try each new one" if worker.spec.autoscaling else ""
        untried = f". This revision has never run{advice}" if revision.state == "NeverRun" else ""
        return Ready("ScaledToZero", f"No pods take jobs from {queue}{untried}")
    if ready < wanted:
        return Ready("Running", f"Starting pods for {queue}: {ready} of {wanted} ready")
    return Ready("Running", f"{_pods(wanted)} {'takes' if wanted == 1 else 'take'} jobs from {queue}")


def _pods(count: int) -> str:
    return f"{count} pod{'' if count == 1 else 's'}"
