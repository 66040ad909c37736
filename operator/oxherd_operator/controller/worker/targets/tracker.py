"""Observing a Worker's target, and deciding who may scale it."""

import asyncio
import logging
from functools import partial
from http import HTTPStatus

from oxherd_api.errors import NotReady, TerminalError, TransientError
from oxherd_api.kinds import HORIZONTAL_POD_AUTOSCALER, Json, Key, Kind
from oxherd_api.names import GROUP
from oxherd_api.pod_status import is_deleted
from oxherd_api.worker import ScaleTargetRef, Worker, scale_target
from oxherd_operator.controller.caches import Caches
from oxherd_operator.controller.plan import Plan
from oxherd_operator.controller.worker.targets.autoscalers import find_autoscalers
from oxherd_operator.controller.worker.targets.identity import TargetId
from oxherd_operator.controller.worker.targets.ownership import disown_replicas, managers_of
from oxherd_operator.controller.worker.targets.watch import TargetWatch
from oxherd_operator.controller.worker.workloads.scale_target import SCALE, ScaleTarget, TargetState
from oxherd_operator.kube.client import ApiError, Client

log = logging.getLogger(__name__)
_SURVEY_PERIOD = 10


class Targets:
    def __init__(self, client: Client, caches: Caches) -> None:
        self._client = client
        self._caches = caches
        self._watches: dict[TargetId, TargetWatch] = {}
        self._autoscalers: dict[TargetId, str | None] = {}
        self._unwatchable: set[TargetId] = set()
        self._workers = caches.by_kind[Worker.KIND]
        self._workers.indexers.append(TargetId.named_by)
        self._workers.listeners.append(self._worker_changed)

    async def observe(self, worker: Worker, reference: ScaleTargetRef) -> ScaleTarget:
        target = TargetId.of(worker.key.namespace, reference)
        try:
            state = await (await self._watch(target, reference)).state()
        except NotReady as problem:
            self._unwatchable.add(target)
            return ScaleTarget(reference, problem=problem)
        if state is None:
            message = f"{reference} does not exist (spec.scaleTargetRef)"
            return ScaleTarget(reference, problem=TransientError("TargetNotFound", message))
        if target not in self._autoscalers:
            await self._survey(target.namespace)
        rival = self._autoscalers.get(target) or _oxherd_owner(state.live)
        if rival := rival or self._other_worker(worker, target):
            message = f"{rival} also scales {reference}, so this Worker does not: delete one of the two"
            return ScaleTarget(reference, state, TerminalError("TargetConflict", message))
        return ScaleTarget(reference, state)

    async def has_found_rival(self, worker: Worker, plan: Plan) -> bool:
        """Look again before each write, since an autoscaler that has just come may be why one seems due."""
        if not (_resizes(plan) and (target := _target_of(worker))):
            return False
        await self._survey(target.namespace)
        return bool(self._autoscalers.get(target))

    async def after_pass(self, worker: Worker, plan: Plan) -> None:
        if (target := _target_of(worker)) and (watch := self._watches.get(target)):
            if _resizes(plan):
                watch.forget_scale()
            await watch.disown_replicas()

    async def release(self, worker: Worker, reference: ScaleTargetRef) -> None:
        """Leave a target with a pod, unless something else will wake it. An HPA does not."""
        target = TargetId.of(worker.key.namespace, reference)
        if any(body["metadata"]["uid"] != worker.metadata.uid for body in self._claimants(target)):
            return
        rival = (await find_autoscalers(self._client, target.namespace, target.__eq__)).get(target)
        if rival and not rival.startswith(HORIZONTAL_POD_AUTOSCALER.name):
            return
        try:
            kind, key = await self._locate(target, reference)
        except NotReady:
            return
        live, scale = await self._client.get(kind, key), await self._client.get(kind, key, SCALE)
        if live and scale and not TargetState(kind, live, scale).replicas and not _oxherd_owner(live):
            await self._client.merge(kind, key, {"spec": {"replicas": 1}}, SCALE)
        if live := live and await self._client.get(kind, key):
            await disown_replicas(self._client, kind, key, managers_of(live))

    async def _watch(self, target: TargetId, reference: ScaleTargetRef) -> TargetWatch:
        if target not in self._watches:
            kind, key = await self._locate(target, reference)
            if not self._is_named(target):  # the Worker has changed meanwhile
                raise ApiError(HTTPStatus.CONFLICT, f"no Worker names {reference} any more")
            if target not in self._watches:
                self._watches[target] = TargetWatch(self._client, kind, key, partial(self._wake, target))
        return self._watches[target]

    async def _locate(self, target: TargetId, reference: ScaleTargetRef) -> tuple[Kind, Key]:
        """Raises `NotReady` for a kind that cannot be scaled."""
        version = reference.api_version
        resources = await self._client.resources_beside(Kind(version, reference.kind))
        names = {each["name"] for each in resources}
        matches = [
            each for each in resources if each["kind"].lower() == target.kind and "/" not in each["name"]
        ]
        if not matches:
            message = f"The cluster has no kind {reference.kind} in {version} (spec.scaleTargetRef)"
            raise TransientError("TargetNotFound", message)
        kind = Kind(version, matches[0]["kind"], matches[0]["name"])
        if f"{kind.plural}/{SCALE}" not in names or not matches[0]["namespaced"]:
            message = f"A {kind.name} has no scale subresource in a namespace (spec.scaleTargetRef.kind)"
            raise TerminalError("TargetNotScalable", message)
        key = Key(target.namespace, target.name)
        try:
            await self._client.get(kind, key, SCALE)
        except ApiError as error:
            if error.status != HTTPStatus.FORBIDDEN:
                raise
            entry = f'{{apiGroup: "{target.group}", resource: {kind.plural}}}'
            message = f"The operator may not scale a {kind.name}: add {entry} to the chart's scaleTargets"
            raise TerminalError("TargetNotAllowed", message) from None
        return kind, key

    def _claimants(self, target: TargetId) -> list[Json]:
        workers = self._workers.by_index(target)
        return [each for each in workers if not is_deleted(each)]

    def _other_worker(self, worker: Worker, target: TargetId) -> str | None:
        """The Worker that has the target keeps it. If none has, the oldest gets it."""

        def precedence(body: Json) -> tuple[bool, str, str]:
            held = body["status"].get("scaleTarget")
            has_it = bool(held) and TargetId.parse(target.namespace, held) == target
            return not has_it, body["metadata"]["creationTimestamp"], body["metadata"]["name"]

        first = min(map(precedence, self._claimants(target)), default=None)
        return f"Worker {first[2]}" if first and first[2] != worker.name else None

    def _is_named(self, target: TargetId) -> bool:
        return target in self._workers.index_values()

    def _wake(self, target: TargetId) -> None:
        self._caches.wake_by_index(Worker.KIND, target)

    async def _survey(self, namespace: str) -> None:
        targets = [target for target in self._watches if target.namespace == namespace]
        found = await find_autoscalers(self._client, namespace, self._is_named)
        for target in filter(self._watches.__contains__, targets):
            if self._autoscalers.get(target) != found.get(target):
                self._wake(target)
            self._autoscalers[target] = found.get(target)

    async def survey_regularly(self) -> None:
        """For what no watch reports: autoscalers, a new CRD and new rights."""
        while True:
            await asyncio.sleep(_SURVEY_PERIOD)
            while self._unwatchable:
                self._wake(self._unwatchable.pop())
            for namespace in {target.namespace for target in self._watches}:
                try:
                    await self._survey(namespace)
                except ApiError as error:
                    log.warning("Cannot list the autoscalers of %s: %s", namespace, error)

    def _worker_changed(self, old: Json | None, new: Json | None) -> None:
        for target in TargetId.named_by(old) ^ TargetId.named_by(new):
            if not self._is_named(target):
                self._autoscalers.pop(target, None)
                if watch := self._watches.pop(target, None):
                    watch.close()
            else:
                self._wake(target)


def _target_of(worker: Worker) -> TargetId | None:
    reference = scale_target(worker.raw_spec)
    return TargetId.of(worker.key.namespace, reference) if reference else None


def _resizes(plan: Plan) -> bool:
    return any(patch.subresource for patch in plan.patches)


def _oxherd_owner(live: Json) -> str | None:
    owners = live["metadata"].get("ownerReferences", [])
    ours = (each for each in owners if each["apiVersion"].startswith(f"{GROUP}/"))
    return next((f"{each['kind']} {each['name']}" for each in ours), None)
