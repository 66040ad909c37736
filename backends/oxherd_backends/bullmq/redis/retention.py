"""The finished jobs of one queue in Redis, and the memory that the queue takes."""

from oxherd_backends.bullmq.engine.retention import Step
from oxherd_backends.bullmq.engine.store import BULK_STEP
from oxherd_backends.bullmq.redis.removal import step_script
from oxherd_backends.bullmq.redis.scripts import script
from oxherd_backends.connections.redis.keyspace import Keyspace
from oxherd_backends.contract.storage import Footprint, Stored

_UNFINISHED = "wait paused active prioritized delayed waiting-children"


class RedisFinishedJobs:
    def __init__(self, space: Keyspace, state: str) -> None:
        self._space, self._key = space, space.base + state

    async def finish_time(self, newer: int) -> int | None:
        found = await self._space.command("ZRANGE", self._key, newer, newer, "REV", "WITHSCORES")
        return int(float(found[1])) if found else None

    async def remove_oldest(self, before: int, added_since: int, skip: int, most: int) -> Step:
        remover = step_script("remove_oldest", "removeJob-2", b"local jobId = ARGV[1]")
        arguments = (self._space.base, before, added_since, skip, min(most, BULK_STEP))
        return Step(*await self._space.run(remover, [self._key], *arguments))


async def footprint(space: Keyspace, added_since: int) -> Footprint:
    keys = space.keys(f"events completed failed {_UNFINISHED}")
    events, completed, failed, *unfinished = await space.run(
        script("footprint"), keys, space.base, added_since
    )
    return Footprint(
        Stored(*map(sum, zip(*unfinished, strict=True))), Stored(*completed), Stored(*failed), Stored(*events)
    )
