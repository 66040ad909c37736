"""The ETAs of the tasks in a queue's list, each read once.

Producers push at the head. Workers take from the tail, and put tasks back there. So while the tail stays
the same, what has been read stays true, and only the new messages are read.
"""

from oxherd_backends.connections.redis.keyspace import Keyspace
from oxherd_backends.connections.redis.script import Script
from oxherd_backends.frameworks.celery.etas import Etas, PendingTasks, parse_eta
from oxherd_backends.frameworks.celery.redis.layout import ETA_OF
from oxherd_backends.frameworks.celery.redis.paging import PageSize
from oxherd_backends.helpers.clock import now_ms

# With so many tasks ready a pod is on its way, and will change the list. The rest is then only sampled.
ENOUGH_READY = 250
_SAMPLE = 16
_READ_PAGE = Script.of(
    ETA_OF
    + b"""
local list, known, page, sample = KEYS[1], tonumber(ARGV[1]), tonumber(ARGV[3]), tonumber(ARGV[4])
local length = redis.pcall('LLEN', list)
if type(length) ~= 'number' or length == 0 then return {0, 0, '', 0, {}, {}} end
local function ends(count)
  return redis.sha1hex(redis.call('LINDEX', list, -1) .. redis.call('LINDEX', list, -count))
end
local bytes = 0
local function etas(first, last)
  local found = redis.call('LRANGE', list, first, last)
  for index, message in ipairs(found) do
    bytes = bytes + #message
    found[index] = eta_of(message)
  end
  return found
end
if known > length or (known > 0 and ends(known) ~= ARGV[2]) then known = 0 end
if known == length then return {length, known, ARGV[2], 0, {}, {}} end
local upto = math.min(length, known + page)
local oldest = etas(-upto, -known - 1)
local newest = upto < length and etas(0, math.min(sample, length - upto) - 1) or {}
return {length, known, ends(upto), bytes, oldest, newest}
"""
)


class TaskList:
    def __init__(self, redis: Keyspace, key: str) -> None:
        self.pages_read = 0
        self._redis = redis
        self._key = key
        self._length = 0
        self._read = Etas()
        self._ends = b""
        """A digest of the first and the last message that were read."""
        self._sample = Etas()
        """From both ends of the part that is still unread."""
        self._page = PageSize()

    @property
    def wants_more(self) -> bool:
        return len(self._read) < self._length and self._read.pending(now_ms()).ready < ENOUGH_READY

    async def read_page(self) -> None:
        page = self._page.messages
        if self._read.pending(now_ms()).ready >= ENOUGH_READY:
            page = min(page, ENOUGH_READY)
        self._length, known, self._ends, size, oldest, newest = await self._redis.run(
            _READ_PAGE, [self._key], len(self._read), self._ends, page, min(page, _SAMPLE)
        )
        if not known:
            self._read = Etas()
        self._read.extend(map(parse_eta, oldest))
        self._sample = Etas(map(parse_eta, [*oldest[:_SAMPLE], *newest]))
        self._page.adapt(len(oldest) + len(newest), size)
        self.pages_read += 1

    def pending(self, now: int) -> PendingTasks:
        """The unread tasks are taken to be like their sample."""
        counted = self._read.pending(now)
        if not (unread := self._length - len(self._read)):
            return counted
        sample = self._sample.pending(now)
        ready = -(-unread * sample.ready // len(self._sample))
        return counted + PendingTasks(waiting=ready, delayed=unread - ready, next_due_at=sample.next_due_at)
