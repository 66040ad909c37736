"""Counting the jobs of queues."""

import json
from collections import Counter
from collections.abc import Sequence
from typing import Any

from oxherd_backends.bullmq.engine import groups
from oxherd_backends.bullmq.postgres.sessions import SchemaPool
from oxherd_backends.contract.counts import BUSY_JOBS_READ, QueueCounts, ScalingHints
from oxherd_backends.helpers.clock import now_ms


class Counting:
    """Counts queues. No table counts arrivals, so it sums the `added` events between observations."""

    def __init__(self, pool: SchemaPool) -> None:
        self._pool = pool
        self._last_event: dict[str, int] = {}
        self._added: Counter[str] = Counter()

    async def observe(self, queues: Sequence[str]) -> dict[str, QueueCounts]:
        cursors = [self._last_event.get(queue) for queue in queues]
        rows = await self._pool.rows("observe", list(queues), cursors, now_ms(), BUSY_JOBS_READ)
        return {queue: self._read(queue, dict(row)) for queue, row in zip(queues, rows, strict=True)}

    def _read(self, queue: str, row: dict[str, Any]) -> QueueCounts:
        self._last_event[queue] = row.pop("last_event")
        self._added[queue] += row.pop("added")
        limits = json.loads(row.pop("limits") or "{}")
        hints = ScalingHints(
            added=self._added[queue],
            concurrency=limits.get("concurrency") or None,
            rate_limit=(limits["max"], limits["duration"])
            if limits.get("max") and limits.get("duration")
            else None,
            busy=json.loads(row.pop("busy") or "{}"),
            grouped=groups.ENABLED in limits,
        )
        return QueueCounts(**row, hints=hints)
