"""The worker's metrics. They are plain counts until scraped, so a job takes no lock and a start no import."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator
from itertools import accumulate
from typing import TYPE_CHECKING

from oxherd_backends.consuming import Completed, Failed, HandedBack, Postponed, WaitsForChildren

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


class QueueTally:
    def __init__(self) -> None:
        self.outcomes: dict[type, int] = dict.fromkeys(_OUTCOMES, 0)
        self.waits = Durations()
        self.runs = Durations()


class Tally:
    def __init__(self, queues: Iterable[str]) -> None:
        self.queues = {queue: QueueTally() for queue in queues}

    def collect(self) -> Iterator["Metric"]:
        from prometheus_client.core import CounterMetricFamily, HistogramMetricFamily

        attempts = CounterMetricFamily(
            "oxherd_job_attempts", "Attempts by their outcome.", labels=["queue", "outcome"]
        )
        waits = HistogramMetricFamily(
            "oxherd_job_wait_seconds", "From ready to the first attempt.", labels=["queue"]
        )
        runs = HistogramMetricFamily(
            "oxherd_job_run_seconds", "The handler's time for an attempt.", labels=["queue"]
        )
        for queue, tally in self.queues.items():
            for kind, name in _OUTCOMES.items():
                attempts.add_metric([queue, name], tally.outcomes[kind])
            for family, durations in ((waits, tally.waits), (runs, tally.runs)):
                buckets = zip(
                    [*(str(float(each)) for each in BOUNDS), "+Inf"],
                    accumulate(durations.counts),
                    strict=True,
                )
                family.add_metric([queue], list(buckets), durations.total)
        yield from (attempts, waits, runs)

    def exposition(self) -> bytes:
        """With whatever the handler's own code has registered."""
        from prometheus_client import generate_latest

        return generate_latest() + generate_latest(self)
