"""The operator's own metrics."""

from collections.abc import Awaitable, Callable

from prometheus_client import Counter, Gauge, Histogram

from oxherd_operator.controller.caches import RESOURCE_KINDS, Item
from oxherd_operator.kube.work_queue import Retry

Reconcile = Callable[[Item], Awaitable[float | None]]

_PASSES = Counter("oxherd_reconciles", "Passes over a resource.", ["kind", "result"])
_SECONDS = Histogram("oxherd_reconcile_seconds", "The time of a pass.", buckets=(0.01, 0.05, 0.25, 1, 5, 30))
QUEUE_DEPTH = Gauge("oxherd_work_queue_depth", "Resources that wait for a pass. On a standby, all of them.")
LEADER = Gauge("oxherd_leader", "1 on the replica that leads.")


def measured(reconcile: Reconcile) -> Reconcile:
    for kind in RESOURCE_KINDS:
        for result in ("success", "blocked", "error"):
            _PASSES.labels(kind.name, result)

    async def run(item: Item) -> float | None:
        result = "error"
        try:
            with _SECONDS.time():
                delay = await reconcile(item)
            result = "success"
            return delay
        except Retry:
            result = "blocked"
            raise
        finally:
            _PASSES.labels(item.kind.name, result).inc()

    return run
