"""What the worker loop asks of a handler."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from functools import cached_property

from oxherd.handlers.attempt import Attempt
from oxherd.handlers.breaker import Breaker
from oxherd_backends.contract import payloads
from oxherd_backends.contract.consuming import Completed, Delivery, Failed, HandedBack, Outcome
from oxherd_backends.contract.errors import InvalidJob

NO_RESULT = Completed(b"null")
MOST_REMEMBERED = 20_000
"""How many jobs a handler tracks failures of: twice the highest concurrency."""
JobKey = tuple[str, str]


class BadHandler(Exception):
    """The worker cannot start."""


class BatchBroken(HandedBack):
    """A call with several jobs crashed, and nothing says which of them caused it."""


class ResultRefused(Failed):
    """The work is done, and its result cannot be stored. The job must not run again."""


class Handler(ABC):
    lone_jobs: Collection[JobKey] = ()
    """The jobs that it wants to run alone. The worker reads this attribute once, after `open`."""

    @cached_property
    def breaker(self) -> Breaker:
        """It decides when the handler is given jobs."""
        return Breaker()

    async def open(self) -> None:  # noqa: B027
        """Raises `BadHandler`."""

    async def recover(self) -> None:
        """Try once, and briefly, to become available."""
        await asyncio.sleep(self.breaker.pause)
        self.breaker.allow_probe()

    @abstractmethod
    async def run(self, attempt: Attempt) -> Outcome:
        """Raising fails the attempt. Cancelling must stop the work."""

    async def run_batch(self, attempts: Sequence[Attempt]) -> list[Outcome]:
        raise NotImplementedError

    def announce_drain(self) -> None:  # noqa: B027
        """Tell the handler's other processes that the drain has begun."""

    async def close(self) -> None:  # noqa: B027
        """Called after the drain."""


class Wrapper(Handler):
    """Adds something around another handler's calls."""

    def __init__(self, inner: Handler) -> None:
        self._inner = inner
        self.breaker = inner.breaker

    async def open(self) -> None:
        await self._inner.open()
        self.lone_jobs = self._inner.lone_jobs

    async def recover(self) -> None:
        await self._inner.recover()

    def announce_drain(self) -> None:
        self._inner.announce_drain()

    async def close(self) -> None:
        await self._inner.close()


def completed(result: object) -> Outcome:
    if result is None:
        return NO_RESULT
    try:
        return Completed(payloads.encode(result, "the handler's result", is_report=True))
    except InvalidJob as error:
        return ResultRefused(str(error), retry=False)


def key_of(delivery: Delivery) -> JobKey:
    return delivery.queue, delivery.id


def body_of(delivery: Delivery) -> bytes:
    return delivery.body.encode() if isinstance(delivery.body, str) else delivery.body


def metadata_of(delivery: Delivery) -> dict[str, str]:
    """The job's metadata, as an HTTP application or a command receives it."""
    metadata = {
        "id": delivery.id,
        "name": delivery.name,
        "queue": delivery.queue,
        "attempt": str(delivery.attempt),
    }
    return metadata | {"group": group} if (group := delivery.group) else metadata
