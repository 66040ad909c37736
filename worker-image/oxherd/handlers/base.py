"""What the worker loop asks of a handler."""

import contextlib
import json
from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence

from oxherd.handlers.attempt import Attempt
from oxherd_backends.contract import json_text, payloads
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
    available = True
    """While it is false, no job is taken."""
    is_probing = False
    """While it is true, a job is taken only when no other is running. The worker is not ready."""
    lone_jobs: Collection[JobKey] = ()
    """The jobs that it wants to run alone. The worker reads this attribute once, after `open`."""

    async def open(self) -> None:  # noqa: B027
        """Raises `BadHandler`."""

    async def recover(self) -> None:  # noqa: B027
        """Try once, and briefly, to become available."""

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

    @property
    def available(self) -> bool:  # type: ignore[override]
        return self._inner.available

    @property
    def is_probing(self) -> bool:  # type: ignore[override]
        return self._inner.is_probing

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


def completed_with_output(output: bytes) -> Outcome:
    """Another program's answer: JSON if it is that, and otherwise text, or bytes as base64."""
    try:
        text = output.decode("utf-8-sig").strip()
    except UnicodeDecodeError:
        return completed(payloads.as_json_value(output))
    if not text:
        return NO_RESULT
    # JSON that cannot be stored as it is, such as with a repeated key, is kept as text. The job completes.
    with contextlib.suppress(ValueError, RecursionError):
        if type(outcome := completed(json_text.read_output(text))) is Completed:
            return outcome
    return completed(text)


def checked_json(text: bytes, field: str) -> bytes:
    """Another program's checkpoint or progress. Raises ValueError or `InvalidJob`."""
    if len(text) > payloads.MAX_PAYLOAD_BYTES:
        raise ValueError("it is larger than 16 MiB")
    try:
        value = json_text.read_output(text.decode(json.detect_encoding(text)))
    except (ValueError, RecursionError) as error:
        raise ValueError(f"it is not valid JSON: {error}") from None
    return payloads.encode(value, field)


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
