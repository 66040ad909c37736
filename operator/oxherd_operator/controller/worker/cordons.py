"""The names of the nodes that are being emptied: cordoned, or tainted by an autoscaler.

No selector matches a taint, so all nodes are watched, but only while a Worker has `protectBusyPods`.
"""

import asyncio

from oxherd_api.kinds import NODE, Json
from oxherd_api.worker import Worker
from oxherd_operator import process
from oxherd_operator.controller.caches import Caches
from oxherd_operator.kube.cache import version_of
from oxherd_operator.kube.client import Client
from oxherd_operator.kube.watching import follow

# Karpenter's from version 1 and before it, and the cluster autoscaler's. Neither has to cordon a node.
_TAINTS = {"karpenter.sh/disrupted", "karpenter.sh/disruption", "ToBeDeletedByClusterAutoscaler"}


def is_cordoned(node: Json) -> bool:
    spec = node.get("spec", {})
    return bool(spec.get("unschedulable")) or any(taint["key"] in _TAINTS for taint in spec.get("taints", ()))


async def watch_cordons(client: Client, caches: Caches) -> None:
    workers_changed = asyncio.Event()
    caches.by_kind[Worker.KIND].listeners.append(lambda *_: workers_changed.set())

    async def until_needed(is_needed: bool) -> None:
        while bool(caches.protected_workers()) != is_needed:
            workers_changed.clear()
            await workers_changed.wait()

    while True:
        await until_needed(True)
        await process.until_first_ends(_follow_nodes(client, caches), until_needed(False))
        caches.cordoned = None


async def _follow_nodes(client: Client, caches: Caches) -> None:
    def note(nodes: frozenset[str]) -> None:
        if nodes != caches.cordoned:
            caches.cordoned = nodes
            caches.wake(Worker.KIND, caches.protected_workers())

    async def start() -> int:
        names: set[str] = set()
        async for page in client.pages(NODE, None, {}):
            names.update(node["metadata"]["name"] for node in page["items"] or () if is_cordoned(node))
        note(frozenset(names))
        return version_of(page)

    def on_event(event_type: str, node: Json) -> None:
        known, name = caches.cordoned or frozenset(), node["metadata"]["name"]
        note(known | {name} if event_type != "DELETED" and is_cordoned(node) else known - {name})

    await follow(client, NODE, None, {}, start=start, on_event=on_event)
