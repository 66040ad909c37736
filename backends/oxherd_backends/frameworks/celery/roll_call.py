"""Asking the workers what they run, since a task that is acked as it starts is nowhere in the broker.

Heartbeats would not do: they name no queue, can be switched off, and do not tell silence from absence.
The broker tells how many workers listen, so a missing answer is never taken for an idle worker.
"""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from time import monotonic
from typing import Any

from oxherd_backends.contract.counts import HeardWorker
from oxherd_backends.contract.errors import BackendError
from oxherd_backends.frameworks.celery import workers
from oxherd_backends.frameworks.celery.etas import Etas
from oxherd_backends.frameworks.celery.mailbox import Mailbox
from oxherd_backends.frameworks.celery.workers import Worker
from oxherd_backends.helpers.clock import now_ms
from oxherd_backends.helpers.single_flight import SingleFlight

INTERVAL_SECONDS = 2.0
DESCRIBE_SECONDS = 6.0
STALE_SECONDS = 8.0
# A worker that has lost its connection goes on with its tasks, and retries at most 32 s apart.
RECONNECT_MS = 40_000
MOST_LISTED_ETAS = 5000  # a longer answer would hold up the worker, and could exceed the largest message


@dataclass
class QueueWorkers:
    """What the workers of one queue have and do."""

    running: int = 0
    running_unacked: int = 0
    reserved: int = 0
    scheduled: Etas = field(default_factory=Etas)
    has_unlisted_etas: bool = False
    accounted_for: int = 0
    """The workers that answer or just did, or whose last known tasks are in `running`."""
    silent: int = 0
    """The other workers that are known to be connected."""
    busy: dict[str, int] = field(default_factory=dict)
    """Their hosts that run or may run a task, of any queue: stopping the pod would stop that too."""
    heard: tuple[HeardWorker, ...] = ()
    earliest_start: int | None = None
    """When the oldest of them started, or 0 if that is unknown. None if there is no worker."""


class RollCall:
    def __init__(self, mailbox: Mailbox, consumers: Mapping[str, int] | None = None) -> None:
        """`consumers` is for a broker that tells each queue's consumers, but not what they have fetched."""
        self.problem: str | None = None
        """Why the workers could not be asked."""
        self.has_strangers = False
        """Whether a worker is silent whose queues are unknown, so that any queue may have a task running."""
        self.answered_for: set[str] = set()
        """The queues whose workers have been seen to answer."""
        self.started: Counter[str] = Counter()
        """A counter of each queue's started tasks. A worker's tasks count in all of its queues."""
        self.began_at = 0
        """When the last call began. It says nothing of a worker that has started since."""
        self._mailbox = mailbox
        self._consumers = consumers
        self._workers: dict[str, Worker] = {}
        self._queues: dict[str, QueueWorkers] = {}
        self._called_at: float | None = None
        self._had_strangers = True
        self._keepers = 0
        self._calling: SingleFlight[None] = SingleFlight()

    def of(self, queue: str) -> QueueWorkers:
        return self._queues.get(queue) or QueueWorkers()

    async def keep_current(self) -> None:
        self._keepers += 1
        try:
            while True:
                began = monotonic()
                await self._calling.run(None, self._call)
                await asyncio.sleep(began + INTERVAL_SECONDS - monotonic())
        finally:
            self._keepers -= 1

    async def refresh(self) -> None:
        """While `keep_current` runs this returns at once, so that a slow worker delays no waking."""
        limit = STALE_SECONDS if self._keepers else INTERVAL_SECONDS
        if self._called_at is None or monotonic() - self._called_at > limit:
            await self._calling.run(None, self._call)

    async def dismiss(self, host: str) -> None:
        """Start a warm shutdown. A worker that has never answered is reached if it has the default name."""
        await self.refresh()
        found = [worker for worker in self._workers.values() if worker.host == host]
        shared = {worker.name for worker in found if worker.copies > 1}
        for name in sorted({f"celery@{host}", *(worker.name for worker in found)} - shared):
            await self._mailbox.tell(name, "shutdown")
        if shared:
            raise BackendError(
                f"several Celery workers are named {min(shared)}, so one cannot be stopped alone: "
                "end their --hostname in @%h"
            )

    async def close(self) -> None:
        await self._calling.close()

    async def _call(self) -> None:
        answering: dict[str, Worker] = {}
        listeners: int | None = None
        began_at = now_ms()
        try:
            if self._consumers is None or any(self._consumers.values()):
                answering, listeners = await self._ask_everyone()
            self.problem = None
        except BackendError as error:
            self.problem = f"the workers cannot be asked what they run: {error}"
        missing = [worker for name, worker in self._workers.items() if name not in answering]
        if self._consumers is None:
            unheard = None if listeners is None else listeners - sum(w.copies for w in answering.values())
            silent, has_strangers = _silent_by_number(missing, unheard)
            # A worker that is just starting misses one call, which the lag of the counts covers.
            self.has_strangers = has_strangers and (self._had_strangers or listeners is None)
            self._had_strangers = has_strangers
        else:
            silent = _silent_by_queue(missing, answering, self._consumers)
        self._workers = answering | _remembered(missing, silent, now_ms())
        self._queues = _by_queue(self._workers, began_at)
        self.answered_for.update(*(worker.queues for worker in answering.values()))
        self._called_at, self.began_at = monotonic(), began_at

    async def _ask_everyone(self) -> tuple[dict[str, Worker], int | None]:
        active = await self._mailbox.ask("active")
        found = {}
        for name, answers in active.by_name.items():
            if workers.is_listing(answers):
                known = self._workers.get(name) or Worker(name)
                running = workers.running_tasks(answers, now_ms())
                found[name] = replace(known, state="answering", copies=len(answers), running=running)
        await self._describe([w for w in found.values() if monotonic() - w.described_at > DESCRIBE_SECONDS])
        if self._consumers is not None:
            # Only a worker that runs tasks has others waiting for a free slot.
            reserved = await self._ask("reserved", [worker for worker in found.values() if worker.running])
            for name, worker in found.items():
                worker.reserved = workers.reserved_tasks(reserved.get(name, []))
        return {name: w for name, w in found.items() if w.bindings is not None}, active.listeners

    async def _ask(self, method: str, asked: list[Worker]) -> dict[str, list[Any]]:
        if not asked:
            return {}
        names = [worker.name for worker in asked]
        return (await self._mailbox.ask(method, names, sum(worker.copies for worker in asked))).by_name

    async def _describe(self, stale: list[Worker]) -> None:
        queues, stats = await self._ask("active_queues", stale), await self._ask("stats", stale)
        for worker in stale:
            if worker.name in queues and workers.is_listing(queues[worker.name]):
                worker.bindings, worker.described_at = workers.bindings(queues[worker.name]), monotonic()
            worker.started_at = workers.start_time(stats.get(worker.name, []), now_ms())
            if worker.name in stats:
                before, worker.tasks_started = worker.tasks_started, workers.tasks_started(stats[worker.name])
                if before is not None and worker.tasks_started > before:
                    self.started.update(dict.fromkeys(worker.queues, worker.tasks_started - before))
        if self._consumers is None:
            return
        listable = []
        for worker in (each for each in stale if each.name in stats):
            if workers.estimated_etas(stats[worker.name]) <= MOST_LISTED_ETAS:
                listable.append(worker)
            else:
                worker.scheduled, worker.has_unlisted_etas = (), True
        scheduled = await self._ask("scheduled", listable)
        for worker in (each for each in listable if each.name in scheduled):
            worker.scheduled = workers.scheduled_tasks(scheduled[worker.name])
            worker.has_unlisted_etas = False


