"""One pass over one resource: observe, plan, apply, and a single exit that settles the status."""

from collections.abc import Callable
from dataclasses import replace
from datetime import UTC, datetime

from oxherd_operator.api.conditions import OPERATOR, READY
from oxherd_operator.api.job_scheduler import JobScheduler
from oxherd_operator.api.queue_server import QueueServer
from oxherd_operator.api.resource import FINALIZER, AnyResource
from oxherd_operator.api.worker import Worker, config_map_name
from oxherd_operator.controller.caches import Caches, Item
from oxherd_operator.controller.children import carry_out
from oxherd_operator.controller.handler_code import HandlerCode
from oxherd_operator.controller.managed_secret import ManagedSecrets
from oxherd_operator.controller.plan import PROGRESSING, Plan, news, plan_deletion, settled_status, standstill
from oxherd_operator.controller.schedule_plan import plan_schedule
from oxherd_operator.controller.server_plan import ServerFacts, plan_server, plan_server_deletion
from oxherd_operator.controller.worker_plan import WorkerFacts, plan_worker
from oxherd_operator.errors import NotReady, PassingError
from oxherd_operator.kube.client import ApiError, Client
from oxherd_operator.kube.events import Event, post
from oxherd_operator.kube.kinds import DEPLOYMENT, SERVICE_ACCOUNT, STATEFUL_SET, Key, Kind
from oxherd_operator.kube.work_queue import Retry
from oxherd_operator.manifests import managed_redis, scheduler_pod, worker_pods
from oxherd_operator.manifests.pods import Images
from oxherd_operator.status import StatusWriter

_MODELS: dict[Kind, type[AnyResource]] = {model.KIND: model for model in (QueueServer, Worker, JobScheduler)}
_SOON = 5.0


class Reconciler:
    def __init__(
        self, client: Client, caches: Caches, code: HandlerCode, images: Images, is_busy: Callable[[], bool]
    ) -> None:
        self._is_busy = is_busy
        self._client = client
        self._caches = caches
        self._code = code
        self._images = images
        self._secrets = ManagedSecrets(client, caches)
        self._status = StatusWriter(client, OPERATOR)

    async def reconcile(self, item: Item) -> float | None:
        resource = self._caches.resource(_MODELS[item.kind], item.key)
        if resource is None:
            return None
        now = datetime.now(UTC)
        events: list[Event] = []
        plan, failure = None, None
        if not (
            isinstance(resource, Worker) or resource.deleting or FINALIZER in resource.metadata.finalizers
        ):
            await self._set_finalizers(resource, [*resource.metadata.finalizers, FINALIZER])
        try:
            plan = await self._plan(resource, events, now)
            await carry_out(self._client, self._caches, resource, plan, events)
        except NotReady as error:
            failure = error
        except ApiError as error:
            if error.is_passing:
                raise
            failure = PassingError("ApiError", str(error))
        if failure:
            plan = replace(plan, verdict=failure) if plan else standstill(resource, failure)
        assert plan
        # With no status it already reads as in progress. In a crowd, saying so would only delay the rest.
        unsaid = not resource.status.condition(READY) and plan.verdict.reason == PROGRESSING
        if unsaid and self._is_busy() and not isinstance(resource, QueueServer):
            return _SOON
        await self._settle(resource, plan, events, now)
        if failure and resource.deleting:
            return _SOON  # a backoff would overshoot the finalizer's deadline
        if failure:
            raise Retry  # no event will tell when an object that is not Oxherd's gets out of the way
        return (plan.recheck_at - now).total_seconds() if plan.recheck_at else None

    async def _plan(self, resource: AnyResource, events: list[Event], now: datetime) -> Plan:
        caches = self._caches
        match resource:
            case JobScheduler():
                return plan_schedule(resource, caches.server_of(resource), now)
            case QueueServer() if resource.deleting:
                plan = plan_server_deletion(resource, caches.schedulers_of(resource), now)
                if plan.release or resource.metadata.finalizers != [FINALIZER]:
                    return plan
                # A deletion in the foreground, as Argo CD's are, has taken the pods that clean up.
                return replace(plan, children=(await self._plan_server(resource, events, now)).children)
            case QueueServer():
                return await self._plan_server(resource, events, now)
            case Worker() if not resource.deleting:
                return plan_worker(resource, await self._worker_facts(resource), self._images, now)
        return plan_deletion(resource, None, now)

    async def _plan_server(self, server: QueueServer, events: list[Event], now: datetime) -> Plan:
        # The Secret comes before the plan, which needs its UID.
        secret = None if server.spec.connection else await self._secrets.ensure(server, now)
        if secret and secret.is_new:
            events.append(Event("Created", f"Created Secret {managed_redis.secret_name(server)}"))
        account = self._caches.stores[SERVICE_ACCOUNT].get(
            Key(server.key.namespace, scheduler_pod.name(server))
        )
        facts = ServerFacts(
            scheduler=self._caches.workload(server, DEPLOYMENT, scheduler_pod.name(server)),
            redis=self._caches.workload(server, STATEFUL_SET, managed_redis.name(server)),
            secret_uid=secret.uid if secret else None,
            account_uid=account["metadata"]["uid"] if account else None,
        )
        return replace(
            plan_server(server, facts, self._images), recheck_at=secret.recheck_at if secret else None
        )

    async def _worker_facts(self, worker: Worker) -> WorkerFacts:
        config_map = config_map_name(worker.raw_spec)
        code_digest = await self._code.digest(Key(worker.key.namespace, config_map)) if config_map else None
        workload = self._caches.workload(worker, DEPLOYMENT, worker_pods.name(worker))
        server = self._caches.server_of(worker)
        sidecar = self._caches.workload(server, DEPLOYMENT, scheduler_pod.name(server)) if server else None
        return WorkerFacts(server, workload, code_digest, bool(sidecar and sidecar.count("readyReplicas")))

    async def _settle(self, resource: AnyResource, plan: Plan, events: list[Event], now: datetime) -> None:
        if not plan.release:
            status = settled_status(resource, plan, now)
            await self._status.write(resource, status, self._caches.stores[resource.KIND])
        elif FINALIZER in resource.metadata.finalizers:
            others = [each for each in resource.metadata.finalizers if each != FINALIZER]
            await self._set_finalizers(resource, others)
        subject = resource.reference | {"namespace": resource.key.namespace}
        for event in filter(None, [*events, news(resource, plan.verdict), plan.warning]):
            await post(self._client, subject, event, datetime.now(UTC))

    async def _set_finalizers(self, resource: AnyResource, finalizers: list[str]) -> None:
        # The version makes the write fail if the list, or the status that allowed its release, has changed.
        metadata = {"finalizers": finalizers, "resourceVersion": resource.metadata.resource_version}
        written = await self._client.merge(resource.KIND, resource.key, {"metadata": metadata})
        if resource.deleting and not finalizers:
            self._caches.stores[resource.KIND].remove(written)
        else:
            self._caches.stores[resource.KIND].refresh(written)
