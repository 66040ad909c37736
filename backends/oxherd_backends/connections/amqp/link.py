"""One AMQP connection, which is reopened when it breaks, and what its errors mean."""

import asyncio
import contextlib
import re
from collections.abc import AsyncIterator

from aiormq import exceptions
from aiormq.abc import AbstractChannel
from yarl import URL

from oxherd_backends.connections.amqp.patches import Connection
from oxherd_backends.connections.tls import tls_context
from oxherd_backends.connections.urls import Address, ServerUrl, first_reachable, not_connected, resolve_url
from oxherd_backends.contract.errors import (
    AuthenticationFailed,
    BackendError,
    InvalidJob,
    QueueConflict,
    QueueDenied,
    QueueMissing,
    Unreachable,
)
from oxherd_backends.contract.settings import ServerSettings
from oxherd_backends.helpers.single_flight import SingleFlight

CONNECT_SECONDS, ANSWER_SECONDS, HEARTBEAT_SECONDS = 3, 10, 20
CLIENT_ERRORS = (exceptions.AMQPError, exceptions.ChannelInvalidStateError, OSError, RuntimeError)
_NO_SUCH_QUEUE = re.compile(r"NOT_FOUND - no queue '")


def reason_of(error: BaseException | None) -> str | None:
    return next((each for each in reversed(getattr(error, "args", ())) if isinstance(each, str)), None)


class Link:
    def __init__(self, settings: ServerSettings) -> None:
        self.settings = settings
        self._connection: Connection | None = None
        self._connecting: SingleFlight[Connection] = SingleFlight()
        self.server = "RabbitMQ"

    def url(self) -> tuple[ServerUrl, bool]:
        """Return the server's URL, and whether it uses TLS."""
        url = resolve_url(self.settings, ("amqp", "amqps"), 5672)
        is_secure = url.scheme == "amqps" or self.settings.tls
        return (resolve_url(self.settings, ("amqp", "amqps"), 5671) if is_secure else url), is_secure

    async def connection(self) -> Connection:
        if self._connection is None or self._connection.is_closed:
            return await self._connecting.run(None, self._connect_anew)
        return self._connection

    async def _connect_anew(self) -> Connection:
        url, is_secure = self.url()
        self._connection = await first_reachable(url, lambda address: self._open(url, address, is_secure))
        return self._connection

    async def _open(self, url: ServerUrl, address: Address, is_secure: bool) -> Connection:
        self.server = f"RabbitMQ at {address[0]}:{address[1]}"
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
        connection = Connection(target, context)
        try:
            async with asyncio.timeout(CONNECT_SECONDS):
                await connection.connect()
        except BaseException as error:
            await _abandon(connection)
            if isinstance(error, exceptions.AuthenticationError | exceptions.ProbableAuthenticationError):
                raise AuthenticationFailed(
                    f"{self.server} refused the username, password or certificate"
                ) from None
            if isinstance(error, exceptions.InvalidFrameError) and "Connection.OpenOk" in str(error):
                raise AuthenticationFailed(  # aiormq drops the server's own words
                    f"{self.server} refused the virtual host {url.path or '/'!r}: it does not exist,"
                    " the user has no permissions in it, or a limit on connections is reached"
                ) from None
            if isinstance(error, CLIENT_ERRORS):
                raise not_connected(self.server, error.__cause__ or error) from None
            raise
        return connection

    @contextlib.asynccontextmanager
    async def asking(self, queue: str = "") -> AsyncIterator[None]:
        try:
            async with asyncio.timeout(ANSWER_SECONDS):
                yield
        except TimeoutError:
            if queue and await self._answers():
                raise BackendError(
                    f"queue {queue!r} on {self.server} does not answer: it may have no leader"
                ) from None
            await self.close()
            raise Unreachable(f"{self.server} stopped answering") from None
        except CLIENT_ERRORS as error:
            raise self._failure(error, queue) from None
        except asyncio.CancelledError:
            # aiormq cancels the calls on a connection that closes.
            if (task := asyncio.current_task()) and task.cancelling():
                raise
            raise Unreachable(f"{self.server} closed the connection") from None

    async def _answers(self) -> bool:
        with contextlib.suppress(*CLIENT_ERRORS):
            if connection := self._connection:
                async with asyncio.timeout(CONNECT_SECONDS):
                    await (await connection.channel(publisher_confirms=False)).close()
                return True
        return False

    def _failure(self, error: Exception, queue: str) -> BackendError:
        reason = reason_of(error) or ""
        if isinstance(error, exceptions.DeliveryError):
            return BackendError(f"{self.server} refused a message: queue {queue!r} is full, or has no leader")
        if isinstance(error, exceptions.ChannelAccessRefused) and "exclusive use" not in reason:
            return QueueDenied(f"{self.server} denies a right that queue {queue!r} needs: {reason}")
        # NOT_FOUND is also the answer for a queue whose node is down, or that does not answer in time.
        if _NO_SUCH_QUEUE.match(reason):
            return QueueMissing(queue)
        if isinstance(error, exceptions.ChannelClosed) and reason:
            kinds = {"inequivalent": QueueConflict, "message size": InvalidJob}
            kind = next((kind for words, kind in kinds.items() if words in reason), BackendError)
            return kind(f"{self.server}: {reason}")
        said = f": {reason}" if isinstance(error, exceptions.ConnectionClosed) and reason else ""
        return Unreachable(f"{self.server} closed the connection{said}")

    @contextlib.asynccontextmanager
    async def channel(self, queue: str) -> AsyncIterator[AbstractChannel]:
        """Open a channel for one operation, since RabbitMQ closes a channel on any refusal."""
        async with self.asking(queue):
            channel = await (await self.connection()).channel(publisher_confirms=False)
            try:
                yield channel
            finally:
                # aiormq closes the channel of a cancelled call. To wait for that would outlast the timeout.
                if not (channel.is_closed or ((task := asyncio.current_task()) and task.cancelling())):
                    await channel.close()

    async def close(self) -> None:
        await self._connecting.close()
        if connection := self._connection:
            self._connection = None
            await _abandon(connection)


async def _abandon(connection: Connection) -> None:
    with contextlib.suppress(*CLIENT_ERRORS):
        await asyncio.wait_for(connection.close(), 1)
