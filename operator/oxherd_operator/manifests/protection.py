"""`protectBusyPods`: the marks that keep a pod from eviction, and the one that pauses it."""

from oxherd_api.kinds import DISRUPTION_BUDGET, Json
from oxherd_api.names import GROUP, child_name
from oxherd_api.worker import Worker
from oxherd_operator.manifests.metadata import child, selector

BUSY = f"{GROUP}/busy"
CORDONED = f"{GROUP}/cordoned"
_SAFE_TO_EVICT = "cluster-autoscaler.kubernetes.io/safe-to-evict"
_DO_NOT_DISRUPT = "karpenter.sh/do-not-disrupt"


def marks(is_busy: bool) -> Json:
    """A pod's labels and annotations. None stands for one that is absent."""
    return {
        "labels": {BUSY: "true" if is_busy else None},
        # Unless it is told that this is safe, the cluster autoscaler also leaves a pod with an emptyDir.
        "annotations": {
            _SAFE_TO_EVICT: "false" if is_busy else "true",
            _DO_NOT_DISRUPT: "true" if is_busy else None,
        },
    }


def disruption_budget(worker: Worker, component: str, busy_pods: int) -> Json:
    """It covers only the busy pods, and allows none of them to go.

    A higher number, or a percentage of the workload's replicas, would fire `KubePdbNotEnoughHealthyPods`.
    """
    spec = {
        "minAvailable": busy_pods,
        "selector": {"matchLabels": selector(worker, component) | {BUSY: "true"}},
    }
    return child(worker, DISRUPTION_BUDGET, child_name(worker.name, "busy"), component, spec=spec)
