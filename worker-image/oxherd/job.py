"""The job that a handler receives."""

import asyncio
import logging
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any, Generic

from typing_extensions import TypeVar

from oxherd.bridge import Bridge
from oxherd.checkpoint import TypedOrigin, untyped_checkpoint
from oxherd.producer import Producer
from oxherd.stopping import Stopping
from oxherd_backends.contract import payloads
from oxherd_backends.contract.consuming import Children, Delivery, JobCalls
from oxherd_backends.contract.errors import InvalidJob
from oxherd_backends.helpers.durations import parse_duration

log = logging.getLogger(__name__)
Data = TypeVar("Data", default=Any)


class Unrecoverable(Exception):
    """Raise this to fail a job for good, whatever attempts it has left."""


class RetryLater(Exception):
    """Raise this to run the job again after `delay`, such as "30s", with no attempt spent."""

    def __init__(self, delay: timedelta | str) -> None:
        super().__init__(delay)
        self.delay = parse_duration(delay)


class HandBack(Exception):
    """Raise this when `job.stopping` is true, so that another worker goes on at once. No attempt is spent."""


class WaitForChildren(Exception):
    """Raise this after adding children. The handler is called again when they have all finished."""


@dataclass(frozen=True)
class Services:
    """What a worker's jobs from one queue share."""

    calls: JobCalls
    producer: Producer
    bridge: Bridge
    stopping: Stopping


class Job(Generic[Data]):
    """In an `async def` handler, await the methods. In a plain `def` they block until they are done."""

    __slots__ = ("_delivery", "_origin", "_services", "cancelled", "data", "state")

    def __init__(
        self,
        delivery: Delivery,
        data: Data,
        services: Services,
        state: Any = None,
        origin: TypedOrigin | None = None,
    ) -> None:
        self._delivery = delivery
        self._services = services
        self._origin = origin
        self.data = data
        self.state = state
        """What the `lifespan` function yielded."""
        self.cancelled = False
        """True once the job has timed out, or been cancelled or handed back. A thread should then return."""

    def __repr__(self) -> str:
        return f"Job(queue={self.queue!r}, id={self.id!r}, name={self.name!r})"

    @property
    def id(self) -> str:
        return self._delivery.id

    @property
    def name(self) -> str:
        return self._delivery.name

    @property
    def queue(self) -> str:
        return self._delivery.queue

    @property
    def group(self) -> str | None:
        return self._delivery.group

    @property
    def headers(self) -> Mapping[str, str]:
        """A broker's message headers. In BullMQ, the context of the producer's trace."""
        return self._delivery.headers

    @property
    def attempt(self) -> int:
        """1 on the first try."""
        return self._delivery.attempt

    @property
    def added_at(self) -> datetime:
        return datetime.fromtimestamp(self._delivery.added_at / 1000, UTC)

    @property
    def producer(self) -> Producer:
        return self._services.producer

    @property
    def stopping(self) -> Stopping:
        """False until the worker begins to drain. Await it, or call its `wait` in a plain `def`."""
        return self._services.stopping

    def progress(self, value: Any) -> asyncio.Future[None]:
        """Publish a number, or any JSON value. During an outage it is stored later."""
        try:
            return self._services.bridge.call(
                self._report(payloads.encode(value, "progress", is_report=True))
            )
        except InvalidJob as error:
            log.warning("%s", error)
            return self._services.bridge.call(asyncio.sleep(0))

    async def _report(self, progress: bytes) -> None:
        try:
            await self._services.calls.report_progress(self._delivery, progress)
        except InvalidJob as error:  # the store cannot hold it
            log.warning("%s", error)

    def log(self, line: str) -> asyncio.Future[None]:
        """Add a line to the job's stored log. During an outage it is stored later."""
        return self._services.bridge.call(self._services.calls.append_log(self._delivery, str(line)))

    def update_data(self, data: Data) -> asyncio.Future[None]:
        """Replace the stored data, so that a later attempt can go on from here. It waits out an outage.

        Stored fields that the handler's type does not know are kept.
        """
        origin = self._origin
        encoded = origin.checkpoint(data) if origin else untyped_checkpoint(self._delivery.body, data)
        self.data = data
        return self._services.bridge.call(self._services.calls.replace_data(self._delivery, encoded))

    def children(self) -> asyncio.Future[Children]:
        return self._services.bridge.call(self._services.calls.children(self._delivery))
