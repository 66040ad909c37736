"""Jobs that this worker cannot run now, through no fault of theirs.

During a rollout, the old pods are given each new kind of job. And a handler may need a backend that is away.
Such a job is passed on for about an hour, with no attempt spent, and only then fails.
"""

import logging
import math
import time

from oxherd.runtime.metrics import WorkerMetrics
from oxherd_backends.contract.consuming import Delivery, Failed, Postponed, Unhandled
from oxherd_backends.helpers.backoff import ExponentialBackoff

log = logging.getLogger(__name__)

DELAYS = ExponentialBackoff(2, 30)
MOST_PASSES = 123
REMINDER_SECONDS = 60
_MOST_REASONS = 100


class PassingOn:
    def __init__(self, metrics: WorkerMetrics) -> None:
        self._metrics = metrics
        self._reported: set[str] = set()
        self._reported_since = -math.inf

    def outcome_for(self, delivery: Delivery, unhandled: Unhandled) -> Postponed | Failed:
        self._metrics.queues[delivery.queue].unknown += not unhandled.is_outage
        if (passes := delivery.times_passed_on) >= MOST_PASSES:
            return Failed(f"{unhandled.reason}, still after an hour", retry=unhandled.is_outage)
        self._report(unhandled.reason)
        return Postponed(round(1000 * DELAYS.after(passes + 1)), passes_on=True)

    def _report(self, reason: str) -> None:
        """Once a minute for each reason, however many jobs have it."""
        if (now := time.monotonic()) > self._reported_since + REMINDER_SECONDS:
            self._reported, self._reported_since = set(), now
        if reason not in self._reported and len(self._reported) < _MOST_REASONS:
            self._reported.add(reason)
            log.warning("postponing jobs for up to an hour, with no attempt spent: %s", reason)
