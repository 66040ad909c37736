"""Messages that a server has pushed, until someone asks for them."""

import asyncio
from collections import deque
from typing import Generic, TypeVar

from oxherd_backends.helpers.tasks import wait_at_most

T = TypeVar("T")


class Buffer(Generic[T]):
    def __init__(self) -> None:
        self._messages: deque[T] = deque()
        self._stirred = asyncio.Event()

    def __len__(self) -> int:
        return len(self._messages)

    def put(self, message: T) -> None:
        self._messages.append(message)
        self._stirred.set()

    def interrupt(self) -> None:
        self._stirred.set()

    def take_all(self) -> deque[T]:
        messages, self._messages = self._messages, deque()
        return messages

    async def take(self, limit: int, seconds: float) -> list[T]:
        if not self._messages:
            self._stirred.clear()
            await wait_at_most(seconds, self._stirred)
        return [self._messages.popleft() for _ in range(min(limit, len(self._messages)))]
