"""`protectBusyPods` for the pods of jobs, which are busy from their creation."""

from oxherd_api.job_pod_states import Phase
from oxherd_api.kinds import POD, Json, Key
from oxherd_api.pod_status import is_alive
from oxherd_api.worker import Worker
from oxherd_operator.controller.plan import Patch
from oxherd_operator.controller.worker.workloads.job_pods import pods
from oxherd_operator.controller.worker.workloads.job_pods.verdicts import Verdict
from oxherd_operator.manifests import job_pods, protection


def budgets(worker: Worker, verdicts: list[Verdict], new_jobs: int = 0) -> list[Json]:
    """A pod is counted before it can be ready. One more ready pod than counted would let any be evicted."""
    if not _is_wanted(worker):
        return []
    count = sum(map(_may_be_ready, verdicts)) + new_jobs
    return [protection.disruption_budget(worker, job_pods.COMPONENT, count)]


def marks(worker: Worker, verdicts: list[Verdict]) -> list[Patch]:
    """For the pods from before the field was set."""
    busy = protection.marks(is_busy=True)
    return [
        Patch(POD, Key.of(pod), {"metadata": busy | {"annotations": _absent(pod, busy["annotations"])}})
        for verdict in (verdicts if _is_wanted(worker) else ())
        for pod in verdict.run.pods
        if is_alive(pod) and protection.BUSY not in pod["metadata"].get("labels", {})
    ]


def _absent(pod: Json, annotations: Json) -> Json:
    return {name: each for name, each in annotations.items() if name not in pod["metadata"]["annotations"]}


def _is_wanted(worker: Worker) -> bool:
    return "podPerJob" in worker.raw_spec and bool(worker.raw_spec.get("protectBusyPods"))


def _may_be_ready(verdict: Verdict) -> bool:
    """One that waits for a node or a quota may do so for hours, and is counted again once it has a node."""
    report, pod = verdict.report, verdict.run.pod
    if pod and pod["spec"].get("nodeName"):
        return is_alive(pod) and not pods.work_has_ended(pod)
    return report.row.phase is Phase.WAITING and not (report.is_blocked or report.has_ended)
