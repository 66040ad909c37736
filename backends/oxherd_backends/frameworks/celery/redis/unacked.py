"""The tasks that workers have fetched and not acked: prefetched, waiting for an ETA, or acked late.

One hash holds those of all queues. The newest are followed one by one. When there are more, the others are
summed up by a sweep that is spread over many turns, and repeated only after they have changed.
"""

import json
from collections import defaultdict
from dataclasses import dataclass, field
from time import monotonic
from typing import Any, NamedTuple

from oxherd_backends.connections.redis.keyspace import Keyspace
from oxherd_backends.connections.redis.script import Script
from oxherd_backends.frameworks.celery.etas import Etas, PendingTasks, parse_eta
from oxherd_backends.frameworks.celery.redis.layout import ETA_OF, Layout
from oxherd_backends.frameworks.celery.redis.paging import PAGES_A_TURN, PageSize
from oxherd_backends.frameworks.celery.routes import Binding, Route, queues_of
from oxherd_backends.helpers.text import text_of

MOST_FOLLOWED = 2000
REST_PER_SECOND_OF_SWEEPING = 3
_BINDINGS_SECONDS = 30
# An entry is the JSON of [message, exchange, routing key].
_DESCRIBE = (
    ETA_OF
    + b"""
local function describe(tags)
  local bytes, found = 0, {}
  for _, tag in ipairs(tags) do
    local entry = redis.call('HGET', KEYS[1], tag) or ''
    bytes = bytes + #entry
    local ending = string.sub(entry, -100)
    found[#found + 1] = string.match(ending, '},%s*(".*)%]$')
      or string.match(string.sub(entry, -2000), '.*},%s*([n"].*)%]$') or ''
    found[#found + 1] = eta_of(entry)
  end
  return {bytes, found}
end
"""
)
_READ_TAGS = Script.of(_DESCRIBE + b"return describe(ARGV)")
_SWEEP_PAGE = Script.of(
    _DESCRIBE
    + b"""
local page, tags, cutoff = redis.call('ZSCAN', KEYS[2], ARGV[1], 'COUNT', ARGV[2]), {}, tonumber(ARGV[3])
for index = 1, #page[2], 2 do
  if tonumber(page[2][index + 1]) <= cutoff then tags[#tags + 1] = page[2][index] end
end
return {page[1], describe(tags)}
"""
)


class Fetched(NamedTuple):
    at: int
    eta: int | None


@dataclass
class _Sweep:
    cutoff: bytes = b"-inf"
    """It covers the entries that were fetched up to this score."""
    cursor: bytes = b"0"
    began_at: float = field(default_factory=monotonic)
    etas: dict[bytes, Etas] = field(default_factory=lambda: defaultdict(Etas))
    """By route, as it is stored."""


