"""What the sidecar has seen, as metrics. Labels are the names in manifests, and never come from jobs."""

import time
from collections.abc import Iterator, Mapping
from typing import Any

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from oxherd_api.conditions import CONSUMING
from oxherd_api.job_scheduler import JobScheduler
from oxherd_api.worker import Worker
from oxherd_backends.contract.counts import ServerInfo
from oxherd_operator.server_context import ServerContext
from oxherd_operator.sidecar.capacity import used_shares
from oxherd_operator.sidecar.reporter import Reporter

_STATES = (
    "waiting",
    "held_back",
    "active",
    "delayed",
    "waiting_children",
    "completed",
    "failed",
    "dead_lettered",
)


class SidecarMetrics(Collector):
    def __init__(self, context: ServerContext, reporter: Reporter) -> None:
        self._context, self._reporter = context, reporter

    def _gauge(self, name: str, meaning: str, labels: str, values: Mapping[Any, float | None]) -> Metric:
        """A value that is not known is left out."""
        family = GaugeMetricFamily(f"oxherd_{name}", meaning, labels=["server", *labels.split()])
        for key, value in values.items():
            if value is not None:
                family.add_metric([self._context.key.name, *key], value)
        return family

    def collect(self) -> Iterator[Metric]:
        leads = self._context.leads()
        yield self._gauge("scheduler_leads", "1 while this pod holds the Lease.", "", {(): leads})
        if not leads:
            return  # the leader reports these
        monitor, caches, now = self._reporter.monitor, self._reporter.dependents, time.time()
        info = monitor.server_info if isinstance(monitor.server_info, ServerInfo) else None
        queues = {name: meter.counts for name, meter in monitor.meters.items()} if info else {}
        workers, schedulers = caches[Worker.KIND].bodies(), caches[JobScheduler.KIND].bodies()
        consuming = {
            each.name: each.status.condition(CONSUMING) for each in map(Worker.model_validate, workers)
        }
        next_runs = {
            each.name: each.status.next_run_at for each in map(JobScheduler.model_validate, schedulers)
        }

        yield self._gauge("backend_up", "1 while the backend answers.", "", {(): bool(info)})
        hazards = {(each.reason,): 1.0 for each in info.hazards} if info else {}
        yield self._gauge("backend_hazard", "A setting that can lose jobs.", "reason", hazards)
        server = self._context.server()
        used = used_shares(server, info) if server and info else {}
        yield self._gauge(
            "backend_used_ratio",
            "The share of the server's memory or disk that is in use.",
            "resource",
            {(resource,): share for resource, share in used.items()},
        )
        kept = {(q, state): getattr(counts, state) for q, counts in queues.items() for state in _STATES}
        yield self._gauge("queue_jobs", "Jobs by state. What is not known is absent.", "queue state", kept)
        finished = CounterMetricFamily(
            "oxherd_queue_jobs_finished",
            "Jobs that completed or failed for good, whoever ran them.",
            labels=["server", "queue", "outcome"],
        )
        for queue, outcomes in self._reporter.tallies.finished.items():
            for outcome, jobs in outcomes.items():
                finished.add_metric([self._context.key.name, queue, outcome], jobs)
        yield finished
        yield self._gauge(
            "queue_oldest_waiting_seconds",
            "How long the oldest waiting job has waited.",
            "queue",
            {
                (q,): max(0, now - c.oldest_waiting_since / 1000) if c.oldest_waiting_since else 0
                for q, c in queues.items()
                if c.oldest_waiting_since or not c.waiting
            },
        )
        yield self._gauge(
            "worker_consuming",
            "0 while a backlog stands still in front of ready pods.",
            "worker",
            {(name,): each.holds for name, each in consuming.items() if each},
        )
        for field, name in (("readyReplicas", "ready"), ("replicas", "existing")):
            pods = {(each["metadata"]["name"],): each["status"].get(field, 0) for each in workers}
            yield self._gauge(f"worker_{name}_pods", f"A Worker's {field}.", "worker", pods)
        yield self._gauge(
            "schedule_lateness_seconds",
            "How long a run has been due and has not started.",
            "scheduler",
            {(name,): max(0, now - due.timestamp()) for name, due in next_runs.items() if due},
        )
