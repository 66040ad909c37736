"""How many jobs the worker may hold at this moment, which can be fewer than its concurrency.

It is 0 while the worker is paused or the handler is unavailable, and 1 while the handler is being probed. A
suspect is a job that may have crashed earlier workers, or the handler's application. It runs alone, so no
other job is taken until it has ended.
"""

import asyncio
from collections.abc import Callable, Iterable, Mapping

from oxherd.handlers.attempt import Attempt
from oxherd.handlers.base import Handler
from oxherd_backends.contract.consuming import Consumer

REVIEW_SECONDS = 1


class ConcurrencyLimiter:
    def __init__(
        self,
        handler: Handler,
        consumers: Mapping[str, Consumer],
        concurrency: int,
        on_change: Callable[[], None],
    ) -> None:
        self.limit = concurrency
        self.suspects: list[Attempt] = []
        """The jobs that must run alone, in the order in which they will run."""
        self.paused = False
        """Any thread may set it. It takes effect at the next `review`."""
        self._handler = handler
        self._breaker = handler.breaker
        self._consumers = consumers
        self._concurrency = concurrency
        self._on_change = on_change
        self._unavailable = asyncio.Event()

    def review(self) -> None:
        """Call it when the handler's state may have changed."""
        breaker = self._breaker
        if self.limit == self._concurrency and breaker.available and not (breaker.is_probing or self.paused):
            return
        self._update_limit()

    def add_suspect(self, attempt: Attempt) -> None:
        self.suspects.append(attempt)
        self._update_limit()

    def remove_suspect(self, attempt: Attempt) -> None:
        self.suspects.remove(attempt)
        self._update_limit()

    def is_alone(self, suspect: Attempt, attempts: Iterable[Attempt]) -> bool:
        """Whether it is this suspect's turn, and all of `attempts` that are not suspects have ended."""
        return self.suspects[0] is suspect and all(each.settled or each in self.suspects for each in attempts)

    def _update_limit(self) -> None:
        breaker, before = self._breaker, self.limit
        takes_jobs = breaker.available and not self.paused
        usual = (1 if breaker.is_probing else self._concurrency) if takes_jobs else 0
        self.limit = 0 if self.suspects else usual
        for queue, consumer in self._consumers.items():
            if self.suspects:
                consumer.set_capacity(min(usual, int(queue == self.suspects[0].delivery.queue)))
            else:
                consumer.set_capacity(usual)
        if not breaker.available:
            self._unavailable.set()
        if self.limit != before:
            self._on_change()

    async def keep_handler_available(self) -> None:
        """Try to recover the handler whenever it is unavailable. Runs until cancelled."""
        while True:
            self._unavailable.clear()
            while not self._breaker.available:
                await self._handler.recover()
            self.review()
            try:
                await asyncio.wait_for(self._unavailable.wait(), REVIEW_SECONDS)
            except TimeoutError:  # its state can also change while no job runs
                self.review()
