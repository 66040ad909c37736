"""Concurrent callers share one attempt, so that 100 jobs do not each connect to a dead server."""

import asyncio
from collections.abc import Callable, Coroutine, Hashable
from typing import Any, Generic, TypeVar

from oxherd_backends.helpers.tasks import cancel_and_wait

T = TypeVar("T")


class SingleFlight(Generic[T]):
    def __init__(self) -> None:
        self._flights: dict[Hashable, asyncio.Task[T]] = {}

    async def run(self, key: Hashable, attempt: Callable[[], Coroutine[Any, Any, T]]) -> T:
        if (flight := self._flights.get(key)) is None:
            flight = self._flights[key] = asyncio.create_task(attempt())
            flight.add_done_callback(lambda _: self._land(key))
        # Not `await flight`: a caller that is cancelled must not cancel it for the others.
        await asyncio.wait([flight])
        return flight.result()

    def _land(self, key: Hashable) -> None:
        if not (flight := self._flights.pop(key)).cancelled():
            flight.exception()  # every caller may have left

    async def close(self) -> None:
        await cancel_and_wait(*self._flights.values())
