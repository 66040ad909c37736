"""The Deployment that Oxherd creates for a Worker."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Self

from oxherd_operator.api.queue_server import QueueServer
from oxherd_operator.api.worker import Crash, Worker
from oxherd_operator.controller.caches import Caches
from oxherd_operator.controller.handler_code import HandlerCode
from oxherd_operator.controller.plan import Patch
from oxherd_operator.controller.rollout import Rollout, is_ready, rollout_problem
from oxherd_operator.controller.spare_pods import with_spares
from oxherd_operator.controller.worker_readiness import require_code
from oxherd_operator.controller.workloads.base import ScaleStatus, Workload, WorkloadPlan, occupancy_of
from oxherd_operator.controller.workloads.busy_marks import busy_marks
from oxherd_operator.controller.workloads.crashes import crash_marks, recent_crashes
from oxherd_operator.controller.workloads.deletion_cost import deletion_costs
from oxherd_operator.kube.kinds import DEPLOYMENT, DISRUPTION_BUDGET, Key
from oxherd_operator.manifests import protection, worker_pods
from oxherd_operator.manifests.metadata import revision, selector, selector_text
from oxherd_operator.manifests.pods import Images, disruption_budget
from oxherd_operator.scaling.busy import Pods


@dataclass(frozen=True)
class OwnDeployment(Workload):
    images: Images
    rollout: Rollout = field(default_factory=Rollout)
    code_digest: str | None = None
    """The digest of the handler's ConfigMap. None if the Worker names none, or if it does not exist."""
    cordoned: frozenset[str] | None = None

    @classmethod
    async def observe(cls, worker: Worker, caches: Caches, code: HandlerCode, images: Images) -> Self:
        code_digest = await code.digest_of(worker)
        rollout = caches.rollout(worker, DEPLOYMENT, worker_pods.name(worker))
        return cls(images, rollout, code_digest, caches.cordoned)

    def exists(self) -> bool:
        return self.rollout.live is not None

    def pods(self, worker: Worker) -> ScaleStatus:
        labels = selector_text(selector(worker, worker_pods.COMPONENT))
        return ScaleStatus(self.rollout.count("replicas"), self.rollout.count("readyReplicas"), labels)

    def occupancy(self, worker: Worker, now: datetime) -> Pods:
        return occupancy_of(self.rollout.pods, worker.spec.drain_timeout, now)

    def crashes(self, worker: Worker, now: datetime) -> tuple[list[Crash], list[Patch]]:
        pods = self.rollout.pods if "handler" in worker.raw_spec else []
        crashes = recent_crashes(worker.status.recent_crashes or [], pods, now)
        return crashes, crash_marks(crashes, pods)

    def plan(self, worker: Worker, server: QueueServer, replicas: int, now: datetime) -> WorkloadPlan:
        require_code(worker, self.code_digest)
        deployment = worker_pods.deployment(worker, server, self.images, replicas, self.code_digest)
        live, spared = self.rollout.live, with_spares(deployment, self.rollout, now)
        budgets, marks = [], []
        if worker.spec.protect_busy_pods:  # Kubernetes cannot evict a pod that two budgets cover
            budgets = [protection.disruption_budget(worker, worker_pods.COMPONENT)]
            marks = busy_marks(worker, self.rollout.pods, self.cordoned)
        elif replicas > 1:
            budgets = [disruption_budget(worker, worker_pods.name(worker), worker_pods.COMPONENT)]
        before = live["spec"]["replicas"] if live else 0
        return WorkloadPlan(
            not_ready=rollout_problem(spared.deployment, self.rollout),
            changes_pods=live is None or revision(live) != revision(deployment),
            revision=str(revision(deployment["spec"]["template"])),
            has_started=any(map(is_ready, self.rollout.pods_of(deployment))),
            children=[spared.deployment, *budgets],
            unwanted=[DISRUPTION_BUDGET],
            patches=marks
            + deletion_costs(worker, self.rollout.pods, before, spared.deployment["spec"]["replicas"], now),
            scaled=spared.event,
            recheck_at=spared.recheck_at,
        )

    def stop(self) -> list[Patch]:
        live = self.rollout.live
        return (
            [Patch(DEPLOYMENT, Key.of(live), {"spec": {"replicas": 0}})]
            if live and live["spec"]["replicas"]
            else []
        )
