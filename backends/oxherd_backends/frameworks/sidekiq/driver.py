"""Counting Sidekiq's queues, and adding jobs to them."""

import time
from collections import Counter
from collections.abc import Callable, Iterable, Sequence

from oxherd_backends.connections.redis import health
from oxherd_backends.connections.redis.wire import Part
from oxherd_backends.contract.counts import QueueCounts, ScalingHints
from oxherd_backends.contract.jobs import NewJob
from oxherd_backends.contract.parts import Discovery, Publisher, WorkerControl
from oxherd_backends.contract.settings import ServerSettings
from oxherd_backends.frameworks.engine.lengths import ListLengths
from oxherd_backends.frameworks.engine.redis import RedisObserver
from oxherd_backends.frameworks.engine.scripts import load_script
from oxherd_backends.frameworks.engine.times import as_time
from oxherd_backends.frameworks.sidekiq.jobs import sidekiq_job
from oxherd_backends.frameworks.sidekiq.processes import Processes
from oxherd_backends.frameworks.sidekiq.sets import SortedSets
from oxherd_backends.frameworks.sidekiq.settings import CAPABILITIES, SidekiqSettings
from oxherd_backends.frameworks.sidekiq.traffic import Traffic
from oxherd_backends.helpers.batches import batches
from oxherd_backends.helpers.text import text_of

FIRST_POLL_MS = 15_000
"""A new process first looks for due jobs 10 to 15 s after its start."""
_JOBS_AT_ONCE = 200
_ID_SECONDS = 3600
_LATEST_TIME_IN_SECONDS = 1e11  # as milliseconds, this would be 1973
_ADD, _WAITING = (load_script(__file__, name) for name in ("add", "waiting"))


class SidekiqDriver(RedisObserver, Publisher, Discovery, WorkerControl):
    def __init__(self, settings: ServerSettings) -> None:
        options = settings.backend_options(SidekiqSettings)
        super().__init__(settings, options.topology())
        self._prefix = options.key_prefix()
        self._sets = SortedSets(self._redis, self._prefix)
        self._processes = Processes(self._redis, self._prefix)
        self._lengths = ListLengths(self._redis)
        self._traffic = Traffic(self._router, self._list(""))
        self._last_lengths: dict[str, int] = {}
        self._passed_through: Counter[str] = Counter()
        """How often each list was written and yet never seen with a job. Each time is at least one job."""

    def _list(self, queue: str) -> str:
        return f"{self._prefix}queue:{queue}"

    async def observe(self, queues: Sequence[str]) -> dict[str, QueueCounts]:
        # Jobs move from the sets to the lists to the processes. Reading backwards counts none twice.
        await self._processes.refresh()
        lists = await self._redis.run(_WAITING, [self._list(queue) for queue in queues])
        await self._sets.refresh()
        return {queue: self._counts(queue, *found) for queue, found in zip(queues, lists, strict=True)}

    def _counts(self, queue: str, waiting: int, since: bytes | None) -> QueueCounts:
        now, timed, dead = time.time(), (self._sets.retry, self._sets.schedule), self._sets.dead
        shares = [each.share(queue, now) for each in timed]
        return QueueCounts(
            waiting=waiting,
            active=self._processes.active[queue],
            delayed=sum(share.jobs for share in shares) if all(each.is_complete for each in timed) else None,
            due=sum(share.due for share in shares),
            failed=dead.share(queue, now).jobs if dead.is_complete else None,
            oldest_waiting_since=_enqueued_at(float(since)) if since else None,
            next_due_at=as_time(1000 * min(share.first_score for share in shares)),
            hints=ScalingHints(
                added=self._passed_through[queue],
                busy=self._processes.busy.get(queue, {}),
                heard=self._processes.heard.get(queue, ()),
                lead_ms=FIRST_POLL_MS,
            ),
        )

    async def watch(self, queues: Sequence[str], on_change: Callable[[Iterable[str]], None]) -> None:
        try:
            await super().watch(queues, on_change)
        finally:
            self._traffic.close()

    async def fingerprints(self, queues: Sequence[str]) -> Sequence[object]:
        await self._processes.refresh()
        await self._sets.refresh()
        keys = {queue: self._list(queue) for queue in queues}
        written = await self._traffic.written(
            [keys[each] for each in queues if each in self._processes.hosts]
        )
        before, lengths = self._last_lengths, await self._lengths.read(list(keys.values()))
        self._last_lengths, completeness = lengths, self._sets.completeness()
        self._passed_through.update(
            queue for queue, key in keys.items() if key in written and not (lengths[key] or before.get(key))
        )
        return [
            (
                lengths[keys[queue]],
                self._passed_through[queue],
                self._processes.active[queue],
                self._processes.busy.get(queue),
                self._processes.heard.get(queue),
                self._sets.revision(queue),
                completeness,
            )
            for queue in queues
        ]

    def check_job(self, queue: str, job: NewJob) -> None:
        sidekiq_job(queue, job, time.time())

    async def publish(self, queue: str, jobs: Sequence[NewJob]) -> list[str]:
        CAPABILITIES.check_queue("sidekiq", queue)
        now, jids = time.time(), []
        rows: list[tuple[bytes, Part, str]] = []
        for job in jobs:
            CAPABILITIES.check_options("sidekiq", job.options)
            stored = sidekiq_job(queue, job, now)
            marker = f"{self._prefix}oxherd:added:{queue}:{stored.jid}" if job.options.job_id else ""
            rows.append((stored.json, stored.due_at or "", marker))
            jids.append(stored.jid)
        keys = [f"{self._prefix}queues", self._list(queue), self._sets.schedule.key]
        with health.publishing():
            for batch in batches(rows, _JOBS_AT_ONCE):
                markers = [marker for _, _, marker in batch if marker]
                parts = (part for row in batch for part in row)
                await self._redis.run(_ADD, keys + markers, queue, _ID_SECONDS, *parts)
        return jids

    async def queues(self) -> list[str]:
        await self._sets.refresh()
        listed = await self._redis.command("SMEMBERS", f"{self._prefix}queues")
        # A queue enters that set only with its first job that is not scheduled.
        stored = {*listed, *self._sets.schedule.queues()}
        names = [name for each in stored if (name := text_of(each)).encode() == each]
        return sorted(name for name in names if name.isprintable() and CAPABILITIES.takes_queue(name))

    async def workers(self, queues: Sequence[str]) -> dict[str, set[str]]:
        await self._processes.refresh()
        return {queue: self._processes.hosts.get(queue, set()) for queue in queues}

    async def dismiss(self, host: str) -> None:
        await self._processes.terminate(host)

    async def close(self) -> None:
        self._traffic.close()
        await super().close()


def _enqueued_at(stored: float) -> int | None:
    """Sidekiq 8 writes milliseconds, and earlier versions write seconds."""
    return as_time(stored if stored > _LATEST_TIME_IN_SECONDS else stored * 1000)
