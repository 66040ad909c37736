"""Taking jobs group by group. Each worker goes round the groups by itself, in the order of their names."""

import time

from asyncpg import Record

from oxherd_backends.bullmq.engine.store import LOCK_MS, NoJob
from oxherd_backends.bullmq.postgres.failures import as_a_lost_reply
from oxherd_backends.bullmq.postgres.sessions import SchemaPool
from oxherd_backends.helpers.clock import now_ms

# Jobs without a group have no index, so after a search that finds none, wait this many times its duration.
_REST_PER_SECOND_OF_SEARCHING = 10


class GroupRoundRobin:
    def __init__(self, pool: SchemaPool, queue: str, worker_name: str) -> None:
        self._pool = pool
        self._queue = queue
        self._worker_name = worker_name
        self._last_group = ""
        self._search_ungrouped_at = 0

    async def take(self, tokens: list[str]) -> list[Record | NoJob]:
        now, began = now_ms(), time.monotonic()
        searches = now >= self._search_ungrouped_at
        arguments = (tokens, now, LOCK_MS, self._worker_name, self._last_group, searches)
        *taken, end = await self._pool.rows("take_from_groups", self._queue, *arguments)
        if end["no_ungrouped"]:
            rest = (time.monotonic() - began) * _REST_PER_SECOND_OF_SEARCHING
            self._search_ungrouped_at = now + int(1000 * rest)
        next_delay = end["next_delay"] if (end["next_delay"] or 0) > now else None
        times = (end["window_ends_at"], next_delay, None if searches else self._search_ungrouped_at)
        limited_for = end["rate_limit_ttl"]
        idle = NoJob(min(filter(None, times), default=None), now + limited_for if limited_for else None)
        jobs: dict[int, Record] = {}
        if taken:
            self._last_group = taken[-1]["taken_group"]
            with as_a_lost_reply():
                rows = await self._pool.rows("read_taken", self._queue, [row["taken_id"] for row in taken])
            jobs = {row["n"]: row for row in rows}
        return [jobs.get(n, idle) for n in range(1, len(tokens) + 1)]
