"""Running jobs whose claims have ended, because the server took them or someone cancelled them."""

import asyncio
import logging

from oxherd.handlers.attempt import Attempt
from oxherd.runtime.metrics import WorkerMetrics
from oxherd_backends.contract.consuming import Delivery, Failed, HandedBack

log = logging.getLogger(__name__)


class LostJobs:
    def __init__(self, attempts: set[Attempt], metrics: WorkerMetrics) -> None:
        self._attempts = attempts
        self._metrics = metrics
        self._reported: dict[Delivery, str | Failed] = {}

    def end(self, delivery: Delivery, cause: str | Failed) -> None:
        """End a job's handler. `cause` is why the job was lost, or else the outcome to record.

        Calls are batched into one search, as a broken connection loses every job at once.
        """
        if not self._reported:
            asyncio.get_running_loop().call_soon(self._find_attempts)
        self._reported.setdefault(delivery, cause)

    def _find_attempts(self) -> None:
        reported, self._reported = self._reported, {}
        for attempt in self._attempts:
            if isinstance(cause := reported.get(attempt.delivery), Failed):
                attempt.interrupt(cause)
            # Ignore the loss of a job that is being settled: settling may be what removed it. If it really is
            # lost, settling fails and reports that.
            elif cause and not attempt.settling:
                self.report(attempt, cause)
                attempt.interrupt(HandedBack())

    def report(self, attempt: Attempt, reason: str) -> None:
        if not attempt.lost:
            attempt.lost, job = True, attempt.delivery
            self._metrics.queues[job.queue].lost += 1
            fields = {"queue": job.queue, "job_id": job.id, "attempt": job.attempt}
            log.error("lost the claim on a job: %s", reason, extra=fields)
