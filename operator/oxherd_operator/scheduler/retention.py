"""Removing the finished jobs that `retention` does not keep, and those that crowd a managed Redis."""

import asyncio
import logging
import math
import time
from collections.abc import Callable, Mapping
from datetime import UTC, datetime

from oxherd_api.conditions import RETENTION, RETENTION_APPLIED, condition
from oxherd_api.errors import TerminalError
from oxherd_api.kinds import Key
from oxherd_api.queue_server import Kept, QueueServer, QueueServerStatus, Retention
from oxherd_backends.contract.counts import Usage
from oxherd_backends.contract.errors import BackendError, InvalidSettings, Unavailable
from oxherd_backends.contract.parts import Trimming
from oxherd_backends.contract.storage import Footprint
from oxherd_backends.helpers.clock import now_ms
from oxherd_backends.helpers.durations import millis
from oxherd_operator.kube.client import Client
from oxherd_operator.kube.work_queue import WorkQueue
from oxherd_operator.scheduler.declarer import Declarer, names_of
from oxherd_operator.server_context import ServerContext
from oxherd_operator.status import StatusWriter

log = logging.getLogger(__name__)
_PERIOD, _PERIOD_WHILE_CROWDED = 5.0, 1.0
_REST_PER_SECOND_OF_WORK = 10
_LISTING_LASTS = 60.0  # listing the queues reads every key
_STEPS_IN_A_TURN = 50  # so that one long queue does not keep the others waiting
_TRIMMED_TO = 0.8  # of what is allowed, so that trimming comes in batches
_FEWEST_EVENTS = 10
# Measuring 1,000 queues takes most of a second. So it waits until this share of the free memory has gone.
_GROWTH_BETWEEN_SURVEYS, _SURVEY_LASTS = 1 / 16, 30.0


def shares_to_keep(footprints: Mapping[str, Footprint], usage: Usage) -> dict[str, float]:
    """How much of their completed jobs and events the queues that have too many may keep.

    Together those may take half of the memory that everything else leaves. The largest queues give way
    first, so a busy queue costs a quiet one nothing.
    """
    sizes = {queue: each.history for queue, each in footprints.items()}
    total, free = sum(sizes.values()), usage.memory_limit - usage.memory
    if total <= free:
        return {}
    left, shares = max(0, total + free) / 2 * _TRIMMED_TO, {}
    for done, queue in enumerate(sorted(sizes, key=sizes.__getitem__)):
        allowed = min(sizes[queue], left / (len(sizes) - done))
        left -= allowed
        if allowed < sizes[queue]:
            shares[queue] = allowed / sizes[queue]
    return shares


def _rules_of(server: QueueServer, queues: list[str]) -> dict[str, dict[str, Kept]]:
    """By queue and state. A queue's own rule for a state replaces the server's."""
    own = {queue.name: _by_state(queue.retention) for queue in server.spec.queues or ()}
    return {queue: _by_state(server.spec.retention) | own.get(queue, {}) for queue in queues}


def _by_state(retention: Retention | None) -> dict[str, Kept]:
    return {state: kept for state, kept in retention or () if kept is not None}


