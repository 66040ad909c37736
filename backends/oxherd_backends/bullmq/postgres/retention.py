"""The finished jobs of one queue in PostgreSQL."""

from oxherd_backends.bullmq.engine.retention import Step
from oxherd_backends.bullmq.engine.store import BULK_STEP
from oxherd_backends.bullmq.postgres.sessions import SchemaPool


class PostgresFinishedJobs:
    def __init__(self, pool: SchemaPool, queue: str, state: str) -> None:
        self._pool, self._key = pool, (queue, state)

    async def finish_time(self, newer: int) -> int | None:
        found: int | None = await self._pool.value("finish_time", *self._key, newer)
        return found

    async def remove_oldest(self, before: int, added_since: int, skip: int, most: int) -> Step:
        arguments = (before, added_since, skip, min(most, BULK_STEP))
        return Step(*(await self._pool.rows("remove_oldest", *self._key, *arguments))[0])
