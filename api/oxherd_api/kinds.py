"""Kinds of objects, and their addresses in the API."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

Json = dict[str, Any]


class Key(NamedTuple):
    namespace: str
    name: str

    @classmethod
    def of(cls, body: Json) -> "Key":
        return cls(body["metadata"]["namespace"], body["metadata"]["name"])


@dataclass(frozen=True)
class Kind:
    api_version: str
    name: str
    resource: str | None = field(default=None, compare=False)
    """The plural in its path, for a kind that was looked up in the API."""

    @classmethod
    def of(cls, body: Json) -> "Kind":
        return cls(body["apiVersion"], body["kind"])

    @property
    def plural(self) -> str:
        return self.resource or f"{self.name.lower()}s"

    @property
    def root(self) -> str:
        return f"{'/apis' if '/' in self.api_version else '/api'}/{self.api_version}"

    def path(self, namespace: str | None = None, *rest: str) -> str:
        scope = ("namespaces", namespace) if namespace else ()
        return "/".join((self.root, *scope, self.plural, *rest))

    def body(self, key: Key, **fields: Any) -> Json:
        metadata = {"namespace": key.namespace, "name": key.name, **fields.pop("metadata", {})}
        return {"apiVersion": self.api_version, "kind": self.name, "metadata": metadata, **fields}


CONFIG_MAP = Kind("v1", "ConfigMap")
DEPLOYMENT = Kind("apps/v1", "Deployment")
DISRUPTION_BUDGET = Kind("policy/v1", "PodDisruptionBudget")
EVENT = Kind("v1", "Event")
HORIZONTAL_POD_AUTOSCALER = Kind("autoscaling/v2", "HorizontalPodAutoscaler")
JOB = Kind("batch/v1", "Job")
LEASE = Kind("coordination.k8s.io/v1", "Lease")
NODE = Kind("v1", "Node")
POD = Kind("v1", "Pod")
ROLE = Kind("rbac.authorization.k8s.io/v1", "Role")
ROLE_BINDING = Kind("rbac.authorization.k8s.io/v1", "RoleBinding")
SCALED_OBJECT = Kind("keda.sh/v1alpha1", "ScaledObject")
SECRET = Kind("v1", "Secret")
SERVICE = Kind("v1", "Service")
SERVICE_ACCOUNT = Kind("v1", "ServiceAccount")
STATEFUL_SET = Kind("apps/v1", "StatefulSet")
VOLUME_CLAIM = Kind("v1", "PersistentVolumeClaim")
