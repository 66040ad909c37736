"""The operator's picture of the cluster, and whom each change in it concerns.

Every look-up goes through an index, so the work for one event does not grow with the cluster.
"""

from collections.abc import Callable, Hashable, Iterable
from functools import partial
from typing import NamedTuple, TypeVar

from oxherd_operator.api.conditions import READY
from oxherd_operator.api.job_scheduler import JobScheduler
from oxherd_operator.api.queue_server import QueueServer
from oxherd_operator.api.resource import AnyResource, server_key
from oxherd_operator.api.worker import Worker, config_map_name
from oxherd_operator.controller.rollout import Workload
from oxherd_operator.kube import kinds
from oxherd_operator.kube.kinds import Json, Key, Kind
from oxherd_operator.kube.store import Store
from oxherd_operator.manifests.metadata import OWNER_LABELS, label_value

R = TypeVar("R", bound=AnyResource)
RESOURCE_KINDS = (QueueServer.KIND, Worker.KIND, JobScheduler.KIND)
CHILD_KINDS = (
    *(kinds.DEPLOYMENT, kinds.STATEFUL_SET, kinds.POD, kinds.SERVICE, kinds.CONFIG_MAP),
    *(kinds.SERVICE_ACCOUNT, kinds.ROLE, kinds.ROLE_BINDING, kinds.DISRUPTION_BUDGET),
)


class Item(NamedTuple):
    """A resource to reconcile."""

    kind: Kind
    key: Key

    def __str__(self) -> str:
        return f"{self.kind.name} {self.key.namespace}/{self.key.name}"


def _family(kind: Kind, key: Key) -> Hashable:
    """A topic that an owner shares with its children."""
    return kind, key.namespace, label_value(key.name)


def _families(child: Json) -> list[tuple[Kind, str, str]]:
    namespace, labels = child["metadata"]["namespace"], child["metadata"].get("labels", {})
    return [(kind, namespace, labels[label]) for kind, label in OWNER_LABELS.items() if label in labels]


def code_key(worker: Json) -> Key | None:
    """The ConfigMap with a Worker's code."""
    name = config_map_name(worker["spec"])
    return Key(worker["metadata"]["namespace"], name) if name else None


def _worker_topics(body: Json) -> Iterable[Hashable]:
    yield from (_family(Worker.KIND, Key.of(body)), server_key(body))
    if config_map := code_key(body):
        yield kinds.CONFIG_MAP, config_map


def _what_dependents_see(server: Json | None) -> object:
    if server is None:
        return None
    ready = [each for each in server["status"].get("conditions", []) if each["type"] == READY]
    return (
        server["metadata"]["uid"],
        server["metadata"]["generation"],
        ready,
        server["status"].get("provisionedQueues"),
        server["status"].get("credentials", {}).get("rotatedAt"),
    )


def _ready_pods(workload: Json | None) -> int:
    return int((workload or {}).get("status", {}).get("readyReplicas", 0))


class Caches:
    def __init__(self, wake: Callable[[Item], None]) -> None:
        self._wake = wake
        self.stores = {
            QueueServer.KIND: Store(lambda body: [_family(QueueServer.KIND, Key.of(body))]),
            Worker.KIND: Store(_worker_topics),
            JobScheduler.KIND: Store(lambda body: [server_key(body)]),
        } | {kind: Store(_families) for kind in CHILD_KINDS}
        for kind in RESOURCE_KINDS:
            self.stores[kind].listeners.append(partial(self._resource_changed, kind))
        for kind in CHILD_KINDS:
            self.stores[kind].listeners.append(self._child_changed)
        self.stores[QueueServer.KIND].listeners.append(self._server_changed)
        self.stores[JobScheduler.KIND].listeners.append(self._schedule_changed)

    def resource(self, model: type[R], key: Key) -> R | None:
        body = self.stores[model.KIND].get(key)
        return model.model_validate(body) if body else None

    def server_of(self, resource: Worker | JobScheduler) -> QueueServer | None:
        return self.resource(QueueServer, Key(resource.key.namespace, resource.raw_spec["serverRef"]["name"]))

    def schedulers_of(self, server: QueueServer) -> list[JobScheduler]:
        return [
            JobScheduler.model_validate(body) for body in self.stores[JobScheduler.KIND].about(server.key)
        ]

    def children(self, owner: AnyResource, kind: Kind) -> list[Json]:
        return self.stores[kind].about(_family(owner.KIND, owner.key))

    def workload(self, owner: AnyResource, kind: Kind, name: str) -> Workload:
        live = self.stores[kind].get(Key(owner.key.namespace, name))
        if live is None or not owns(owner, live):
            return Workload()
        return Workload(live, self.children(owner, kinds.POD))

    def users_of(self, config_map: Key) -> list[Key]:
        return self.stores[Worker.KIND].keys_about((kinds.CONFIG_MAP, config_map))

    def wake(self, kind: Kind, keys: Iterable[Key]) -> None:
        for key in keys:
            self._wake(Item(kind, key))

    def _resource_changed(self, kind: Kind, old: Json | None, new: Json | None) -> None:
        self.wake(kind, [Key.of(new or old or {})])

    def _child_changed(self, old: Json | None, new: Json | None) -> None:
        for family in {family for body in (old, new) if body for family in _families(body)}:
            owners = self.stores[family[0]].keys_about(family)
            self.wake(family[0], owners)
            if family[0] == QueueServer.KIND and _ready_pods(old) != _ready_pods(new):
                for server in owners:  # its sidecar has come or gone
                    self.wake(Worker.KIND, self.stores[Worker.KIND].keys_about(server))

    def _server_changed(self, old: Json | None, new: Json | None) -> None:
        # The counts in a server's status change all day, and concern nobody here.
        if _what_dependents_see(old) != _what_dependents_see(new):
            for kind in (Worker.KIND, JobScheduler.KIND):
                self.wake(kind, self.stores[kind].keys_about(Key.of(new or old or {})))

    def _schedule_changed(self, old: Json | None, new: Json | None) -> None:
        if old and "applied" in old["status"] and not (new and "applied" in new["status"]):
            self.wake(QueueServer.KIND, [server_key(old)])  # its deletion may be waiting for this


def owns(owner: AnyResource, live: Json) -> bool:
    return any(each["uid"] == owner.metadata.uid for each in live["metadata"].get("ownerReferences", []))
