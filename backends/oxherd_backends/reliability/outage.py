"""Knowing that a backend is away or back, and waiting until it is."""

import asyncio
import logging
import math
import random
import time
from collections.abc import Awaitable, Callable, Hashable
from typing import TypeVar

from oxherd_backends.contract.errors import BackendError, HeldUp, Unavailable
from oxherd_backends.helpers.backoff import ExponentialBackoff

log = logging.getLogger(__name__)
T = TypeVar("T")

GRACE_SECONDS = 10.0
"""How long a worker may need to notice a dead connection, open another and renew its claims."""
FETCHING = ExponentialBackoff(1, 20)
# A job that is waiting has a claim to keep, so it tries again sooner than a fetch does.
_HOLDING = ExponentialBackoff(0.25, 1)


def pause_before_fetching(failures: int) -> float:
    """It is partly random, so that workers do not all come back at once."""
    return FETCHING.after(failures) * random.uniform(0.8, 1)


def is_unavailable(error: BackendError) -> bool:
    return isinstance(error, Unavailable)


class Outage:
    """It lasts until each kind of call that has failed has succeeded again.

    A server may answer reads and refuse writes, so one call's success says nothing of another's.
    """

    def __init__(
        self, begins: str = "waiting for the backend", ends: str = "the backend answers again"
    ) -> None:
        self.is_connected = False
        """Whether the backend has answered, and nothing is failing. Any thread may read it."""
        self._begins, self._ends = begins, ends
        self._problems: dict[Hashable, BackendError] = {}
        self._logged: set[str] = set()

    def is_failing(self, call: Hashable) -> bool:
        return call in self._problems

    def failed(self, call: Hashable, error: BackendError) -> None:
        self._problems[call] = error
        # A lock that holds up one job leaves the worker fit for others.
        self.is_connected = self.is_connected and isinstance(error, HeldUp)
        if str(error) not in self._logged:
            self._logged.add(str(error))
            log.warning("%s: %s", self._begins, error, extra={"reason": error.reason})

    def succeeded(self, call: Hashable) -> None:
        if self._problems.pop(call, None) and not self._problems:
            log.info("%s", self._ends)
        self._review()

    def abandoned(self, call: Hashable) -> None:
        """The call will not be tried again, so it can no longer show that the backend is back."""
        if self._problems.pop(call, None):
            self._review()

    def _review(self) -> None:
        self.is_connected = all(isinstance(each, HeldUp) for each in self._problems.values())
        if not self._problems:
            self._logged.clear()

    async def outlast(
        self, call: Callable[[], Awaitable[T]], may_pass: Callable[[BackendError], bool] = is_unavailable
    ) -> T:
        """Make a call again and again, for as long as it fails with an error that `may_pass`."""
        failures = 0
        try:
            while True:
                try:
                    answer = await call()
                    break
                except BackendError as error:
                    if not may_pass(error):
                        raise
                    self.failed(call, error)
                    failures += 1
                await asyncio.sleep(_HOLDING.after(failures))
            if failures:
                self.succeeded(call)
            return answer
        finally:
            if failures:
                self.abandoned(call)


class Steadiness:
    """Whether the server has been taking writes for so long that every live worker has renewed its claims.

    Until then, an expired claim may only mean that the server was away, slow or read-only. Any thread may use
    it.
    """

    def __init__(self, needed: float, longest_gap: float) -> None:
        """Writes must have gone through for `needed` seconds, each within `longest_gap` of the last."""
        self._needed = needed
        self._longest_gap = longest_gap
        self._since = self._last_write = -math.inf

    @classmethod
    def for_leases(cls, seconds: float) -> "Steadiness":
        """For leases of this length that are renewed after a quarter of it."""
        return cls(min(seconds / 3, GRACE_SECONDS), longest_gap=seconds / 2)

    def note_write(self) -> None:
        now = time.monotonic()
        if now - self._last_write > self._longest_gap:
            self._since = now
        self._last_write = now

    def note_failure(self) -> None:
        self._last_write = -math.inf

    @property
    def is_steady(self) -> bool:
        is_current = time.monotonic() - self._last_write <= self._longest_gap
        return is_current and self._last_write - self._since >= self._needed
