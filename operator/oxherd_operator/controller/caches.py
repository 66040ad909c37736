"""The operator's caches, and which resources to reconcile when a cached object changes.

Every look-up goes through an index, so the work for one event does not grow with the cluster.
"""

from collections.abc import Callable, Hashable, Iterable
from functools import partial
from typing import NamedTuple, TypeVar

from oxherd_api import kinds
from oxherd_api.conditions import ACCEPTING_JOBS, BACKEND_REACHABLE, READY
from oxherd_api.job_scheduler import JobScheduler
from oxherd_api.kinds import Json, Key, Kind
from oxherd_api.names import OWNER_LABELS, label_value
from oxherd_api.queue_server import QueueServer
from oxherd_api.resource import AnyResource, server_key
from oxherd_api.worker import Worker, config_map_name
from oxherd_operator.controller.rollout import Rollout, is_asleep, trim_pod
from oxherd_operator.controller.worker.targets.identity import TargetId
from oxherd_operator.kube.cache import Cache

R = TypeVar("R", bound=AnyResource)
RESOURCE_KINDS = (QueueServer.KIND, Worker.KIND, JobScheduler.KIND)
CHILD_KINDS = (
    *(kinds.DEPLOYMENT, kinds.STATEFUL_SET, kinds.POD, kinds.SERVICE, kinds.CONFIG_MAP),
    *(kinds.SERVICE_ACCOUNT, kinds.ROLE, kinds.ROLE_BINDING, kinds.DISRUPTION_BUDGET),
    *(kinds.LEASE, kinds.VOLUME_CLAIM, kinds.JOB),
)
_JOB_NAME = "batch.kubernetes.io/job-name"
_PROTECTED = "protectBusyPods"


class Item(NamedTuple):
    """A resource to reconcile."""

    kind: Kind
    key: Key

    def __str__(self) -> str:
        return f"{self.kind.name} {self.key.namespace}/{self.key.name}"


def _owner_value(kind: Kind, key: Key) -> Hashable:
    """The index value that an owner shares with its children."""
    return kind, key.namespace, label_value(key.name)


def _owner_values(child: Json) -> list[tuple[Kind, str, str]]:
    namespace, labels = child["metadata"]["namespace"], child["metadata"].get("labels", {})
    return [(kind, namespace, labels[label]) for kind, label in OWNER_LABELS.items() if label in labels]


def _child_index_values(kind: Kind, child: Json) -> Iterable[Hashable]:
    """Finished Jobs and their pods can be many, so they are not found by their owner."""
    if kind == kinds.POD and (job := child["metadata"].get("labels", {}).get(_JOB_NAME)):
        return [(kinds.JOB, Key(child["metadata"]["namespace"], job))]
    return [] if kind == kinds.JOB and "ttlSecondsAfterFinished" in child["spec"] else _owner_values(child)


def trimmed(kind: Kind, body: Json) -> Json:
    """The part of an object that is cached."""
    if kind == kinds.JOB:
        return body | {"spec": {name: value for name, value in body["spec"].items() if name != "template"}}
    return trim_pod(body) if kind == kinds.POD else body


def code_key(worker: Json) -> Key | None:
    """The ConfigMap with a Worker's code."""
    name = config_map_name(worker["spec"])
    return Key(worker["metadata"]["namespace"], name) if name else None


def target_id(worker: Json) -> TargetId | None:
    reference = worker["spec"].get("scaleTargetRef")
    return TargetId.parse(worker["metadata"]["namespace"], reference) if reference else None


def _worker_index_values(body: Json) -> Iterable[Hashable]:
    yield from (_owner_value(Worker.KIND, Key.of(body)), server_key(body))
    if config_map := code_key(body):
        yield kinds.CONFIG_MAP, config_map
    if target := target_id(body):
        yield target
    if body["spec"].get(_PROTECTED):
        yield _PROTECTED


def _what_dependents_see(server: Json | None) -> object:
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


def _declared(deployment: Json) -> object:
    metadata = deployment["metadata"]
    annotations = metadata.get("annotations", {}) | {"deployment.kubernetes.io/revision": None}
    others = ("uid", "labels", "ownerReferences", "deletionTimestamp")
    return deployment["spec"], annotations, [metadata.get(name) for name in others]


def _ready_pods(rollout: Json | None) -> int:
    return int((rollout or {}).get("status", {}).get("readyReplicas", 0))


