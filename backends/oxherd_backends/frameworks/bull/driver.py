"""Counting Bull's queues, and adding jobs to them."""

from collections.abc import Sequence
from typing import Any

from oxherd_backends.connections.redis import health, scanning
from oxherd_backends.contract.counts import QueueCounts, ScalingHints
from oxherd_backends.contract.jobs import NewJob
from oxherd_backends.contract.parts import Discovery, Publisher
from oxherd_backends.contract.settings import ServerSettings
from oxherd_backends.frameworks.bull.jobs import bull_job
from oxherd_backends.frameworks.bull.settings import CAPABILITIES, BullSettings
from oxherd_backends.frameworks.engine.lengths import ListLengths
from oxherd_backends.frameworks.engine.redis import RedisObserver
from oxherd_backends.frameworks.engine.scripts import load_script
from oxherd_backends.frameworks.engine.times import as_time
from oxherd_backends.helpers.batches import batches
from oxherd_backends.helpers.clock import now_ms
from oxherd_backends.helpers.text import text_of

_SCORES_A_MILLISECOND = 4096  # the low bits of a delayed job's score keep the order of adding
_JOBS_AT_ONCE = 100
_ADD, _COUNT = (load_script(__file__, name) for name in ("add", "count"))


class BullDriver(RedisObserver, Publisher, Discovery):
    def __init__(self, settings: ServerSettings) -> None:
        options = settings.backend_options(BullSettings)
        super().__init__(settings, options.topology())
        self._prefix = options.prefix
        self._lengths = ListLengths(self._redis)

    def _base(self, queue: str) -> str:
        return f"{self._prefix}:{queue}:"

    async def observe(self, queues: Sequence[str]) -> dict[str, QueueCounts]:
        last_due_score = (now_ms() + 1) * _SCORES_A_MILLISECOND - 1
        rows = await self._redis.run(_COUNT, (), last_due_score, *map(self._base, queues))
        return {queue: _counts(row) for queue, row in zip(queues, rows, strict=True)}

    async def fingerprints(self, queues: Sequence[str]) -> Sequence[object]:
        """Every add raises the counter of ids, but a retry by hand shows only in the lists."""
        bases = [self._base(queue) for queue in queues]
        values = await self._redis.command("MGET", *(b + key for b in bases for key in ("id", "meta-paused")))
        lengths = await self._lengths.read([base + key for base in bases for key in ("wait", "active")])
        return [
            (counter, paused, lengths[f"{base}wait"], lengths[f"{base}active"])
            for base, counter, paused in zip(bases, values[::2], values[1::2], strict=True)
        ]

    def check_job(self, queue: str, job: NewJob) -> None:
        bull_job(job, now_ms())

    async def publish(self, queue: str, jobs: Sequence[NewJob]) -> list[str]:
        CAPABILITIES.check_queue("bull", queue)
        for job in jobs:
            CAPABILITIES.check_options("bull", job.options)
        now = now_ms()
        rows = [bull_job(job, now) for job in jobs]
        ids: list[bytes] = []
        with health.publishing():
            for some in batches(rows, _JOBS_AT_ONCE):
                parts = (part for row in some for part in row)
                ids += await self._redis.run(_ADD, (), self._base(queue), now, *parts)
        return [each.decode() for each in ids]

    async def queues(self) -> list[str]:
        names = set()
        async for keys in scanning.keys(self._redis, self._prefix, b":*:id", "TYPE", "string"):
            names |= {text_of(key)[len(self._prefix) + 1 : -len(":id")] for key in keys}
        return sorted(filter(CAPABILITIES.takes_queue, names))

    async def workers(self, queues: Sequence[str]) -> dict[str, set[str]]:
        """Bull's workers have no names."""
        return {}


def _counts(row: list[Any]) -> QueueCounts:
    waiting, active, delayed, due, completed, failed, paused, added, since, first_score = row
    return QueueCounts(
        waiting=waiting,
        # A killed worker's jobs stay in this list. So they ask for a pod, whose worker then recovers them.
        active=active,
        delayed=delayed,
        due=due,
        completed=completed,
        failed=failed,
        paused=bool(paused),
        oldest_waiting_since=as_time(float(since)),
        next_due_at=as_time(float(first_score) / _SCORES_A_MILLISECOND),
        hints=ScalingHints(added=added),
    )
