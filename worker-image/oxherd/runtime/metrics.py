"""The worker's metrics.

They are plain numbers until scraped, so jobs take no lock and start-up does not import prometheus_client.
"""

from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator
from itertools import accumulate
from typing import TYPE_CHECKING

from oxherd_backends.contract.consuming import Completed, Failed, HandedBack, Postponed, WaitsForChildren

if TYPE_CHECKING:
    from prometheus_client import Metric

BOUNDS = (0.005, 0.025, 0.1, 0.25, 1, 2.5, 10, 30, 60, 300, 1800, 7200)
_OUTCOMES = {
    Completed: "completed",
    Failed: "failed",
    Postponed: "postponed",
    HandedBack: "handed_back",
    WaitsForChildren: "waits_for_children",
}


class Durations:
    def __init__(self) -> None:
        self.counts = [0] * (len(BOUNDS) + 1)
        self.total = 0.0

    def add(self, seconds: float) -> None:
        self.counts[bisect_left(BOUNDS, seconds)] += 1
        self.total += seconds


class QueueMetrics:
    def __init__(self) -> None:
        self.outcomes: dict[type, int] = dict.fromkeys(_OUTCOMES, 0)
        self.lost = self.unknown = 0
        self.waits = Durations()
        self.runs = Durations()


class WorkerMetrics:
    def __init__(self, queues: Iterable[str], handler_is_available: Callable[[], bool]) -> None:
        self._handler_is_available = handler_is_available
        self.queues = {queue: QueueMetrics() for queue in queues}

    def collect(self) -> Iterator["Metric"]:
        from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily

        attempts = CounterMetricFamily(
            "oxherd_job_attempts", "Attempts by their outcome.", labels=["queue", "outcome"]
        )
        waits = HistogramMetricFamily(
            "oxherd_job_wait_seconds", "From ready to the first attempt.", labels=["queue"]
        )
        runs = HistogramMetricFamily(
            "oxherd_job_run_seconds", "The handler's time for an attempt.", labels=["queue"]
        )
        lost = CounterMetricFamily(
            "oxherd_claims_lost", "Running jobs that the server took from this worker.", labels=["queue"]
        )
        unknown = CounterMetricFamily(
            "oxherd_unknown_jobs", "Attempts at jobs that this worker has no code for.", labels=["queue"]
        )
        available = GaugeMetricFamily(
            "oxherd_handler_available", "0 while the handler cannot take jobs.", self._handler_is_available()
        )
        for queue, metrics in self.queues.items():
            lost.add_metric([queue], metrics.lost)
            unknown.add_metric([queue], metrics.unknown)
            for kind, name in _OUTCOMES.items():
                attempts.add_metric([queue, name], metrics.outcomes[kind])
            for family, durations in ((waits, metrics.waits), (runs, metrics.runs)):
                buckets = zip(
                    [*(str(float(each)) for each in BOUNDS), "+Inf"],
                    accumulate(durations.counts),
                    strict=True,
                )
                family.add_metric([queue], list(buckets), durations.total)
        yield from (attempts, waits, runs, lost, unknown, available)

    def exposition(self) -> bytes:
        """The worker's metrics as text, with any that the handler's own code has registered."""
        from prometheus_client import generate_latest

        return generate_latest() + generate_latest(self)
