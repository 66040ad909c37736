"""What the plan of a Worker asks of whatever runs its pods."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from datetime import datetime
from typing import ClassVar

from oxherd_api.errors import NotReady
from oxherd_api.queue_server import QueueServer
from oxherd_api.scaling import Scaling
from oxherd_api.worker import ScaleTargetRef, Worker
from oxherd_api.worker_pods import WatchedPod
from oxherd_operator.controller.plan import Changes, Patch
from oxherd_operator.scaling.budget import Budget
from oxherd_operator.scaling.decision import decide_replicas
from oxherd_operator.scaling.guard import Decision
from oxherd_operator.scaling.pods import Pods


@dataclass(frozen=True)
class ScaleStatus:
    """The fields of a Worker's status that its scale subresource reads."""

    replicas: int
    ready_replicas: int
    selector: str


@dataclass(frozen=True)
class Circumstances:
    """What a decision goes by, beside the Worker."""

    server: QueueServer
    occupancy: Pods
    why_counts_are_unknown: str | None
    budget: Budget | None
    is_verifying: bool = False

    def decide(self, worker: Worker, now: datetime) -> Decision:
        """For pods that outlast their jobs."""
        facts = (self.why_counts_are_unknown, self.occupancy, self.budget)
        return decide_replicas(worker.spec, worker.status, now, *facts, verifying=self.is_verifying)


@dataclass(frozen=True)
class WorkloadPlan(Changes):
    scaling: Scaling
    not_ready: NotReady | None
    """None once exactly the wanted pods are there and ready."""
    changes_pods: bool
    """Whether the pods are being replaced, and not just added or removed."""
    revision: str
    """It changes with whatever makes the pods different."""
    has_started: bool
    """Whether a pod of that revision is ready."""
    is_waking: bool = False
    """Whether it gives a first pod to a Deployment that has none."""
    watched: list[WatchedPod] = field(default_factory=list)


class Workload(ABC):
    """What runs a Worker's pods, as observed at one moment. Its methods do no I/O."""

    keeps_pods: ClassVar[bool] = True
    """Whether its pods outlast their jobs. If not, that they come and go is no news."""

    @abstractmethod
    def exists(self) -> bool: ...

    @abstractmethod
    def pods(self, worker: Worker) -> ScaleStatus: ...

    def occupancy(self, worker: Worker, now: datetime) -> Pods:
        """The pods that a scale-down could remove."""
        return Pods()

    def target(self) -> ScaleTargetRef | None:
        """The user's workload that this Worker has to itself."""
        return None

    def upkeep(self, worker: Worker, now: datetime) -> Changes:
        """What is done for the pods that exist, whatever is wrong with the spec or the QueueServer."""
        return Changes()

    def replicas_to_adopt(self) -> int | None:
        """What a Worker with no decision yet starts from. Raises `NotReady` if it may not scale this."""
        return None

    @abstractmethod
    def plan(self, worker: Worker, given: Circumstances, now: datetime) -> WorkloadPlan:
        """Raises `NotReady` while something that the pods need is missing, or the backend cannot run them."""

    def stop(self) -> list[Patch]:
        """What `suspend` does to the pods, with no need of a spec that is valid."""
        return []
