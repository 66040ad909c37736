"""Removing a queue's old events, and the finished jobs that its jobs' options no longer keep.

Both look from the oldest row on, past all that was removed since the last vacuum. So while a worker keeps
bookmarks, it does them in the background, and the more dead rows there are, the less often.
"""

import time
from typing import Any

from oxherd_backends.bullmq.engine.store import DEFAULT_MAX_EVENTS
from oxherd_backends.bullmq.postgres import schema
from oxherd_backends.bullmq.postgres.sessions import SchemaPool
from oxherd_backends.bullmq.postgres.set_path import SetPath
from oxherd_backends.connections.postgres.listener import Listener

EVENTS_PER_JOB = 4
TIDY_SECONDS = 300

Retention = tuple[str, int | None, int | None]
"""A state, and the age and the count up to which its jobs are kept."""


class BackgroundTrimmer:
    def __init__(self, pool: SchemaPool, listener: Listener, queue: str, set_path: SetPath) -> None:
        self._pool = pool
        self._listener = listener
        self._queue = queue
        self._set_path = set_path
        self._retentions: dict[Retention, int] = {}  # when each was last asked for
        self.is_owed = False
        """Whether jobs have finished, and so written events, since the last trim."""
        self._trimmed_at = 0.0
        self._tidy_at = time.monotonic() + TIDY_SECONDS

    def take_over(self, state: str, record: dict[str, Any], now: int) -> None:
        """Take the retention out of a record of sql/exchange.sql, to apply it later."""
        if "count" in record:
            self._retentions[state, record.pop("age"), record.pop("count")] = now

    async def trim_if_due(self) -> None:
        bookmarks = self._set_path.bookmarks
        # Every client trims a queue's events at each 256th event, unless this lock is taken.
        await self._listener.share_lock(f"bullmq:evtrim:{self._queue}", bool(bookmarks))
        if bookmarks and time.monotonic() < self._trimmed_at + EVENTS_PER_JOB * bookmarks.rest_seconds:
            return
        retentions, self._retentions, self.is_owed = self._retentions, {}, False
        self._trimmed_at = time.monotonic()
        for (state, age, count), now in retentions.items():
            await self._pool.rows("trim_finished", self._queue, state, now, age, count)
        await self._pool.rows("trim_queue_events", self._queue, DEFAULT_MAX_EVENTS)

    async def tidy_if_due(self) -> None:
        """Without Kubernetes there is no scheduler pod to do this."""
        if time.monotonic() >= self._tidy_at:
            self._tidy_at = time.monotonic() + TIDY_SECONDS
            await schema.tidy(self._pool)

    async def leave_to_others(self) -> None:
        await self._listener.share_lock(f"bullmq:evtrim:{self._queue}", False)