class Unacked:
    def __init__(self, redis: Keyspace, layout: Layout) -> None:
        self.followed: dict[str, list[Fetched]] = {}
        self._redis = redis
        self._layout = layout
        self._keys = [layout.unacked, layout.unacked_index]
        self._stamp: object = None
        self._entries: dict[bytes, tuple[bytes, int | None]] = {}
        self._swept = _Sweep()
        self._swept_left = 0
        self._is_outdated = False
        self._sweep: _Sweep | None = None
        self._rest_until = 0.0
        self._page = PageSize()
        self._queues: dict[bytes, set[str]] = {}
        self._queues_found_at = 0.0

    async def refresh(self, stamp: list[Any]) -> None:
        """`stamp` is the size of the index, then its newest tag and score if it has any."""
        if stamp != self._stamp:
            await self._follow(stamp)
        if self._sweep is None and self._is_outdated and monotonic() >= self._rest_until:
            self._sweep = _Sweep(cutoff=stamp[-1])
        if self._sweep and await self._advance(self._sweep):
            self._swept, self._sweep = self._sweep, None
            await self._follow(stamp)
            self._rest_until = monotonic() + REST_PER_SECOND_OF_SWEEPING * (
                monotonic() - self._swept.began_at
            )

    async def _follow(self, stamp: list[Any]) -> None:
        index = self._layout.unacked_index
        if stamp[0] <= MOST_FOLLOWED:
            self._swept, self._sweep = _Sweep(), None
        cutoff = self._swept.cutoff
        self._swept_left = await self._redis.command("ZCOUNT", index, "-inf", cutoff)
        newest = await self._redis.command(
            "ZREVRANGEBYSCORE", index, "+inf", b"(" + cutoff, "WITHSCORES", "LIMIT", 0, MOST_FOLLOWED
        )
        scores = dict(zip(newest[::2], newest[1::2], strict=True))
        self._entries = {tag: entry for tag, entry in self._entries.items() if tag in scores}
        is_complete = await self._read([tag for tag in scores if tag not in self._entries])
        await self._find_queues({route for route, _ in self._entries.values()} | self._swept.etas.keys())
        followed = defaultdict(list)
        for tag, (route, eta) in self._entries.items():
            for queue in self._queues[route]:
                followed[queue].append(Fetched(int(min(max(float(scores[tag]), 0), 2**36) * 1000), eta))
        # A task that was fetched after the stamp was taken can go again, and leave the same stamp behind.
        fits_stamp = newest[:2] in ([], stamp[1:]) and self._swept_left + len(scores) <= stamp[0]
        self.followed, self._stamp = dict(followed), stamp if is_complete and fits_stamp else None
        self._is_outdated = stamp[0] > MOST_FOLLOWED and (
            stamp[0] - self._swept_left > MOST_FOLLOWED
            or self._swept_left != sum(map(len, self._swept.etas.values()))
        )

    async def _read(self, tags: list[bytes]) -> bool:
        for _ in range(PAGES_A_TURN):
            if not tags:
                break
            page, tags = tags[: self._page.messages], tags[self._page.messages :]
            described = self._parse(await self._redis.run(_READ_TAGS, self._keys, *page))
            self._entries.update(zip(page, described, strict=True))
        return not tags

    def _parse(self, reply: list[Any]) -> list[tuple[bytes, int | None]]:
        size, found = reply
        self._page.adapt(len(found) // 2, size)
        return list(zip(found[::2], map(parse_eta, found[1::2]), strict=True))

    async def _advance(self, sweep: _Sweep) -> bool:
        """Return whether the sweep has ended."""
        for _ in range(PAGES_A_TURN):
            sweep.cursor, reply = await self._redis.run(
                _SWEEP_PAGE, self._keys, sweep.cursor, self._page.messages, sweep.cutoff
            )
            by_route = defaultdict(list)
            for route, eta in self._parse(reply):
                by_route[route].append(eta)
            for route, etas in by_route.items():
                sweep.etas[route].extend(etas)
            if sweep.cursor == b"0":
                return True
        return False

    async def _find_queues(self, stored_routes: set[bytes]) -> None:
        is_stale = monotonic() - self._queues_found_at > _BINDINGS_SECONDS
        known = {} if is_stale else dict(self._queues)
        bindings: dict[str, list[Binding]] = {"": []}
        for stored in stored_routes - known.keys():
            route = _route(stored)
            if route.exchange not in bindings:
                bindings[route.exchange] = await self._bindings(route.exchange)
            known[stored] = queues_of(route, bindings[route.exchange])
        self._queues = known
        if is_stale:
            self._queues_found_at = monotonic()

    async def _bindings(self, exchange: str) -> list[Binding]:
        """A member is a routing key, a regular expression for it, and a queue."""
        sep = self._layout.sep
        members = await self._redis.command("SMEMBERS", self._layout.bindings(exchange))
        fields = (text_of(member).split(sep, 2) for member in members)
        return [Binding(each[2], exchange, each[0]) for each in fields if len(each) == 3]

    def swept(self, now: int) -> dict[str, PendingTasks]:
        """The entries that have gone since the sweep are taken to be the ready ones first."""
        by_route = {route: etas.pending(now) for route, etas in self._swept.etas.items()}
        ready = sum(pending.ready for pending in by_route.values())
        coming = sum(pending.delayed - pending.due for pending in by_route.values())
        coming_left = min(coming, self._swept_left)
        ready_left = min(ready, self._swept_left - coming_left)
        by_queue: dict[str, PendingTasks] = defaultdict(PendingTasks)
        for route, pending in by_route.items():
            delayed = _share(pending.delayed - pending.due, coming_left, coming)
            left = PendingTasks(
                _share(pending.ready, ready_left, ready), delayed, 0, pending.next_due_at if delayed else None
            )
            for queue in self._queues.get(route, ()):
                by_queue[queue] += left
        return dict(by_queue)


def _share(count: int, part: int, whole: int) -> int:
    return -(-count * part // whole) if whole else 0


def _route(stored: bytes) -> Route:
    try:
        exchange, key = json.loads(b"[" + stored + b"]")
        return Route(str(exchange or "").encode().decode(), str(key or ""))  # a lone surrogate is no key
    except (ValueError, RecursionError):
        return Route("", "")
