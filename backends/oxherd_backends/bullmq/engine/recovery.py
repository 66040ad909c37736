"""Recovering the jobs of dead workers, and no others.

A lock also expires when the server is away, slow or read-only. So a worker looks for stalled jobs only once
its own writes have been going through for long enough that any live worker has locked its jobs again.
"""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable

from oxherd_backends.bullmq.engine.store import STALLED_CHECK_MS, QueueStore
from oxherd_backends.contract.errors import BackendError, Unavailable
from oxherd_backends.reliability.outage import GRACE_SECONDS, Outage, Steadiness

log = logging.getLogger(__name__)

# BullMQ allows one stalled check per period across all workers, so wait slightly longer than that.
PERIOD_SECONDS = STALLED_CHECK_MS / 1000 + 0.05
SLOW_SECONDS = 6  # by then, a server that does not answer at all has been reported as that
_SLOW = Unavailable("the server is keeping writes waiting, as under a lock on BullMQ's tables")


class StallRecovery:
    def __init__(self, store: QueueStore, outage: Outage) -> None:
        self.steadiness = Steadiness(GRACE_SECONDS, longest_gap=PERIOD_SECONDS)
        self._store = store
        self._outage = outage
        self._recover_at = 0.0

    async def keep_checking(self, tidy: Callable[[bool], Awaitable[int]]) -> None:
        """`tidy` is told whether an outage has just ended, and returns how many jobs this worker holds."""
        while True:
            active, was_away = 0, self._outage.is_failing(self)
            reporting = asyncio.create_task(self._report_if_slow())
            try:
                active = await self._check(tidy, was_away)
                self._outage.succeeded(self)
            except BackendError as error:
                self.steadiness.note_failure()
                self._outage.failed(self, error)
            finally:
                reporting.cancel()
            is_idle = self._outage.is_connected and not active
            await asyncio.sleep(PERIOD_SECONDS if is_idle else PERIOD_SECONDS / 2)

    async def _check(self, tidy: Callable[[bool], Awaitable[int]], was_away: bool) -> int:
        active, checked_at = await self._store.count_active(), 0
        if active or not self._outage.is_connected:  # an idle queue costs no write
            checked_at = await self._store.check_writes()
            self.steadiness.note_write()
        held = await tidy(was_away)
        if active > held and self.steadiness.is_steady and time.monotonic() >= self._recover_at:
            self._recover_at = time.monotonic() + STALLED_CHECK_MS / 1000
            for job_id in await self._store.recover_stalled(checked_at):
                log.warning("recovered a stalled job", extra={"job_id": job_id})
        return active

    async def _report_if_slow(self) -> None:
        # Count ticks, not seconds, so that a handler that blocks the loop is not taken for a slow server.
        for _ in range(SLOW_SECONDS):
            await asyncio.sleep(1)
        if not self._outage.is_failing(self):
            self._outage.failed(self, _SLOW)
