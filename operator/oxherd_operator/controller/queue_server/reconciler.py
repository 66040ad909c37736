"""Reconciling a QueueServer."""

from dataclasses import replace
from datetime import datetime

from oxherd_api.conditions import ACCEPTING_JOBS, BACKEND_REACHABLE, READY
from oxherd_api.job_scheduler import JobScheduler
from oxherd_api.kinds import DEPLOYMENT, LEASE, SERVICE_ACCOUNT, STATEFUL_SET, VOLUME_CLAIM, Json, Key
from oxherd_api.queue_server import QueueServer
from oxherd_api.resource import server_key
from oxherd_operator.controller.children import CREATED
from oxherd_operator.controller.plan import Changes, Plan
from oxherd_operator.controller.queue_server.managed_secret import ManagedSecrets
from oxherd_operator.controller.queue_server.plan import ServerFacts, plan_server, plan_server_deletion
from oxherd_operator.controller.queue_server.redis_plan import RedisFacts
from oxherd_operator.controller.reconciler import Context, Reconciler
from oxherd_operator.controller.rollout import Rollout
from oxherd_operator.kube.events import Event, latest_event
from oxherd_operator.kube.lease import holder_of
from oxherd_operator.manifests import managed_redis, scheduler_pod


class QueueServerReconciler(Reconciler[QueueServer]):
    model = QueueServer

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        client, caches = context.client, context.caches
        self._secrets = ManagedSecrets(client, caches)
        self._schedulers = caches.by_kind[JobScheduler.KIND]
        self._schedulers.listeners.append(self._scheduler_changed)
        self._cache.listeners.append(self._server_changed)
        caches.by_kind[DEPLOYMENT].listeners.append(self._deployment_changed)

    async def plan(self, server: QueueServer, events: list[Event], now: datetime) -> Plan:
        if not server.deleting:
            return await self._plan_pods(server, events, now)
        schedulers = [JobScheduler.model_validate(body) for body in self._schedulers.by_index(server.key)]
        plan = plan_server_deletion(server, schedulers, now)
        if plan.release or server.metadata.finalizers != [self.finalizer]:
            return plan
        # Foreground deletion, which Argo CD uses, removes the pods that do the clean-up, so they return.
        return replace(plan, children=(await self._plan_pods(server, events, now)).children)

    async def _plan_pods(self, server: QueueServer, events: list[Event], now: datetime) -> Plan:
        if server.spec.connection:
            return plan_server(server, self._observe(server, None), self._images, now)
        secret = await self._secrets.ensure(server, now)  # it comes before the plan, which needs its UID
        if secret.is_new:
            events.append(Event(CREATED, f"Created Secret {managed_redis.secret_name(server)}"))
        facts = self._observe(server, await self._observe_redis(server, secret.uid))
        return plan_server(server, facts, self._images, now).plus(Changes(recheck_at=secret.recheck_at))

    def _observe(self, server: QueueServer, redis: RedisFacts | None) -> ServerFacts:
        key = Key(server.key.namespace, scheduler_pod.name(server))
        account = self._caches.by_kind[SERVICE_ACCOUNT].get(key)
        return ServerFacts(
            scheduler=self._caches.rollout(server, DEPLOYMENT, key.name),
            redis=redis,
            account_uid=account["metadata"]["uid"] if account else None,
            is_silent=self._silence.is_silent(server),
            leader=holder_of(self._caches.by_kind[LEASE].get(key)),
        )

    async def _observe_redis(self, server: QueueServer, secret_uid: str) -> RedisFacts:
        rollout = self._caches.rollout(server, STATEFUL_SET, managed_redis.name(server))
        claim_key = Key(server.key.namespace, managed_redis.claim_name(server))
        # Unlike a Deployment, a StatefulSet tells only in an Event that its pod or its claim is refused.
        podless = None if rollout.count("replicas") else rollout.live
        latest = await latest_event(self._client, podless) if podless else {}
        refusal = latest["message"] if latest.get("reason") == "FailedCreate" else None
        return RedisFacts(secret_uid, rollout, self._caches.by_kind[VOLUME_CLAIM].get(claim_key), refusal)

    def _scheduler_changed(self, old: Json | None, new: Json | None) -> None:
        if old and "applied" in old["status"] and not (new and "applied" in new["status"]):
            self._caches.wake(QueueServer.KIND, [server_key(old)])  # its deletion may be waiting for this

    def _server_changed(self, old: Json | None, new: Json | None) -> None:
        if _what_dependents_see(old) != _what_dependents_see(new):
            self._caches.wake_dependents(Key.of(new or old or {}))

    def _deployment_changed(self, old: Json | None, new: Json | None) -> None:
        if Rollout(old).count("readyReplicas") != Rollout(new).count("readyReplicas"):
            for server in self._caches.owners(new or old or {}, QueueServer.KIND):
                self._caches.wake_dependents(server)  # its scheduler pod has come or gone


def _what_dependents_see(server: Json | None) -> object:
    """It leaves out the counts, which change all the time."""
    if server is None:
        return None
    relevant = (READY, BACKEND_REACHABLE, ACCEPTING_JOBS)
    return (
        server["metadata"]["uid"],
        server["metadata"]["generation"],
        [each for each in server["status"].get("conditions", []) if each["type"] in relevant],
        server["status"].get("unprovisionedQueues"),
        server["status"].get("sharedQueues"),
        # On a broker, the list also has the queue of each Worker, and nobody waits for those.
        {queue["name"] for queue in server["spec"].get("queues", ())}
        & set(server["status"].get("provisionedQueues", ())),
        server["status"].get("credentials", {}).get("rotatedAt"),
    )
