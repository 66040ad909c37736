"""Counting queues from the Redis keys that the user names."""

from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from oxherd_backends.connections.redis.advice import KeysApart
from oxherd_backends.contract.counts import QueueCounts
from oxherd_backends.contract.errors import BackendError, InvalidSettings, Unavailable
from oxherd_backends.contract.settings import ServerSettings
from oxherd_backends.frameworks.engine.redis import RedisObserver
from oxherd_backends.frameworks.rediskeys.reading import Key, Totals
from oxherd_backends.frameworks.rediskeys.settings import RedisKeysSettings
from oxherd_backends.helpers.batches import batches
from oxherd_backends.helpers.clock import now_ms
from oxherd_backends.helpers.tasks import gather_to_the_end

_KEYS_AT_ONCE = 64  # in one EXISTS. If any of them exists, all are read
_QUEUES_REMEMBERED = 4096


class RedisKeys(RedisObserver):
    def __init__(self, settings: ServerSettings) -> None:
        options = settings.backend_options(RedisKeysSettings)
        super().__init__(settings, options.topology())
        self._rules = options.counted_keys()
        self._keys_of = lru_cache(_QUEUES_REMEMBERED)(self._name_keys)
        self._in_use: set[Key] = set()
        self._reported: set[str] = {"waiting", *(rule.count for rule in self._rules)}
        if "delayed" in self._reported:
            self._reported.add("due")
        if any(rule.group for rule in self._rules):
            self._reported.add("active")

    def _name_keys(self, queue: str) -> list[Key]:
        return [Key(self._router, queue, rule) for rule in self._rules]

    async def observe(self, queues: Sequence[str]) -> dict[str, QueueCounts]:
        by_queue = await self._read(queues)
        if len(self._rules) > 1:
            # A job that moves between the reads of two keys is in neither, and a queue that seems idle
            # loses its pods. That move cannot spoil the next reading too.
            by_queue |= await self._read([queue for queue, totals in by_queue.items() if totals.is_idle])
        return {queue: self._counts(totals) for queue, totals in by_queue.items()}

    async def _read(self, queues: Sequence[str]) -> dict[str, Totals]:
        by_queue, now = {queue: Totals() for queue in queues}, now_ms()
        await gather_to_the_end(
            key.add_to(totals, now) for queue, totals in by_queue.items() for key in self._keys_of(queue)
        )
        return by_queue

    def _counts(self, totals: Totals) -> QueueCounts:
        known: dict[str, Any] = {name: totals.counts[name] for name in self._reported}
        return QueueCounts(**known, next_due_at=min(totals.due_times, default=None))

    async def fingerprints(self, queues: Sequence[str]) -> Sequence[object]:
        """Redis deletes an empty list or set, so one EXISTS shows that many idle keys are still idle."""
        watched = [[key for key in self._keys_of(queue) if key.rule.count != "failed"] for queue in queues]
        to_read: list[Key] = []
        idle: defaultdict[int, list[Key]] = defaultdict(list)
        for keys in watched:
            for key in keys:
                # An empty stream goes on existing.
                (to_read if key in self._in_use or key.rule.type == "stream" else idle[key.slot]).append(key)
        groups = [batch for keys in idle.values() for batch in batches(keys, _KEYS_AT_ONCE)]
        for batch, may_exist in zip(
            groups, await gather_to_the_end(map(_any_may_exist, groups)), strict=True
        ):
            to_read += batch if may_exist else ()
        now = now_ms()
        values = await gather_to_the_end(_fingerprint(key, now) for key in to_read)
        found = {key: value for key, value in zip(to_read, values, strict=True) if value}
        self._in_use = set(found)
        return [[found.get(key) for key in keys] for keys in watched]


async def _any_may_exist(keys: Sequence[Key]) -> bool:
    try:
        return bool(await keys[0].command("EXISTS", *(key.name for key in keys)))
    except KeysApart:  # a proxy shards them
        return True
    except (Unavailable, InvalidSettings):
        raise
    except BackendError:
        return True


async def _fingerprint(key: Key, now: int) -> object:
    """One queue's broken key must not end the watch on the others. Counting the queue reports it."""
    try:
        return await key.fingerprint(now)
    except (Unavailable, InvalidSettings):
        raise
    except BackendError as error:
        return error.reason
