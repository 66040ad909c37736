"""A queue of keys to reconcile. No key is handled by two tasks at once.

Events only name a key, and the handler reads the present state, so any number of them collapse into
one pass. A key is handled as soon as a task is free, with no delay for batching.
"""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Hashable
from http import HTTPStatus
from typing import Generic, TypeVar

from oxherd_backends.helpers.backoff import ExponentialBackoff
from oxherd_operator.kube.client import ApiError

log = logging.getLogger(__name__)
K = TypeVar("K", bound=Hashable)
_RETRY = ExponentialBackoff(0.1, 30)
_DEEP = 20


class Retry(Exception):
    """The handler has already reported the failure, and wants another pass after a backoff."""


class WorkQueue(Generic[K]):
    def __init__(self) -> None:
        self._pending: asyncio.Queue[K] = asyncio.Queue()
        self._dirty: set[K] = set()
        self._running: set[K] = set()
        self._timers: dict[K, asyncio.TimerHandle] = {}
        self._failures: dict[K, int] = {}

    def add(self, *keys: K) -> None:
        for key in keys:
            if timer := self._timers.pop(key, None):
                timer.cancel()
            if key not in self._dirty and key not in self._running:
                self._pending.put_nowait(key)
            self._dirty.add(key)

    def depth(self) -> int:
        return self._pending.qsize()

    def is_deep(self) -> bool:
        return self.depth() > _DEEP

    async def run(self, handle: Callable[[K], Awaitable[float | None]], tasks: int) -> None:
        """`handle` returns the seconds after which it wants the key again, or None."""
        async with asyncio.TaskGroup() as group:
            for _ in range(tasks):
                group.create_task(self._serve(handle))

    async def _serve(self, handle: Callable[[K], Awaitable[float | None]]) -> None:
        while True:
            key = await self._pending.get()
            self._dirty.remove(key)
            self._running.add(key)
            delay = await self._attempt(handle, key)
            self._running.remove(key)
            if key in self._dirty:
                self._pending.put_nowait(key)
            elif delay is not None:
                self._timers[key] = asyncio.get_running_loop().call_later(delay, self.add, key)
            # Passes that write nothing never yield, and many of them would starve the watches.
            await asyncio.sleep(0)

    async def _attempt(self, handle: Callable[[K], Awaitable[float | None]], key: K) -> float | None:
        try:
            delay = await handle(key)
        except Retry:
            pass
        except ApiError as error:
            raced = error.status in (HTTPStatus.CONFLICT, HTTPStatus.NOT_FOUND)
            log.log(logging.DEBUG if raced else logging.WARNING, "Will retry %s: %s", key, error)
        except Exception:
            log.exception("Will retry %s", key)
        else:
            self._failures.pop(key, None)
            return delay
        self._failures[key] = self._failures.get(key, 0) + 1
        return _RETRY.after(self._failures[key])
