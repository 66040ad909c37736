"""`protectBusyPods`: marking the pods that run a job, and pausing those on cordoned nodes."""

from oxherd_api.kinds import POD, Json, Key
from oxherd_api.pod_status import is_alive
from oxherd_api.worker import Worker
from oxherd_operator.controller.plan import Patch
from oxherd_operator.manifests.protection import BUSY, CORDONED, marks
from oxherd_operator.scaling.pods import busy_since


def protected_pods(worker: Worker, pods: list[Json]) -> set[str]:
    """While the backend cannot be read, a pod that was busy stays so."""
    alive = {pod["metadata"]["name"]: pod["metadata"]["labels"] for pod in pods if is_alive(pod)}
    last_known = set() if worker.status.queue else {name for name, labels in alive.items() if BUSY in labels}
    return last_known.union(busy_since(worker.status, alive))


def busy_marks(worker: Worker, pods: list[Json], cordoned: frozenset[str] | None) -> list[Patch]:
    busy = protected_pods(worker, pods)
    users = (worker.spec.template or {}).get("metadata", {}).get("annotations", {})
    patches = []
    for pod in filter(is_alive, pods):
        metadata = pod["metadata"]
        wanted = marks(metadata["name"] in busy)
        if cordoned is not None:
            wanted["annotations"][CORDONED] = "true" if pod["spec"]["nodeName"] in cordoned else None
        changes = {
            part: {
                name: value
                for name, value in values.items()
                if name not in users and metadata.get(part, {}).get(name) != value
            }
            for part, values in wanted.items()
        }
        if any(changes.values()):
            patches.append(Patch(POD, Key.of(pod), {"metadata": changes}))
    return patches
