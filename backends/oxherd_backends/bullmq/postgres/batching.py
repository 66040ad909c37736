"""Calls that are ready at the same moment share a statement, and so a round trip and a commit.

A batch never waits to fill. It is sent in the next loop iteration, or as soon as fewer than `max_in_flight`
batches are running.
"""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable, Hashable, Sequence
from typing import Generic, TypeVar

from oxherd_backends.connections.postgres.failures import Deadlock
from oxherd_backends.contract.errors import BackendError, HeldUp, Unavailable

Call = TypeVar("Call")
Reply = TypeVar("Reply")

# Larger batches of BullMQ's own fetches get slower: each scans past the rows that earlier ones took.
LARGEST_BATCH = 50
# Another worker's fetch that has just missed a job keeps its row locked for a moment.
_SECOND_TRY = object()


class Batcher(Generic[Call, Reply]):
    """`send` answers each call of a batch, or gives None for one that must be sent again, at last alone."""

    def __init__(self, send: Callable[[list[Call]], Awaitable[Sequence[Reply | None]]], lanes: int) -> None:
        self._send = send
        self._lanes = lanes
        self._running: set[asyncio.Task[None]] = set()
        self._batches: deque[tuple[Hashable, dict[asyncio.Future[Reply | None], Call]]] = deque()
        self._filling: dict[Hashable, dict[asyncio.Future[Reply | None], Call]] = {}

    async def call(self, call: Call, group: Hashable) -> Reply:
        """Add a call to a batch and return its reply. Only calls of the same group share a batch."""
        reply = await self._in_a_batch(call, group)
        if reply is None:
            reply = await self._in_a_batch(call, (_SECOND_TRY, group))
        return await self.alone(call) if reply is None else reply

    def _in_a_batch(self, call: Call, group: Hashable) -> asyncio.Future[Reply | None]:
        batch = self._filling.get(group)
        if batch is None or len(batch) >= LARGEST_BATCH:
            batch = self._filling[group] = {}
            self._batches.append((group, batch))
            if len(self._running) < self._lanes:
                self._running.add(asyncio.create_task(self._run_lane()))
        batch[answer := asyncio.get_running_loop().create_future()] = call
        return answer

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
            outage = isinstance(error, Unavailable) and not isinstance(error, Deadlock | HeldUp)
            while outage and self._batches:  # they would each wait as long, for the same error
                batch |= self._next_batch()
            if outage or len(batch) == 1 or isinstance(error, HeldUp) or not isinstance(error, BackendError):
                for answer in batch:
                    if not answer.done():
                        answer.set_exception(error)
                return
            # One job's error rolled back the whole statement, so each call is sent again.
        for answer, reply in zip(batch, replies, strict=True):
            if not answer.done():
                answer.set_result(reply)
