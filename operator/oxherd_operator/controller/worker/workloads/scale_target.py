"""A user's workload that a Worker scales. Only its replicas and its pods' deletion cost are written."""

from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta

from oxherd_api.errors import NotReady
from oxherd_api.kinds import DEPLOYMENT, DISRUPTION_BUDGET, STATEFUL_SET, Json, Key, Kind
from oxherd_api.pod_status import is_alive, is_ready
from oxherd_api.worker import ScaleTargetRef, Worker
from oxherd_operator.controller.plan import Patch
from oxherd_operator.controller.rollout import why_pods_lack
from oxherd_operator.controller.worker.workloads.base import (
    Circumstances,
    ScaleStatus,
    Workload,
    WorkloadPlan,
)
from oxherd_operator.controller.worker.workloads.leaving import deletion_costs
from oxherd_operator.controller.worker.workloads.occupancy import occupancy_of, stopping_pods
from oxherd_operator.scaling.pods import Pod, Pods

SCALE = "scale"


@dataclass(frozen=True)
class TargetState:
    kind: Kind
    live: Json
    """The object, as `targets.watch` trims it."""
    scale: Json
    pods: list[Json] = field(default_factory=list)

    @property
    def replicas(self) -> int:
        return int(self.scale.get("spec", {}).get("replicas", 0))

    @property
    def selector(self) -> str:
        return str(self.scale.get("status", {}).get("selector", ""))

    def count(self, name: str, default: int) -> int:
        """A custom kind need not have the counts that a Deployment has."""
        found = self.live["status"].get(name)
        return found if isinstance(found, int) else default

    def resize(self, replicas: int) -> list[Patch]:
        patch = Patch(self.kind, Key.of(self.live), {"spec": {"replicas": replicas}}, (SCALE,))
        return [] if replicas == self.replicas else [patch]


@dataclass(frozen=True)
class ScaleTarget(Workload):
    reference: ScaleTargetRef
    state: TargetState | None = None
    problem: NotReady | None = None
    """Why the Worker may not scale it. It is set whenever there is no `state`."""

    def exists(self) -> bool:
        return True  # its pods do not wait for Oxherd

    def target(self) -> ScaleTargetRef | None:
        return None if self.problem else self.reference

    def replicas_to_adopt(self) -> int | None:
        return self._usable().replicas

    def _usable(self) -> TargetState:
        if self.problem:
            raise self.problem
        assert self.state
        return self.state

    def pods(self, worker: Worker) -> ScaleStatus:
        if (state := self.state) is None:
            return ScaleStatus(0, 0, "")
        replicas = int(state.scale.get("status", {}).get("replicas", 0))
        if not state.selector:  # its pods cannot be found
            return ScaleStatus(replicas, state.count("readyReplicas", replicas), "")
        ready = sum(is_alive(pod) and is_ready(pod) for pod in state.pods)
        return ScaleStatus(replicas, ready, state.selector)

    def occupancy(self, worker: Worker, now: datetime) -> Pods:
        state = self._usable()
        grace = min((pod["spec"]["terminationGracePeriodSeconds"] or 0 for pod in state.pods), default=0)
        pods = occupancy_of(state.live, state.replicas, state.pods, timedelta(seconds=grace), now)
        if not state.selector:  # its pods cannot be found, so one entry stands for them all
            return replace(pods, alive=[Pod(str(self.reference), runs_since=now)], is_order_known=False)
        if state.kind.name != STATEFUL_SET.name:
            return pods
        numbered = [(pod, pod.name.rpartition("-")[2]) for pod in pods.alive]
        first = state.live["firstOrdinal"]
        alive = [replace(pod, ordinal=int(number) - first) for pod, number in numbered if number.isdecimal()]
        return replace(pods, alive=alive, is_order_known=True)

    def plan(self, worker: Worker, given: Circumstances, now: datetime) -> WorkloadPlan:
        decision = given.decide(worker, now)
        state, pods, replicas = self._usable(), self.pods(worker), decision.scaling.replicas
        is_settled = state.replicas == pods.replicas == pods.ready_replicas == replicas
        return WorkloadPlan(
            scaling=decision.scaling,
            recheck_at=decision.recheck_at,
            not_ready=None if is_settled else why_pods_lack(str(self.reference), state.live, state.pods),
            changes_pods=False,  # a rollout is reported by whatever deploys the target
            revision=state.live["revision"],
            has_started=pods.ready_replicas > self._pods_of_earlier_revisions(state, pods),
            unwanted=[DEPLOYMENT, DISRUPTION_BUDGET],  # left from before it had a target
            patches=deletion_costs(worker, state.pods, decision, now) + state.resize(replicas),
            watched=stopping_pods(state.pods, given.server, now),
        )

    @staticmethod
    def _pods_of_earlier_revisions(state: TargetState, pods: ScaleStatus) -> int:
        if state.kind not in (DEPLOYMENT, STATEFUL_SET):
            return 0
        if state.count("observedGeneration", 0) < state.live["metadata"]["generation"]:
            return pods.ready_replicas
        return max(0, max(pods.replicas, pods.ready_replicas) - state.count("updatedReplicas", 0))

    def stop(self) -> list[Patch]:
        return [] if self.problem else self._usable().resize(0)
