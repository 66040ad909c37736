"""The last step of every decision: no scale-down removes a pod that may be running a job.

Kubernetes chooses which pods go, so the guard follows its order and stops at the first pod that must stay.
Oxherd's own pods are first told to take no more jobs, and go once they confirm it. For other pods there are
only the backend's counts, so the sidecar is asked to read those again just before they are acted on.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from oxherd_api.scaling import Scaling
from oxherd_operator.scaling.evidence import Evidence, Hold
from oxherd_operator.scaling.pods import Pod, Pods

RECOUNT_LASTS = timedelta(seconds=30)
_RECHECK = timedelta(seconds=2)
_PATIENCE = timedelta(seconds=10)  # with a retiring pod that stays busy while another is idle


@dataclass(frozen=True)
class Decision:
    scaling: Scaling
    recheck_at: datetime | None = None
    retiring: Collection[str] = ()
    """The pods that are to take no more jobs."""
    leaving: Collection[str] = ()
    """The pods that Kubernetes is to remove now."""


def fewest_replicas(evidence: Evidence) -> int:
    """How many replicas another Worker cannot have. A pod that can retire gives way after its jobs."""
    return 0 if evidence.pods.can_retire else _floor(evidence.pods, _holds(evidence))[0]


def guarded(wanted: Scaling, evidence: Evidence) -> Decision:
    status, pods, now = evidence.status, evidence.pods, evidence.now
    wanted = wanted.model_copy(update={"recount_asked_at": None})
    if wanted.replicas >= pods.replicas:
        # Those that Kubernetes has yet to remove must not go back to work.
        marked = sorted(
            pod.name for pod in pods.alive if pod.retiring_since and evidence.hold_on(pod) is None
        )
        return Decision(wanted, retiring=marked[: max(0, len(pods.alive) - wanted.replicas)])
    holds, pods = _holds(evidence), _cheapest_first(evidence)
    retiring = _to_retire(pods, len(pods.alive) - wanted.replicas, holds, evidence)
    floor, hold = _floor(pods, holds)
    leaving = _in_order_of_removal(pods, holds)[: max(0, len(pods.alive) - max(floor, wanted.replicas))]
    at_risk = leaving if pods.is_order_known else pods.alive
    if floor < pods.replicas and any(map(evidence.rests_on_counts, at_risk)):
        asked_at = status.scaling and status.scaling.recount_asked_at
        if not asked_at or now >= asked_at + RECOUNT_LASTS:
            asked_at = now.replace(microsecond=0)
        if asked_at != (status.pod_findings and status.pod_findings.recounted_for):
            floor, hold, leaving = pods.replicas, Hold.UNCONFIRMED, []
            wanted = wanted.model_copy(update={"recount_asked_at": asked_at})
    names = [pod.name for pod in leaving] if floor < pods.replicas else []
    if floor <= wanted.replicas:
        return Decision(wanted, None, retiring, names)
    assert hold
    held = {"reason": hold.reason, "message": f"{wanted.replicas} would do, but {hold.cause}"}
    scaling = wanted.model_copy(update={"replicas": floor} | ({} if hold.reason == wanted.reason else held))
    return Decision(scaling, now + _RECHECK, retiring, names)


def _holds(evidence: Evidence) -> dict[str, Hold]:
    return {pod.name: hold for pod in evidence.pods.alive if (hold := evidence.hold_on(pod))}


def _cheapest_first(evidence: Evidence) -> Pods:
    """Retiring pods, idle ones, and then those whose jobs are youngest."""

    def cost(pod: Pod) -> tuple[bool, bool, timedelta, str]:
        since = evidence.busy.get(pod.name)
        return since is not None, not pod.retiring_since, evidence.now - (since or evidence.now), pod.name

    return replace(evidence.pods, alive=sorted(evidence.pods.alive, key=cost))


def _in_order_of_removal(pods: Pods, holds: Mapping[str, Hold]) -> list[Pod]:
    def place(pod: Pod) -> tuple[int, bool]:
        return pod.rank if pod.ordinal is None else -pod.ordinal, pod.name in holds

    return sorted(pods.alive, key=place)


def _floor(pods: Pods, holds: Mapping[str, Hold]) -> tuple[int, Hold | None]:
    """The fewest replicas that leave every held pod running, and why there cannot be one less."""
    ordered = _in_order_of_removal(pods, holds)
    for index, pod in enumerate(ordered):
        if hold := holds.get(pod.name):
            if not pods.is_order_known:
                return pods.replicas, Hold.UNORDERED if index else hold
            return min(pods.replicas, len(ordered) - index if pod.ordinal is None else pod.ordinal + 1), hold
    return 0, None


def _to_retire(pods: Pods, surplus: int, holds: Mapping[str, Hold], evidence: Evidence) -> list[str]:
    """The pods that will be free to go soonest."""

    def place(pod: Pod) -> tuple[int, int]:
        busy_since, retiring_since = evidence.busy.get(pod.name), pod.retiring_since
        if pod.name not in holds:
            wait = 0
        elif retiring_since and not (busy_since and evidence.now > retiring_since + _PATIENCE):
            wait = 1
        else:
            wait = 2 if not busy_since else 3 if retiring_since else 4
        return pod.rank, wait

    return [pod.name for pod in sorted(pods.alive, key=place)[: max(0, surplus)]] if pods.can_retire else []
