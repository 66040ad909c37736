"""Calls on one Redis queue whose cost grows with its groups or jobs. Each works in steps."""

import math
from collections.abc import Mapping, Sequence

from oxherd_backends.bullmq.engine.groups import GroupLoad
from oxherd_backends.bullmq.engine.store import BULK_STEP
from oxherd_backends.bullmq.redis.calls import QueueCalls
from oxherd_backends.bullmq.redis.encoding import as_text
from oxherd_backends.bullmq.redis.removal import step_script
from oxherd_backends.connections.redis import scanning
from oxherd_backends.connections.redis.wire import Part
from oxherd_backends.helpers.batches import batches
from oxherd_backends.helpers.clock import now_ms
from oxherd_backends.helpers.text import text_of

_PURGED_AT_ONCE = 5000
_PURGED_PER_MS_OF_REST = 20


class RedisBulk(QueueCalls):
    async def group_loads(self) -> list[GroupLoad]:
        unsorted, jobs, changed = await self._run("group_sort+group_look", "meta", self._base)
        if unsorted:
            # Sort only as many jobs as were counted, or a busy producer would keep the loop running.
            for _ in range(math.ceil(unsorted / BULK_STEP)):
                if not await self._run("group_sort+group_sort_some", "meta", self._base):
                    break
            _, jobs, changed = await self._run("group_sort+group_look", "meta", self._base)
        if changed:
            await self._free_groups(changed)
        # Workers move groups out of `ready` and back meanwhile, so it is read both first and last.
        names = await self._group_names("ready", "held", "limited", "ready")
        loads = await self._loads(names)
        # Removed jobs leave entries, which would count as held and keep pods from waking for other groups.
        # Finding them reads every entry, so the pause between purges grows with their number.
        if (entries := sum(load.waiting for load in loads)) > jobs:
            rest = math.ceil(entries / _PURGED_PER_MS_OF_REST)
            if await self._run("despite_memory+group_may_purge", "meta", self._base, rest):
                await self._purge(names)
                loads = await self._loads(names)
        return [load for load in loads if load.name]

    async def _group_names(self, *sets: str) -> list[bytes]:
        keys = [f"{self._base}oxherd:{name}" for name in sets]
        return list({name for key in keys for name in await scanning.members(self._space, "ZSCAN", key)})

    async def _loads(self, names: Sequence[bytes]) -> list[GroupLoad]:
        loads = []
        for page in batches(names, BULK_STEP):
            rows, now = await self._run("group_loads", "meta", self._base, *page), now_ms()
            for place, waiting, running, started, left in rows:
                name = text_of(page[place])
                loads.append(GroupLoad(name, waiting, running, started, now + left if left > 0 else None))
        return loads

    async def _purge(self, names: Sequence[bytes]) -> None:
        done, cursor = 0, b"0"
        while page := names[done : done + BULK_STEP]:
            count, cursor = await self._run("group_purge", "meta", self._base, _PURGED_AT_ONCE, cursor, *page)
            done += count

    async def _free_groups(self, mark: Part) -> None:
        for waiting_in in ("held", "limited"):
            for page in batches(await self._group_names(waiting_in), BULK_STEP):
                await self._run("group_free", f"oxherd:ready oxherd:{waiting_in}", *page)
        await self._run("group_freed", "oxherd:state marker", mark)

    async def read_meta(self) -> dict[str, str]:
        pages = scanning.scan(self._space, "HSCAN", self._base + "meta", "COUNT", scanning.VALUES_AT_ONCE)
        return {name: value async for page in pages for name, value in as_text(page).items()}

    async def meta_field(self, name: str) -> str | None:
        value: bytes | None = await self._ask("HGET", "meta", name)
        return None if value is None else text_of(value)

    async def write_meta(self, changes: Mapping[str, str | None]) -> None:
        pairs = [part for name, value in changes.items() for part in (name, value or "")]
        if mark := await self._run(
            "set_fields+write_meta", "meta marker oxherd:state oxherd:held oxherd:limited", *pairs
        ):
            await self._free_groups(mark)

    async def obliterate_some(self) -> int:
        remover = step_script("obliterate_some", "obliterate-2", b'if rcall("HEXISTS", KEYS[1], "paused")')
        code, count = await self._space.run(remover, [self._base + "meta", self._base], BULK_STEP, "force")
        if code > 0:
            return int(count)
        while code == 0 and await self._run("group_forget", "meta", self._base, BULK_STEP):
            pass
        return int(code)
