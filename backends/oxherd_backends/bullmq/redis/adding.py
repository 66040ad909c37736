"""Adding jobs with BullMQ's scripts. Plain jobs of one queue share a call, whose start is packed once."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from oxherd_backends.bullmq.engine.children import digest
from oxherd_backends.bullmq.engine.entries import Entry
from oxherd_backends.bullmq.engine.store import refused_entry
from oxherd_backends.bullmq.redis.encoding import ORDER_FIELD, PARENT_FLAGS, pack_options, packb
from oxherd_backends.bullmq.redis.scripts import adding_script, script
from oxherd_backends.bullmq.redis.sharding import naming_queues_apart, queues_of
from oxherd_backends.connections.redis.keyspace import Call, Keyspace
from oxherd_backends.connections.redis.router import Router
from oxherd_backends.connections.redis.script import Script
from oxherd_backends.connections.redis.wire import Part, pack_parts
from oxherd_backends.contract.errors import InvalidJob
from oxherd_backends.helpers.by_identity import cached_by_identity
from oxherd_backends.helpers.clock import now_ms

# A job's key is its id, beside these keys. A job with such an id would break the queue or be dropped.
_QUEUE_KEYS = frozenset(
    ("wait", "paused", "prioritized", "delayed", "active", "waiting-children", "completed", "failed")
) | {"meta", "id", "pc", "events", "marker", "limiter", "repeat", "stalled", "stalled-check"}
_KEYS = {
    "addStandardJob-9": "wait paused meta id completed delayed active events marker",
    "addParentJob-6": "meta id delayed waiting-children completed events",
    "addDelayedJob-6": "marker meta id delayed completed events",
    "addPrioritizedJob-9": "marker meta id prioritized delayed completed active events pc",
}


def _script_for(entry: Entry) -> str:
    if entry.has_children:
        return "addParentJob-6"
    if entry.options.get("delay"):
        return "addDelayedJob-6"
    return "addPrioritizedJob-9" if entry.options.get("priority") else "addStandardJob-9"


def _checked_id(entry: Entry) -> str:
    if entry.id in _QUEUE_KEYS:
        raise InvalidJob(f"options.jobId: BullMQ keeps {entry.id!r} for its own key: give it a prefix")
    return entry.id


@cached_by_identity
def _packed_if_plain(options: dict[str, Any]) -> bytes | None:
    is_plain = not (options.get("delay") or options.get("priority") or "deduplication" in options)
    return pack_parts(pack_options(options)) if is_plain else None


class Adder:
    def __init__(self, router: Router, prefix: str) -> None:
        self._router = router
        self._prefix = prefix
        self._start_of = lru_cache(maxsize=1024)(self._start)

    def _start(self, queue: str) -> tuple[Keyspace, Script, bytes]:
        space = Keyspace(self._router, self._prefix, queue)
        keys = space.keys(_KEYS["addStandardJob-9"])
        many = script("add_many", around="addStandardJob-9")
        return space, many, pack_parts("EVALSHA", many.sha, len(keys), *keys)

    async def add(self, entries: Sequence[Entry]) -> list[str]:
        now = now_ms()
        try:
            space, many, start = self._start_of(entries[0].queue)
            if plain := self._plain_arguments(space, entries, now):
                replies = await space.send(b"*%d\r\n%b%b" % (12 + 3 * len(entries), start, plain), many)
            elif len(entries) == 1 and not entries[0].parent:
                adding, keys, arguments = self.call(entries[0], now)
                replies = [await space.run(adding, keys, *arguments)]
            else:
                replies = await self._add_together(space, entries, now)
        except UnicodeEncodeError:
            raise InvalidJob("a job's name, queue or id is not valid Unicode") from None
        for entry, reply in zip(entries, replies, strict=True):
            if isinstance(reply, int):
                raise refused_entry(entry, reply)
        return [reply.decode() for reply in replies]

    async def _add_together(self, space: Keyspace, entries: Sequence[Entry], now: int) -> list[Any]:
        queues, first_keys = queues_of(entries), dict[tuple[str, str], int]()
        keys = [f"{self._prefix}:{queue}:meta" for queue in queues]
        arguments: list[Part] = [ORDER_FIELD]
        for entry in entries:
            if (kind := (entry.queue, name := _script_for(entry))) not in first_keys:
                first_keys[kind] = len(keys) + 1
                keys += self._keys(*kind)
            in_record = digest(entry.queue, entry.id) if entry.parent else ""
            arguments += (name, first_keys[kind], in_record, *self._arguments(entry, now))
        with naming_queues_apart(self._prefix, queues):
            replies: list[Any] = await space.run(adding_script(tuple(_KEYS)), keys, *arguments)
        if isinstance(replies[0], int):
            raise refused_entry(entries[replies[0] - 1], replies[1])
        return replies

    def _plain_arguments(self, space: Keyspace, entries: Sequence[Entry], now: int) -> bytes | None:
        parts = []
        for entry in entries:
            options = _packed_if_plain(entry.options)
            if not options or entry.parent or entry.has_children or entry.queue != space.queue:
                return None
            header = packb([space.base, _checked_id(entry), entry.name, now, None, None, None, None, None])
            parts.append(
                b"$%d\r\n%b\r\n$%d\r\n%b\r\n%b" % (len(header), header, len(entry.data), entry.data, options)
            )
        return b"".join(parts)

    def call(self, entry: Entry, now: int) -> Call:
        name = _script_for(entry)
        return script(name), self._keys(entry.queue, name), self._arguments(entry, now)

    def _keys(self, queue: str, script_name: str) -> list[str]:
        return [f"{self._prefix}:{queue}:{name}" for name in _KEYS[script_name].split()]

    def _arguments(self, entry: Entry, now: int) -> list[Part]:
        base, options = f"{self._prefix}:{entry.queue}:", entry.options
        parent: list[Any] = [None, None, None]
        if entry.parent:
            queue_key = f"{self._prefix}:{entry.parent.queue}"
            key = f"{queue_key}:{entry.parent.id}"
            flags = {short: True for long, short in PARENT_FLAGS.items() if options.get(long)}
            parent = [key, f"{key}:dependencies", {"id": entry.parent.id, "queueKey": queue_key, **flags}]
            options = options | {"parent": {"id": entry.parent.id, "queue": queue_key}}
        deduplication = f"{base}de:{options['deduplication']['id']}" if "deduplication" in options else None
        header = packb([base, _checked_id(entry), entry.name, now, *parent, None, deduplication])
        return [header, entry.data, pack_options(options)]
