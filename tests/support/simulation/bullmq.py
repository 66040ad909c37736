"""One queue of BullMQ in memory, with locks and stalled checks as on Redis."""

import asyncio
from collections import deque
from dataclasses import dataclass, field, replace

from oxherd_backends.backend import Backend
from oxherd_backends.bullmq.engine.driver import BullMqDriver
from oxherd_backends.bullmq.engine.jobs import BullJob, Rules, refusal
from oxherd_backends.bullmq.engine.stalls import StallNote
from oxherd_backends.bullmq.engine.store import LOCK_MS, STALLED_CHECK_MS, NoJob
from oxherd_backends.bullmq.redis.settings import CAPABILITIES
from oxherd_backends.contract.consuming import Hold
from oxherd_backends.contract.errors import JobLost
from oxherd_backends.contract.options import JobDefaults
from oxherd_backends.contract.parts import ConsumerFactory, Handover
from oxherd_backends.helpers.clock import now_ms
from tests.support.simulation.server import Server


@dataclass
class Stored:
    id: str
    name: str
    data: bytes
    attempts: int
    added_at: int = field(default_factory=now_ms)
    made: int = 0
    starts: int = 0
    stalls: int = 0
    note: str = ""
    token: str | None = None
    locked_until: int = 0


def command(writes=True):
    def on_server(step):
        async def call(self, *arguments, **options):
            return await self.call(lambda: step(self, *arguments, **options), writes=writes)

        return call

    return on_server


class Driver(BullMqDriver):
    def __init__(self, server):
        super().__init__(JobDefaults())
        self._server = server

    def queue(self, name):
        return self._server


Driver.__abstractmethods__ = frozenset()  # a worker calls nothing but its queue


class BullMq(Server):
    faults = ("down", "frozen", "read-only", "locked", "lossy")
    grouped = False
    stores_checkpoints = True

    def __init__(self, chance):
        super().__init__(chance)
        self.jobs, self.waiting, self.delayed, self.active = {}, deque(), {}, set()
        self.completed, self.failed, self.logs = set(), {}, {}
        self._marked, self._checked_at = set(), 0

    def backend(self):
        capabilities = replace(CAPABILITIES, parts=(ConsumerFactory, Handover))
        return Backend("redis", capabilities, Driver(self))

    def add(self, job_id, name, attempts):
        self.jobs[job_id] = Stored(job_id, name, b"{}", attempts)
        self.waiting.append(job_id)

    def disconnect(self, process):
        """The locks run out by themselves."""

    def for_worker(self, name):
        return self

    def _take(self, token):
        for job_id in [job_id for job_id, due_at in self.delayed.items() if due_at <= now_ms()]:
            del self.delayed[job_id]
            self.waiting.append(job_id)
        if not self.waiting:
            return NoJob(min(self.delayed.values(), default=None))
        job = self.jobs[self.waiting.popleft()]
        self.active.add(job.id)
        job.token, job.locked_until, job.starts = token, now_ms() + LOCK_MS, job.starts + 1
        rules = Rules.read({"attempts": job.attempts})
        facts = (
            "jobs",
            job.id,
            job.name,
            job.data,
            job.made + 1,
            job.added_at,
            refusal(rules, job.starts, None),
        )
        return BullJob(*facts, token, rules, job.starts, None, None, job.stalls, StallNote.read(job.note))

    def _lock_of(self, job):
        return job.token if job.locked_until > now_ms() else None

    def _unlock(self, job_id, token):
        if self._lock_of(job := self.jobs[job_id]) != token:
            raise JobLost("the job's lock was lost")
        self.active.remove(job_id)
        self._marked.discard(job_id)
        job.token = None
        return job

    fetch = command()(_take)

    @command()
    def complete(self, job, result, fetch):
        self.completed.add(self._unlock(job.id, job.token).id)
        return self._take(job.token) if fetch else NoJob()

    @command()
    def fail(self, job, failure, fetch):
        self.failed[self._unlock(job.id, job.token).id] = failure.reason
        return self._take(job.token) if fetch else NoJob()

    @command()
    def retry(self, job, failure, delay_ms):
        self._unlock(job.id, job.token).made += 1
        self.delayed[job.id] = now_ms() + delay_ms

    @command()
    def postpone(self, job, delay_ms):
        self._unlock(job.id, job.token).starts -= 1
        self.delayed[job.id] = now_ms() + delay_ms

    @command()
    def hand_back(self, job_id, token):
        self._unlock(job_id, token).starts -= 1
        self.waiting.appendleft(job_id)

    @command()
    def hold(self, held, waits=False):
        return [self._hold(self.jobs[each.id], each) for each in held]

    def _hold(self, job, held):
        lock = self._lock_of(job)
        if not (lock == held.token or (lock is None and job.starts == held.starts and job.id in self.active)):
            return Hold.LOST
        job.token, job.locked_until, job.note = (
            held.token,
            now_ms() + LOCK_MS,
            str(held.stall_note or job.note),
        )
        self._marked.discard(job.id)
        return Hold.KEPT

    @command()
    def check_writes(self):
        return now_ms()

    @command()
    def recover_stalled(self, checked_at):
        if not self._checked_at + STALLED_CHECK_MS <= now_ms() <= checked_at + STALLED_CHECK_MS:
            return []
        stalled = sorted(each for each in self._marked & self.active if not self._lock_of(self.jobs[each]))
        for job_id in stalled:
            self.jobs[job_id].stalls += 1
            self.active.remove(job_id)
            self.waiting.appendleft(job_id)
        self._marked, self._checked_at = set(self.active), now_ms()
        return stalled

    @command(writes=False)
    def count_active(self):
        return len(self.active)

    @command(writes=False)
    def locks(self):
        return {each: token for each in sorted(self.active) if (token := self._lock_of(self.jobs[each]))}

    @command()
    def replace_data(self, job, data):
        if self.jobs[job.id].starts != job.starts:
            raise JobLost("the job has been started again")
        self.jobs[job.id].data = data

    @command()
    def append_log(self, job_id, line, keep):
        self.logs.setdefault(job_id, set()).add(line)

    async def wait_for_work(self, timeout):
        await asyncio.sleep(min(timeout, 2))

    async def _nothing(self, *_):
        return None

    meta_field = wake_others = close = _nothing
