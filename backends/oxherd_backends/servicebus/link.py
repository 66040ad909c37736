"""One of the SDK's senders or receivers, used by one task at a time, and what its errors mean."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable
from typing import Any, Generic, TypeVar

from azure.core.exceptions import ClientAuthenticationError
from azure.servicebus import exceptions as sdk
from azure.servicebus.aio import ServiceBusReceiver, ServiceBusSender

from oxherd_backends.errors import (
    AuthenticationFailed,
    BackendError,
    InvalidJob,
    JobLost,
    QueueMissing,
    Unavailable,
    Unreachable,
)
from oxherd_backends.servicebus.namespace import ANSWER_SECONDS

CLOSE_SECONDS = 1
Handler = TypeVar("Handler", ServiceBusSender, ServiceBusReceiver)
T = TypeVar("T")


def _meaning(error: Exception, queue: str) -> BackendError:
    """The server's own words are left out: they can quote a token."""
    cause = getattr(error, "inner_exception", None)
    token_status = getattr(cause, "status_code", None)
    if isinstance(error, sdk.MessageLockLostError | sdk.MessageNotFoundError | sdk.MessageAlreadySettled):
        return JobLost("Service Bus has taken the message back: its lock ran out")
    if isinstance(error, sdk.MessagingEntityNotFoundError) or token_status == 404:
        return QueueMissing(queue)
    if isinstance(error, sdk.MessageSizeExceededError):
        return InvalidJob("the message, with its headers, is larger than this Service Bus tier takes")
    if isinstance(cause, ClientAuthenticationError):
        return AuthenticationFailed("no token for Service Bus: the pod has no working Azure identity")
    refusals = sdk.ServiceBusAuthenticationError | sdk.ServiceBusAuthorizationError
    if isinstance(error, refusals) or token_status in (401, 403):
        return AuthenticationFailed(f"Service Bus refused the credentials for {queue!r}")
    if isinstance(error, sdk.ServiceBusServerBusyError):
        return Unavailable("Service Bus is throttling this namespace")
    if isinstance(error, sdk.ServiceBusQuotaExceededError):
        return Unavailable(f"{queue!r} is full, or its namespace is over a quota")
    if isinstance(error, sdk.MessagingEntityDisabledError):
        return Unavailable(f"{queue!r} is disabled")
    if getattr(error, "_condition", None) == "amqp:not-allowed":
        return BackendError(f"Service Bus does not allow this on {queue!r}: does it require sessions?")
    return Unreachable(f"Service Bus does not answer for {queue!r}: {type(error).__name__}")


def _mend_closing(handler: Any) -> None:
    """The SDK waits a second for its keep-alive task, and leaks the socket of a half-open connection.

    It also closes by itself after an error, so this cannot be done from outside.
    """
    close = handler._close_handler

    async def close_promptly() -> None:
        client = handler._handler
        transport = getattr(getattr(client, "_connection", None), "_transport", None)
        writer = getattr(transport, "writer", None)
        if keep_alive := getattr(client, "_keep_alive_thread", None):
            keep_alive.cancel()
            client._keep_alive_thread = None
        try:
            with contextlib.suppress(Exception):
                await asyncio.wait_for(close(), CLOSE_SECONDS)
        finally:
            handler._handler, handler._running = None, False
            if writer:
                writer.transport.abort()

    handler._close_handler = close_promptly


class Link(Generic[Handler]):
    def __init__(self, queue: str, create: Callable[[], Handler]) -> None:
        self._queue = queue
        self._create: Callable[[], Handler] = create
        self._handler: Handler | None = None
        self._turn = asyncio.Lock()
        self._outage: BackendError | None = None

    async def run(self, step: Callable[[Handler], Awaitable[T]]) -> T:
        known_outage = self._outage
        async with self._turn:
            # Those who waited behind a call that failed do not each wait for a dead server.
            if self._outage is not known_outage:
                raise Unreachable(str(self._outage))
            try:
                async with asyncio.timeout(ANSWER_SECONDS):
                    if self._handler is not None:
                        # The service drops idle links, which only their next use shows.
                        with contextlib.suppress(Unreachable, QueueMissing):
                            return await self._attempt(step)
                    return await self._attempt(step)
            except TimeoutError:
                self._outage = Unreachable(f"Service Bus did not answer in time for {self._queue!r}")
                await self._hang_up()
                raise self._outage from None

    async def _attempt(self, step: Callable[[Handler], Awaitable[T]]) -> T:
        try:
            if self._handler is None:
                self._handler = self._create()
                _mend_closing(self._handler)
                await self._handler.__aenter__()
            return await step(self._handler)
        except BackendError:
            raise
        except Exception as error:  # the SDK lets its transport's errors and ValueError through
            meaning = _meaning(error, self._queue)
            if not isinstance(meaning, JobLost | InvalidJob):
                await self._hang_up()
            raise meaning from None

    async def _hang_up(self) -> None:
        handler, self._handler = self._handler, None
        if handler is not None:
            await handler.close()

    async def close(self) -> None:
        async with self._turn:
            await self._hang_up()
