"""What a Worker should have, and whether it is ready."""

from dataclasses import dataclass, field

from oxherd_operator.api.conditions import BACKEND_REACHABLE
from oxherd_operator.api.queue_server import QueueServer
from oxherd_operator.api.worker import Worker
from oxherd_operator.controller.plan import PROGRESSING, Plan, Ready, Verdict, progressing, reported_trouble
from oxherd_operator.controller.rollout import Workload, rollout_trouble
from oxherd_operator.controller.server_plan import awaiting_report, server_absence
from oxherd_operator.errors import NotReady, PassingError
from oxherd_operator.kube.kinds import Json
from oxherd_operator.manifests import worker_pods
from oxherd_operator.manifests.metadata import selector, selector_text
from oxherd_operator.manifests.pods import Images


@dataclass(frozen=True)
class WorkerFacts:
    server: QueueServer | None = None
    workload: Workload = field(default_factory=Workload)
    code_digest: str | None = None
    """Of the handler's ConfigMap. None if it has none, or if that does not exist."""


def plan_worker(worker: Worker, facts: WorkerFacts, images: Images) -> Plan:
    """While something is missing, the plan has no children, and pods that exist go on working."""
    status = {
        "replicas": facts.workload.count("replicas"),
        "ready_replicas": facts.workload.count("readyReplicas"),
        "selector": selector_text(selector(worker, worker_pods.COMPONENT)),
    }
    try:
        server = _usable_server(worker, facts)
        _require_code(worker, facts)
        replicas = 1 if worker.spec.replicas is None else worker.spec.replicas
        deployment = worker_pods.deployment(worker, server, images, replicas, facts.code_digest)
    except NotReady as error:
        return Plan(error, status=status)
    return Plan(_verdict(worker, server, deployment, facts.workload), [deployment], status)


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
    declared = {queue.name for queue in server.spec.queues or ()} - set(
        server.status.provisioned_queues or ()
    )
    if facts.workload.live is None and worker.spec.queue in declared:
        raise awaiting_report(server)  # a first pod must not get ahead of its queue's pause or limits
    return server


def _require_code(worker: Worker, facts: WorkerFacts) -> None:
    if (name := worker.spec.handler.python.config_map) and facts.code_digest is None:
        message = f"ConfigMap {name} does not exist (spec.handler.python.configMap)"
        raise PassingError("ConfigMapNotFound", message)


def _verdict(worker: Worker, server: QueueServer, deployment: Json, workload: Workload) -> Verdict:
    reachable, trouble = worker.status.condition(BACKEND_REACHABLE), rollout_trouble(deployment, workload)
    if trouble and trouble.reason not in (PROGRESSING, "ProgressDeadlineExceeded", "ContainerFailed"):
        return trouble  # the Worker's own, whatever the backend does
    if reachable is None:
        return trouble if trouble and trouble.reason != PROGRESSING else awaiting_report(server)
    if not reachable.holds:
        return reported_trouble(reachable)
    if trouble:
        return trouble
    count = deployment["spec"]["replicas"]
    if count == 0:
        return Ready("ScaledToZero", f"No pods take jobs from {worker.spec.queue}")
    return Ready(
        "Running", f"{count} {'pod takes' if count == 1 else 'pods take'} jobs from {worker.spec.queue}"
    )
