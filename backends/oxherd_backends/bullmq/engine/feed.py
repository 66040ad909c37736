"""Telling many listeners of their queues' events, from one connection."""

import asyncio
import contextlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator

from oxherd_backends.contract.errors import BackendError, Unavailable
from oxherd_backends.contract.records import QueueEvent
from oxherd_backends.helpers.tasks import cancel_and_wait

HEARTBEAT_SECONDS = 1
_AFTER_A_FAILURE = 0.25

News = list[QueueEvent] | BackendError | None
"""Events, or why there are none. An empty list is a heartbeat, and None means "look for yourself"."""


class EventFeed(ABC):
    def __init__(self) -> None:
        self._listeners: dict[str, set[Callable[[News], None]]] = {}
        self._has_listeners = asyncio.Event()
        self.is_closed = False
        self._task: asyncio.Task[None] | None = None

    @contextlib.contextmanager
    def listening(self, queue: str, listener: Callable[[News], None]) -> Iterator[None]:
        """Each event from now on is passed to `listener`, or is followed by None."""
        is_new = queue not in self._listeners
        self._listeners.setdefault(queue, set()).add(listener)
        self._has_listeners.set()
        if is_new:
            self._queue_added(queue)
        if self._task is None or self._task.done():
            self._task = asyncio.create_task(self._keep_feeding())
        try:
            yield
        finally:
            self._listeners[queue].discard(listener)
            if not self._listeners[queue]:
                del self._listeners[queue]
            if not self._listeners:
                self._has_listeners.clear()

    def _tell(self, queues: Iterable[str], news: News) -> None:
        for queue in list(queues):
            for listener in list(self._listeners.get(queue, ())):
                listener(news)

    async def _keep_feeding(self) -> None:
        while True:
            await self._has_listeners.wait()
            try:
                await self._feed()
            except BackendError as error:
                self._tell(self._listeners, error)
                await asyncio.sleep(_AFTER_A_FAILURE)

    @abstractmethod
    def _queue_added(self, queue: str) -> None: ...

    @abstractmethod
    async def _feed(self) -> None:
        """Tell the listeners what happens, for at most about `HEARTBEAT_SECONDS`."""

    async def close(self) -> None:
        self.is_closed = True
        self._tell(self._listeners, Unavailable("the client was closed"))
        await cancel_and_wait(self._task)
