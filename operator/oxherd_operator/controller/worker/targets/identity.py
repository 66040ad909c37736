"""When two references mean the same workload."""

from typing import NamedTuple, Self

from oxherd_api.kinds import Json
from oxherd_api.worker import ScaleTargetRef


class TargetId(NamedTuple):
    namespace: str
    group: str
    kind: str
    name: str

    @classmethod
    def named_by(cls, worker: Json | None) -> set[Self]:
        reference = worker and worker["spec"].get("scaleTargetRef")
        return {cls.parse(worker["metadata"]["namespace"], reference)} if worker and reference else set()

    @classmethod
    def of(cls, namespace: str, reference: ScaleTargetRef) -> Self:
        return cls.parse(namespace, reference.model_dump())

    @classmethod
    def parse(cls, namespace: str, reference: Json) -> Self:
        """The `scaleTargetRef` of a Worker, an HPA or a ScaledObject."""
        group = (reference.get("apiVersion") or "apps/v1").rpartition("/")[0]
        kind = reference.get("kind") or "Deployment"
        return cls(namespace, group, kind.lower(), reference.get("name", ""))
