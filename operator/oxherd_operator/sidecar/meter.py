"""A queue's rates, from successive polls of its counts.

No backend reports how long jobs take, so that is estimated as busy slot-seconds divided by jobs finished.
"""

import statistics
from collections import Counter

from oxherd_api.conditions import from_millis
from oxherd_api.scaling import Load
from oxherd_backends.contract.counts import QueueCounts

WINDOW_SECONDS = 7
_JOBS_REMEMBERED, _ROUNDS_REMEMBERED = 50, 4


def backlog(counts: QueueCounts) -> int:
    """The jobs that a worker could start now."""
    return 0 if counts.paused else (counts.waiting or 0) + (counts.due or 0) - (counts.held_back or 0)


def rounded(number: float) -> float:
    return float(f"{number:.2g}")


class RateMeter:
    """Times are seconds since the epoch."""

    def __init__(self, counts: QueueCounts, now: float) -> None:
        self.counts = counts
        self.moved_at = now
        """When a job last started or finished, or there was no backlog."""
        self._polled_at = now
        self._arrived: Counter[int] = Counter()  # by the second
        self._finished: Counter[int] = Counter()
        self.last_finished_at: float | None = None
        self._busy_seconds = 0.0
        self._jobs_timed = 0.0

    def record(self, counts: QueueCounts, now: float) -> None:
        before = self.counts
        arrived, finished = counts.flow_since(before)
        for per_second, jobs in ((self._arrived, arrived), (self._finished, finished)):
            per_second[int(now)] += jobs
            for second in [second for second in per_second if second < now - WINDOW_SECONDS - 1]:
                del per_second[second]
        if self._jobs_timed > (
            remembered := max(_JOBS_REMEMBERED, _ROUNDS_REMEMBERED * (counts.active or 0))
        ):
            self._busy_seconds *= remembered / self._jobs_timed
            self._jobs_timed = remembered
        # If either poll found no active job, the slots were probably idle for most of the interval.
        if before.active and counts.active:
            self._busy_seconds += (before.active + counts.active) / 2 * max(0, now - self._polled_at)
        self._jobs_timed += finished
        if finished:
            self.last_finished_at = now
        if finished or not backlog(before) or backlog(counts) < backlog(before):
            self.moved_at = now
        self.counts, self._polled_at = counts, now

    @property
    def has_rates(self) -> bool:
        """Whether further polls would change the load even if the queue stood still."""
        return bool(self.counts.active or self._arrived.total() or self._finished.total())

    def load(self) -> Load:
        seconds = range(int(self._polled_at) - WINDOW_SECONDS, int(self._polled_at))
        # Until enough have finished, running jobs count as if they ended now, which gives a lower bound.
        timed = self._jobs_timed + max(0.0, (self.counts.active or 0) - self._jobs_timed / _ROUNDS_REMEMBERED)
        known = timed and (self._busy_seconds or self._jobs_timed)
        limit = self.counts.hints.rate_limit
        return Load(
            arrival_rate=rounded(statistics.median(self._arrived[second] for second in seconds)),
            completion_rate=rounded(statistics.fmean(self._finished[second] for second in seconds)),
            job_seconds=rounded(self._busy_seconds / timed)
            if known and self.counts.active is not None
            else None,
            last_finished_at=from_millis(
                int(self.last_finished_at * 1000) if self.last_finished_at else None
            ),
            concurrency_limit=self.counts.hints.concurrency,
            rate_limit=1000 * limit[0] / limit[1] if limit else None,
            pod_limit=self.counts.hints.most_workers,
            lag_seconds=self.counts.hints.lag_ms / 1000 or None,
            lead_seconds=self.counts.hints.lead_ms / 1000 or None,
        )
