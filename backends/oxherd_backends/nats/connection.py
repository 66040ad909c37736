"""One NATS connection, dialled again when it has broken, and what its errors mean."""

import asyncio
import contextlib
import json
from collections.abc import AsyncIterator
from typing import Any

from nats import errors
from nats.aio.client import Client
from nats.js import errors as jetstream

from oxherd_backends.errors import (
    AuthenticationFailed,
    BackendError,
    InvalidJob,
    QueueMissing,
    Unavailable,
    Unreachable,
)
from oxherd_backends.settings import ServerSettings
from oxherd_backends.single_flight import SingleFlight
from oxherd_backends.urls import resolve_url, tls_context

CONNECT_SECONDS, ANSWER_SECONDS = 3, 5
_STREAM_OR_CONSUMER_NOT_FOUND = (10059, 10014)


class Link:
    def __init__(self, settings: ServerSettings) -> None:
        self._settings = settings
        self._client: Client | None = None
        self._dialling: SingleFlight[Client] = SingleFlight()
        self._server = "NATS"
        self._last_error: Exception | None = None

    async def client(self) -> Client:
        if self._client is None or not self._client.is_connected:
            return await self._dialling.run(None, self._dial)
        return self._client

    async def _dial(self) -> Client:
        await self._hang_up()
        url = resolve_url(self._settings, ("nats", "tls"), 4222)
        options: dict[str, Any] = {"user": url.username, "password": url.password}
        if url.username is None and url.password and "BEGIN NATS USER JWT" in url.password:
            options = {"user_credentials": str(self._settings.secret_path("password"))}
        elif not (url.username and url.password):
            options = {"token": url.password or url.username}
        if url.scheme == "tls" or self._settings.tls:
            options |= {"tls": tls_context(self._settings), "tls_hostname": self._settings.tls_server_name}
        for address in url.addresses:
            try:
                self._client = await self._open(*address, options)
                return self._client
            except Unreachable:
                if address is url.addresses[-1]:
                    raise
        raise AssertionError("a URL has a host")

    async def _open(self, host: str, port: int, options: dict[str, Any]) -> Client:
        self._server, client = f"NATS at {host}:{port}", Client()
        try:
            async with asyncio.timeout(CONNECT_SECONDS):
                # It would reconnect with the credentials that it has, and buffer what is sent meanwhile.
                await client.connect(
                    f"nats://{f'[{host}]' if ':' in host else host}:{port}",
                    allow_reconnect=False,
                    max_reconnect_attempts=1,
                    reconnect_time_wait=0,
                    ping_interval=5,
                    error_cb=self._note,
                    **options,
                )
        except (errors.Error, OSError) as error:
            with contextlib.suppress(Exception):
                await asyncio.wait_for(client.close(), 1)
            if "authorization" in str(error).lower():
                raise AuthenticationFailed(f"{self._server} refused the credentials") from None
            if isinstance(error, errors.SecureConnWantedError):
                raise Unreachable(f"{self._server} does not offer TLS") from None
            cause = self._last_error if isinstance(error, errors.NoServersError) else error
            detail = getattr(cause, "verify_message", None) or getattr(cause, "strerror", None)
            raise Unreachable(f"cannot connect to {self._server}: {detail or type(cause).__name__}") from None
        return client

    async def _note(self, error: Exception) -> None:
        self._last_error = error

    @contextlib.asynccontextmanager
    async def asking(self, queue: str = "") -> AsyncIterator[Client]:
        client = await self.client()
        try:
            yield client
        except (errors.NoRespondersError, jetstream.NoStreamResponseError):
            raise (
                QueueMissing(queue) if queue else Unavailable(f"{self._server} does not run JetStream")
            ) from None
        except errors.BadHeaderError:
            raise InvalidJob("nats cannot take a header whose name HTTP would not allow") from None
        except jetstream.APIError as error:
            raise (Unavailable if error.code == 503 else BackendError)(
                f"{self._server}: {error.description}"
            ) from None
        except (errors.Error, OSError):
            if "permissions violation" in str(self._last_error).lower():
                refusal, self._last_error = self._last_error, None
                raise AuthenticationFailed(f"{self._server}: {refusal}") from None
            raise Unreachable(f"{self._server} stopped answering") from None

    async def api(self, subject: str, body: dict[str, Any] | None = None, queue: str = "") -> dict[str, Any]:
        """A call to JetStream. The library's own types would drop the settings that they do not know."""
        async with self.asking() as client:
            request = json.dumps(body).encode() if body else b""
            answer: dict[str, Any] = json.loads(
                (await client.request(f"$JS.API.{subject}", request, ANSWER_SECONDS)).data
            )
        if error := answer.get("error"):
            if error.get("err_code") in _STREAM_OR_CONSUMER_NOT_FOUND:
                raise QueueMissing(queue)
            raise (Unavailable if error["code"] == 503 else BackendError)(
                f"{self._server}: {error['description']}"
            )
        return answer

    async def _hang_up(self) -> None:
        if client := self._client:
            self._client = None
            with contextlib.suppress(errors.Error, OSError):
                await asyncio.wait_for(client.close(), 1)

    async def close(self) -> None:
        await self._dialling.close()
        await self._hang_up()
