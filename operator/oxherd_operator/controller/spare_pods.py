"""Standing in for pods on a node that has gone silent.

Kubernetes takes 50 s to call such a node not ready, and places new pods on it meanwhile. It replaces the
node's pods five minutes after that. So a Deployment gets spare pods until enough are ready, and its
ReplicaSet then removes those that are not. Nothing is deleted here: a node that is only slow drains as ever.
"""

from datetime import datetime, timedelta
from itertools import chain, repeat
from operator import add

from oxherd_api.kinds import Json
from oxherd_api.names import GROUP
from oxherd_api.pod_status import is_alive, is_ready, pod_condition
from oxherd_operator.controller.plan import Changes
from oxherd_operator.controller.rollout import DELETION_COST, Rollout, annotate
from oxherd_operator.kube.events import Event
from oxherd_operator.manifests.pods import merge

SPARE_PODS = f"{GROUP}/spare-pods"
# A kubelet reports on a new pod before it pulls any image, but a burst of pods can slow it. So haste is only
# for a Deployment with no ready pod, and for two spares: the first may land on the same node.
_TIME_TO_ACCEPT = timedelta(seconds=30)
_IN_HASTE = [timedelta(seconds=4)] * 2


def with_spares(deployment: Json, rollout: Rollout, now: datetime, silent_pod: str | None = None) -> Changes:
    """The one child is the Deployment. `silent_pod` is out of reach, even if Kubernetes calls it ready."""
    replicas, alive = deployment["spec"]["replicas"], list(filter(is_alive, rollout.pods))
    elsewhere = [
        pod for pod in alive if pod.get("spec", {}).get("nodeName") not in (None, rollout.operator_node)
    ]
    silent = [pod for pod in elsewhere if pod["metadata"]["name"] == silent_pod and is_ready(pod)]
    ready, moments = sum(map(is_ready, alive)) - len(silent), []
    if ready < replicas:
        waits = chain([] if ready else _IN_HASTE, repeat(_TIME_TO_ACCEPT))
        placed = sorted(filter(None, map(_unaccepted_since, elsewhere)))
        cut_off = filter(None, map(cut_off_since, elsewhere))
        moments = [*[now] * len(silent), *map(add, placed, waits), *cut_off]
    spares = min(sum(moment <= now for moment in moments), replicas + 1)
    before = (rollout.live or deployment)["metadata"].get("annotations", {}).get(SPARE_PODS, "0")
    message = f"Spare pods, for those on a node that does not answer: {spares}"
    change = {"metadata": {"annotations": {SPARE_PODS: str(spares)}}, "spec": {"replicas": replicas + spares}}
    # Between two ready pods, the ReplicaSet would remove the newer one.
    unmarked = [pod for pod in silent if DELETION_COST not in pod["metadata"]["annotations"]]
    return Changes(
        children=[merge(deployment, change)],
        scaled=Event("NodeSilent", message, warning=spares > 0) if before != str(spares) else None,
        recheck_at=min((moment for moment in moments if moment > now), default=None),
        patches=[patch for pod in unmarked for patch in annotate(pod, DELETION_COST, "-1")],
    )


def _unaccepted_since(pod: Json) -> datetime | None:
    placed_at = pod_condition(pod, "PodScheduled").get("lastTransitionTime")
    return datetime.fromisoformat(placed_at) if placed_at and "startTime" not in pod["status"] else None


def cut_off_since(pod: Json) -> datetime | None:
    # When a node stops reporting, the control plane makes its pods not ready and leaves the rest as it was.
    ready, containers = pod_condition(pod, "Ready"), pod_condition(pod, "ContainersReady")
    if ready.get("status") == "False" and containers.get("status") == "True" and not ready.get("reason"):
        return datetime.fromisoformat(ready["lastTransitionTime"])
    return None
