"""Gathering jobs into one call of another handler. Each job keeps its own lock, timeout and outcome."""

import asyncio
import contextvars
from collections import OrderedDict

from oxherd.handlers.attempt import Attempt, outcome_of
from oxherd.handlers.base import MOST_REMEMBERED, BatchBroken, Handler, JobKey, Wrapper, key_of
from oxherd_backends.contract.consuming import Completed, HandedBack, Outcome

# The jobs of a broken batch come back together, so their smaller batches need no long wait.
REGROUP_SECONDS = 0.1


class _Batch:
    def __init__(self, size: int) -> None:
        self.size = size
        self.members: dict[Attempt, asyncio.Future[Outcome]] = {}
        self.call: asyncio.Task[None] | None = None
        self.timer: asyncio.TimerHandle


class Batching(Wrapper):
    """After a crash, the jobs run again in batches of half the size, until the one at fault is alone."""

    def __init__(self, inner: Handler, size: int, wait: float) -> None:
        super().__init__(inner)
        self._size = size
        self._wait = wait
        self._filling: dict[int, _Batch] = {}
        self._reduced_sizes: OrderedDict[JobKey, int] = OrderedDict()

    async def run(self, attempt: Attempt) -> Outcome:
        loop = asyncio.get_running_loop()
        size = self._reduced_sizes.get(key_of(attempt.delivery), self._size)
        if (batch := self._filling.get(size)) is None:
            batch = self._filling[size] = _Batch(size)
            wait = self._wait if size == self._size else min(self._wait, REGROUP_SECONDS)
            # A probe is the only job that is taken, so no other would join it.
            batch.timer = loop.call_later(0 if self.breaker.is_probing else wait, self._send, batch)
        outcome: asyncio.Future[Outcome] = loop.create_future()
        batch.members[attempt] = outcome
        if len(batch.members) >= size:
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
        del self._filling[batch.size]
        batch.timer.cancel()
        if batch.members:
            # The call belongs to no single job, so its log lines name none.
            batch.call = asyncio.create_task(self._call(batch), context=contextvars.Context())

    async def _call(self, batch: _Batch) -> None:
        try:
            outcomes = await self._inner.run_batch(list(batch.members))
        except BaseException as error:
            outcomes = [outcome_of(error)] * len(batch.members)
        for (attempt, member), outcome in zip(batch.members.items(), outcomes, strict=True):
            job, is_broken = key_of(attempt.delivery), isinstance(outcome, BatchBroken)
            if is_broken:
                self._reduce(job, (len(batch.members) + 1) // 2)
            elif isinstance(outcome, Completed):
                self._reduced_sizes.pop(job, None)
            if not member.done():
                member.set_result(HandedBack() if is_broken else outcome)

    def _reduce(self, job: JobKey, size: int) -> None:
        self._reduced_sizes[job] = size
        self._reduced_sizes.move_to_end(job)
        if len(self._reduced_sizes) > MOST_REMEMBERED:
            self._reduced_sizes.popitem(last=False)
