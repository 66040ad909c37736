"""Polling each queue's counts, as often as its state needs.

The backend says when a queue has changed, so an idle one is read only by a slow safety check. A queue
with jobs running is also read once a second, since that is what times them.
"""

import asyncio
import logging
import math
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from oxherd_backends.backend import Backend
from oxherd_backends.contract.counts import QueueCounts, ServerInfo
from oxherd_backends.contract.errors import BackendError, InvalidSettings, Unavailable
from oxherd_backends.helpers.tasks import until_first_ends, wait_at_most
from oxherd_operator.sidecar.meter import RateMeter

log = logging.getLogger(__name__)
# Seconds between polls.
SAFETY_CHECK = 30.0
_WHILE_JOBS_WAIT = 5.0  # removing jobs sets off no signal
_WHILE_JOBS_RUN = _WHILE_UNWATCHED = 1.0
_BETWEEN_SIGNALS = 0.25
_BETWEEN_SERVER_CHECKS = 10.0
_AFTER_A_FAILURE = 1.0
_WATCH_LASTS_PER_QUEUE, _WATCH_LASTS_AT_MOST = 0.01, 15.0
_REST_PER_SECOND_OF_POLLING = 10  # counting a million rows must not keep a database busy


@dataclass(frozen=True)
class ReadFailure:
    """The backend could not be read. The statuses then omit their counts, and do not show 0."""

    reason: str
    message: str


