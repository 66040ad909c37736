"""Keeping the copies of Sidekiq's three sorted sets current, within a fixed share of the server's time."""

import asyncio
import time

from oxherd_backends.connections.redis.keyspace import Keyspace
from oxherd_backends.frameworks.engine.scripts import load_script
from oxherd_backends.frameworks.sidekiq.segments import SegmentedSet

PAGES_A_SECOND = 16
FIRST_PAGES = 100
"""The first read takes this many at once, so that a single count of any ordinary server is complete."""
_LEAST_WORK = 0.02
_HEADS = load_script(__file__, "heads")


class SortedSets:
    def __init__(self, redis: Keyspace, prefix: str) -> None:
        self._redis = redis
        self._all = [SegmentedSet(redis, prefix + name) for name in ("retry", "schedule", "dead")]
        self.retry, self.schedule, self.dead = self._all
        self._refreshing = asyncio.Lock()
        self._pages_left: float = FIRST_PAGES
        self._refreshed_at: float | None = None
        self._turn = 0

    def revision(self, queue: str) -> int:
        return sum(each.revisions[queue.encode()] for each in self._all)

    def completeness(self) -> list[bool]:
        return [each.is_complete for each in self._all]

    async def refresh(self) -> None:
        async with self._refreshing:
            heads = await self._redis.run(_HEADS, [each.key for each in self._all])
            for each, (size, lowest_score) in zip(self._all, heads, strict=True):
                await each.find_changes(size, float(lowest_score))
            now = time.monotonic()
            if self._refreshed_at is not None:
                earned = (now - self._refreshed_at) * PAGES_A_SECOND
                self._pages_left = min(self._pages_left + earned, PAGES_A_SECOND)
            self._refreshed_at = now
            while self._pages_left > 0 and (stale := [each for each in self._all if each.is_stale]):
                self._turn += 1
                work = await stale[self._turn % len(stale)].read_page()
                self._pages_left -= max(work, _LEAST_WORK)
