"""What the worker loop asks of a handler."""

import json
from abc import ABC, abstractmethod
from collections.abc import Sequence

from oxherd.runtime.attempt import Attempt
from oxherd_backends import payloads
from oxherd_backends.consuming import Completed, Delivery, Failed, Outcome
from oxherd_backends.errors import InvalidJob

NO_RESULT = Completed(b"null")


class BadHandler(Exception):
    """The worker cannot start."""


class Handler(ABC):
    available = True
    """While it is false, no job is taken."""

    async def open(self) -> None:  # noqa: B027
        """Raises `BadHandler`."""

    async def recover(self) -> None:  # noqa: B027
        """Try once, and briefly, to become available."""

    @abstractmethod
    async def run(self, attempt: Attempt) -> Outcome:
        """Raising fails the attempt. Cancelling must stop the work."""

    async def run_batch(self, attempts: Sequence[Attempt]) -> list[Outcome]:
        raise NotImplementedError

    async def close(self) -> None:  # noqa: B027
        """Called after the drain."""


class Wrapper(Handler):
    """Adds something around another handler's calls."""

    def __init__(self, inner: Handler) -> None:
        self._inner = inner

    @property
    def available(self) -> bool:  # type: ignore[override]
        return self._inner.available

    async def open(self) -> None:
        await self._inner.open()

    async def recover(self) -> None:
        await self._inner.recover()

    async def close(self) -> None:
        await self._inner.close()


def completed(result: object) -> Outcome:
    try:
        return NO_RESULT if result is None else Completed(payloads.encode(result, "the handler's result"))
    except InvalidJob as error:
        return Failed(str(error), retry=False)


def completed_with_output(output: bytes) -> Outcome:
    """Another program's answer: JSON if it is that, and otherwise text."""
    if not (text := output.decode(errors="replace").removeprefix("\ufeff").strip()):
        return NO_RESULT
    try:
        return Completed(payloads.encode(json.loads(text), "the result"))
    except (ValueError, RecursionError, InvalidJob):  # half an emoji is no reason to fail work that is done
        return completed(text)


def body_of(delivery: Delivery) -> bytes:
    return delivery.body.encode() if isinstance(delivery.body, str) else delivery.body


def facts_of(delivery: Delivery) -> dict[str, str]:
    """What another program is told of a job, beside its data."""
    facts = {
        "id": delivery.id,
        "name": delivery.name,
        "queue": delivery.queue,
        "attempt": str(delivery.attempt),
    }
    return facts | {"group": group} if (group := delivery.group) else facts
