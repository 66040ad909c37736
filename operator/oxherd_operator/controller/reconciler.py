"""One reconcile of one resource: observe, plan, apply, and write the status at a single exit."""

from collections.abc import Callable
from dataclasses import replace
from datetime import UTC, datetime, timedelta

from oxherd_api.conditions import OPERATOR, READY
from oxherd_api.errors import NotReady, TransientError
from oxherd_api.job_scheduler import JobScheduler
from oxherd_api.kinds import DEPLOYMENT, LEASE, SERVICE_ACCOUNT, Key, Kind
from oxherd_api.queue_server import QueueServer
from oxherd_api.resource import FINALIZER, TARGET_FINALIZER, AnyResource
from oxherd_api.worker import Worker, scale_target
from oxherd_operator.controller.bursts import Bursts
from oxherd_operator.controller.caches import Caches, Item
from oxherd_operator.controller.children import Children
from oxherd_operator.controller.job_scheduler.plan import plan_schedule
from oxherd_operator.controller.plan import (
    FINALIZER_TIMEOUT,
    PROGRESSING,
    Plan,
    caveat_events,
    earliest,
    plan_deletion,
    plan_no_change,
    status_from_plan,
    transition_event,
)
from oxherd_operator.controller.queue_server.managed_secret import ManagedSecrets
from oxherd_operator.controller.queue_server.plan import ServerFacts, plan_server, plan_server_deletion
from oxherd_operator.controller.queue_server.redis_plan import RedisFacts
from oxherd_operator.controller.queue_server.silence import Silence
from oxherd_operator.controller.rollout import is_asleep
from oxherd_operator.controller.worker.budgets import Budgets
from oxherd_operator.controller.worker.handler_code import HandlerCode
from oxherd_operator.controller.worker.plan import WorkerFacts, plan_worker
from oxherd_operator.controller.worker.targets.tracker import Targets
from oxherd_operator.controller.worker.workloads.base import Workload
from oxherd_operator.controller.worker.workloads.deployment import OwnDeployment
from oxherd_operator.controller.worker.workloads.job_pods.deleting import (
    JOB_PODS_FINALIZER,
    needs_finalizer,
    plan_worker_deletion,
)
from oxherd_operator.controller.worker.workloads.job_pods.observing import Observer
from oxherd_operator.controller.worker.workloads.job_pods.workload import JobPods
from oxherd_operator.kube.client import ApiError, Client
from oxherd_operator.kube.events import Event, post
from oxherd_operator.kube.lease import holder_of
from oxherd_operator.kube.work_queue import Retry
from oxherd_operator.manifests import managed_redis, scheduler_pod, worker_pods
from oxherd_operator.manifests.pods import Images
from oxherd_operator.status import StatusWriter

_MODELS: dict[Kind, type[AnyResource]] = {model.KIND: model for model in (QueueServer, Worker, JobScheduler)}
_SOON = 5.0
_MOST_UNPOSTED = 100
_LONGEST_WAIT_IN_A_BURST = timedelta(seconds=30)


def _resizes_target(plan: Plan) -> bool:
    return any(patch.subresource for patch in plan.patches)


def _finalizer_of(resource: AnyResource) -> str:
    """The one that a plan releases."""
    return JOB_PODS_FINALIZER if isinstance(resource, Worker) else FINALIZER


