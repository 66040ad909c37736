"""Removing jobs and whole flows from Redis, in steps that keep no other client waiting."""

import asyncio
from collections.abc import Sequence
from functools import cache

from oxherd_backends.bullmq.engine.store import BULK_STEP
from oxherd_backends.bullmq.redis.scripts import script
from oxherd_backends.connections.redis import scanning
from oxherd_backends.connections.redis.keyspace import Keyspace
from oxherd_backends.connections.redis.script import Script
from oxherd_backends.contract.consuming import CANCELLED
from oxherd_backends.helpers.batches import batches

ADDING_FIELD = "oxherd.adding"
"""Marks the root of a flow that is being added in steps. Removing the mark prevents the flow's commit."""
ADDING_KEY = "oxherd:adding"
"""A hash from those roots' ids to the adder's token and time of last step. It is written before the root."""
_CHILDREN = {"dependencies": "SSCAN", "processed": "HSCAN", "failed": "HSCAN", "unsuccessful": "ZSCAN"}
_PARENTS_AT_ONCE = 100
_IDS_AT_ONCE = 10_000
# Below this, searching the list for each job costs less than reading it once.
_FEWEST_TO_SORT = 20

Job = tuple[bytes, bytes]
"""Its queue's key prefix, and its id."""


@cache
def step_script(name: str, around: str, main: bytes = b"") -> Script:
    return Script.of(script("step").source + script(name, around=around, main=main).source)


def remover(name: str) -> Script:
    return step_script(name, "removeJob-2", b"local jobId = ARGV[1]")


async def children_of(space: Keyspace, job_key: bytes, kinds: int = -1) -> list[bytes]:
    """Return the children's keys. `kinds` is a bit mask of the `_CHILDREN` keys to read."""
    found: list[bytes] = []
    for bit, (suffix, command) in enumerate(_CHILDREN.items()):
        if kinds >> bit & 1:
            found += await scanning.members(space, command, b"%b:%b" % (job_key, suffix.encode()))
    return list(dict.fromkeys(found))


async def remove_jobs(space: Keyspace, jobs: Sequence[Job], which: str, action: str = "") -> int:
    """`which` and `action` are as in lua/remove_jobs.lua. Returns how many of the jobs it acted on."""
    done, acted_on = 0, 0
    while step := jobs[done : done + BULK_STEP]:
        arguments = (part for job in step for part in job)
        reply = await space.run(
            remover("remove_jobs"), space.keys("meta"), action, which, CANCELLED.reason, *arguments
        )
        done, acted_on = done + reply[0], acted_on + reply[1]
    return acted_on


async def remove_flow(space: Keyspace, job_id: str, cancels: bool = False) -> bool:
    """Children go before their parents, so that a removal which is interrupted can be repeated."""
    root, which = (space.base.encode(), job_id.encode()), "unstarted" if cancels else "any"
    if (levels := await _levels(space, b"".join(root))) is None:
        return False
    if has_children := any(levels):
        if not await remove_jobs(space, [root], which, "bar"):
            return False
        await space.command("HDEL", b"".join(root), ADDING_FIELD)
        for keys in levels:
            jobs = await _in_list_order(space, [_split(space, key) for key in keys])
            await remove_jobs(space, jobs, which, "flow")
    if removed := bool(await remove_jobs(space, [root], which)):
        await space.command("HDEL", space.base + ADDING_KEY, job_id)
    return removed or (cancels and has_children)


async def _levels(space: Keyspace, root: bytes) -> list[list[bytes]] | None:
    """All the leaves below a job, and then each level of parents from the deepest. None if one is running."""
    leaves: list[bytes] = []
    levels: list[list[bytes]] = []
    level, seen = [root], {root}
    while level:
        parents: list[tuple[bytes, int]] = []
        for keys in batches(level, BULK_STEP):
            inspect = script("flow_inspect")
            kinds = await space.run(inspect, keys, *_CHILDREN)  # type: ignore[arg-type]  # keys may be bytes
            if -1 in kinds:
                return None
            leaves += [key for key, kind in zip(keys, kinds, strict=True) if not kind and key != root]
            parents += [(key, kind) for key, kind in zip(keys, kinds, strict=True) if kind]
        levels.append([key for key, _ in parents if key != root])
        level = []
        for some in batches(parents, _PARENTS_AT_ONCE):
            reads = (children_of(space, *parent) for parent in some)
            for children in await asyncio.gather(*reads):
                level += [key for key in children if key not in seen]
                seen.update(children)
    return [leaves, *reversed(levels)]


def _split(space: Keyspace, key: bytes) -> Job:
    """An id may have colons, and so may a prefix. Another prefix than ours is split as BullMQ does it."""
    prefix = f"{space.prefix}:".encode()
    end = (key.find(b":", len(prefix)) if key.startswith(prefix) else key.rfind(b":")) + 1
    return key[:end], key[end:]


async def _in_list_order(space: Keyspace, jobs: list[Job]) -> list[Job]:
    """Sort jobs by their position in the waiting list, so that one search finds all the jobs of a step."""
    queues: dict[bytes, set[bytes]] = {}
    for base, job_id in jobs:
        queues.setdefault(base, set()).add(job_id)
    ordered: list[Job] = []
    for base, ids in queues.items():
        for name in (b"wait", b"paused") if len(ids) >= _FEWEST_TO_SORT else ():
            async for page in scanning.ranges(space, "LRANGE", base + name, _IDS_AT_ONCE):
                ordered += [(base, job_id) for job_id in dict.fromkeys(page) if job_id in ids]
                ids.difference_update(page)
                if not ids:
                    break
        ordered += [(base, job_id) for job_id in ids]
    return ordered
