"""What a Worker should have, and whether it is ready."""

from dataclasses import dataclass, field
from datetime import datetime

from oxherd_operator.api.conditions import BACKEND_REACHABLE, READY
from oxherd_operator.api.queue_server import QueueServer
from oxherd_operator.api.scaling import Scaling
from oxherd_operator.api.worker import Worker, config_map_name, queue_names
from oxherd_operator.controller.plan import PROGRESSING, Plan, Ready, Verdict, progressing, reported_trouble
from oxherd_operator.controller.rollout import Workload, rollout_trouble
from oxherd_operator.controller.server_plan import awaiting_report, server_absence
from oxherd_operator.errors import NotReady, PassingError
from oxherd_operator.kube.events import Event
from oxherd_operator.kube.kinds import DISRUPTION_BUDGET, Json, Key
from oxherd_operator.manifests import worker_pods
from oxherd_operator.manifests.metadata import revision, selector, selector_text
from oxherd_operator.manifests.pods import Images
from oxherd_operator.scaling.decision import decide_replicas

DELETION_COST = "controller.kubernetes.io/pod-deletion-cost"


@dataclass(frozen=True)
class WorkerFacts:
    server: QueueServer | None = None
    workload: Workload = field(default_factory=Workload)
    code_digest: str | None = None
    """Of the handler's ConfigMap. None if it has none, or if that does not exist."""
    sidecar_runs: bool = True
    """Otherwise, what it last wrote may no longer be true."""


def plan_worker(worker: Worker, facts: WorkerFacts, images: Images, now: datetime) -> Plan:
    """While something is missing, the plan has no children, and pods that exist go on working."""
    status = {
        "replicas": facts.workload.count("replicas"),
        "ready_replicas": facts.workload.count("readyReplicas"),
        "selector": selector_text(selector(worker, worker_pods.COMPONENT)),
        "consumes": ",".join(queue_names(worker.raw_spec)),
        "scaling": worker.status.scaling,
    }
    try:
        server = _usable_server(worker, facts)
        _require_code(worker, facts)
        decision = decide_replicas(worker.spec, worker.status, now, _blindness(worker, server, facts))
        replicas = decision.scaling.replicas
        deployment = worker_pods.deployment(worker, server, images, replicas, facts.code_digest)
    except NotReady as error:
        return Plan(error, status=status)
    return Plan(
        _verdict(worker, server, deployment, facts),
        children=[deployment, worker_pods.disruption_budget(worker)] if replicas > 1 else [deployment],
        unwanted=[] if replicas > 1 else [DISRUPTION_BUDGET],
        pod_annotations=_deletion_costs(worker, facts.workload, replicas, now),
        status=status | {"scaling": decision.scaling},
        recheck_at=decision.recheck_at,
        scaled=_scaling_event(worker.status.scaling, decision.scaling),
    )


def _usable_server(worker: Worker, facts: WorkerFacts) -> QueueServer:
    server = facts.server
    if absence := server_absence(worker.spec.server_ref.name, server):
        raise absence
    assert server
    if server.status.observed_generation < 0:
        # A pod that started ahead of the managed Secret would wait a minute for the kubelet to notice it.
        raise progressing(f"Waiting for QueueServer {server.name}")
    try:
        _ = server.spec
    except NotReady as error:
        raise PassingError(error.reason, f"QueueServer {server.name} is not ready: {error.message}") from None
    ready = server.status.condition(READY)
    if ready and ready.reason == "NameTaken" and not (worker.spec.handler or server.spec.connection):
        raise awaiting_report(server)  # an own image would read the wrong Secret, and only once
    declared = {queue.name for queue in server.spec.queues or ()} - set(
        server.status.provisioned_queues or ()
    )
    if facts.workload.live is None and declared.intersection(queue_names(worker.raw_spec)):
        raise awaiting_report(server)  # a first pod must not get ahead of its queue's pause or limits
    return server


def _require_code(worker: Worker, facts: WorkerFacts) -> None:
    if (name := config_map_name(worker.raw_spec)) and facts.code_digest is None:
        message = f"ConfigMap {name} does not exist (spec.handler.python.configMap)"
        raise PassingError("ConfigMapNotFound", message)


def _blindness(worker: Worker, server: QueueServer, facts: WorkerFacts) -> str | None:
    if not facts.sidecar_runs:
        return f"the status sidecar of QueueServer {server.name} is not running"
    if (reachable := worker.current(BACKEND_REACHABLE)) is None:
        return "the status sidecar has not reported yet"
    return None if reachable.holds else f"the backend cannot be read ({reachable.reason})"


def _scaling_event(before: Scaling | None, after: Scaling) -> Event | None:
    if before is None or before.replicas == after.replicas:
        return None
    reason = "ScaledUp" if after.replicas > before.replicas else "ScaledDown"
    return Event(reason, f"From {before.replicas} to {_pods(after.replicas)}: {after.message}")


def _deletion_costs(worker: Worker, workload: Workload, replicas: int, now: datetime) -> dict[Key, Json]:
    """Before a shrink, so that idle pods go first, and then those whose jobs are youngest."""
    if workload.live is None or not 0 < replicas < workload.live["spec"]["replicas"]:
        return {}
    ages = {pod.name: max(0, int((now - pod.since).total_seconds())) for pod in worker.status.busy_pods or ()}
    changes = {}
    for pod in workload.pods:
        metadata = pod["metadata"]
        cost = str(min(1 + ages[metadata["name"]], 2**31 - 1) if metadata["name"] in ages else 0)
        if (
            "deletionTimestamp" not in metadata
            and metadata.get("annotations", {}).get(DELETION_COST, "0") != cost
        ):
            changes[Key.of(pod)] = {DELETION_COST: cost}
    return changes


def _verdict(worker: Worker, server: QueueServer, deployment: Json, facts: WorkerFacts) -> Verdict:
    reachable = worker.status.condition(BACKEND_REACHABLE)
    if reachable and not reachable.holds:
        reachable = worker.current(BACKEND_REACHABLE)  # an edit may have cured it
    trouble = rollout_trouble(deployment, facts.workload)
    if trouble and trouble.reason not in (PROGRESSING, "ProgressDeadlineExceeded", "ContainerFailed"):
        return trouble  # the Worker's own, whatever the backend does
    if reachable is None or (worker.spec.autoscaling and not facts.sidecar_runs):
        return trouble if trouble and trouble.reason != PROGRESSING else awaiting_report(server)
    if not reachable.holds:
        return reported_trouble(reachable)
    if trouble and not (
        trouble.reason == PROGRESSING and _is_only_scaling(worker, deployment, facts.workload)
    ):
        return trouble
    count, queue = deployment["spec"]["replicas"], ", ".join(queue_names(worker.raw_spec))
    if worker.spec.suspend:
        return Ready("Suspended", f"No pods take jobs from {queue} while spec.suspend is true")
    if count == 0:
        return Ready("ScaledToZero", f"No pods take jobs from {queue}")
    return Ready("Running", f"{_pods(count)} {'takes' if count == 1 else 'take'} jobs from {queue}")


def _is_only_scaling(worker: Worker, deployment: Json, workload: Workload) -> bool:
    """Following its queue is an autoscaled Worker's normal state, and no rollout for GitOps to see."""
    ready = worker.current(READY)
    same_pods = workload.live is not None and revision(workload.live) == revision(deployment)
    return bool(worker.spec.autoscaling and ready and ready.holds and same_pods)


def _pods(count: int) -> str:
    return f"{count} pod{'' if count == 1 else 's'}"
