"""Reconciling a Worker."""

from datetime import datetime

from oxherd_api.kinds import DEPLOYMENT, Json, Key
from oxherd_api.resource import TARGET_FINALIZER, QueueStatus
from oxherd_api.worker import Worker, scale_target
from oxherd_backends.helpers.tasks import until_first_ends
from oxherd_operator.controller.caches import Item
from oxherd_operator.controller.plan import FINALIZER_TIMEOUT, Changes, Plan, plan_deletion
from oxherd_operator.controller.reconciler import Context, Reconciler
from oxherd_operator.controller.worker.budgets import Budgets
from oxherd_operator.controller.worker.cordons import Cordons
from oxherd_operator.controller.worker.handler_code import HandlerCode
from oxherd_operator.controller.worker.plan import WorkerFacts, plan_worker
from oxherd_operator.controller.worker.targets.tracker import Targets
from oxherd_operator.controller.worker.workloads.base import Workload
from oxherd_operator.controller.worker.workloads.deployment import OwnDeployment
from oxherd_operator.controller.worker.workloads.job_pods import deleting
from oxherd_operator.controller.worker.workloads.job_pods.observing import RunObserver
from oxherd_operator.controller.worker.workloads.job_pods.workload import JobPods
from oxherd_operator.kube.client import ApiError
from oxherd_operator.kube.events import Event, post
from oxherd_operator.kube.work_queue import NextPass, Urgency
from oxherd_operator.manifests import worker_pods


class WorkerReconciler(Reconciler[Worker]):
    model = Worker
    finalizer = deleting.JOB_PODS_FINALIZER

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        client, caches = context.client, context.caches
        self._budgets = Budgets(caches)
        self._code = HandlerCode(client, caches)
        self._cordons = Cordons(client, caches)
        self._targets = Targets(client, caches)
        self._runs = RunObserver(client, caches)
        self._children.on_refusal = self._runs.note_refusal
        self._cache.listeners.append(self._hurry_first_pod)

    async def follow_surroundings(self, namespaces: list[str | None]) -> None:
        """Watch what is not Oxherd's. None stands for the whole cluster, and only then may it see nodes."""
        nodes = [self._cordons.watch()] if None in namespaces else []
        await until_first_ends(self._targets.survey_regularly(), *map(self._code.watch, namespaces), *nodes)

    async def reconcile(self, key: Key) -> NextPass:
        async with self._budgets.turn_of(self._cache.get(key)):
            return await super().reconcile(key)

    async def prepare(self, worker: Worker, now: datetime) -> None:
        await self._follow_change_of_target(worker, now)
        if deleting.needs_finalizer(worker):
            await self.add_finalizer(worker, self.finalizer)

    async def plan(self, worker: Worker, events: list[Event], now: datetime) -> Plan:
        if worker.deleting:
            return await self._plan_deletion(worker, now)
        plan = plan_worker(worker, await self._observe(worker, now), now)
        if await self._targets.has_found_rival(worker, plan):
            plan = plan_worker(worker, await self._observe(worker, now), now)
        return plan.plus(Changes(recheck_at=self._runs.next_look(worker.key, now)))

    async def apply(self, worker: Worker, plan: Plan, events: list[Event]) -> None:
        await super().apply(worker, plan, events)
        await self._targets.after_pass(worker, plan)

    async def _observe(self, worker: Worker, now: datetime) -> WorkerFacts:
        runs, code_digest = await self._runs.runs_of(worker), await self._code.digest_of(worker)
        server = self._caches.server_of(worker)
        job_pods = JobPods.of(worker, server, runs, self._images, code_digest, now)
        workload: Workload = job_pods
        if target := scale_target(worker.raw_spec):
            workload = await self._targets.observe(worker, target)
        elif "podPerJob" not in worker.raw_spec:
            rollout = self._caches.rollout(worker, DEPLOYMENT, worker_pods.name(worker))
            workload = OwnDeployment(self._images, rollout, code_digest, self._cordons.nodes)
        return WorkerFacts(
            server,
            workload,
            sidecar_runs=self._silence.scheduler_runs(server),
            sidecar_is_silent=self._silence.is_silent(server),
            budget=self._budgets.of(worker, server),
            former=job_pods if runs and workload is not job_pods else None,
        )

    async def _plan_deletion(self, worker: Worker, now: datetime) -> Plan:
        if self.finalizer not in worker.metadata.finalizers:
            return plan_deletion(worker, None, now)
        runs = await self._runs.runs_of(worker)
        return deleting.plan_worker_deletion(worker, runs, self._caches.server_of(worker) is not None, now)

    async def _follow_change_of_target(self, worker: Worker, now: datetime) -> None:
        """Release a target that the Worker no longer scales. The finalizer stands while it has one."""
        named, held = scale_target(worker.raw_spec), worker.status.scale_target
        if wanted := None if worker.deleting else named:
            await self.add_finalizer(worker, TARGET_FINALIZER)
        if TARGET_FINALIZER not in worker.metadata.finalizers:
            return
        for target in filter(None, {named, held} - {wanted}):
            try:
                await self._targets.release(worker, target)
            except ApiError as error:
                deleted_at = worker.metadata.deletion_timestamp
                if not (deleted_at and now > deleted_at + FINALIZER_TIMEOUT):
                    raise
                message = f"{target} may be left with no pod: {error}"
                await post(self._client, worker, Event("TargetNotReleased", message, warning=True))
        if not wanted:
            await self.remove_finalizer(worker, TARGET_FINALIZER)

    def _hurry_first_pod(self, old: Json | None, new: Json | None) -> None:
        if new and _sleeps_with_jobs(new) and not (old and _sleeps_with_jobs(old)):
            self._queue.add(Item(Worker.KIND, Key.of(new)), urgency=Urgency.HIGH)


def _sleeps_with_jobs(worker: Json) -> bool:
    status = worker["status"]
    is_at_zero = status.get("scaling", {}).get("replicas") == 0
    return is_at_zero and QueueStatus.model_validate(status.get("queue", {})).startable > 0
