"""What every Worker needs of its QueueServer, whatever runs its pods."""

from oxherd_api.conditions import BACKEND_REACHABLE, READY
from oxherd_api.errors import NotReady, TerminalError, TransientError
from oxherd_api.queue_server import QueueServer
from oxherd_api.worker import Worker, all_queue_names, config_map_name, queue_names
from oxherd_backends.contract.errors import InvalidJob, Unsupported
from oxherd_backends.contract.parts import ConsumerFactory, FailureLog, refusal
from oxherd_backends.registry import DRIVERS
from oxherd_operator.controller.plan import PROGRESSING, progressing, reported_problem
from oxherd_operator.controller.queue_server.dependents import (
    awaiting_report,
    provisioning_problem,
    server_absence,
)
from oxherd_operator.status import awaits_provisioning

# An unreachable backend can be what is behind these.
_VAGUE_REASONS = (PROGRESSING, "ProgressDeadlineExceeded", "ContainerFailed", "NoReadyPods")


def require_code(worker: Worker, code_digest: str | None) -> None:
    if (name := config_map_name(worker.raw_spec)) and code_digest is None:
        message = f"ConfigMap {name} does not exist (spec.handler.python.configMap)"
        raise TransientError("ConfigMapNotFound", message)


def usable_server(worker: Worker, server: QueueServer | None, *, has_pods: bool) -> QueueServer:
    if absence := server_absence(worker.spec.server_ref.name, server):
        raise absence
    assert server
    if server.status.observed_generation < 0:
        # A pod that started ahead of the managed Secret would wait a minute for the kubelet to notice it.
        raise progressing(f"Waiting for QueueServer {server.name}")
    try:
        _ = server.spec
    except NotReady as error:
        raise TransientError(
            error.reason, f"QueueServer {server.name} is not ready: {error.message}"
        ) from None
    ready = server.status.condition(READY)
    if ready and ready.reason == "NameTaken" and not (worker.spec.handler or server.spec.connection):
        # A pod with the user's own image would read someone else's Secret at start-up, and never read it
        # again.
        raise awaiting_report(server)
    if not has_pods and awaits_provisioning(server, worker):
        raise provisioning_problem(server, queue_names(worker.raw_spec)) or awaiting_report(server)
    _require_support(worker, server)
    return server


def _require_support(worker: Worker, server: QueueServer) -> None:
    """The API server cannot check this, because it does not know a Worker's backend."""
    backend = server.spec.backend
    capabilities = DRIVERS[backend].capabilities
    if worker.spec.handler and not capabilities.offers(ConsumerFactory):
        raise TerminalError(Unsupported.reason, f"spec.handler: {refusal(backend, ConsumerFactory)}")
    tells_busy_pods = worker.spec.handler or worker.spec.pod_per_job or capabilities.names_busy_workers
    if worker.spec.protect_busy_pods and not tells_busy_pods:
        message = (
            f"spec.protectBusyPods: {backend} cannot tell which pods are busy, unless they run a handler"
        )
        raise TerminalError(Unsupported.reason, message)
    if worker.spec.on_failure and not (worker.spec.handler or capabilities.offers(FailureLog)):
        raise TerminalError(Unsupported.reason, f"spec.onFailure: {refusal(backend, FailureLog)}")
    for queue in all_queue_names(worker.raw_spec):
        if ":" in queue and not capabilities.takes_queue(queue):
            raise TerminalError(InvalidJob.reason, f"{backend} allows no colon in a queue's name: {queue}")


def why_counts_are_unknown(worker: Worker, server: QueueServer, sidecar_runs: bool) -> str | None:
    if not sidecar_runs:
        return f"the status sidecar of QueueServer {server.name} is not reporting"
    if (reachable := worker.current(BACKEND_REACHABLE)) is None:
        return "the status sidecar has not reported yet"
    return None if reachable.holds else f"the backend cannot be read ({reachable.reason})"


def readiness_problem(
    worker: Worker,
    server: QueueServer,
    not_ready: NotReady | None,
    may_hide_progress: bool,
    sidecar_runs: bool,
) -> NotReady | None:
    reachable = worker.status.condition(BACKEND_REACHABLE)
    if reachable and not reachable.holds:
        reachable = worker.current(BACKEND_REACHABLE)  # ignore a failure of an earlier generation
    if not_ready and not_ready.reason not in _VAGUE_REASONS:
        return not_ready  # this problem does not come from the backend
    if problem := provisioning_problem(server, all_queue_names(worker.raw_spec)):
        return problem  # it explains why the sidecar finds no queue
    needs_scheduler_pod = worker.spec.autoscaling or worker.spec.pod_per_job
    if reachable is None or (needs_scheduler_pod and not sidecar_runs):
        return not_ready if not_ready and not_ready.reason != PROGRESSING else awaiting_report(server)
    if not reachable.holds:
        return reported_problem(reachable)
    if not_ready and not_ready.reason == PROGRESSING and may_hide_progress:
        return None
    return not_ready
