"""Reading from Kubernetes' pods what a scale-down would do to them."""

import contextlib
from datetime import datetime, timedelta

from oxherd_api.kinds import Json
from oxherd_api.pod_status import is_alive, is_ready, pod_condition
from oxherd_api.queue_server import QueueServer
from oxherd_api.worker_pods import WatchedPod
from oxherd_backends.registry import DRIVERS
from oxherd_operator.controller.rollout import problem_of
from oxherd_operator.manifests.worker_pods import RETIRING
from oxherd_operator.scaling.pods import Pod, Pods

TIME_TO_SET_A_HANDLER = timedelta(seconds=30)
_TIME_TO_BECOME_READY = timedelta(minutes=2)
_LONGEST_PRE_STOP = timedelta(minutes=1)
_PHASES = ("Pending", "Unknown", "Running")


def occupancy_of(live: Json | None, replicas: int, pods: list[Json], grace: timedelta, now: datetime) -> Pods:
    """`live` is the workload that has these pods."""
    alive = list(filter(is_alive, pods))
    return Pods(
        replicas,
        [_pod(each) for each in alive],
        [pod["metadata"]["name"] for pod in pods if _is_stopping(pod, now)],
        grace,
        is_order_known=_have_one_replica_set(alive) and not _is_rolling(live),
    )


def stopping_pods(pods: list[Json], server: QueueServer, now: datetime) -> list[WatchedPod]:
    """The pods that should have had their SIGTERM, if the backend can tell whether they still take jobs."""
    if not DRIVERS[server.spec.backend].capabilities.names_busy_workers:
        return []
    return [
        WatchedPod(name=pod["metadata"]["name"], stopping=True)
        for pod in pods
        if _is_stopping(pod, now) and _runs_since(pod) and not _may_be_in_pre_stop(pod, now)
    ]


def _is_stopping(pod: Json, now: datetime) -> bool:
    """A pod on a lost node stays listed past its deadline."""
    deadline = pod["metadata"].get("deletionTimestamp")
    return bool(deadline) and datetime.fromisoformat(deadline) > now


def _may_be_in_pre_stop(pod: Json, now: datetime) -> bool:
    grace = timedelta(seconds=pod["metadata"].get("deletionGracePeriodSeconds", 0))
    deleted_at = datetime.fromisoformat(pod["metadata"]["deletionTimestamp"]) - grace
    return bool(pod["spec"].get("hasPreStop")) and now < deleted_at + min(grace / 2, _LONGEST_PRE_STOP)


def _pod(pod: Json) -> Pod:
    phase, is_placed = pod["status"].get("phase"), bool(pod["spec"].get("nodeName"))
    rank = is_placed + (_PHASES.index(phase) if phase in _PHASES else 0) + is_ready(pod)
    return Pod(
        pod["metadata"]["name"],
        _runs_since(pod),
        _starting_until(pod),
        rank,
        retiring_since=retiring_since(pod),
    )


def retiring_since(pod: Json) -> datetime | None:
    with contextlib.suppress(ValueError):  # anyone can edit an annotation
        since = datetime.fromisoformat(pod["metadata"].get("annotations", {}).get(RETIRING, ""))
        return since if since.tzinfo else None
    return None


def _runs_since(pod: Json) -> datetime | None:
    states = (each["state"].get("running") for each in pod["status"].get("containerStatuses", []))
    return max((datetime.fromisoformat(state["startedAt"]) for state in states if state), default=None)


def _starting_until(pod: Json) -> datetime | None:
    if pod["spec"].get("shareProcessNamespace"):
        return None  # its program is not process 1, so SIGTERM ends it
    if since := _runs_since(pod):
        return since + (TIME_TO_SET_A_HANDLER if is_ready(pod) else _TIME_TO_BECOME_READY)
    placed = pod_condition(pod, "PodScheduled")
    if placed.get("status") != "True" or problem_of(pod):
        return None
    return datetime.fromisoformat(placed["lastTransitionTime"]) + _TIME_TO_BECOME_READY  # it may start now


def _have_one_replica_set(pods: list[Json]) -> bool:
    owners = [
        (owner["kind"], owner["uid"])
        for pod in pods
        for owner in pod["metadata"].get("ownerReferences", [])
        if owner.get("controller")
    ]
    return not pods or (len(owners) == len(pods) and len(set(owners)) == 1 and owners[0][0] == "ReplicaSet")


def _is_rolling(live: Json | None) -> bool:
    """Also before the first pod of a new template exists."""
    status = (live or {}).get("status", {})
    observed = status.get("observedGeneration")
    if not (live and isinstance(observed, int)):
        return False
    is_unseen: bool = observed < live["metadata"]["generation"]
    return is_unseen or status.get("updatedReplicas") != status.get("replicas")
