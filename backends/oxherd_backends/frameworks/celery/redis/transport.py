"""A queue's counts on Redis: its lists, its share of the unacked tasks, and what its workers run."""

import asyncio
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from oxherd_backends.connections.redis import health
from oxherd_backends.connections.redis.keyspace import Keyspace
from oxherd_backends.connections.redis.router import Router
from oxherd_backends.connections.redis.script import Script
from oxherd_backends.contract.counts import QueueCounts, ServerInfo
from oxherd_backends.contract.errors import InvalidJob
from oxherd_backends.frameworks.celery.broker_url import RedisBroker
from oxherd_backends.frameworks.celery.etas import Etas, PendingTasks
from oxherd_backends.frameworks.celery.redis.layout import Layout, envelope
from oxherd_backends.frameworks.celery.redis.lists import TaskList
from oxherd_backends.frameworks.celery.redis.mailbox import RedisMailbox
from oxherd_backends.frameworks.celery.redis.paging import PAGES_A_TURN
from oxherd_backends.frameworks.celery.redis.prefixes import HiddenPrefixes
from oxherd_backends.frameworks.celery.redis.unacked import Unacked
from oxherd_backends.frameworks.celery.roll_call import RollCall
from oxherd_backends.frameworks.celery.routes import Route
from oxherd_backends.frameworks.celery.settings import CelerySettings
from oxherd_backends.frameworks.celery.tasks import TaskMessage
from oxherd_backends.frameworks.celery.transport import Transport
from oxherd_backends.helpers.batches import batches
from oxherd_backends.helpers.clock import now_ms
from oxherd_backends.helpers.durations import format_duration, millis

CLOCK_MARGIN_MS = 2000  # between the clocks of two workers, and for an uptime in whole seconds
_MOST_IN_A_PUSH = 1000
# An empty list does not exist, so one EXISTS rules out a whole group of idle ones.
_LENGTHS = Script.of(b"""
local found = {}
for first = 2, #KEYS, 64 do
  local last = math.min(#KEYS, first + 63)
  if redis.call('EXISTS', unpack(KEYS, first, last)) > 0 then
    for index = first, last do
      local length = redis.pcall('LLEN', KEYS[index])
      if type(length) == 'number' and length > 0 then found[#found + 1] = {index - 2, length} end
    end
  end
end
local newest = redis.call('ZRANGE', KEYS[1], -1, -1, 'WITHSCORES')
return {found, {redis.call('ZCARD', KEYS[1]), unpack(newest)}}
""")


