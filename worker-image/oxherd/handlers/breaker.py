"""A circuit breaker: it stops fetching while the handler is down, then probes it with one job."""

import logging
import time

from oxherd_backends.helpers.backoff import ExponentialBackoff

log = logging.getLogger(__name__)

PAUSES = ExponentialBackoff(0.1, 2, factor=1.5)
# Probing ends after this long, so that an empty queue or a very long job does not keep the worker unready.
PROBING_SECONDS = 40
REMINDER_SECONDS = 60


class Breaker:
    """`trip` stops the fetching, `allow_probe` lets one job in, and `reset` lets all in."""

    def __init__(self) -> None:
        self.available = True
        """While it is false, no job is taken."""
        self._trips = 0  # since the last success
        self._probing_ends = 0.0
        self._reported_at = 0.0

    @property
    def pause(self) -> float:
        return PAUSES.after(self._trips)

    @property
    def is_probing(self) -> bool:
        """While it is true, a job is taken only when no other is running. The worker is not ready."""
        return self._trips > 0 and self.available and time.monotonic() < self._probing_ends

    def trip(self, cause: str) -> None:
        if not self.available:
            return  # jobs that were already running add nothing to the pause
        now = time.monotonic()
        if not self._trips or now > self._reported_at + REMINDER_SECONDS:
            log.warning("the handler cannot take jobs, so they wait with no attempt spent: %s", cause)
            self._reported_at = now
        self.available, self._trips = False, self._trips + 1

    def allow_probe(self) -> None:
        self.available, self._probing_ends = True, time.monotonic() + PROBING_SECONDS

    def reset(self) -> None:
        """Call this when the handler accepts a job.

        It is ignored during a pause, as that job started before the failure.
        """
        if self._trips and self.available:
            log.info("the handler takes jobs again")
            self._trips = 0