class Caches:
    def __init__(self, wake: Callable[[Item], None], own_node: str | None = None) -> None:
        self._own_node = own_node
        self._wake = wake
        self._servers: dict[Key, QueueServer] = {}
        self.cordoned: frozenset[str] | None = None
        """The nodes that are being emptied. None while nodes are not watched, or may not be."""
        self.by_kind = {
            QueueServer.KIND: Cache(lambda body: [_owner_value(QueueServer.KIND, Key.of(body))]),
            Worker.KIND: Cache(_worker_index_values),
            JobScheduler.KIND: Cache(lambda body: [server_key(body)]),
        } | {kind: Cache(partial(_child_index_values, kind)) for kind in CHILD_KINDS}
        for kind in RESOURCE_KINDS:
            self.by_kind[kind].listeners.append(partial(self._resource_changed, kind))
        for kind in CHILD_KINDS:
            self.by_kind[kind].listeners.append(
                self._lease_changed if kind == kinds.LEASE else self._child_changed
            )
        self.by_kind[QueueServer.KIND].listeners.append(self._server_changed)
        self.by_kind[JobScheduler.KIND].listeners.append(self._schedule_changed)

    def resource(self, model: type[R], key: Key) -> R | None:
        body = self.by_kind[model.KIND].get(key)
        return model.model_validate(body) if body else None

    def server_of(self, resource: Worker | JobScheduler) -> QueueServer | None:
        return self.server(Key(resource.key.namespace, resource.raw_spec["serverRef"]["name"]))

    def server(self, key: Key) -> QueueServer | None:
        """It is parsed once for each change, and not in the pass of each of its Workers."""
        if key not in self._servers and (server := self.resource(QueueServer, key)):
            self._servers[key] = server
        return self._servers.get(key)

    def schedulers_of(self, server: QueueServer) -> list[JobScheduler]:
        return [
            JobScheduler.model_validate(body) for body in self.by_kind[JobScheduler.KIND].by_index(server.key)
        ]

    def children(self, owner: AnyResource, kind: Kind) -> list[Json]:
        return self.by_kind[kind].by_index(_owner_value(owner.KIND, owner.key))

    def rollout(self, owner: AnyResource, kind: Kind, name: str) -> Rollout:
        live = self.by_kind[kind].get(Key(owner.key.namespace, name))
        if live is None or not owns(owner, live):
            return Rollout()
        labels = live["spec"]["selector"]["matchLabels"].items()  # a QueueServer has two kinds of pod
        pods = [pod for pod in self.children(owner, kinds.POD) if labels <= pod["metadata"]["labels"].items()]
        return Rollout(live, pods, self._own_node)

    def pods_of_job(self, job: Key) -> list[Json]:
        return self.by_kind[kinds.POD].by_index((kinds.JOB, job))

    def protected_workers(self) -> list[Key]:
        return self.by_kind[Worker.KIND].keys_by_index(_PROTECTED)

    def users_of(self, config_map: Key) -> list[Key]:
        return self.by_kind[Worker.KIND].keys_by_index((kinds.CONFIG_MAP, config_map))

    def wake(self, kind: Kind, keys: Iterable[Key]) -> None:
        for key in keys:
            self._wake(Item(kind, key))

    def wake_with_dependents(self, server: Key) -> None:
        self.wake(QueueServer.KIND, [server])
        self._wake_dependents(server)

    def _lease_changed(self, old: Json | None, new: Json | None) -> None:
        if not (old and new):  # a renewal changes no plan
            self._child_changed(old, new)

    def _resource_changed(self, kind: Kind, old: Json | None, new: Json | None) -> None:
        self.wake(kind, [Key.of(new or old or {})])

    def _child_changed(self, old: Json | None, new: Json | None) -> None:
        if old and new and is_asleep(old) and is_asleep(new) and _declared(old) == _declared(new):
            return  # Kubernetes writes to each new Deployment several times
        for owner_value in {
            owner_value for body in (old, new) if body for owner_value in _owner_values(body)
        }:
            owners = self.by_kind[owner_value[0]].keys_by_index(owner_value)
            self.wake(owner_value[0], owners)
            if owner_value[0] == QueueServer.KIND and _ready_pods(old) != _ready_pods(new):
                for server in owners:  # its scheduler pod has come or gone
                    self._wake_dependents(server)

    def _server_changed(self, old: Json | None, new: Json | None) -> None:
        self._servers.pop(Key.of(new or old or {}), None)
        # The counts in a server's status change all the time, and no Worker's or JobScheduler's plan uses
        # them.
        if _what_dependents_see(old) != _what_dependents_see(new):
            self._wake_dependents(Key.of(new or old or {}))

    def _wake_dependents(self, server: Key) -> None:
        for kind in (Worker.KIND, JobScheduler.KIND):
            self.wake(kind, self.by_kind[kind].keys_by_index(server))

    def _schedule_changed(self, old: Json | None, new: Json | None) -> None:
        if old and "applied" in old["status"] and not (new and "applied" in new["status"]):
            self.wake(QueueServer.KIND, [server_key(old)])  # its deletion may be waiting for this


def owns(owner: AnyResource, live: Json) -> bool:
    return any(each["uid"] == owner.metadata.uid for each in live["metadata"].get("ownerReferences", []))
