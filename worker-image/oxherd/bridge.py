"""Lets one method serve `async def` and plain `def` handlers.

In a coroutine, await what it returns. In a handler's thread it has finished when it returns, and
`.result()` gives the value.
"""

import asyncio
import threading
from collections.abc import Coroutine
from typing import Any, TypeVar

T = TypeVar("T")


class Bridge:
    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._thread = threading.get_ident()

    def call(self, work: Coroutine[Any, Any, T]) -> asyncio.Future[T]:
        if threading.get_ident() == self._thread:
            return self._loop.create_task(work)
        done: asyncio.Future[T] = asyncio.Future(loop=self._loop)
        done.set_result(asyncio.run_coroutine_threadsafe(work, self._loop).result())
        return done
