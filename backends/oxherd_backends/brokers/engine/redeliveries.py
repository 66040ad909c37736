"""What a message's count of deliveries means for its job: failed attempts, crashes, or neither."""

import math
import time
from dataclasses import replace

from oxherd_backends.brokers.engine.broker import Queue
from oxherd_backends.brokers.engine.history import NO_HISTORY
from oxherd_backends.brokers.engine.messages import BrokerJob
from oxherd_backends.contract.crashes import job_mark
from oxherd_backends.helpers.clock import now_ms
from oxherd_backends.reliability.blame import MOST_INTERRUPTIONS, SHARED_CRASHES, crashes_among

MOST_REMEMBERED = 10_000
RECENT_FAILURE_SECONDS = 60


class Redeliveries:
    def __init__(self, queue: Queue, max_stalls: int, *, keeps_history: bool) -> None:
        self._queue = queue
        self._max_stalls = max_stalls
        self._keeps_history = keeps_history
        self._read_crashes = queue.surroundings.read_crashes
        # For each message that left this worker without a copy: how often after a failure, and how often not.
        self._releases: dict[str, tuple[int, int]] = {}
        self._last_failure_at = -math.inf

    def note_release(self, job: BrokerJob, *, failed: bool) -> None:
        failures, others = self._releases.pop(job.message_key, (0, 0))
        self._releases[job.message_key] = failures + failed, others + (not failed)
        if len(self._releases) > MOST_REMEMBERED:
            del self._releases[next(iter(self._releases))]

    def note_retry(self) -> None:
        self._last_failure_at = time.monotonic()

    def _earlier(self, job: BrokerJob) -> tuple[int, int, int]:
        """Its earlier deliveries, those that failed here, and those that this worker cannot explain."""
        # The first delivery of a copy with a due time only puts it off.
        if not (earlier := max(0, job.received.deliveries - 1 - bool(job.due_at))):
            return 0, 0, 0
        failures, others = self._releases.get(job.message_key, (0, 0))
        return earlier, failures, max(0, earlier - failures - others)

    def _crashes(self, job: BrokerJob, deaths: int) -> int:
        if not deaths:
            return 0
        # A message does not tell which pod had it, but a pod that crashes names the job that it ran alone.
        mark = job_mark(job.queue, job.id) if job.history.is_suspect else None
        return crashes_among(deaths, self._read_crashes(), job.received.sent_at or 0, mark)

    def awaits_news(self, job: BrokerJob) -> bool:
        """Whether a crash that Kubernetes has yet to report would change how the job is run.

        Some brokers deliver a message again the instant that its worker dies.
        """
        if job.received.deliveries == 1 or not self._keeps_history:
            return False
        *_, deaths = self._earlier(job)
        return self._crashes(job, deaths) < deaths and job.history.after_crashes(deaths).is_suspect

    def assess(self, job: BrokerJob) -> None:
        if job.received.deliveries == 1 and job.history is NO_HISTORY:
            return
        job.is_early = job.received.deliveries == 1 and job.due_at > now_ms()
        earlier, failures, deaths = self._earlier(job)
        if self._keeps_history:
            failures = min(failures, earlier)
            self._count(job, failures, self._crashes(job, deaths), earlier - failures)
        else:
            self._guess(job, failures, self._crashes(job, deaths))

    def _count(self, job: BrokerJob, failures: int, crashes: int, interruptions: int) -> None:
        stored = job.history
        history = job.history = replace(
            stored.after_crashes(crashes),
            attempts=stored.attempts + failures,
            interruptions=stored.interruptions + interruptions,
        )
        job.attempt = history.attempts + 1
        if history.suspicion.is_guilty(self._max_stalls):
            times = "once" if history.stalls == 1 else f"{history.stalls} times"
            verdict = f"its worker crashed or stalled {times} while this job ran alone"
            job.refusal = job.refusal or f"{verdict} (maxStalls is {self._max_stalls})"
        elif history.interruptions >= MOST_INTERRUPTIONS:
            job.refusal = job.refusal or f"it was delivered {history.interruptions} times, and no run ended"
        elif self._queue.is_provisioned and history.attempts > self._queue.retry_limit:
            job.refusal = (
                f"it has spent {history.attempts} attempts (retryLimit is {self._queue.retry_limit})"
            )
        elif not job.refusal:
            job.is_suspect = history.is_suspect
            # Store a changed suspect state in a copy, so that the next worker knows if the job ran alone.
            # Also copy it well before the broker's limit of deliveries, as an outage may prevent a copy.
            is_near_limit = job.received.deliveries > max(1, self._queue.retry_limit // 2)
            job.needs_copy = history.is_suspect != stored.is_suspect or is_near_limit

    def _guess(self, job: BrokerJob, failures: int, crashes: int) -> None:
        """Estimate from the delivery count alone.

        Another worker's retry looks like a crash, so no job is refused, and none is made to run alone while
        jobs are failing.
        """
        # A classic queue on RabbitMQ does not count beyond the second delivery.
        job.attempt = job.history.attempts + max(job.received.deliveries, failures + 1)
        enough = SHARED_CRASHES if self._queue.retry_limit > SHARED_CRASHES else 1
        are_jobs_failing = time.monotonic() - self._last_failure_at < RECENT_FAILURE_SECONDS
        job.is_suspect = crashes >= enough and not are_jobs_failing

    def copy_refused(self, job: BrokerJob) -> None:
        """With no copy the original runs, and only the broker's delivery count limits its crashes."""
        job.needs_copy = False
        earlier, _, deaths = self._earlier(job)
        if self._crashes(job, deaths) > max(self._queue.retry_limit, SHARED_CRASHES + self._max_stalls):
            job.refusal = f"it was delivered {earlier} times, and no worker settled it"
            job.is_suspect = False

    def has_last_chance(self, job: BrokerJob) -> bool:
        """Whether one more crash of its worker would fail it."""
        after_one_more = job.history.after_crashes(1).suspicion
        return self._keeps_history and job.is_suspect and after_one_more.is_guilty(self._max_stalls)
