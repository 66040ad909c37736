"""One NATS connection, which is reopened when it breaks, and requests over it."""

import asyncio
import contextlib
import json
from collections.abc import AsyncIterator, Callable
from typing import Any

from nats import errors
from nats.aio.msg import Msg

from oxherd_backends.brokers.nats.credentials import credentials
from oxherd_backends.brokers.nats.patches import NatsClient, PublishDenied
from oxherd_backends.brokers.nats.refusals import NoLeader, denied, refusal
from oxherd_backends.connections.tls import tls_context
from oxherd_backends.connections.urls import first_reachable, not_connected, resolve_url
from oxherd_backends.contract.errors import AuthenticationFailed, NotConnected, Unavailable, Unreachable
from oxherd_backends.contract.settings import ServerSettings
from oxherd_backends.helpers.single_flight import SingleFlight

CONNECT_SECONDS, ANSWER_SECONDS, PING_SECONDS = 3, 5, 2


class Link:
    def __init__(self, settings: ServerSettings, domain: str | None) -> None:
        self.api_prefix = f"$JS.{domain}.API" if domain else "$JS.API"
        self.denial_listeners: set[Callable[[str], None]] = set()
        self._settings = settings
        self._domain = domain
        self._client: NatsClient | None = None
        self._connecting: SingleFlight[NatsClient] = SingleFlight()
        self._server = "NATS"

    async def client(self) -> NatsClient:
        if self._client is None or not self._client.is_connected:
            return await self._connecting.run(None, self._connect_anew)
        return self._client

    async def _connect_anew(self) -> NatsClient:
        await self._hang_up()
        url = resolve_url(self._settings, ("nats", "tls"), 4222)
        options = credentials(url)
        if url.scheme == "tls" or self._settings.tls:
            options |= {"tls": tls_context(self._settings), "tls_hostname": self._settings.tls_server_name}
        self._client = await first_reachable(url, lambda address: self._open(*address, options))
        return self._client

    async def _open(self, host: str, port: int, options: dict[str, Any]) -> NatsClient:
        self._server, client = f"NATS at {host}:{port}", NatsClient(self._tell_of_denial)
        try:
            async with asyncio.timeout(CONNECT_SECONDS):
                # The library's reconnection is off: it would reuse old credentials, and buffer messages
                # meanwhile.
                await client.connect(
                    f"nats://{f'[{host}]' if ':' in host else host}:{port}",
                    allow_reconnect=False,
                    max_reconnect_attempts=1,
                    reconnect_time_wait=0,
                    ping_interval=5,
                    error_cb=client.note_error,
                    closed_cb=client.note_closed,
                    **options,
                )
                await client.listen_for_answers()
                await client.flush(CONNECT_SECONDS)
        except (errors.Error, OSError) as error:
            await _close(client)
            raise self._why_not_connected(error, client) from None
        if client.denied_subscriptions:
            await _close(client)
            raise AuthenticationFailed(
                f"{self._server}: the user needs the permission to subscribe to _INBOX.>"
            )
        return client

    def _why_not_connected(self, error: Exception, client: NatsClient) -> Unavailable:
        if "authorization" in str(error).lower() or "authentication" in str(error).lower():
            return AuthenticationFailed(f"{self._server} refused the credentials")
        if isinstance(error, errors.SecureConnWantedError):
            return Unreachable(f"{self._server} does not offer TLS")
        if "maximum" in str(error):  # of connections, for the server or the account
            return NotConnected(f"cannot connect to {self._server}: {str(error).removeprefix('nats: ')}")
        cause = client.noted_error if isinstance(error, errors.NoServersError) else error
        return not_connected(self._server, cause)

    def _tell_of_denial(self, subject: str) -> None:
        for listener in self.denial_listeners:
            listener(subject)

    @contextlib.asynccontextmanager
    async def asking(self) -> AsyncIterator[NatsClient]:
        client = await self.client()
        try:
            yield client
        except (errors.Error, OSError):
            raise Unreachable(f"{self._server} stopped answering") from None

    async def request(
        self, queue: str, subject: str, body: bytes, block: bytes = b"", seconds: float = ANSWER_SECONDS
    ) -> Msg | None:
        """Send a request and return the reply, or None if the subject has no responders."""
        async with self.asking() as client:
            try:
                return await client.ask(subject, body, seconds, block)
            except PublishDenied:
                raise denied(queue, subject) from None
            except TimeoutError:
                await client.flush(PING_SECONDS)  # this fails if the whole server is silent
                raise NoLeader(queue, f"no answer on {subject}") from None

    async def api(
        self, queue: str, subject: str, body: dict[str, Any] | None = None, seconds: float = ANSWER_SECONDS
    ) -> dict[str, Any]:
        """A call to JetStream. The library's own types would drop the settings that they do not know."""
        request = json.dumps(body).encode() if body else b""
        message = await self.request(queue, f"{self.api_prefix}.{subject}", request, seconds=seconds)
        if message is None:
            where = f"reach the JetStream domain {self._domain}" if self._domain else "run JetStream"
            raise Unavailable(f"{self._server} does not {where}")
        answer: dict[str, Any] = json.loads(message.data)
        if error := answer.get("error"):
            raise refusal(error, queue)
        return answer

    async def _hang_up(self) -> None:
        if client := self._client:
            self._client = None
            await _close(client)

    async def close(self) -> None:
        await self._connecting.close()
        await self._hang_up()


async def _close(client: NatsClient) -> None:
    with contextlib.suppress(Exception):
        await asyncio.wait_for(client.close(), 1)
    await client.note_closed()
