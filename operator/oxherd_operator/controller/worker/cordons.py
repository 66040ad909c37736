"""The names of the nodes that are being emptied: cordoned, or tainted by an autoscaler.

No selector matches a taint, so all nodes are watched, but only while a Worker has `protectBusyPods`.
"""

import asyncio

from oxherd_api.kinds import NODE, Json
from oxherd_api.worker import Worker
from oxherd_backends.helpers.tasks import until_first_ends
from oxherd_operator.controller.caches import Caches
from oxherd_operator.kube.cache import version_of
from oxherd_operator.kube.client import Client
from oxherd_operator.kube.watching import follow

_PROTECTED = "protectBusyPods"
# Karpenter's from version 1 and before it, and the cluster autoscaler's. Neither has to cordon a node.
_TAINTS = {"karpenter.sh/disrupted", "karpenter.sh/disruption", "ToBeDeletedByClusterAutoscaler"}


def is_cordoned(node: Json) -> bool:
    spec = node.get("spec", {})
    return bool(spec.get("unschedulable")) or any(taint["key"] in _TAINTS for taint in spec.get("taints", ()))


class Cordons:
    def __init__(self, client: Client, caches: Caches) -> None:
        self.nodes: frozenset[str] | None = None
        """None while nodes are not watched, or may not be."""
        self._client, self._caches, self._workers = client, caches, caches.by_kind[Worker.KIND]
        self._workers_changed = asyncio.Event()
        self._workers.indexers.append(lambda body: [_PROTECTED] if body["spec"].get(_PROTECTED) else [])
        self._workers.listeners.append(lambda *_: self._workers_changed.set())

    async def watch(self) -> None:
        while True:
            await self._until_needed(True)
            following = follow(self._client, NODE, None, {}, start=self._list, on_event=self._node_changed)
            await until_first_ends(following, self._until_needed(False))
            self.nodes = None

    async def _until_needed(self, is_needed: bool) -> None:
        while (_PROTECTED in self._workers.index_values()) != is_needed:
            self._workers_changed.clear()
            await self._workers_changed.wait()

    async def _list(self) -> int:
        names: set[str] = set()
        async for page in self._client.pages(NODE, None, {}):
            names.update(node["metadata"]["name"] for node in page["items"] or () if is_cordoned(node))
        self._note(frozenset(names))
        return version_of(page)

    def _node_changed(self, event_type: str, node: Json) -> None:
        known, name = self.nodes or frozenset(), node["metadata"]["name"]
        self._note(known | {name} if event_type != "DELETED" and is_cordoned(node) else known - {name})

    def _note(self, nodes: frozenset[str]) -> None:
        if nodes != self.nodes:
            self.nodes = nodes
            self._caches.wake_by_index(Worker.KIND, _PROTECTED)
