"""Calls that are ready at the same moment share a statement, and so a round trip and a commit.

Nothing waits for company: a call leaves on the loop's next turn, or as soon as a lane is free.
"""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable, Hashable, Sequence
from typing import Generic, TypeVar

from oxherd_backends.errors import BackendError, Unavailable
from oxherd_backends.postgres.failures import Deadlock

Call = TypeVar("Call")
Reply = TypeVar("Reply")

# Within a transaction, each fetch steps over the rows that the earlier ones took.
LARGEST_BATCH = 50


class Batcher(Generic[Call, Reply]):
    """`send` answers each call of a batch, or gives None for one that must be sent again by itself."""

    def __init__(self, send: Callable[[list[Call]], Awaitable[Sequence[Reply | None]]], lanes: int) -> None:
        self._send = send
        self._lanes = lanes
        self._running: set[asyncio.Task[None]] = set()
        self._batches: deque[tuple[Hashable, dict[asyncio.Future[Reply | None], Call]]] = deque()
        self._filling: dict[Hashable, dict[asyncio.Future[Reply | None], Call]] = {}

    async def call(self, call: Call, group: Hashable) -> Reply:
        """Only calls of the same group go together."""
        batch = self._filling.get(group)
        if batch is None or len(batch) >= LARGEST_BATCH:
            batch = self._filling[group] = {}
            self._batches.append((group, batch))
            if len(self._running) < self._lanes:
                self._running.add(asyncio.create_task(self._run_lane()))
        batch[answer := asyncio.get_running_loop().create_future()] = call
        reply: Reply | None = await answer
        return await self.alone(call) if reply is None else reply

    async def alone(self, call: Call) -> Reply:
        [reply] = await self._send([call])
        assert reply is not None
        return reply

    def _next_batch(self) -> dict[asyncio.Future[Reply | None], Call]:
        group, batch = self._batches.popleft()
        if self._filling.get(group) is batch:
            del self._filling[group]
        return batch

    async def _run_lane(self) -> None:
        try:
            while self._batches:
                await self._answer(self._next_batch())
        finally:
            self._running.discard(asyncio.current_task())

    async def _answer(self, batch: dict[asyncio.Future[Reply | None], Call]) -> None:
        replies: Sequence[Reply | None] = [None] * len(batch)
        try:
            replies = await self._send(list(batch.values()))
        except Exception as error:
            outage = isinstance(error, Unavailable) and not isinstance(error, Deadlock)
            while outage and self._batches:  # they would each wait as long, for the same error
                batch |= self._next_batch()
            if outage or len(batch) == 1 or not isinstance(error, BackendError):
                for answer in batch:
                    if not answer.done():
                        answer.set_exception(error)
                return
            # One job's error has rolled back the whole statement. Sent alone, each meets only its own.
        for answer, reply in zip(batch, replies, strict=True):
            if not answer.done():
                answer.set_result(reply)
