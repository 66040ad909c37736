"""The one event loop of a process on which code with no loop runs coroutines."""

import asyncio
import atexit
import os
import threading
from collections.abc import Coroutine
from typing import Any, TypeVar

from oxherd_backends.helpers.loop_thread import LoopThread

T = TypeVar("T")
_STOP_SECONDS = 2
# A child must never close its parent's loop, even by collecting it: they share one epoll and its sockets.
_INHERITED: list[object] = []


class SharedLoop:
    """It starts at the first call in each process."""

    def __init__(self) -> None:
        self._running: LoopThread | None = None
        self._starting = threading.Lock()
        os.register_at_fork(after_in_child=self._forget)
        atexit.register(self._stop)

    @property
    def has_started(self) -> bool:
        return self._running is not None

    def run(self, work: Coroutine[Any, Any, T]) -> T:
        if (running := self._running) is None:
            with self._starting:
                # Not uvloop, which neither survives a fork nor yields to gevent.
                running = self._running or LoopThread("oxherd client", asyncio.SelectorEventLoop())
                self._running = running
        answer = asyncio.run_coroutine_threadsafe(work, running.loop)
        try:
            return answer.result()
        except BaseException:
            answer.cancel()  # Ctrl-C, or gunicorn's timeout
            raise

    def _forget(self) -> None:
        _INHERITED.append(self._running)
        self._running, self._starting = None, threading.Lock()

    def _stop(self) -> None:
        running, self._running = self._running, None
        if running:
            running.stop(_STOP_SECONDS)


LOOP_THREAD = SharedLoop()
