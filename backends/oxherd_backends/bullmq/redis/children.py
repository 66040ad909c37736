"""Reading a job's children from Redis. The record of their order is in the job's hash, and goes with it."""

import asyncio
from collections.abc import Iterable

from oxherd_backends.bullmq.engine.children import FinishedChild, as_children, in_order, is_random
from oxherd_backends.bullmq.engine.store import BULK_STEP
from oxherd_backends.bullmq.redis.encoding import as_text
from oxherd_backends.bullmq.redis.scripts import script
from oxherd_backends.connections.redis import scanning
from oxherd_backends.connections.redis.keyspace import Keyspace
from oxherd_backends.contract.consuming import Children
from oxherd_backends.contract.jobs import JobRef
from oxherd_backends.helpers.batches import batches
from oxherd_backends.helpers.text import text_of

ORDER_FIELD = "oxherd.children"
"""How many parts the record has. The fields `oxherd.children.1` and up have the parts."""
_PARENTS_AT_ONCE = 100
_AT_AN_END, _HAS_CHILDREN = 1, 2  # of lua/flow_awaited.lua


def reference(space: Keyspace, key: str) -> JobRef:
    return JobRef(*key.removeprefix(f"{space.prefix}:").partition(":")[::2])


async def ordered(space: Keyspace, job_id: str, keys: Iterable[str]) -> list[str]:
    """Sort the keys of a job's children into the order of adding."""
    children = {reference(space, key): key for key in keys}
    if len(children) < 2:
        return list(children.values())
    record = await space.run(script("children_order"), [space.base + job_id], ORDER_FIELD)
    vague, clues = [child for child in children if is_random(child.id)], dict[JobRef, list[int]]()
    for page in batches(vague, BULK_STEP):
        times = await space.run(script("children_times"), [children[child] for child in page])
        clues |= dict(zip(page, times, strict=True))
    return [children[child] for child in in_order(children, record.decode(), clues)]


async def outcomes(space: Keyspace, job_id: str) -> Children:
    key, finished = space.base + job_id, {}
    # Count the pending children first, so that one that finishes between the reads is not missed.
    pending = await space.command("SCARD", f"{key}:dependencies")
    for suffix in ("failed", "processed"):
        async for page in scanning.scan(space, "HSCAN", f"{key}:{suffix}", "COUNT", scanning.VALUES_AT_ONCE):
            for child, text in as_text(page).items():
                finished[child] = FinishedChild(child, suffix == "failed", text)
    return as_children([finished[child] for child in await ordered(space, job_id, finished)], pending)


async def awaited_in_vain(space: Keyspace, job_id: str) -> list[JobRef]:
    found: list[bytes] = []
    parents = [(space.base + job_id).encode()]
    seen = set(parents)
    while parents:
        some, parents = parents[:_PARENTS_AT_ONCE], parents[_PARENTS_AT_ONCE:]
        reads = (scanning.members(space, "SSCAN", parent + b":dependencies") for parent in some)
        awaited = [key for keys in await asyncio.gather(*reads) for key in keys if key not in seen]
        seen.update(awaited)
        for page in batches(awaited, BULK_STEP):
            kinds = await space.run(script("flow_awaited"), [text_of(key) for key in page])
            found += [key for key, kind in zip(page, kinds, strict=True) if kind == _AT_AN_END]
            parents += [key for key, kind in zip(page, kinds, strict=True) if kind == _HAS_CHILDREN]
    return [reference(space, text_of(key)) for key in found]