class RedisTransport(Transport):
    highest_priority = 9

    def __init__(self, broker: RedisBroker, options: CelerySettings) -> None:
        self._router = Router(broker.settings, broker.topology)
        self._redis = Keyspace(self._router, "", "", slot=0)
        self._layout = Layout(options, broker.database)
        self._lists: dict[str, dict[str, TaskList]] = {}
        self._unacked = Unacked(self._redis, self._layout)
        self._mailbox = RedisMailbox(self._redis, self._layout, options)
        self._prefixed = HiddenPrefixes(self._redis, self._layout, self._mailbox.exchange)
        self._reading_lists, self._reading_unacked = asyncio.Lock(), asyncio.Lock()
        super().__init__(RollCall(self._mailbox), options)

    async def describe(self) -> ServerInfo:
        info = await health.describe(self._router, self._redis.slot)
        misnamed = self._prefixed.problem(self.roll_call.answered_for)
        hazards = self.worker_hazards(self.roll_call.has_strangers, misnamed)
        return replace(info, hazards=info.hazards + hazards)

    async def _lengths(self, queues: Sequence[str]) -> dict[str, dict[str, int]]:
        """Return the lists that have tasks, by queue, and bring the unacked tasks up to date."""
        lists = [(queue, key) for queue in queues for key in self._layout.lists(queue)]
        async with self._reading_unacked:
            found, stamp = await self._redis.run(
                _LENGTHS, [self._layout.unacked_index, *(key for _, key in lists)]
            )
            await self._unacked.refresh(stamp)
        lengths: dict[str, dict[str, int]] = defaultdict(dict)
        for index, length in found:
            queue, key = lists[index]
            lengths[queue][key] = length
        return dict(lengths)

    async def fingerprints(self, queues: Sequence[str]) -> Sequence[object]:
        lengths, swept = await self._lengths(queues), self._unacked.swept(now_ms())
        return [
            (
                lengths.get(queue),
                [each.pages_read for each in self._lists.get(queue, {}).values() if each.wants_more],
                self._unacked.followed.get(queue),
                swept.get(queue),
                self.roll_call.of(queue).running + self.roll_call.of(queue).silent,
                self._abandoned_before(queue) if queue in self._unacked.followed else None,
                self.roll_call.of(queue).heard,
                self.roll_call.of(queue).busy,
                self._are_holders_busy(queue),
                self.roll_call.has_strangers,
                self.roll_call.started[queue],
            )
            for queue in queues
        ]

    async def observe(self, queues: Sequence[str]) -> dict[str, QueueCounts]:
        lengths = await self._lengths(queues)
        async with self._reading_lists:
            await self._read_lists({queue: lengths.get(queue, {}) for queue in queues})
        if self._options.remote_control:
            await self.roll_call.refresh()
            await self._prefixed.check([each for each in queues if each not in self.roll_call.answered_for])
        async with self._reading_lists:
            swept = self._unacked.swept(now := now_ms())
            return {queue: self._counts(queue, swept.get(queue, PendingTasks()), now) for queue in queues}

    async def _read_lists(self, lengths: dict[str, dict[str, int]]) -> None:
        """Read a page of each list, then a few more in all. The fingerprints ask for a turn for the rest."""
        for queue, keys in lengths.items():
            known = self._lists.pop(queue, {})
            if keys:
                self._lists[queue] = {key: known.get(key) or TaskList(self._redis, key) for key in keys}
        lists = [each for queue in lengths for each in self._lists.get(queue, {}).values()]
        for each in lists:
            await each.read_page()
        for _ in range(PAGES_A_TURN - 1):
            if unfinished := [each for each in lists if each.wants_more]:
                await min(unfinished, key=lambda each: each.pages_read).read_page()

    def _abandoned_before(self, queue: str) -> float:
        """What was fetched before any of the queue's present workers started belongs to a dead one."""
        if self.roll_call.has_strangers or queue not in self.roll_call.answered_for:
            return 0
        started_at = self.roll_call.of(queue).earliest_start
        return (self.roll_call.began_at if started_at is None else started_at) - CLOCK_MARGIN_MS

    def _fetched(self, queue: str, now: int) -> PendingTasks:
        """An abandoned task is delayed until a worker may put it back in the queue."""
        abandoned_before, timeout = self._abandoned_before(queue), millis(self._options.visibility_timeout)
        return Etas(
            max(eta or 0, at + timeout) if at < abandoned_before else eta
            for at, eta in self._unacked.followed.get(queue, ())
        ).pending(now)

    def _are_holders_busy(self, queue: str) -> bool:
        """Redis does not tell who fetched a task. An idle worker would have started it before it answered."""
        before = self.roll_call.began_at - CLOCK_MARGIN_MS
        fetched = self._unacked.followed.get(queue, ())
        return bool(self.roll_call.of(queue).busy) and all(at < before for at, eta in fetched if eta is None)

    def _counts(self, queue: str, swept: PendingTasks, now: int) -> QueueCounts:
        workers, held = self.roll_call.of(queue), self._fetched(queue, now) + swept
        # A task that is acked late is among the unacked ones while it runs. So is any task of the solo
        # pool, whose ack waits for the worker's event loop.
        unacked = workers.running_unacked + workers.silent
        plain = min(held.waiting, unacked)
        due = min(held.due, unacked - plain)
        held += PendingTasks(waiting=-plain, delayed=-due, due=-due)
        total = sum((each.pending(now) for each in self._lists.get(queue, {}).values()), held)
        active = workers.running + workers.silent
        is_misnamed = queue in self._prefixed and queue not in self.roll_call.answered_for
        is_unsure = (self.roll_call.has_strangers or is_misnamed) and not active
        return QueueCounts(
            # With no count the Worker keeps its pods, and starts none.
            waiting=None if is_unsure and not total.ready else total.waiting,
            active=None if is_unsure or not self._options.remote_control else active,
            delayed=total.delayed,
            due=total.due,
            next_due_at=total.next_due_at,
            hints=self.hints(queue, total, held.waiting if self._are_holders_busy(queue) else 0),
        )

    async def send(self, queue: str, messages: Sequence[TaskMessage]) -> None:
        by_list = defaultdict(list)
        for each in messages:
            self._check_delay(each)
            priority = each.priority or 0
            by_list[self._layout.list_for(queue, priority)].append(
                envelope(each.body, each.headers, Route("", queue), correlation_id=each.id, priority=priority)
            )
        with health.publishing():
            for key, stored in by_list.items():
                for some in batches(stored, _MOST_IN_A_PUSH):
                    await self._redis.command("LPUSH", key, *some)

    def _check_delay(self, message: TaskMessage) -> None:
        """A worker holds a task unacked until its ETA, so Celery delivers it again at each timeout."""
        timeout = self._options.visibility_timeout
        if message.delay and message.delay > timeout:
            raise InvalidJob(
                f"celery on Redis cannot delay more than {format_duration(timeout)}, or the task would run "
                "several times: raise the application's visibility_timeout, and celery.visibilityTimeout too"
            )

    async def close(self) -> None:
        await self.roll_call.close()
        await self._mailbox.close()
        await self._router.close()
