"""Reading a job's children from Redis. The record of their order is in the job's hash, and goes with it."""

import asyncio
from collections.abc import Iterable

from oxherd_backends.bullmq.engine.children import FinishedChild, as_children, in_order, is_random
from oxherd_backends.bullmq.engine.store import BULK_STEP
from oxherd_backends.bullmq.redis.calls import QueueCalls
from oxherd_backends.bullmq.redis.encoding import ORDER_FIELD, as_text
from oxherd_backends.bullmq.redis.removal import children_of
from oxherd_backends.bullmq.redis.scripts import script
from oxherd_backends.connections.redis import scanning
from oxherd_backends.contract.consuming import Children
from oxherd_backends.contract.jobs import JobRef
from oxherd_backends.helpers.batches import batches
from oxherd_backends.helpers.text import text_of

_PARENTS_AT_ONCE = 100
_AT_AN_END, _HAS_CHILDREN = 1, 2  # of lua/flow_awaited.lua


class RedisChildren(QueueCalls):
    def _reference(self, key: str) -> JobRef:
        return JobRef(*key.removeprefix(f"{self._space.prefix}:").partition(":")[::2])

    async def _ordered(self, job_id: str, keys: Iterable[str]) -> dict[JobRef, str]:
        """The keys of a job's children, in the order of adding."""
        children = {self._reference(key): key for key in keys}
        if len(children) < 2:
            return children
        record = await self._space.run(script("children_order"), [self._base + job_id], ORDER_FIELD)
        vague, clues = [child for child in children if is_random(child.id)], dict[JobRef, list[int]]()
        for page in batches(vague, BULK_STEP):
            times = await self._space.run(script("children_times"), [children[child] for child in page])
            clues |= dict(zip(page, times, strict=True))
        return {child: children[child] for child in in_order(children, record.decode(), clues)}

    async def list_children(self, job_id: str) -> list[JobRef]:
        keys = await children_of(self._space, (self._base + job_id).encode())
        return list(await self._ordered(job_id, map(text_of, keys)))

    async def children(self, job_id: str) -> Children:
        finished = {}
        # Count the pending children first, so that one that finishes between the reads is not missed.
        pending = await self._ask("SCARD", f"{job_id}:dependencies")
        for suffix in ("failed", "processed"):
            key = f"{self._base}{job_id}:{suffix}"
            async for page in scanning.scan(self._space, "HSCAN", key, "COUNT", scanning.VALUES_AT_ONCE):
                for child, text in as_text(page).items():
                    finished[child] = FinishedChild(child, suffix == "failed", text)
        ordered = await self._ordered(job_id, finished)
        return as_children([finished[child] for child in ordered.values()], pending)

    async def awaited_in_vain(self, job_id: str) -> list[JobRef]:
        found: list[bytes] = []
        parents = [(self._base + job_id).encode()]
        seen = set(parents)
        while parents:
            some, parents = parents[:_PARENTS_AT_ONCE], parents[_PARENTS_AT_ONCE:]
            reads = (scanning.members(self._space, "SSCAN", parent + b":dependencies") for parent in some)
            awaited = [key for keys in await asyncio.gather(*reads) for key in keys if key not in seen]
            seen.update(awaited)
            for page in batches(awaited, BULK_STEP):
                kinds = await self._space.run(script("flow_awaited"), [text_of(key) for key in page])
                found += [key for key, kind in zip(page, kinds, strict=True) if kind == _AT_AN_END]
                parents += [key for key, kind in zip(page, kinds, strict=True) if kind == _HAS_CHILDREN]
        return [self._reference(text_of(key)) for key in found]