class Reconciler:
    def __init__(
        self,
        client: Client,
        caches: Caches,
        code: HandlerCode,
        silence: Silence,
        images: Images,
        is_busy: Callable[[], bool],
    ) -> None:
        self._is_busy = is_busy
        self._bursts = Bursts()
        self._client = client
        self._caches = caches
        self._code = code
        self._silence = silence
        self._images = images
        self._runs = Observer(client, caches)
        self._children = Children(client, caches, self._runs.note_refusal)
        self._secrets = ManagedSecrets(client, caches)
        self._status = StatusWriter(client, OPERATOR)
        self._budgets = Budgets(caches)
        self._unposted: dict[Item, list[Event]] = {}
        self.targets = Targets(client, caches)

    async def reconcile(self, item: Item) -> float | None:
        if item.kind == Worker.KIND and (body := self._caches.by_kind[item.kind].get(item.key)):
            async with self._budgets.turn_of(body):
                return await self._reconcile(item)
        return await self._reconcile(item)

    async def _reconcile(self, item: Item) -> float | None:
        """An Event waits for the status that it goes with, also through passes that fail."""
        resource, events = self._caches.resource(_MODELS[item.kind], item.key), self._unposted.pop(item, [])
        if resource is None:
            return None
        try:
            return await self._pass(resource, events)
        except ApiError:
            if events:
                self._unposted[item] = list(dict.fromkeys(events))[-_MOST_UNPOSTED:]
            raise

    async def _pass(self, resource: AnyResource, events: list[Event]) -> float | None:
        now = datetime.now(UTC)
        plan, failure = None, None
        may_only_wake = self._is_busy() and self._sleeps_outside_a_budget(resource)
        if isinstance(resource, Worker):
            await self._follow_change_of_target(resource, now)
        await self._add_finalizer(resource)
        try:
            plan = await self._plan(resource, events, now)
            await self._children.apply_plan(resource, plan, events)
            if isinstance(resource, Worker) and (target := scale_target(resource.raw_spec)):
                await self.targets.after_pass(resource, target, _resizes_target(plan))
        except NotReady as error:
            failure = error
        except ApiError as error:
            if error.is_transient:
                raise
            failure = TransientError("ApiError", str(error))
        if failure:
            plan = replace(plan, readiness=failure) if plan else plan_no_change(resource, failure)
        assert plan
        if may_only_wake and plan.scaled and not failure and not self._sleeps_outside_a_budget(resource):
            return 0  # others wait for their first pod too. The next pass decides the same, and records it
        # Skip the first Progressing write and its Events while there is much to do. A resource with no
        # status already reads as in progress.
        is_first_progressing = not resource.status.condition(READY) and plan.readiness.reason == PROGRESSING
        may_wait = is_first_progressing and not isinstance(resource, QueueServer)
        is_new = now - resource.metadata.creation_timestamp < _LONGEST_WAIT_IN_A_BURST
        if may_wait and ((is_new and self._bursts.is_one_of_many(resource.metadata.uid)) or self._is_busy()):
            return _SOON
        await self._write_result(resource, plan, events, now)
        if failure and resource.deleting:
            return _SOON  # a backoff would overshoot the finalizer's deadline
        if failure:
            # The cause may be someone else's object, which is not watched, so no event would follow its
            # removal.
            raise Retry
        return (plan.recheck_at - now).total_seconds() if plan.recheck_at else None

    def _sleeps_outside_a_budget(self, resource: AnyResource) -> bool:
        """A budget learns from the status what a Worker has taken, so that cannot wait."""
        if not isinstance(resource, Worker) or self._budgets.of(resource, self._caches.server_of(resource)):
            return False
        return is_asleep(self._caches.rollout(resource, DEPLOYMENT, worker_pods.name(resource)).live or {})

    async def _plan(self, resource: AnyResource, events: list[Event], now: datetime) -> Plan:
        caches = self._caches
        match resource:
            case JobScheduler():
                server = caches.server_of(resource)
                return plan_schedule(resource, server, now, self._scheduler_pod_runs(server))
            case QueueServer() if resource.deleting:
                plan = plan_server_deletion(resource, caches.schedulers_of(resource), now)
                if plan.release or resource.metadata.finalizers != [FINALIZER]:
                    return plan
                # Foreground deletion, which Argo CD uses, removes the pods that do the clean-up, so they
                # are applied again.
                return replace(plan, children=(await self._plan_server(resource, events, now)).children)
            case QueueServer():
                return await self._plan_server(resource, events, now)
            case Worker() if not resource.deleting:
                return await self._plan_worker(resource, now)
            case Worker() if JOB_PODS_FINALIZER in resource.metadata.finalizers:
                runs = await self._runs.runs_of(resource)
                return plan_worker_deletion(resource, runs, caches.server_of(resource) is not None, now)
        return plan_deletion(resource, None, now)

    async def _plan_worker(self, worker: Worker, now: datetime) -> Plan:
        plan = plan_worker(worker, await self._worker_facts(worker, now), now)
        target = scale_target(worker.raw_spec)
        if target and _resizes_target(plan) and not await self.targets.is_free_to_resize(worker, target):
            return plan_worker(worker, await self._worker_facts(worker, now), now)
        return plan

    async def _follow_change_of_target(self, worker: Worker, now: datetime) -> None:
        """Release a target that the Worker no longer scales. The finalizer stands while it has one."""
        named, held = scale_target(worker.raw_spec), worker.status.scale_target
        wanted = None if worker.deleting else named
        finalizers = worker.metadata.finalizers
        if wanted and TARGET_FINALIZER not in finalizers:
            await self._set_finalizers(worker, [*finalizers, TARGET_FINALIZER])
        if TARGET_FINALIZER not in finalizers:
            return
        for target in filter(None, {named, held} - {wanted}):
            try:
                await self.targets.release(worker, target)
            except ApiError as error:
                deleted_at = worker.metadata.deletion_timestamp
                if not (deleted_at and now > deleted_at + FINALIZER_TIMEOUT):
                    raise
                event = Event("TargetNotReleased", f"{target} may be left with no pod: {error}", warning=True)
                await post(self._client, worker.reference | {"namespace": worker.key.namespace}, event, now)
        if not wanted:
            await self._set_finalizers(worker, [each for each in finalizers if each != TARGET_FINALIZER])

    async def _plan_server(self, server: QueueServer, events: list[Event], now: datetime) -> Plan:
        # The Secret comes before the plan, which needs its UID.
        secret = None if server.spec.connection else await self._secrets.ensure(server, now)
        if secret and secret.is_new:
            events.append(Event("Created", f"Created Secret {managed_redis.secret_name(server)}"))
        key = Key(server.key.namespace, scheduler_pod.name(server))
        account = self._caches.by_kind[SERVICE_ACCOUNT].get(key)
        facts = ServerFacts(
            scheduler=self._caches.rollout(server, DEPLOYMENT, scheduler_pod.name(server)),
            redis=await RedisFacts.observe(server, secret.uid, self._caches, self._client)
            if secret
            else None,
            account_uid=account["metadata"]["uid"] if account else None,
            is_silent=self._silence.is_silent(server),
            leader=holder_of(self._caches.by_kind[LEASE].get(key)),
        )
        plan = plan_server(server, facts, self._images, now)
        return replace(plan, recheck_at=earliest(plan.recheck_at, secret.recheck_at if secret else None))

    async def _worker_facts(self, worker: Worker, now: datetime) -> WorkerFacts:
        runs, code_digest = await self._runs.runs_of(worker), await self._code.digest_of(worker)
        server, next_look = self._caches.server_of(worker), self._runs.seconds_to_next_look(worker.key)
        job_pods = JobPods.of(worker, server, runs, self._images, code_digest, now, next_look)
        workload: Workload = job_pods
        if target := scale_target(worker.raw_spec):
            workload = await self.targets.observe(worker, target)
        elif "podPerJob" not in worker.raw_spec:
            workload = OwnDeployment.observe(worker, self._caches, code_digest, self._images)
        return WorkerFacts(
            server,
            workload,
            sidecar_runs=self._scheduler_pod_runs(server),
            sidecar_is_silent=server is not None and self._silence.is_silent(server),
            budget=self._budgets.of(worker, server),
            former=job_pods if runs and workload is not job_pods else None,
        )

    def _scheduler_pod_runs(self, server: QueueServer | None) -> bool:
        if server is None or self._silence.is_silent(server):
            return False
        return self._caches.rollout(server, DEPLOYMENT, scheduler_pod.name(server)).count("readyReplicas") > 0

    async def _write_result(
        self, resource: AnyResource, plan: Plan, events: list[Event], now: datetime
    ) -> None:
        news = [transition_event(resource, plan.readiness), *caveat_events(resource, plan), plan.warning]
        events += filter(None, news)
        if not plan.release:
            status = status_from_plan(resource, plan, now)
            await self._status.write(resource, status, self._caches.by_kind[resource.KIND])
        elif (finalizer := _finalizer_of(resource)) in resource.metadata.finalizers:
            others = [each for each in resource.metadata.finalizers if each != finalizer]
            await self._set_finalizers(resource, others)
        subject = resource.reference | {"namespace": resource.key.namespace}
        for event in dict.fromkeys(events):
            await post(self._client, subject, event, datetime.now(UTC))

    async def _add_finalizer(self, resource: AnyResource) -> None:
        finalizer, present = _finalizer_of(resource), resource.metadata.finalizers
        is_needed = not isinstance(resource, Worker) or needs_finalizer(resource)
        if is_needed and not (resource.deleting or finalizer in present):
            await self._set_finalizers(resource, [*present, finalizer])

    async def _set_finalizers(self, resource: AnyResource, finalizers: list[str]) -> None:
        # The version makes the write fail if the list, or the status that allowed its release, has changed.
        metadata = {"finalizers": finalizers, "resourceVersion": resource.metadata.resource_version}
        written = await self._client.merge(resource.KIND, resource.key, {"metadata": metadata})
        if resource.deleting and not finalizers:
            self._caches.by_kind[resource.KIND].remove(written)
        else:
            self._caches.by_kind[resource.KIND].refresh(written)
