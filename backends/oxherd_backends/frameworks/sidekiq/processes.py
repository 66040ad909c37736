"""Sidekiq's live processes and the jobs that they run, as of their last heartbeats."""

import asyncio
import time
from collections import Counter, defaultdict
from dataclasses import dataclass

from oxherd_backends.connections.redis import scanning
from oxherd_backends.connections.redis.keyspace import Keyspace
from oxherd_backends.contract.counts import HeardWorker
from oxherd_backends.frameworks.engine.scripts import load_script
from oxherd_backends.frameworks.engine.times import as_time
from oxherd_backends.helpers.clock import now_ms
from oxherd_backends.helpers.text import text_of

_LEAST_SECONDS_BETWEEN_READS, _MOST_SECONDS_BETWEEN_READS = 1, 3
_MEMBERS_AT_ONCE, _MEMBERS_A_SECOND = 500, 500
# Heartbeats are 10 s apart. With the pause between reads, this stays within the backend's `counts_lag`.
OVERDUE_MS = 12_000
_SIGNAL_SECONDS = 60  # as long as a process's own record lasts
_BEATS, _PROCESS, _SIGNAL = (load_script(__file__, name) for name in ("beats", "process", "signal"))


@dataclass(frozen=True)
class _Process:
    beat: bytes
    host: str
    queues: set[str]
    jobs: list[tuple[str, int]]
    """The queue and start of each."""
    is_quiet: bool
    beat_at: int
    """By the process's clock."""
    reported_at: int
    """The same moment by our clock."""


class Processes:
    def __init__(self, redis: Keyspace, prefix: str) -> None:
        self.active: Counter[str] = Counter()
        self.busy: dict[str, dict[str, int]] = {}
        """For each queue, its hosts that run or may run a job of any queue, and since when."""
        self.heard: dict[str, tuple[HeardWorker, ...]] = {}
        self.hosts: dict[str, set[str]] = {}
        """For each queue, the hosts that take its jobs."""
        self._redis = redis
        self._prefix = prefix
        self._known: dict[bytes, _Process] = {}
        self._refreshing = asyncio.Lock()
        self._read_at = 0.0
        self._last_read_at = 0

    async def refresh(self) -> None:
        async with self._refreshing:
            if (now := time.monotonic()) < self._read_at:
                return
            began_at = now_ms()
            beats, members = await self._beats()
            current = {}
            for identity, beat in beats.items():
                known = self._known.get(identity)
                current[identity] = (
                    known if known and known.beat == beat else await self._read(identity, beat)
                )
            self._known, self._last_read_at = current, began_at
            self._add_up()
            pause = max(_LEAST_SECONDS_BETWEEN_READS, members / _MEMBERS_A_SECOND)
            self._read_at = now + min(pause, _MOST_SECONDS_BETWEEN_READS)

    async def terminate(self, host: str) -> None:
        """Not TSTP: a process that is only quiet never pushes back the jobs that it cannot finish."""
        await self.refresh()
        found = [identity for identity, process in self._known.items() if process.host == host]
        if keys := [f"{self._prefix}{text_of(identity)}-signals" for identity in found]:
            await self._redis.run(_SIGNAL, keys, "TERM", _SIGNAL_SECONDS)

    async def _beats(self) -> tuple[dict[bytes, bytes], int]:
        """The last heartbeat of each live process, and the size of the set, which also lists dead ones."""
        beats: dict[bytes, bytes] = {}
        members = 0
        async for page in scanning.scan(
            self._redis, "SSCAN", f"{self._prefix}processes", "COUNT", _MEMBERS_AT_ONCE
        ):
            keys = [self._prefix + text_of(identity) for identity in page]
            found = await self._redis.run(_BEATS, keys) if keys else []
            beats |= {identity: beat for identity, beat in zip(page, found, strict=True) if beat}
            members += len(page)
        return beats, members

    async def _read(self, identity: bytes, beat: bytes) -> _Process:
        key = self._prefix + text_of(identity)
        host, queues, jobs, is_quiet = await self._redis.run(_PROCESS, [key, f"{key}:work", f"{key}:workers"])
        beat_at = _beat_time(beat)
        return _Process(
            beat,
            text_of(host or identity.partition(b":")[0]),
            set(map(text_of, queues)),
            [(text_of(queue), as_time(float(start) * 1000) or now_ms()) for queue, start in jobs],
            bool(is_quiet),
            beat_at,
            # It came between two reads, however wrong the process's clock is.
            reported_at=min(max(beat_at, self._last_read_at), now_ms()),
        )

    def _add_up(self) -> None:
        active: Counter[str] = Counter()
        since: dict[str, int] = {}
        heard: defaultdict[str, tuple[HeardWorker, ...]] = defaultdict(tuple)
        hosts, concerned = defaultdict(set), defaultdict(set)
        for _, process in sorted(self._known.items()):
            active.update(queue for queue, _ in process.jobs)
            # A process whose heartbeat is held up may have started a job since.
            is_overdue = now_ms() - process.reported_at > OVERDUE_MS
            for start in [start for _, start in process.jobs] + [process.reported_at] * is_overdue:
                since[process.host] = min(start, since.get(process.host, start))
            for queue in process.queues:
                hosts[queue].add(process.host)
                if not (process.is_quiet or is_overdue):
                    heard[queue] += (HeardWorker(process.host, process.beat_at),)
            for queue in process.queues.union(queue for queue, _ in process.jobs):
                concerned[queue].add(process.host)
        self.active, self.heard, self.hosts = active, dict(heard), dict(hosts)
        self.busy = {
            queue: {host: since[host] for host in names & since.keys()} for queue, names in concerned.items()
        }


def _beat_time(beat: bytes) -> int:
    try:
        return as_time(float(beat) * 1000) or 0
    except ValueError:
        return 0
