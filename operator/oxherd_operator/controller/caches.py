"""The operator's caches. A change to a resource or to one of its children wakes that resource.

Each kind adds the indexes and listeners that it needs. Every look-up goes through an index, so the work for
one event does not grow with the cluster.
"""

from collections.abc import Callable, Hashable, Iterable
from functools import partial
from typing import NamedTuple, TypeVar

from oxherd_api import kinds
from oxherd_api.job_scheduler import JobScheduler
from oxherd_api.kinds import Json, Key, Kind
from oxherd_api.names import OWNER_LABELS, label_value
from oxherd_api.queue_server import QueueServer
from oxherd_api.resource import AnyResource, server_key
from oxherd_api.worker import Worker
from oxherd_operator.controller.rollout import Rollout, is_asleep, trim_pod
from oxherd_operator.kube.cache import Cache

R = TypeVar("R", bound=AnyResource)
RESOURCE_KINDS = (QueueServer.KIND, Worker.KIND, JobScheduler.KIND)
CHILD_KINDS = (
    *(kinds.DEPLOYMENT, kinds.STATEFUL_SET, kinds.POD, kinds.SERVICE, kinds.CONFIG_MAP),
    *(kinds.SERVICE_ACCOUNT, kinds.ROLE, kinds.ROLE_BINDING, kinds.DISRUPTION_BUDGET),
    *(kinds.LEASE, kinds.VOLUME_CLAIM, kinds.JOB),
)
_JOB_NAME = "batch.kubernetes.io/job-name"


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


def _pod_values(pod: Json) -> Iterable[Hashable]:
    job = pod["metadata"].get("labels", {}).get(_JOB_NAME)
    return [(kinds.JOB, Key(pod["metadata"]["namespace"], job))] if job else _owner_values(pod)


def _trim_job(job: Json) -> Json:
    return job | {"spec": {name: value for name, value in job["spec"].items() if name != "template"}}


def _declared(deployment: Json) -> object:
    metadata = deployment["metadata"]
    annotations = metadata.get("annotations", {}) | {"deployment.kubernetes.io/revision": None}
    others = ("uid", "labels", "ownerReferences", "deletionTimestamp")
    return deployment["spec"], annotations, [metadata.get(name) for name in others]


_CHANGES_NO_PLAN: dict[Kind, Callable[[Json, Json], bool]] = {
    kinds.LEASE: lambda old, new: True,  # it is only renewed
    # Kubernetes writes to each new Deployment several times.
    kinds.DEPLOYMENT: lambda old, new: is_asleep(old) and is_asleep(new) and _declared(old) == _declared(new),
}


class Caches:
    def __init__(self, wake: Callable[[Item], None], own_node: str | None = None) -> None:
        self._own_node = own_node
        self._wake = wake
        self._servers: dict[Key, QueueServer] = {}
        self.by_kind = {
            QueueServer.KIND: Cache(lambda body: [_owner_value(QueueServer.KIND, Key.of(body))]),
            Worker.KIND: Cache(lambda body: [_owner_value(Worker.KIND, Key.of(body)), server_key(body)]),
            JobScheduler.KIND: Cache(lambda body: [server_key(body)]),
            **{kind: Cache(_owner_values) for kind in CHILD_KINDS},
            # Finished Jobs and their pods can be many, so they are not found by their owner.
            kinds.POD: Cache(_pod_values, trim=trim_pod),
            kinds.JOB: Cache(
                lambda job: () if "ttlSecondsAfterFinished" in job["spec"] else _owner_values(job),
                trim=_trim_job,
            ),
        }
        self.by_kind[QueueServer.KIND].listeners.append(self._forget_parsed_server)
        for kind in RESOURCE_KINDS:
            self.by_kind[kind].listeners.append(partial(self._resource_changed, kind))
        for kind in CHILD_KINDS:
            self.by_kind[kind].listeners.append(partial(self._child_changed, kind))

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

    def children(self, owner: AnyResource, kind: Kind) -> list[Json]:
        return self.by_kind[kind].by_index(_owner_value(owner.KIND, owner.key))

    def owners(self, child: Json, kind: Kind) -> list[Key]:
        return [key for value in _owner_values(child) for key in self.by_kind[kind].keys_by_index(value)]

    def rollout(self, owner: AnyResource, kind: Kind, name: str) -> Rollout:
        live = self.by_kind[kind].get(Key(owner.key.namespace, name))
        if live is None or not owns(owner, live):
            return Rollout()
        labels = live["spec"]["selector"]["matchLabels"].items()  # a QueueServer has two kinds of pod
        pods = [pod for pod in self.children(owner, kinds.POD) if labels <= pod["metadata"]["labels"].items()]
        return Rollout(live, pods, self._own_node)

    def pods_of_job(self, job: Key) -> list[Json]:
        return self.by_kind[kinds.POD].by_index((kinds.JOB, job))

    def wake(self, kind: Kind, keys: Iterable[Key]) -> None:
        for key in keys:
            self._wake(Item(kind, key))

    def wake_by_index(self, kind: Kind, value: Hashable) -> None:
        self.wake(kind, self.by_kind[kind].keys_by_index(value))

    def wake_dependents(self, server: Key) -> None:
        for kind in (Worker.KIND, JobScheduler.KIND):
            self.wake_by_index(kind, server)

    def _resource_changed(self, kind: Kind, old: Json | None, new: Json | None) -> None:
        self._wake(Item(kind, Key.of(new or old or {})))

    def _child_changed(self, kind: Kind, old: Json | None, new: Json | None) -> None:
        if not (old and new and kind in _CHANGES_NO_PLAN and _CHANGES_NO_PLAN[kind](old, new)):
            for value in {value for body in (old, new) if body for value in _owner_values(body)}:
                self.wake_by_index(value[0], value)

    def _forget_parsed_server(self, old: Json | None, new: Json | None) -> None:
        self._servers.pop(Key.of(new or old or {}), None)


def owns(owner: AnyResource, live: Json) -> bool:
    return any(each["uid"] == owner.metadata.uid for each in live["metadata"].get("ownerReferences", []))
