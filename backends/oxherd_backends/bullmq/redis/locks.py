"""The locks of one queue's running jobs in Redis, and the jobs that have lost theirs."""

import itertools
from collections.abc import Sequence

from oxherd_backends.bullmq.engine import store
from oxherd_backends.bullmq.engine.jobs import BullJob
from oxherd_backends.bullmq.redis.calls import QueueCalls
from oxherd_backends.bullmq.redis.encoding import as_text
from oxherd_backends.bullmq.redis.scripts import script
from oxherd_backends.connections.redis.wire import Part
from oxherd_backends.contract.consuming import CANCELLED, Hold
from oxherd_backends.helpers.clock import now_ms
from oxherd_backends.helpers.text import text_of


class RedisLocks(QueueCalls):
    async def hold(self, jobs: Sequence[BullJob], *, waits: bool = False) -> list[Hold]:
        common = (self._base, store.LOCK_MS, store.CANCEL_PREFIX, store.STALL_NOTE)
        cancelled = (CANCELLED.reason, int(not waits))
        answers = []
        for start in range(0, len(jobs) or 1, store.BULK_STEP):
            held: list[Part] = [
                part
                for job in jobs[start : start + store.BULK_STEP]
                for part in (job.id, job.token, job.starts, str(job.stall_note or ""))
            ]
            answers += await self._run("hold", "active stalled", *common, *cancelled, *held)
        return [Hold(answer) for answer in answers]

    async def request_cancel(self, job_id: str, retry: bool) -> bool:
        keys = [self._base + job_id, f"{self._base}{job_id}:lock"]
        prefixes = (store.TOKEN_PREFIX, store.CANCEL_PREFIX)
        return bool(await self._space.run(script("cancel"), keys, *prefixes, int(retry), CANCELLED.reason))

    async def count_active(self) -> int:
        return int(await self._ask("LLEN", "active"))

    async def locks(self) -> dict[str, str]:
        locks: dict[str, str] = {}
        # Jobs that end between two steps move the rest forward, so the steps overlap.
        for first in itertools.count(0, store.BULK_STEP):
            size = 2 * store.BULK_STEP
            seen, found = await self._run("locks", "active", self._base, first, first + size - 1)
            locks |= as_text([part for lock in found for part in lock])
            if seen < size:
                break
        return locks

    async def check_writes(self) -> int:
        return int(await self._run("check_writes", "stalled"))

    async def recover_stalled(self, checked_at: int) -> list[str]:
        keys = "stalled wait active stalled-check meta paused marker events repeat"
        arguments = (store.MAX_STALLED_COUNT, self._base, now_ms(), store.STALLED_CHECK_MS, checked_at)
        recovered = await self._run("recover_stalled", keys, *arguments, around="moveStalledJobsToWait-9")
        return [text_of(job) for job in recovered]
