"""Reading a Worker's queues again when the operator is about to stop pods on the strength of their counts.

Only a living sidecar can answer, so counts from before a silence or a restart never stop a pod. Nor do counts
that the backend itself gives late, while a job may have started since they were taken.
"""

import time
from dataclasses import dataclass
from datetime import datetime

from oxherd_api.kinds import Key
from oxherd_api.worker import Worker, queue_names
from oxherd_operator.sidecar.meter import RateMeter
from oxherd_operator.sidecar.monitor import QueueMonitor

_PROMPT_SECONDS = 3
_BETWEEN_POLLS = 0.25


@dataclass
class _Request:
    asked_at: datetime
    seen_at: float
    """On the monotonic clock."""
    is_answered: bool = False


def shows_every_job(meter: RateMeter, asked_at: float, now: float) -> bool:
    """Whether counts that have just been read can lack no running job. Times are seconds since the epoch."""
    hints = meter.counts.hints
    true_at = min(each.at for each in hints.heard) / 1000 if hints.heard else now - hints.lag_ms / 1000
    if hints.heard and true_at < asked_at:
        return False
    return now - true_at <= _PROMPT_SECONDS or (meter.last_finished_at or 0) < true_at


class Recounts:
    def __init__(self, monitor: QueueMonitor) -> None:
        self._monitor = monitor
        self._requests: dict[Key, _Request] = {}

    def answered(self, worker: Worker) -> datetime | None:
        """The Worker's request, once each of its queues has been read since."""
        asked_at = worker.status.scaling and worker.status.scaling.recount_asked_at
        if not asked_at:
            self.forget(worker.key)
            return None
        request, now = self._requests.get(worker.key), time.monotonic()
        if request is None or request.asked_at != asked_at:
            request = self._requests[worker.key] = _Request(asked_at, now)
        queues, waited = queue_names(worker.raw_spec), now - request.seen_at
        request.is_answered = request.is_answered or all(self._is_read(queue, waited) for queue in queues)
        if not request.is_answered:
            self._monitor.poll_if_older(queues, min(waited, _BETWEEN_POLLS))
        return asked_at if request.is_answered else None

    def _is_read(self, queue: str, waited: float) -> bool:
        meter, now = self._monitor.meters.get(queue), time.time()
        age = time.monotonic() - self._monitor.read_at.get(queue, 0)
        return meter is not None and age <= waited and shows_every_job(meter, now - waited, now - age)

    def is_pending(self, worker: Key) -> bool:
        return worker in self._requests and not self._requests[worker].is_answered

    def forget(self, worker: Key) -> None:
        self._requests.pop(worker, None)
