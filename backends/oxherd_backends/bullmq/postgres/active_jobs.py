"""Counting a queue's active jobs and recovering the stalled ones.

The locks of finished jobs stay in the index while vacuum is held back. Once they are many, both scans begin
at the oldest lock that was alive at the last count.
"""

from oxherd_backends.bullmq.engine.store import STALLED_CHECK_MS
from oxherd_backends.bullmq.postgres.calls import QueueCalls
from oxherd_backends.helpers.clock import now_ms

MANY_DEAD_LOCKS = 50_000
# A worker whose clock is far behind can make a lock that ends before that one.
COUNTS_BETWEEN_FULL_ONES = 24


class ActiveJobs(QueueCalls):
    _short_counts_left = _locked_from = 0

    async def count_active(self) -> int:
        now = now_ms()
        [(jobs, first_lock, read)] = await self._rows("count_active", self._locked_from)
        if self._locked_from:
            self._short_counts_left -= 1
        elif read - jobs >= MANY_DEAD_LOCKS:
            self._short_counts_left = COUNTS_BETWEEN_FULL_ONES
        self._locked_from = min(now, first_lock or now) if self._short_counts_left > 0 else 0
        return int(jobs)

    async def recover_stalled(self, checked_at: int) -> list[str]:
        return await self._column("recover_stalled", checked_at, STALLED_CHECK_MS, self._locked_from)
