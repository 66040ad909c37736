"""What the plan of a Worker asks of whatever runs its pods. The number of pods is decided in `scaling`."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from datetime import datetime

from oxherd_operator.api.queue_server import QueueServer
from oxherd_operator.api.worker import Crash, ScaleTargetRef, Worker
from oxherd_operator.api.worker_pods import WatchedPod
from oxherd_operator.controller.plan import Patch
from oxherd_operator.errors import NotReady
from oxherd_operator.kube.events import Event
from oxherd_operator.kube.kinds import Json, Kind
from oxherd_operator.scaling.guard import Decision
from oxherd_operator.scaling.pods import Pods


@dataclass(frozen=True)
class ScaleStatus:
    """The fields of a Worker's status that its scale subresource reads."""

    replicas: int
    ready_replicas: int
    selector: str


@dataclass(frozen=True)
class WorkloadPlan:
    not_ready: NotReady | None
    """None once exactly the wanted pods are there and ready."""
    changes_pods: bool
    """Whether the pods are being replaced, and not just added or removed."""
    revision: str
    """It changes with whatever makes the pods different."""
    has_started: bool
    """Whether a pod of that revision is ready."""
    children: list[Json] = field(default_factory=list)
    unwanted: list[Kind] = field(default_factory=list)
    patches: list[Patch] = field(default_factory=list)
    watched: list[WatchedPod] = field(default_factory=list)
    scaled: Event | None = None
    recheck_at: datetime | None = None


class Workload(ABC):
    """What runs a Worker's pods, as observed at one moment. Its methods do no I/O."""

    @abstractmethod
    def exists(self) -> bool: ...

    @abstractmethod
    def pods(self, worker: Worker) -> ScaleStatus: ...

    @abstractmethod
    def occupancy(self, worker: Worker, now: datetime) -> Pods: ...

    def target(self) -> ScaleTargetRef | None:
        """The user's workload that this Worker has to itself."""
        return None

    def crashes(self, worker: Worker, now: datetime) -> tuple[list[Crash], list[Patch]]:
        """The recent crashes of pods that run a handler, and what tells those pods of them."""
        return [], []

    def replicas_to_adopt(self) -> int | None:
        """What a Worker with no decision yet starts from. Raises `NotReady` if it may not scale this."""
        return None

    @abstractmethod
    def plan(self, worker: Worker, server: QueueServer, decision: Decision, now: datetime) -> WorkloadPlan:
        """Raises `NotReady` while something that the pods need is missing."""

    @abstractmethod
    def stop(self) -> list[Patch]:
        """What takes the pods to zero, with no need of a spec that is valid."""
