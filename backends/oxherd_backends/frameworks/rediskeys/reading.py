"""Reading one key. Only plain read commands are used, so a read-only user or a replica is enough."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from hiredis import ReplyError

from oxherd_backends.connections.redis.keyspace import Keyspace
from oxherd_backends.connections.redis.router import NoPermission, Router, error_code
from oxherd_backends.connections.redis.wire import Wire, name_of
from oxherd_backends.contract.errors import BackendError, InvalidSettings, QueueDenied
from oxherd_backends.frameworks.rediskeys.settings import PLACEHOLDER, CountedKey

MOST_UNREAD, _PAGE = 1000, 100
"""Where Redis does not know a group's lag, its unread entries are fetched and counted, up to this many."""
_SOON_MS = 60_000
_LATEST_MS = 253_402_300_799_000  # the end of the year 9999
_LENGTH = {"list": "LLEN", "sortedSet": "ZCARD", "stream": "XLEN"}


class WrongKeyType(BackendError):
    reason = "WrongKeyType"


@dataclass
class Totals:
    """The counts of one queue, while its keys are being added up."""

    counts: Counter[str] = field(default_factory=Counter)
    due_times: list[int] = field(default_factory=list)

    @property
    def is_idle(self) -> bool:
        return not any(self.counts[name] for name in ("waiting", "active", "due"))


class Key(Keyspace):
    """A key of one queue."""

    def __init__(self, router: Router, queue: str, rule: CountedKey) -> None:
        self.name = rule.key.replace(PLACEHOLDER, queue)
        super().__init__(router, "", queue, router.slot(self.name))
        self.rule = rule
        self._group = rule.group.replace(PLACEHOLDER, queue).encode() if rule.group else None
        self._unit_ms = 1000 if rule.scores == "seconds" else 1

    def failure(self, wire: Wire, reply: ReplyError) -> BackendError:
        error, code = super().failure(wire, reply), error_code(reply)
        if code == "WRONGTYPE":
            return WrongKeyType()
        if code == "MOVED" and isinstance(error, InvalidSettings):
            return InvalidSettings(
                f"{name_of(wire.address)} is a cluster node: set rediskeys.mode to cluster"
            )
        if isinstance(error, NoPermission):
            return QueueDenied(f"reading key {self.name!r} is denied by {error}")
        return error

    async def add_to(self, totals: Totals, now_ms: int) -> None:
        try:
            if self._group:
                waiting, active = await self._read_group(MOST_UNREAD)
                totals.counts.update(waiting=waiting, active=active)
                return
            size = await self._size()
            if size and self.rule.count == "delayed":
                due, upcoming = await self._due_by(now_ms), await self._first_due_after(now_ms)
                totals.counts["due"] += min(size, due)
                totals.due_times += upcoming
            totals.counts[self.rule.count] += size
        except WrongKeyType:
            raise WrongKeyType(
                f"key {self.name!r} is {await self._real_type()}, and rediskeys.keys expects a "
                f"{self.rule.type}: correct that entry's type or key"
            ) from None

    async def fingerprint(self, now_ms: int) -> object:
        """A value that changes when the key gets work. It is false for a key that has none."""
        if self._group:
            return any(counts := await self._read_group(1)) and counts
        size = await self._size()
        if size and self.rule.count == "delayed":
            # The size alone would miss a job that was moved to an earlier time.
            return size, await self._due_by(now_ms + _SOON_MS)
        return size

    async def _size(self) -> int:
        return int(await self.command(_LENGTH[self.rule.type], self.name))

    async def _due_by(self, at_ms: int) -> int:
        return int(await self.command("ZCOUNT", self.name, "-inf", at_ms / self._unit_ms))

    async def _first_due_after(self, at_ms: int) -> list[int]:
        bounds = f"({at_ms / self._unit_ms}", _LATEST_MS / self._unit_ms
        first = await self.command("ZRANGEBYSCORE", self.name, *bounds, "WITHSCORES", "LIMIT", 0, 1)
        return [round(float(score) * self._unit_ms) for score in first[1:]]

    async def _read_group(self, most_unread: int) -> tuple[int, int]:
        """How many entries the group has not read, and how many it has not acknowledged."""
        # XINFO fails on a missing key. Entries that were trimmed away can still be pending.
        length = await self._size()
        if not length and not await self.command("EXISTS", self.name):
            return 0, 0
        try:
            groups = [_fields(group) for group in await self.command("XINFO", "GROUPS", self.name)]
        except BackendError as error:
            if not str(error).endswith("ERR no such key"):
                raise
            groups = []  # it has been deleted since
        group = next((each for each in groups if each[b"name"] == self._group), None)
        if group is None:  # a consumer creates it, so one has to start
            return length, 0
        lag, last = group.get(b"lag"), group[b"last-delivered-id"]
        if lag is None:
            lag = length if last == b"0-0" else await self._count_entries_after(last, most_unread)
        return max(0, min(lag, length)), group[b"pending"]

    async def _count_entries_after(self, last: bytes, most: int) -> int:
        count, page = 0, min(_PAGE, most)
        while count < most:
            entries = await self.command("XRANGE", self.name, b"(" + last, "+", "COUNT", page)
            count += len(entries)
            if len(entries) < page:
                break
            last = entries[-1][0]
        return count

    async def _real_type(self) -> str:
        try:
            found = (await self.command("TYPE", self.name)).decode()
        except QueueDenied:
            return "of another type"
        return f"a {'sortedSet' if found == 'zset' else found}"


def _fields(pairs: list[Any]) -> dict[bytes, Any]:
    return dict(zip(pairs[::2], pairs[1::2], strict=True))
