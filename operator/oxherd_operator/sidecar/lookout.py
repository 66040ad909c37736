"""Deciding when to look at each queue, and looking.

The backend says when a queue has changed, so an idle one is read only by a slow safety check. A queue
with jobs running is also read once a second, since that is what times them.
"""

import asyncio
import contextlib
import logging
import math
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from oxherd_backends.errors import BackendError, InvalidSettings, Unavailable
from oxherd_backends.seam import Observer, QueueCounts, ServerInfo
from oxherd_operator import process
from oxherd_operator.sidecar.meter import Meter

log = logging.getLogger(__name__)
# Seconds between looks.
SAFETY_CHECK = 30.0
_WHILE_JOBS_WAIT = 5.0  # removing jobs sets off no signal
_WHILE_JOBS_RUN = 1.0
_BETWEEN_SIGNALS = 0.25
_AT_THE_SERVER = 10.0
_AFTER_A_FAILURE = 1.0
_REST_PER_SECOND_OF_LOOKING = 10  # counting a million rows must not keep a database busy


@dataclass(frozen=True)
class Unseen:
    """The backend could not be read. Unknown is not empty, so the statuses lose their counts."""

    reason: str
    message: str


class Lookout:
    def __init__(self, backend: Callable[[], Observer], on_look: Callable[[list[str], bool], None]) -> None:
        """`on_look` gets the queues that were read, and whether any count or the server has changed."""
        self.sight: ServerInfo | Unseen | None = None
        self.meters: dict[str, Meter] = {}
        self.unreadable: dict[str, Unseen] = {}
        """Queues that fail by themselves, on a server that answers."""
        self._backend = backend
        self._on_look = on_look
        self._look_at: dict[str, float] = {}
        self._rest_until: dict[str, float] = {}
        self._describe_at = 0.0
        self._stirred = asyncio.Event()
        self._queues_changed = asyncio.Event()

    def follow(self, queues: set[str]) -> None:
        if queues == self._look_at.keys():
            return
        for gone in self._look_at.keys() - queues:
            self.meters.pop(gone, None)
            self._rest_until.pop(gone, None)
            self.unreadable.pop(gone, None)
        self._look_at = {queue: self._look_at.get(queue, 0.0) for queue in queues}
        self._queues_changed.set()
        self._stirred.set()
        self._on_look([], True)

    def _signalled(self, queues: Iterable[str]) -> None:
        now = time.monotonic()
        for queue in queues:
            soonest = max(now, self._rest_until.get(queue, 0))
            if soonest < self._look_at.get(queue, 0):
                self._look_at[queue] = soonest
                self._rest_until[queue] = soonest + _BETWEEN_SIGNALS
                self._stirred.set()

    async def run(self) -> None:
        await process.until_first_ends(self._keep_looking(), self._keep_listening())

    async def _keep_listening(self) -> None:
        while True:
            self._queues_changed.clear()
            queues = sorted(self._look_at)
            try:
                listening = self._backend().watch(queues, self._signalled)
                await process.until_first_ends(listening, self._queues_changed.wait())
                await asyncio.sleep(_BETWEEN_SIGNALS)  # Workers tend to be applied together
            except BackendError as error:
                log.debug("Polling, since the backend cannot be watched: %s", error)
                self._describe_at = 0
                self._stirred.set()
                self._signalled(queues)
                await asyncio.sleep(_AFTER_A_FAILURE)

    async def _keep_looking(self) -> None:
        while True:
            self._stirred.clear()
            await self.look()
            if isinstance(self.sight, Unseen):
                await asyncio.sleep(_AFTER_A_FAILURE)
                continue
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(
                    min([self._describe_at, *self._look_at.values()]) - time.monotonic()
                ):
                    await self._stirred.wait()

    async def look(self) -> None:
        """Read whatever is due."""
        before, now = self.sight, time.monotonic()
        due = [queue for queue, look_at in self._look_at.items() if look_at <= now]
        self._look_at |= dict.fromkeys(due, math.inf)  # a signal during the look then asks for another
        try:
            sight = before
            if self._describe_at <= now:
                self._describe_at = now + _AT_THE_SERVER
                sight = await self._backend().describe()
            changed = await self._read(due) if due else False
        except BackendError as error:
            sight, changed = Unseen(error.reason, str(error)), False
            self._describe_at, self._look_at = 0, dict.fromkeys(self._look_at, 0.0)
        self.sight = sight
        if sight != before:
            log.info("%s", sight.message if isinstance(sight, Unseen) else "The backend answers")
            self._on_look(list(self._look_at), True)
        elif due and not isinstance(sight, Unseen):
            self._on_look(due, changed)

    async def _observe(self, queues: list[str]) -> dict[str, QueueCounts]:
        """One broken queue must not blind the others, so a list that fails is read in halves."""
        try:
            observed = await self._backend().observe(queues)
        except (Unavailable, InvalidSettings):
            raise
        except BackendError as error:
            if half := len(queues) // 2:
                return await self._observe(queues[:half]) | await self._observe(queues[half:])
            if (queue := queues[0]) in self._look_at:
                self.unreadable[queue] = Unseen(error.reason, f"Queue {queue}: {error}")
                self.meters.pop(queue, None)
                self._look_at[queue] = time.monotonic() + _WHILE_JOBS_WAIT
            return {}
        for queue in queues:
            self.unreadable.pop(queue, None)
        return observed

    async def _read(self, queues: list[str]) -> bool:
        began, counted = time.monotonic(), set(self.meters)
        observed = await self._observe(queues)
        ended, now, changed = time.monotonic(), time.time(), not counted.isdisjoint(self.unreadable)
        rest = min((ended - began) * _REST_PER_SECOND_OF_LOOKING, _WHILE_JOBS_WAIT)
        for queue in observed.keys() & self._look_at.keys():
            counts = observed[queue]
            if meter := self.meters.get(queue):
                changed |= counts != meter.counts
                meter.record(counts, now)
            else:
                changed, meter = True, self.meters.setdefault(queue, Meter(counts, now))
            if counts.waiting:
                self._rest_until[queue] = max(self._rest_until.get(queue, 0), ended + rest)
            self._look_at[queue] = min(self._look_at[queue], ended + max(rest, _period(meter, now)))
        return changed


def _period(meter: Meter, now: float) -> float:
    counts = meter.counts
    if meter.has_rates:
        return _WHILE_JOBS_RUN
    if counts.waiting or counts.due:
        return _WHILE_JOBS_WAIT
    if counts.next_due_at is None:
        return SAFETY_CHECK
    # Nothing signals that a job has become due while no worker is there to move it.
    return min(SAFETY_CHECK, max(0.0, counts.next_due_at / 1000 - now) + _BETWEEN_SIGNALS)
