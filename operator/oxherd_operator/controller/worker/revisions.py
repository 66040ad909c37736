"""Whether a Worker's pods are known to start. The status remembers it, because a sleeping Worker has none."""

from datetime import datetime

from oxherd_api.conditions import LONGEST_MESSAGE
from oxherd_api.errors import NotReady, TerminalError, TransientError
from oxherd_api.worker import LONGEST_START, Revision, Worker
from oxherd_operator.controller.plan import PROGRESSING
from oxherd_operator.controller.worker.workloads.base import WorkloadPlan


def no_ready_pods_since(worker: Worker, wanted: int, ready: int, now: datetime) -> datetime | None:
    return worker.status.no_ready_pods_since or now.replace(microsecond=0) if wanted and not ready else None


def pod_problem(workload: WorkloadPlan, none_ready_since: datetime | None, now: datetime) -> NotReady | None:
    """Pods that take too long are a problem too, although Kubernetes names no cause."""
    problem = workload.not_ready
    is_late = none_ready_since and now >= none_ready_since + LONGEST_START
    if problem and problem.reason == PROGRESSING and is_late:
        message = (
            f"No pod has been ready since {none_ready_since:%Y-%m-%dT%H:%M:%SZ}. {problem.message}. "
            "See kubectl describe pod for a volume that cannot be mounted, and the pod's log for a handler "
            "that does not answer"
        )
        return TransientError("NoReadyPods", message)
    return problem


def judge_revision(worker: Worker, workload: WorkloadPlan, problem: NotReady | None) -> Revision:
    known = worker.status.revision
    if known is None or known.hash != workload.revision:
        known = Revision(hash=workload.revision, state="NeverRun")
    if workload.has_started or known.state == "Started":
        return Revision(hash=known.hash, state="Started")
    # A full cluster says nothing about the revision.
    if problem and problem.reason not in (PROGRESSING, "Unschedulable", "StartTimeout"):
        return Revision(
            hash=known.hash, state="Failed", reason=problem.reason, message=problem.message[:LONGEST_MESSAGE]
        )
    return known


def failed_start(worker: Worker, revision: Revision) -> NotReady | None:
    """For a Worker at zero. No pod is left that could clear the failure."""
    if revision.state != "Failed":
        return None
    others = " or a new revision" if worker.spec.pod_per_job else ", a new revision or autoscaling.verify"
    advice = f"The next job{others} tries again"
    return TerminalError(str(revision.reason), f"This revision failed to start. {advice}. {revision.message}")
