"""What follows finished jobs: BullMQ's counts of them by the minute, and trimming.

Each queue keeps the counts in rows that all its workers would contend for. So a worker adds up its jobs,
and writes once a second. Like Node's, these counts are not part of the job's transaction.
"""

import asyncio
import contextlib
from collections import Counter

from oxherd_backends.bullmq.engine.store import METRICS_MINUTES
from oxherd_backends.bullmq.postgres.calls import QueueCalls
from oxherd_backends.bullmq.postgres.sessions import SchemaPool
from oxherd_backends.bullmq.postgres.trimming import BackgroundTrimmer
from oxherd_backends.contract.errors import BackendError
from oxherd_backends.helpers.tasks import wait_at_most

FLUSH_SECONDS = 1


class Metrics(QueueCalls):
    def __init__(self, pool: SchemaPool, queue: str, trimming: BackgroundTrimmer) -> None:
        super().__init__(pool, queue)
        self._trimming = trimming
        self._counts: Counter[tuple[int, str]] = Counter()
        self._closing = asyncio.Event()
        self._writing: asyncio.Task[None] | None = None

    def count(self, state: str, now: int) -> None:
        self._counts[now // 60_000, state] += 1
        self._trimming.is_owed = True
        if self._writing is None:
            self._writing = asyncio.create_task(self._write())

    async def _write(self) -> None:
        while self._counts or (self._trimming.is_owed and not self._closing.is_set()):
            await wait_at_most(FLUSH_SECONDS, self._closing)
            counts, self._counts = self._counts, Counter()
            with contextlib.suppress(BackendError):
                for (minute, state), jobs in counts.items():
                    # BullMQ's function counts one job, and closes the minutes before it.
                    await self._rows("collect_metrics", state, METRICS_MINUTES, minute * 60_000)
                    if jobs > 1:
                        await self._rows("add_to_metrics", state, jobs - 1)
                await self._trimming.trim_if_due()
                if not self._closing.is_set():
                    await self._trimming.tidy_if_due()
            if not self._counts and (self._closing.is_set() or not self._trimming.is_owed):
                await self._trimming.leave_to_others()
        self._writing = None

    async def close(self) -> None:
        self._closing.set()
        if self._writing:
            await self._writing
