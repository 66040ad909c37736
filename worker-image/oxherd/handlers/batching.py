"""Gathering jobs into one call of another handler. Each job keeps its own lock, timeout and outcome."""

import asyncio
import contextvars

from oxherd.handlers.base import Handler, Wrapper
from oxherd.runtime.attempt import Attempt, outcome_of
from oxherd_backends.consuming import Outcome


class _Batch:
    def __init__(self) -> None:
        self.members: dict[Attempt, asyncio.Future[Outcome]] = {}
        self.call: asyncio.Task[None] | None = None
        self.timer: asyncio.TimerHandle


class Batching(Wrapper):
    def __init__(self, inner: Handler, size: int, wait: float) -> None:
        super().__init__(inner)
        self._size = size
        self._wait = wait
        self._filling: _Batch | None = None

    async def run(self, attempt: Attempt) -> Outcome:
        loop = asyncio.get_running_loop()
        if (batch := self._filling) is None:
            batch = self._filling = _Batch()
            batch.timer = loop.call_later(self._wait, self._send, batch)
        outcome: asyncio.Future[Outcome] = loop.create_future()
        batch.members[attempt] = outcome
        if len(batch.members) >= self._size:
            self._send(batch)
        try:
            return await outcome
        except asyncio.CancelledError:
            if batch.call is None:
                del batch.members[attempt]
            elif all(each.done() for each in batch.members.values()):
                batch.call.cancel()
                await asyncio.wait([batch.call])
            raise

    def _send(self, batch: _Batch) -> None:
        self._filling = None
        batch.timer.cancel()
        if batch.members:
            # The call belongs to no single job, so its log lines name none.
            batch.call = asyncio.create_task(self._call(batch), context=contextvars.Context())

    async def _call(self, batch: _Batch) -> None:
        try:
            outcomes = await self._inner.run_batch(list(batch.members))
        except BaseException as error:
            outcomes = [outcome_of(error)] * len(batch.members)
        for member, outcome in zip(batch.members.values(), outcomes, strict=True):
            if not member.done():
                member.set_result(outcome)
