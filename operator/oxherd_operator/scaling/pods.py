"""A Worker's pods, as a decision sees them."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from oxherd_api.worker import WorkerStatus
from oxherd_api.worker_pods import host_of


@dataclass(frozen=True)
class Pod:
    name: str
    runs_since: datetime | None = None
    """When its newest container started. None while none runs."""
    starting_until: datetime | None = None
    """Until when it might ignore SIGTERM, as a container's first process does that has no handler yet."""
    rank: int = 0
    """A ReplicaSet removes the lower ranks first. The deletion cost decides only within a rank."""
    ordinal: int | None = None
    """Its place from 0 in a StatefulSet, which always removes its last pod."""
    retiring_since: datetime | None = None


@dataclass(frozen=True)
class Pods:
    replicas: int = 0
    """How many the workload asks for at present, whoever set that."""
    alive: Sequence[Pod] = ()
    stopping: Collection[str] = ()
    grace: timedelta = timedelta()
    """How long a stopping pod has to finish its jobs."""
    can_retire: bool = False
    """Whether they run Oxherd's worker, which takes no more jobs when told so, and says when it is idle."""
    is_order_known: bool = True
    """False if we cannot tell which pods a scale-down would remove, as during a rollout."""

    @property
    def count(self) -> int:
        return len(self.alive) + len(self.stopping)


def retiring_mark(since: datetime) -> str:
    return since.isoformat(timespec="milliseconds")


def busy_since(status: WorkerStatus, pods: Iterable[str]) -> dict[str, datetime]:
    """The busy ones among these pods."""
    reported = {each.name: each.since for each in status.busy_pods or ()}
    found = {pod: reported.get(pod) or reported.get(host_of(pod)) for pod in pods}
    return {pod: since for pod, since in found.items() if since}
