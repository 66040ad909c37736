"""The Deployment that Oxherd creates for a Worker."""

from dataclasses import dataclass, field, replace
from datetime import datetime

from oxherd_api.kinds import DEPLOYMENT, DISRUPTION_BUDGET, Key
from oxherd_api.names import selector_text
from oxherd_api.pod_status import is_alive, is_ready
from oxherd_api.queue_server import QueueServer
from oxherd_api.worker import Worker
from oxherd_api.worker_pods import WatchedPod
from oxherd_backends.registry import DRIVERS
from oxherd_operator.controller.plan import Changes, Patch, earliest
from oxherd_operator.controller.rollout import Rollout, is_asleep, rollout_problem
from oxherd_operator.controller.spare_pods import SPARE_PODS, with_spares
from oxherd_operator.controller.worker.readiness import require_code
from oxherd_operator.controller.worker.workloads.base import (
    Circumstances,
    ScaleStatus,
    Workload,
    WorkloadPlan,
)
from oxherd_operator.controller.worker.workloads.busy_marks import busy_marks, protected_pods
from oxherd_operator.controller.worker.workloads.crashes import crash_marks, recent_crashes
from oxherd_operator.controller.worker.workloads.leaving import deletion_costs, retiring_marks
from oxherd_operator.controller.worker.workloads.occupancy import occupancy_of, stopping_pods
from oxherd_operator.manifests import protection, worker_pods
from oxherd_operator.manifests.metadata import revision, selector
from oxherd_operator.manifests.pods import Images, disruption_budget
from oxherd_operator.scaling.guard import Decision
from oxherd_operator.scaling.pods import Pods


@dataclass(frozen=True)
class OwnDeployment(Workload):
    images: Images
    rollout: Rollout = field(default_factory=Rollout)
    code_digest: str | None = None
    """The digest of the handler's ConfigMap. None if the Worker names none, or if it does not exist."""
    cordoned: frozenset[str] | None = None

    def exists(self) -> bool:
        return self.rollout.live is not None

    def pods(self, worker: Worker) -> ScaleStatus:
        labels = selector_text(selector(worker, worker_pods.COMPONENT))
        return ScaleStatus(self.rollout.count("replicas"), self.rollout.count("readyReplicas"), labels)

    def occupancy(self, worker: Worker, now: datetime) -> Pods:
        live, replicas = self.rollout.live, 0
        if live:
            spares = live["metadata"].get("annotations", {}).get(SPARE_PODS, "")
            replicas = max(0, live["spec"]["replicas"] - (int(spares) if spares.isdecimal() else 0))
        pods = occupancy_of(live, replicas, self.rollout.pods, worker.spec.drain_timeout, now)
        return replace(pods, can_retire=worker.spec.handler is not None)

    def upkeep(self, worker: Worker, now: datetime) -> Changes:
        pods = self.rollout.pods if "handler" in worker.raw_spec else []
        crashes = recent_crashes(worker.status.recent_crashes or [], pods, now)
        return Changes(status={"recent_crashes": crashes or None}, patches=crash_marks(crashes, pods))

    def plan(self, worker: Worker, given: Circumstances, now: datetime) -> WorkloadPlan:
        require_code(worker, self.code_digest)
        server, decision = given.server, given.decide(worker, now)
        replicas, pods = decision.scaling.replicas, self.rollout.pods
        deployment = worker_pods.deployment(worker, server, self.images, replicas, self.code_digest)
        live, spared = self.rollout.live, with_spares(deployment, self.rollout, now)
        budgets, marks = [], []
        if worker.spec.protect_busy_pods:  # Kubernetes cannot evict a pod that two budgets cover
            budgets = [
                protection.disruption_budget(worker, worker_pods.COMPONENT, len(protected_pods(worker, pods)))
            ]
            marks = busy_marks(worker, pods, self.cordoned)
        elif replicas > 1:
            budgets = [disruption_budget(worker, worker_pods.name(worker), worker_pods.COMPONENT)]
        return WorkloadPlan(
            scaling=decision.scaling,
            not_ready=rollout_problem(spared.children[0], self.rollout),
            changes_pods=live is None or revision(live) != revision(deployment),
            revision=str(revision(deployment["spec"]["template"])),
            has_started=any(map(is_ready, self.rollout.pods_of(deployment))),
            is_waking=replicas > 0 and is_asleep(live or {}),
            children=[*spared.children, *budgets],
            unwanted=[DISRUPTION_BUDGET],
            patches=marks + retiring_marks(pods, decision, now) + deletion_costs(worker, pods, decision, now),
            watched=self._watched(worker, server, decision, now),
            scaled=spared.scaled,
            recheck_at=earliest(decision.recheck_at, spared.recheck_at),
        )

    def _watched(
        self, worker: Worker, server: QueueServer, decision: Decision, now: datetime
    ) -> list[WatchedPod]:
        """Where the backend names the busy pods, only those that are retiring need to be asked."""
        if not worker.spec.handler:
            return stopping_pods(self.rollout.pods, server, now)
        are_named, watched = DRIVERS[server.spec.backend].capabilities.names_busy_workers, []
        port = worker_pods.free_port(worker.spec.template)
        for pod in filter(is_alive, self.rollout.pods):
            name, host = pod["metadata"]["name"], pod["status"].get("podIP")
            if host and (name in decision.retiring or not are_named):
                address = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
                watched.append(
                    WatchedPod(name=name, address=address, retiring=name in decision.retiring or None)
                )
        return watched

    def stop(self) -> list[Patch]:
        live = self.rollout.live
        if not (live and live["spec"]["replicas"]):
            return []
        return [Patch(DEPLOYMENT, Key.of(live), {"spec": {"replicas": 0}})]
