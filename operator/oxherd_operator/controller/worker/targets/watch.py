"""One target and its pods, each with a watch that the API server narrows to them."""

import asyncio
from collections.abc import Callable
from dataclasses import replace

from oxherd_api.kinds import POD, STATEFUL_SET, Json, Key, Kind
from oxherd_api.names import digest
from oxherd_operator.controller.rollout import trim_pod
from oxherd_operator.controller.worker.targets.ownership import disown_replicas, managers_of
from oxherd_operator.controller.worker.workloads.scale_target import SCALE, TargetState
from oxherd_operator.kube.cache import Cache, version_of
from oxherd_operator.kube.client import CONNECT_TIMEOUT, ApiError, Client
from oxherd_operator.kube.watching import mirror

_KEPT_METADATA = ("namespace", "name", "uid", "resourceVersion", "generation", "ownerReferences")


class _Mirror:
    def __init__(
        self, client: Client, kind: Kind, namespace: str, query: dict[str, str], cache: Cache
    ) -> None:
        self._kind, self._cache, self._listed = kind, cache, asyncio.Event()
        self._task = asyncio.create_task(mirror(client, kind, namespace, query, cache, self._listed))

    async def bodies(self) -> list[Json]:
        if self._task.done():
            self._task.result()
        try:
            async with asyncio.timeout(CONNECT_TIMEOUT):
                await self._listed.wait()
        except TimeoutError:
            raise ApiError(None, f"the list of {self._kind.plural} did not arrive") from None
        return self._cache.bodies()

    def close(self) -> None:
        self._task.cancel()


class TargetWatch:
    def __init__(self, client: Client, kind: Kind, key: Key, on_change: Callable[[], None]) -> None:
        self._client, self._kind, self._key, self._on_change = client, kind, key, on_change
        self._target = self._mirror(kind, {"fieldSelector": f"metadata.name={key.name}"}, self._trim)
        self._pods: dict[str, _Mirror] = {}  # by selector; at most one
        self._scale: Json | None = None

    def _mirror(self, kind: Kind, query: dict[str, str], trim: Callable[[Json], Json]) -> _Mirror:
        cache = Cache(trim=trim)
        cache.listeners.append(lambda *_: self._on_change())
        return _Mirror(self._client, kind, self._key.namespace, query, cache)

    def _trim(self, body: Json) -> Json:
        metadata, spec = body["metadata"], body.get("spec", {})
        return {
            "metadata": {name: metadata[name] for name in _KEPT_METADATA if name in metadata},
            "status": body.get("status") or {},
            "revision": digest([metadata["uid"], spec.get("template")]),
            "firstOrdinal": spec.get("ordinals", {}).get("start", 0) if self._kind == STATEFUL_SET else 0,
            "managers": managers_of(body),
        }

    async def state(self) -> TargetState | None:
        """None if the target does not exist."""
        if not (found := await self._target.bodies()):
            return None
        # A scale has the version of its object.
        if self._scale is None or version_of(self._scale) < version_of(found[0]):
            self._scale = await self._client.get(self._kind, self._key, SCALE)
        if self._scale is None:
            return None
        state = TargetState(self._kind, found[0], self._scale)
        return replace(state, pods=await self._pods_of(state.selector))

    async def _pods_of(self, selector: str) -> list[Json]:
        if selector not in self._pods:
            self._close_pods()
            if selector:
                self._pods[selector] = self._mirror(POD, {"labelSelector": selector}, trim_pod)
        return await self._pods[selector].bodies() if selector else []

    def forget_scale(self) -> None:
        """After a write, which the watch has yet to deliver."""
        self._scale = None

    async def disown_replicas(self) -> None:
        for live in await self._target.bodies():
            await disown_replicas(self._client, self._kind, self._key, live["managers"])

    def _close_pods(self) -> None:
        while self._pods:
            self._pods.popitem()[1].close()

    def close(self) -> None:
        self._target.close()
        self._close_pods()