def _silent_by_number(missing: list[Worker], unheard: int | None) -> tuple[list[Worker], bool]:
    """Tell which of the missing workers are the `unheard` listeners, and whether that leaves any doubt."""
    if unheard is not None and unheard <= 0:
        return [], False
    connected = [worker for worker in missing if worker.state != "gone"]
    for suspects in (connected, [worker for worker in missing if worker.state == "silent"]):
        if sum(worker.copies for worker in suspects) == unheard:
            return suspects, False
    return [worker for worker in connected if worker.state == "silent" or worker.running], True


def _silent_by_queue(
    missing: list[Worker], answering: dict[str, Worker], consumers: Mapping[str, int]
) -> list[Worker]:
    """A worker that is still connected is a consumer of each of its queues."""
    heard = Counter(queue for worker in answering.values() for queue in worker.queues)
    return [
        worker
        for worker in missing
        if worker.state != "gone"
        and (counted := worker.queues & consumers.keys())
        and all(consumers[queue] > heard[queue] for queue in counted)
    ]


def _remembered(missing: list[Worker], silent: list[Worker], now: int) -> dict[str, Worker]:
    """The silent workers, and the busy ones that may be about to reconnect."""
    silent_names, kept = {worker.name for worker in silent}, {}
    for worker in missing:
        if worker.name in silent_names:
            is_first = worker.state != "silent"
            since = now if is_first else worker.missed_at
            kept[worker.name] = replace(worker, state="silent", missed_at=since, is_first_miss=is_first)
        elif worker.running:
            since = worker.missed_at if worker.state == "gone" else now
            if now - since < RECONNECT_MS:  # what it had only fetched is the broker's again
                kept[worker.name] = replace(worker, state="gone", missed_at=since, reserved=(), scheduled=())
    return kept


def _busy_hosts(known: dict[str, Worker]) -> dict[str, int]:
    hosts: dict[str, int] = {}
    for worker in known.values():
        if (since := worker.busy_since) is not None:
            hosts[worker.host] = min(since, hosts.get(worker.host, since))
    return hosts


def _by_queue(known: dict[str, Worker], asked_at: int) -> dict[str, QueueWorkers]:
    queues: dict[str, QueueWorkers] = defaultdict(QueueWorkers)
    busy = _busy_hosts(known)
    for _, worker in sorted(known.items()):
        for view in (queues[queue] for queue in worker.queues):
            started_at = worker.started_at or 0
            if view.earliest_start is None or started_at < view.earliest_start:
                view.earliest_start = started_at
            view.has_unlisted_etas |= worker.has_unlisted_etas
            if worker.state == "answering" or worker.running or worker.is_first_miss:
                view.accounted_for += worker.copies
            else:
                view.silent += worker.copies
            if worker.host in busy:
                view.busy[worker.host] = busy[worker.host]
            if worker.state == "answering":
                view.heard += (HeardWorker(worker.host, asked_at),) * worker.copies
        _add_tasks(worker, queues)
    return dict(queues)


def _add_tasks(worker: Worker, queues: dict[str, QueueWorkers]) -> None:
    for task in worker.running:
        for view in (queues[queue] for queue in worker.queues_of(task.route)):
            view.running += 1
            view.running_unacked += not task.is_acked
    for route, count in Counter(worker.reserved).items():
        for queue in worker.queues_of(route):
            queues[queue].reserved += count
    etas = defaultdict(list)
    for route, eta in worker.scheduled:
        etas[route].append(eta)
    for route, times in etas.items():
        for queue in worker.queues_of(route):
            queues[queue].scheduled.extend(times)
