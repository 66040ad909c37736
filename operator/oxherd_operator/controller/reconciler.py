"""The step that every kind shares: apply a plan, and settle the status. Each kind supplies the plan."""

from abc import ABC, abstractmethod
from dataclasses import replace
from datetime import UTC, datetime
from typing import Generic, TypeVar

from oxherd_api.conditions import OPERATOR
from oxherd_api.errors import NotReady, TransientError
from oxherd_api.kinds import Key
from oxherd_api.resource import FINALIZER, AnyResource
from oxherd_operator.controller.caches import Caches, Item
from oxherd_operator.controller.children import CREATED, Children
from oxherd_operator.controller.plan import (
    PROGRESSING,
    Plan,
    caveat_events,
    plan_no_change,
    status_from_plan,
    transition_event,
)
from oxherd_operator.controller.silence import Silence
from oxherd_operator.kube.client import ApiError, Client
from oxherd_operator.kube.events import Event, post
from oxherd_operator.kube.work_queue import NextPass, Retry, Urgency, WorkQueue
from oxherd_operator.manifests.pods import Images
from oxherd_operator.status import StatusWriter

R = TypeVar("R", bound=AnyResource)
_RETRY_WHILE_DELETING = 5.0  # a backoff would overshoot the finalizer's deadline
_MOST_UNPOSTED = 100


class Context:
    """What the reconcilers of all kinds work with."""

    def __init__(self, client: Client, images: Images, own_node: str | None = None) -> None:
        self.client, self.images = client, images
        self.queue = WorkQueue[Item]()
        self.caches = Caches(self.queue.add, own_node)
        self.silence = Silence(client, self.caches)
        self.children = Children(client, self.caches)


class Reconciler(ABC, Generic[R]):
    model: type[R]
    finalizer = FINALIZER
    """The one that a plan releases."""

    def __init__(self, context: Context) -> None:
        self._client, self._caches, self._queue = context.client, context.caches, context.queue
        self._children, self._silence, self._images = context.children, context.silence, context.images
        self._cache = self._caches.by_kind[self.model.KIND]
        self._status = StatusWriter(self._client, OPERATOR)
        self._unposted: dict[Key, list[Event]] = {}

    async def prepare(self, resource: R, now: datetime) -> None:
        await self.add_finalizer(resource, self.finalizer)

    @abstractmethod
    async def plan(self, resource: R, events: list[Event], now: datetime) -> Plan:
        """Observe, and call the kind's pure plan. May raise `NotReady`."""

    async def apply(self, resource: R, plan: Plan, events: list[Event]) -> None:
        await self._children.apply_plan(resource, plan, events)

    async def reconcile(self, key: Key) -> NextPass:
        resource, events = self._caches.resource(self.model, key), self._unposted.pop(key, [])
        try:
            return await self._pass(resource, events, datetime.now(UTC)) if resource else None
        finally:
            if resource and events:  # they wait for the status that they go with
                self._unposted[key] = list(dict.fromkeys(events))[-_MOST_UNPOSTED:]

    async def _pass(self, resource: R, events: list[Event], now: datetime) -> NextPass:
        await self.prepare(resource, now)
        plan = await self._plan_and_apply(resource, events, now)
        if self._queue.has_turn(Item(resource.KIND, resource.key), plan.urgency):
            await self._settle(resource, plan, events, now)
        else:
            events[:] = [each for each in events if self._is_worth_keeping(each, plan)]
        return _next_pass(resource, plan, now)

    async def _plan_and_apply(self, resource: R, events: list[Event], now: datetime) -> Plan:
        """Returns the plan, with any failure as its readiness. A passing fault of the API is raised."""
        plan = None
        try:
            plan = await self.plan(resource, events, now)
            await self.apply(resource, plan, events)
        except (NotReady, ApiError) as error:
            if isinstance(error, ApiError) and error.is_transient:
                raise
            cause = error if isinstance(error, NotReady) else TransientError("ApiError", str(error))
            plan = plan or plan_no_change(resource, cause)
            urgency = plan.urgency if cause.reason == PROGRESSING else Urgency.HIGH
            plan = replace(plan, readiness=cause, urgency=urgency, has_failed=True)
        return plan

    async def _settle(self, resource: R, plan: Plan, events: list[Event], now: datetime) -> None:
        news = [transition_event(resource, plan.readiness), *caveat_events(resource, plan), plan.warning]
        events += filter(None, news)
        if plan.release:
            await self.remove_finalizer(resource, self.finalizer)
        else:
            await self._status.write(resource, status_from_plan(resource, plan, now), self._cache)
        for event in dict.fromkeys(events):
            await post(self._client, resource, event)
        events.clear()

    def _is_worth_keeping(self, event: Event, postponed: Plan) -> bool:
        if postponed.urgency is Urgency.LOW:
            # An Event for each of a crowd of new resources would add a tenth to the API server's work.
            return event.reason != CREATED or not self._queue.is_crowded()
        return event != postponed.scaled  # the pass that records the change words it again

    async def add_finalizer(self, resource: R, finalizer: str) -> None:
        if not (resource.deleting or finalizer in resource.metadata.finalizers):
            await self._set_finalizers(resource, [*resource.metadata.finalizers, finalizer])

    async def remove_finalizer(self, resource: R, finalizer: str) -> None:
        if finalizer in (present := resource.metadata.finalizers):
            await self._set_finalizers(resource, [each for each in present if each != finalizer])

    async def _set_finalizers(self, resource: R, finalizers: list[str]) -> None:
        # The version makes the write fail if the list, or the status that allowed its release, has changed.
        metadata = {"finalizers": finalizers, "resourceVersion": resource.metadata.resource_version}
        written = await self._client.merge(resource.KIND, resource.key, {"metadata": metadata})
        if resource.deleting and not finalizers:
            self._cache.remove(written)
        else:
            self._cache.refresh(written)


def _next_pass(resource: AnyResource, plan: Plan, now: datetime) -> NextPass:
    if plan.has_failed:
        # The cause may be someone else's object, which is not watched, so no event would follow its removal.
        return _RETRY_WHILE_DELETING if resource.deleting else Retry()
    return (plan.recheck_at - now).total_seconds() if plan.recheck_at else None
