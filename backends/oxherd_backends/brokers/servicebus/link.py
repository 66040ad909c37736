"""Sending to one queue or receiving from it, over a connection that is reopened when it ends."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import TypeVar

from azure.servicebus.aio import ServiceBusReceiver, ServiceBusSender

from oxherd_backends.brokers.servicebus.namespace import ANSWER_SECONDS, Namespace
from oxherd_backends.brokers.servicebus.patches import Connection
from oxherd_backends.brokers.servicebus.refusals import CredentialsRefused, Silent, denied, meaning
from oxherd_backends.contract.errors import BackendError, QueueDenied, QueueMissing, Unavailable, Unreachable
from oxherd_backends.helpers.single_flight import SingleFlight

T = TypeVar("T")


class Link:
    def __init__(
        self,
        namespace: Namespace,
        queue: str,
        right: str,
        create: Callable[[], ServiceBusSender | ServiceBusReceiver],
    ) -> None:
        self.connection: Connection | None = None
        self._namespace = namespace
        self._queue = queue
        self._right = right
        self._create = create
        self._connecting: SingleFlight[Connection] = SingleFlight()

    def _meaning(self, error: Exception) -> BackendError:
        found = meaning(error, self._queue, self._right)
        if found is error:  # it has been through here
            return found
        if isinstance(found, QueueDenied | QueueMissing):  # they come after the key is checked
            self._namespace.note_accepted(self._queue, self._right)
        elif isinstance(found, CredentialsRefused):
            self._namespace.note_refused(self._queue, self._right)
            if self._namespace.was_accepted():
                return denied(self._queue, self._right)
        return found

    def _silent(self) -> Silent:
        return Silent(f"Service Bus did not answer in time for {self._queue!r}")

    async def connect(self) -> Connection:
        if self.connection and not self.connection.ended:
            return self.connection
        return await self._connecting.run(None, self._connect_anew)

    async def _connect_anew(self) -> Connection:
        try:
            connection = Connection(self._create(), self._meaning)
        except (OSError, ValueError) as error:  # as when the process has no file descriptor left
            raise self._meaning(error) from None
        try:
            async with asyncio.timeout(ANSWER_SECONDS):
                await connection.open()
        except BaseException as error:
            await connection.close()
            if not isinstance(error, Exception):
                raise
            raise (self._silent() if isinstance(error, TimeoutError) else self._meaning(error)) from None
        self._namespace.note_accepted(self._queue, self._right)
        self.connection = connection
        return connection

    async def run(self, connection: Connection, step: Callable[[], Awaitable[T]]) -> T:
        """Run one call. Locks are lost with their connection, so it is closed only if it is unresponsive."""
        connection.check()
        heard_at = connection.heard_at
        try:
            async with asyncio.timeout(ANSWER_SECONDS):
                return await step()
        except TimeoutError:
            await connection.transition_event()  # a handler may have kept the event loop from reading
            if connection.heard_at != heard_at:
                raise Unavailable(f"Service Bus is slow to answer for {self._queue!r}") from None
            failure: BackendError = self._silent()
        except Exception as error:  # the SDK lets its transport's errors and ValueError through
            failure = self._meaning(error)
        if isinstance(failure, Silent):
            connection.end(failure)
        raise (connection.ended or failure) if isinstance(failure, Unreachable) else failure

    async def close(self) -> None:
        await self._connecting.close()
        if self.connection:
            await self.connection.close()
