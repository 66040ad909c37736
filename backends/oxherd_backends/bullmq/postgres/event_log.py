"""Reading events in order. Their ids are assigned before commit, so a lower one can appear later."""

import asyncio
import time

from oxherd_backends.bullmq.postgres.sessions import SchemaPool
from oxherd_backends.helpers.backoff import ExponentialBackoff

LONGEST_WAIT_FOR_WRITERS = 2
LOOK_AGAIN = ExponentialBackoff(0.01, 0.1)


async def outlast_event_writers(pool: SchemaPool) -> None:
    async def writers() -> set[str]:
        return {row[0] for row in await pool.rows("event_writers")}

    present, deadline, looks = await writers(), time.monotonic() + LONGEST_WAIT_FOR_WRITERS, 0
    pool.long_transactions &= present
    unfinished = present - pool.long_transactions
    while unfinished and time.monotonic() < deadline:
        await asyncio.sleep(LOOK_AGAIN.after(looks := looks + 1))
        unfinished &= await writers()
    pool.long_transactions |= unfinished