class RetentionKeeper:
    def __init__(self, context: ServerContext, named: Callable[[], set[str]], client: Client) -> None:
        """`named` gives the queues of the Workers and JobSchedulers."""
        self._context, self._named = context, named
        self._declarer = Declarer(context)
        self._writer = StatusWriter(client, RETENTION)
        self._listed: list[str] = []
        self._listed_at = -math.inf
        self._first_seen: int | None = None
        self._has_more = False
        self._surveyed_at, self._survey_at_memory = -math.inf, 0.0

    async def run(self) -> None:
        queue = WorkQueue[Key]()
        if self._context.capabilities.offers(Trimming):
            queue.add(self._context.key)
        await queue.run(self.reconcile, 1)

    async def reconcile(self, _: Key) -> float:
        await self._context.until_leading()
        server, began = self._context.current_server(), time.monotonic()
        if server is None or server.deleting:
            return _PERIOD
        self._has_more = False
        try:
            is_crowded = server.spec.connection is None and await self._make_room(server)
            problem = await self._enforce(server)
        except (Unavailable, InvalidSettings, TerminalError):
            return _PERIOD  # other conditions report these
        except BackendError as error:
            is_crowded, problem = False, (error.reason, f"Finished jobs cannot be removed: {error}")
        reports = (
            [condition(server, RETENTION_APPLIED, False, *problem, datetime.now(UTC))] if problem else []
        )
        await self._writer.write(server, QueueServerStatus(conditions=reports), self._context.servers)
        if self._has_more:
            return 0
        if is_crowded:
            return _PERIOD_WHILE_CROWDED
        return min(_LISTING_LASTS, max(_PERIOD, (time.monotonic() - began) * _REST_PER_SECOND_OF_WORK))

    async def _queues(self, server: QueueServer) -> list[str]:
        """All of a managed Redis's. On any other server, only those that the resources name."""
        backend = self._context.backend()
        if server.spec.connection is None and time.monotonic() - self._listed_at > _LISTING_LASTS:
            self._listed, self._listed_at = await backend.discovery.queues(), time.monotonic()
        names = {*self._listed, *self._named(), *(queue.name for queue in server.spec.queues or ())}
        return sorted(filter(backend.capabilities.takes_queue, names))

    async def _make_room(self, server: QueueServer) -> bool:
        """Returns whether the memory is over half full, and so needs a close watch."""
        backend = self._context.leaders_backend()
        # What the volume held when this first ran was stored under a release that kept everything.
        since = self._first_seen = self._first_seen or await backend.storage.first_seen()
        usage = (await backend.describe()).usage
        grown = usage.memory + (usage.memory_limit - usage.memory) * _GROWTH_BETWEEN_SURVEYS
        self._survey_at_memory = min(self._survey_at_memory, grown)
        if not 0 < usage.memory_limit < 2 * usage.memory:
            return False
        if usage.memory < self._survey_at_memory and time.monotonic() - self._surveyed_at < _SURVEY_LASTS:
            return True
        rules = _rules_of(server, await self._queues(server))
        queues = [queue for queue, rule in rules.items() if "completed" not in rule]
        footprints = await backend.storage.footprints(queues, since)
        if not (shares := shares_to_keep(footprints, usage)):
            self._surveyed_at, self._survey_at_memory = time.monotonic(), grown
        for queue, share in shares.items():
            completed, events = footprints[queue].completed, footprints[queue].events
            removed = await self._trim(queue, "completed", int(completed.items * share), now_ms(), since)
            await backend.storage.trim_events(queue, max(_FEWEST_EVENTS, int(events.items * share)))
            if removed:
                log.info("Removed the %d oldest completed jobs of queue %s, to free memory", removed, queue)
        return True

    async def _enforce(self, server: QueueServer) -> tuple[str, str] | None:
        """Returns the reason and the message if a queue is left alone."""
        if not (server.spec.retention or any(queue.retention for queue in server.spec.queues or ())):
            return None
        rules = {queue: rule for queue, rule in _rules_of(server, await self._queues(server)).items() if rule}
        shared = {queue.name for queue in server.spec.queues or () if queue.shared}
        others = await self._declarer.others(rules.keys() - shared)
        for queue in sorted(rules.keys() - others.keys()):
            for state, kept in rules[queue].items():
                if kept.count is not None:
                    await self._trim(queue, state, kept.count, now_ms())
                if kept.age is not None:
                    await self._trim(queue, state, 0, now_ms() - millis(kept.age))
        if not others:
            return None
        return "SharedQueue", (
            f"The finished jobs of the queue {min(others)} are kept, because QueueServer "
            f"{names_of(others[min(others)])[0]} declares it too: if that is intended, set queues[].shared"
        )

    async def _trim(self, queue: str, state: str, keep: int, before: int, added_since: int = 0) -> int:
        trimming = self._context.leaders_backend().trimming
        removed, steps, began = 0, 0, time.monotonic()
        async for count in trimming.trim(queue, state, keep=keep, before=before, added_since=added_since):
            removed, steps = removed + count, steps + bool(count)
            if steps >= _STEPS_IN_A_TURN or not self._context.leads():
                self._has_more = True
                break
            await asyncio.sleep(time.monotonic() - began)  # workers get at least half of the server's time
            began = time.monotonic()
        return removed
