"""One AMQP connection, dialled again when it has broken, and what its errors mean."""

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator

import aiormq
from aiormq import exceptions
from aiormq.abc import AbstractChannel
from yarl import URL

from oxherd_backends.errors import (
    AuthenticationFailed,
    BackendError,
    QueueConflict,
    QueueMissing,
    Unreachable,
)
from oxherd_backends.settings import ServerSettings
from oxherd_backends.single_flight import SingleFlight
from oxherd_backends.urls import Address, ServerUrl, resolve_url, tls_context

CONNECT_SECONDS, ANSWER_SECONDS, HEARTBEAT_SECONDS = 3, 10, 20
CLIENT_ERRORS = (exceptions.AMQPError, exceptions.ChannelInvalidStateError, OSError, RuntimeError)
# It logs every error that it also raises, with the URL.
logging.getLogger("aiormq").setLevel(logging.CRITICAL)


class Link:
    def __init__(self, settings: ServerSettings) -> None:
        self.settings = settings
        self._connection: aiormq.Connection | None = None
        self._dialling: SingleFlight[aiormq.Connection] = SingleFlight()
        self._server = "RabbitMQ"

    def url(self) -> tuple[ServerUrl, bool]:
        """With whether it uses TLS."""
        url = resolve_url(self.settings, ("amqp", "amqps"), 5672)
        is_secure = url.scheme == "amqps" or self.settings.tls
        return (resolve_url(self.settings, ("amqp", "amqps"), 5671) if is_secure else url), is_secure

    async def connection(self) -> aiormq.Connection:
        if self._connection is None or self._connection.is_closed:
            return await self._dialling.run(None, self._dial)
        return self._connection

    async def _dial(self) -> aiormq.Connection:
        url, is_secure = self.url()
        for address in url.addresses:
            try:
                self._connection = await self._open(url, address, is_secure)
                return self._connection
            except Unreachable:
                if address is url.addresses[-1]:
                    raise
        raise AssertionError("a URL has a host")

    async def _open(self, url: ServerUrl, address: Address, is_secure: bool) -> aiormq.Connection:
        self._server = f"RabbitMQ at {address[0]}:{address[1]}"
        by_certificate = url.username is None and "cert" in self.settings.secrets
        target = URL.build(
            scheme="amqps" if is_secure else "amqp",
            host=address[0],
            port=address[1],
            user=url.username,
            password=url.password,
            path=f"/{url.path}",
            query={"heartbeat": HEARTBEAT_SECONDS, "auth": "external" if by_certificate else "plain"},
        )
        context = tls_context(self.settings, pin_name=True) if is_secure else None
        connection = aiormq.Connection(target, context=context)
        try:
            async with asyncio.timeout(CONNECT_SECONDS):
                await connection.connect()
        except BaseException as error:
            await _abandon(connection)
            if isinstance(error, exceptions.AuthenticationError | exceptions.ProbableAuthenticationError):
                raise AuthenticationFailed(
                    f"{self._server} refused the username, password or certificate"
                ) from None
            if isinstance(error, CLIENT_ERRORS):
                cause = error.__cause__ or error
                detail = getattr(cause, "verify_message", None) or getattr(cause, "strerror", None)
                raise Unreachable(
                    f"cannot connect to {self._server}: {detail or type(error).__name__}"
                ) from None
            raise
        return connection

    @contextlib.asynccontextmanager
    async def asking(self, queue: str = "") -> AsyncIterator[None]:
        try:
            async with asyncio.timeout(ANSWER_SECONDS):
                yield
        except TimeoutError:
            await self.close()
            raise Unreachable(f"{self._server} stopped answering") from None
        except CLIENT_ERRORS as error:
            raise self._failure(error, queue) from None
        except asyncio.CancelledError:
            # aiormq cancels the calls on a connection that closes.
            if (task := asyncio.current_task()) and task.cancelling():
                raise
            raise Unreachable(f"{self._server} closed the connection") from None

    def _failure(self, error: Exception, queue: str) -> BackendError:
        if isinstance(error, exceptions.ChannelNotFoundEntity | exceptions.PublishError):
            return QueueMissing(queue)
        if isinstance(error, exceptions.ChannelPreconditionFailed):
            kind = QueueConflict if "inequivalent" in str(error) else BackendError
            return kind(f"{self._server}: {error}")
        if isinstance(error, exceptions.ChannelAccessRefused):
            return AuthenticationFailed(f"{self._server}: {error}")
        if isinstance(error, exceptions.DeliveryError):
            return BackendError(f"{self._server} refused a message: queue {queue!r} is full")
        return Unreachable(f"{self._server} closed the connection")

    @contextlib.asynccontextmanager
    async def channel(self, queue: str) -> AsyncIterator[AbstractChannel]:
        """One of its own, since any refusal closes it."""
        async with self.asking(queue):
            channel = await (await self.connection()).channel(publisher_confirms=False)
            try:
                yield channel
            finally:
                if not channel.is_closed:
                    await channel.close()

    async def close(self) -> None:
        await self._dialling.close()
        if connection := self._connection:
            self._connection = None
            await _abandon(connection)


async def _abandon(connection: aiormq.Connection) -> None:
    with contextlib.suppress(*CLIENT_ERRORS):
        await asyncio.wait_for(connection.close(), 1)
