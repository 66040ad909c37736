"""The finished jobs of one queue in Redis, and the relay of its failures."""

from oxherd_backends.bullmq.engine.entries import Entry
from oxherd_backends.bullmq.engine.failures import EVENTS_IN_A_STEP, MARK, STATE_FIELD, Scan
from oxherd_backends.bullmq.engine.records import EVENT_PAGE_BYTES
from oxherd_backends.bullmq.engine.store import BULK_STEP
from oxherd_backends.bullmq.redis.calls import QueueCalls
from oxherd_backends.bullmq.redis.encoding import read_event
from oxherd_backends.bullmq.redis.scripts import script
from oxherd_backends.contract.failures import Tally
from oxherd_backends.helpers.clock import now_ms
from oxherd_backends.helpers.text import text_of


class RedisFailures(QueueCalls):
    async def scan_endings(self, after: str, listed: int) -> Scan:
        cursor, completed, failed, has_more, has_gap, failures = await self._run(
            "scan_endings", "events", after, EVENTS_IN_A_STEP, EVENT_PAGE_BYTES, listed
        )
        tally = Tally(cursor.decode(), completed, failed, bool(has_more))
        return Scan(tally, [read_event(*each) for each in failures], bool(has_gap))

    async def unmarked(self, since: int, skip: int) -> tuple[list[str], bool]:
        ids, length = await self._run("unmarked", "failed", self._base, MARK, since, skip, BULK_STEP)
        return [text_of(each) for each in ids], length == BULK_STEP

    async def is_marked(self, job_id: str) -> bool:
        finished_at, mark = await self._ask("HMGET", job_id, "finishedOn", MARK)
        return bool(mark and mark == finished_at)

    async def advance_relay(
        self, before: str | None, after: str, notice: Entry | None = None, mark: str | None = None
    ) -> bool:
        _, keys, arguments = self._adder.call(notice, now_ms()) if notice else (None, (), ())
        own = (STATE_FIELD, before or "", after, MARK, self._base, mark or "")
        relay = script("advance_relay", around="addStandardJob-9")
        return bool(await self._space.run(relay, [*self._space.keys("meta failed"), *keys], *own, *arguments))
