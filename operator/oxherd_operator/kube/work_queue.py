"""A queue of keys to reconcile, most urgent first. No key is handled by two tasks at once.

Events only name a key, and the handler reads the present state, so any number of them collapse into
one pass. Each key is due a fixed time after it was added, which depends on its urgency, and a free task
takes the key that is due first. So urgent keys overtake the others, but cannot starve them.
"""

import asyncio
import itertools
import logging
import math
import time
from collections import OrderedDict
from collections.abc import Awaitable, Callable, Hashable
from enum import Enum
from http import HTTPStatus
from typing import Generic, TypeVar

from oxherd_backends.helpers.backoff import ExponentialBackoff
from oxherd_operator.kube.client import ApiError

log = logging.getLogger(__name__)
K = TypeVar("K", bound=Hashable)
_BACKOFF = ExponentialBackoff(0.1, 30)
_CROWD, _CROWD_SECONDS = 20, 5


class Urgency(Enum):
    """The value is the most seconds for which other work may go first."""

    HIGH = 0
    NORMAL = 10
    LOW = 30


class Retry:
    """The handler has already reported a failure, and wants another pass after a backoff."""


NextPass = float | Retry | None
"""A number is the seconds after which the handler wants the key again."""


class WorkQueue(Generic[K]):
    def __init__(self) -> None:
        self._due: dict[K, float] = {}
        self._line = asyncio.PriorityQueue[tuple[float, int, K]]()
        self._arrivals = itertools.count()
        self._running: dict[K, float] = {}  # with the time when a step that was postponed earlier is due
        self._postponed: dict[K, float] = {}
        self._latest_low: OrderedDict[K, float] = OrderedDict()
        self._timers: dict[K, asyncio.TimerHandle] = {}
        self._failures: dict[K, int] = {}

    def add(self, *keys: K, urgency: Urgency = Urgency.NORMAL) -> None:
        for key in keys:
            self._add(key, time.monotonic() + urgency.value)

    def _add(self, key: K, due: float) -> None:
        if timer := self._timers.pop(key, None):
            timer.cancel()
        if due < self._due.get(key, math.inf):
            self._due[key] = due
            if key not in self._running:
                self._line.put_nowait((due, next(self._arrivals), key))

    def depth(self) -> int:
        return len(self._due) - sum(key in self._due for key in self._running)

    def has_turn(self, key: K, urgency: Urgency) -> bool:
        """Whether a pass may take its last step, which has this urgency. If not, the key gets another pass.

        A step of low urgency also waits out a crowd, since that is likely to make it needless.
        """
        now = time.monotonic()
        due = min(self._running.get(key, math.inf), now + urgency.value)
        if due <= now:
            return True
        if urgency is Urgency.LOW:
            self._latest_low[key] = now
            self._latest_low.move_to_end(key)
        if not (urgency is Urgency.LOW and self.is_crowded()):
            if all(at >= due or other in self._running for other, at in self._due.items()):
                return True
            self._add(key, due)
        self._postponed[key] = due
        return False

    def is_crowded(self) -> bool:
        """Whether many keys wait, or many have lately come to a step of low urgency."""
        while next(iter(self._latest_low.values()), math.inf) <= time.monotonic() - _CROWD_SECONDS:
            self._latest_low.popitem(last=False)
        return max(self.depth(), len(self._latest_low)) > _CROWD

    async def run(self, handle: Callable[[K], Awaitable[NextPass]], tasks: int) -> None:
        async with asyncio.TaskGroup() as group:
            for _ in range(tasks):
                group.create_task(self._serve(handle))

    async def _serve(self, handle: Callable[[K], Awaitable[NextPass]]) -> None:
        while True:
            due, _, key = await self._line.get()
            if self._due.get(key) != due or key in self._running:
                continue  # the key became more urgent, and has left this place behind
            del self._due[key]
            self._running[key] = self._postponed.pop(key, math.inf)
            delay = await self._attempt(handle, key)
            del self._running[key]
            if key in self._postponed:
                delay = min(delay, _CROWD_SECONDS, self._postponed[key] - time.monotonic())
            if key in self._due:
                self._add(key, self._due.pop(key))
            elif delay < math.inf:
                self._timers[key] = asyncio.get_running_loop().call_later(delay, self.add, key)
            # Passes that write nothing never yield, and many of them would starve the watches.
            await asyncio.sleep(0)

    async def _attempt(self, handle: Callable[[K], Awaitable[NextPass]], key: K) -> float:
        try:
            wanted = await handle(key)
        except ApiError as error:
            raced = error.status in (HTTPStatus.CONFLICT, HTTPStatus.NOT_FOUND)
            log.log(logging.DEBUG if raced else logging.WARNING, "Will retry %s: %s", key, error)
        except Exception:
            log.exception("Will retry %s", key)
        else:
            if not isinstance(wanted, Retry):
                self._failures.pop(key, None)
                return math.inf if wanted is None else wanted
        self._failures[key] = self._failures.get(key, 0) + 1
        return _BACKOFF.after(self._failures[key])
