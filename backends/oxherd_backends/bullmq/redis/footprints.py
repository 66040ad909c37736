"""The memory that a queue takes in Redis."""

from oxherd_backends.bullmq.redis.scripts import script
from oxherd_backends.connections.redis.keyspace import Keyspace
from oxherd_backends.contract.storage import Footprint, Stored

_UNFINISHED = "wait paused active prioritized delayed waiting-children"


async def footprint(space: Keyspace, added_since: int) -> Footprint:
    keys = space.keys(f"events completed failed {_UNFINISHED}")
    events, completed, failed, *unfinished = await space.run(
        script("footprint"), keys, space.base, added_since
    )
    return Footprint(
        Stored(*map(sum, zip(*unfinished, strict=True))), Stored(*completed), Stored(*failed), Stored(*events)
    )
