"""Telling pods to retire, and telling Kubernetes which of them a scale-down is to remove."""

from datetime import datetime

from oxherd_api.kinds import Json
from oxherd_api.pod_status import is_alive
from oxherd_api.worker import Worker
from oxherd_operator.controller.plan import Patch
from oxherd_operator.controller.rollout import DELETION_COST, annotate
from oxherd_operator.controller.worker.workloads.occupancy import retiring_since
from oxherd_operator.manifests.worker_pods import RETIRING
from oxherd_operator.scaling.guard import Decision
from oxherd_operator.scaling.pods import busy_since, retiring_mark


def retiring_marks(pods: list[Json], decision: Decision, now: datetime) -> list[Patch]:
    """A pod that is leaving keeps its mark."""
    retiring, patches = set(decision.retiring), []
    for pod in filter(is_alive, pods):
        if pod["metadata"]["name"] not in decision.leaving:
            mark = retiring_mark(retiring_since(pod) or now) if pod["metadata"]["name"] in retiring else None
            patches += annotate(pod, RETIRING, mark)
    return patches


def deletion_costs(worker: Worker, pods: list[Json], decision: Decision, now: datetime) -> list[Patch]:
    """The pods that are leaving cost least, and those with the oldest jobs most."""
    if not (decision.leaving and decision.scaling.replicas):
        return []
    busy, patches = busy_since(worker.status, [pod["metadata"]["name"] for pod in pods]), []
    for pod in filter(is_alive, pods):
        since = busy.get(name := pod["metadata"]["name"])
        age = min(1 + max(0, int((now - since).total_seconds())), 2**31 - 1) if since else 0
        cost = -1 if name in decision.leaving else age
        patches += annotate(pod, DELETION_COST, str(cost) if cost else None)
    return patches