class QueueMonitor:
    def __init__(self, backend: Callable[[], Backend], on_poll: Callable[[list[str], bool], None]) -> None:
        """`on_poll` gets the queues that were read and are not still, and whether anything has changed."""
        self.server_info: ServerInfo | ReadFailure | None = None
        self.meters: dict[str, RateMeter] = {}
        self.unreadable: dict[str, ReadFailure] = {}
        """The queues that cannot be read, although the server answers."""
        self.read_at: dict[str, float] = {}
        """When each queue's last successful reading began, on the monotonic clock."""
        self._backend = backend
        self._on_poll = on_poll
        self._poll_at: dict[str, float] = {}
        self._rest_until: dict[str, float] = {}
        self._unwatched: set[str] = set()
        self._describe_at = 0.0
        self._wake_up = asyncio.Event()
        self._queues_changed = asyncio.Event()

    def follows(self, queue: str) -> bool:
        return queue in self._poll_at

    def follow(self, queues: set[str]) -> None:
        if queues == self._poll_at.keys():
            return
        for gone in self._poll_at.keys() - queues:
            self.meters.pop(gone, None)
            self.read_at.pop(gone, None)
            self._rest_until.pop(gone, None)
            self.unreadable.pop(gone, None)
        self._unwatched |= queues - self._poll_at.keys()
        self._poll_at = {queue: self._poll_at.get(queue, 0.0) for queue in queues}
        self._note_other_queues()

    def add(self, queues: Iterable[str]) -> None:
        if new := [queue for queue in queues if queue not in self._poll_at]:
            self._poll_at |= dict.fromkeys(new, 0.0)
            self._unwatched.update(new)
            self._note_other_queues()

    def _note_other_queues(self) -> None:
        self._queues_changed.set()
        self._wake_up.set()
        self._on_poll([], True)

    def poll_soon(self, queues: Iterable[str]) -> None:
        now = time.monotonic()
        for queue in queues:
            soonest = max(now, self._rest_until.get(queue, 0))
            if soonest < self._poll_at.get(queue, 0):
                self._poll_at[queue] = soonest
                self._rest_until[queue] = soonest + _BETWEEN_SIGNALS
                self._wake_up.set()

    def poll_if_older(self, queues: Iterable[str], seconds: float) -> None:
        self.poll_soon(queue for queue in queues if self.read_at.get(queue, 0) < time.monotonic() - seconds)

    async def run(self) -> None:
        await until_first_ends(self._keep_polling(), self._keep_listening())

    async def _keep_listening(self) -> None:
        while True:
            self._queues_changed.clear()
            self._unwatched.clear()
            queues = sorted(self._poll_at)
            try:
                listening = self._backend().watch(queues, self.poll_soon)
                await until_first_ends(listening, self._until_worth_a_new_watch(len(queues)))
            except BackendError as error:
                log.debug("Polling, since the backend cannot be watched: %s", error)
                self._describe_at = 0
                self._wake_up.set()
                self.poll_soon(queues)
                await asyncio.sleep(_AFTER_A_FAILURE)

    async def _until_worth_a_new_watch(self, watched: int) -> None:
        """A new watch reads every queue again, and Workers tend to be applied together."""
        await asyncio.sleep(min(watched * _WATCH_LASTS_PER_QUEUE, _WATCH_LASTS_AT_MOST))
        await self._queues_changed.wait()
        await asyncio.sleep(_BETWEEN_SIGNALS)

    async def _keep_polling(self) -> None:
        while True:
            self._wake_up.clear()
            await self.poll()
            if isinstance(self.server_info, ReadFailure):
                await asyncio.sleep(_AFTER_A_FAILURE)
                continue
            due_at = min([self._describe_at, *self._poll_at.values()])
            await wait_at_most(due_at - time.monotonic(), self._wake_up)

    async def poll(self) -> None:
        """Read whatever is due."""
        before, now = self.server_info, time.monotonic()
        due = [queue for queue, poll_at in self._poll_at.items() if poll_at <= now]
        self._poll_at |= dict.fromkeys(due, math.inf)  # a signal during the poll then causes another
        try:
            server_info = before
            if self._describe_at <= now:
                self._describe_at = now + _BETWEEN_SERVER_CHECKS
                server_info = await self._backend().describe()
            changed, still = await self._read(due) if due else (False, set())
        except BackendError as error:
            server_info, changed, still = ReadFailure(error.reason, str(error)), False, set()
            self._describe_at, self._poll_at = 0, dict.fromkeys(self._poll_at, 0.0)
        self.server_info = server_info
        if server_info != before:
            log.info(
                "%s", server_info.message if isinstance(server_info, ReadFailure) else "The backend answers"
            )
            self._on_poll(list(self._poll_at), True)
        elif isinstance(server_info, ServerInfo) and isinstance(before, ServerInfo):
            changed |= server_info.usage != before.usage
            if due or changed:
                self._on_poll([queue for queue in due if queue not in still], changed)

    async def _observe(self, queues: list[str]) -> dict[str, QueueCounts]:
        """A list that fails is read in halves, so that one broken queue does not hide the others' counts."""
        try:
            observed = await self._backend().observe(queues)
        except (Unavailable, InvalidSettings):
            raise
        except BackendError as error:
            if half := len(queues) // 2:
                return await self._observe(queues[:half]) | await self._observe(queues[half:])
            if (queue := queues[0]) in self._poll_at:
                self.unreadable[queue] = ReadFailure(error.reason, f"Queue {queue}: {error}")
                self.meters.pop(queue, None)
                self._poll_at[queue] = time.monotonic() + _WHILE_JOBS_WAIT
            return {}
        for queue in queues:
            self.unreadable.pop(queue, None)
        return observed

    async def _read(self, queues: list[str]) -> tuple[bool, set[str]]:
        """Returns whether any count has changed, and the queues that were still and are so now."""
        still = set()
        began, unreadable = time.monotonic(), dict(self.unreadable)
        observed = await self._observe(queues)
        ended, now, changed = time.monotonic(), time.time(), unreadable != self.unreadable
        rest = min((ended - began) * _REST_PER_SECOND_OF_POLLING, _WHILE_JOBS_WAIT)
        for queue in observed.keys() & self._poll_at.keys():
            counts, self.read_at[queue] = observed[queue], began
            meter = self.meters.get(queue)
            if counts.older_client and not (meter and meter.counts.older_client == counts.older_client):
                log.warning("%s", counts.older_client.message)
            if meter:
                changed |= counts != meter.counts
                is_same = (counts, counts.hints) == (meter.counts, meter.counts.hints)
                if is_same and not (meter.has_rates or counts.waiting or counts.due):
                    still.add(queue)
                meter.record(counts, now)
            else:
                changed, meter = True, self.meters.setdefault(queue, RateMeter(counts, now))
            if counts.waiting:
                self._rest_until[queue] = max(self._rest_until.get(queue, 0), ended + rest)
            period = min(_period(meter, now), _WHILE_UNWATCHED if queue in self._unwatched else math.inf)
            self._poll_at[queue] = min(self._poll_at[queue], ended + max(rest, period))
        return changed, still


def _period(meter: RateMeter, now: float) -> float:
    counts = meter.counts
    if meter.has_rates or counts.older_client:  # Bull's jobs set off no signal
        return _WHILE_JOBS_RUN
    if counts.waiting or counts.due:
        return _WHILE_JOBS_WAIT
    if counts.next_due_at is None:
        return SAFETY_CHECK
    # Nothing signals that a job has become due while no worker is there to move it.
    return min(SAFETY_CHECK, max(0.0, counts.next_due_at / 1000 - now) + _BETWEEN_SIGNALS)
