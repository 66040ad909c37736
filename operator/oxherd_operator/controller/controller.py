"""The operator's parts, put together: the caches feed one work queue, which calls each kind's reconciler."""

from prometheus_client import Counter, Histogram

from oxherd_operator.controller.caches import Item
from oxherd_operator.controller.job_scheduler.reconciler import JobSchedulerReconciler
from oxherd_operator.controller.queue_server.reconciler import QueueServerReconciler
from oxherd_operator.controller.reconciler import Context
from oxherd_operator.controller.worker.reconciler import WorkerReconciler
from oxherd_operator.kube.work_queue import NextPass, Retry

_CONCURRENT_PASSES = 8
_PASSES = Counter("oxherd_reconciles", "Passes over a resource.", ["kind", "result"])
_SECONDS = Histogram("oxherd_reconcile_seconds", "The time of a pass.", buckets=(0.01, 0.05, 0.25, 1, 5, 30))


class Controller:
    def __init__(self, context: Context) -> None:
        self._queue = context.queue
        self.workers = WorkerReconciler(context)
        reconcilers = (QueueServerReconciler(context), self.workers, JobSchedulerReconciler(context))
        self._reconcilers = {each.model.KIND: each for each in reconcilers}
        for kind in self._reconcilers:
            for result in ("success", "blocked", "error"):
                _PASSES.labels(kind.name, result)

    async def run(self) -> None:
        await self._queue.run(self.reconcile, _CONCURRENT_PASSES)

    async def reconcile(self, item: Item) -> NextPass:
        result = "error"
        try:
            with _SECONDS.time():
                next_pass = await self._reconcilers[item.kind].reconcile(item.key)
            result = "blocked" if isinstance(next_pass, Retry) else "success"
            return next_pass
        finally:
            _PASSES.labels(item.kind.name, result).inc()
