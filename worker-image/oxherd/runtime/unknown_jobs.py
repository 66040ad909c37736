"""Jobs that this worker has no code for.

During a rollout, the old pods are given each new kind of job. So such a job is passed on for about an hour,
which is time for a newer pod to take it, and only then fails.
"""

import logging
import math
import time

from oxherd.runtime.metrics import WorkerMetrics
from oxherd_backends.contract.consuming import Delivery, Failed, Postponed
from oxherd_backends.helpers.backoff import ExponentialBackoff

log = logging.getLogger(__name__)

DELAYS = ExponentialBackoff(2, 30)
MOST_PASSES = 123
REMINDER_SECONDS = 60
_MOST_NAMES = 100


class UnknownJobs:
    def __init__(self, metrics: WorkerMetrics) -> None:
        self._metrics = metrics
        self._reported: set[str] = set()
        self._reported_since = -math.inf

    def outcome_for(self, delivery: Delivery, reason: str) -> Postponed | Failed:
        self._metrics.queues[delivery.queue].unknown += 1
        if (passes := delivery.times_passed_on) >= MOST_PASSES:
            return Failed(f"{reason}. No worker that knows the job took it within an hour", retry=False)
        self._report(delivery.name, reason)
        return Postponed(round(1000 * DELAYS.after(passes + 1)), passes_on=True)

    def _report(self, name: str, reason: str) -> None:
        """Once a minute for each name, however many jobs have it."""
        if (now := time.monotonic()) > self._reported_since + REMINDER_SECONDS:
            self._reported, self._reported_since = set(), now
        if name not in self._reported and len(self._reported) < _MOST_NAMES:
            self._reported.add(name)
            log.warning("%s. Such jobs wait up to an hour for a worker that knows them", reason)
