"""One gRPC channel with its credentials, made again when they are refused, and what its errors mean."""

import asyncio
import contextlib
import json
from collections.abc import AsyncIterator
from dataclasses import dataclass
from typing import Any

import google.auth
import grpc  # type: ignore[import-untyped]
from google.api_core import exceptions
from google.auth.exceptions import GoogleAuthError
from google.oauth2 import service_account
from google.pubsub_v1 import PublisherAsyncClient, SubscriberAsyncClient
from google.pubsub_v1.services.publisher.transports import PublisherGrpcAsyncIOTransport
from google.pubsub_v1.services.subscriber.transports import SubscriberGrpcAsyncIOTransport

from oxherd_backends.errors import (
    AuthenticationFailed,
    BackendError,
    QueueMissing,
    Unavailable,
    Unreachable,
)
from oxherd_backends.settings import ServerSettings
from oxherd_backends.single_flight import SingleFlight
from oxherd_backends.urls import resolve_url

ANSWER_SECONDS = 5
ONCE: dict[str, Any] = {"retry": None, "timeout": ANSWER_SECONDS}
"""For each call. The library would retry for a minute or more."""
_SCOPES = ["https://www.googleapis.com/auth/cloud-platform"]
_CHANNEL_OPTIONS = [
    ("grpc.max_receive_message_length", -1),
    ("grpc.keepalive_time_ms", 30_000),
    ("grpc.max_reconnect_backoff_ms", 5000),
]
_PASSING = (exceptions.ServerError, exceptions.TooManyRequests, exceptions.Aborted, exceptions.Cancelled)


class Denied(AuthenticationFailed):
    """The credentials are good, and lack a right."""


@dataclass(frozen=True)
class Session:
    project: str
    credentials: Any
    """None with an emulator."""
    channel: Any
    publisher: PublisherAsyncClient
    subscriber: SubscriberAsyncClient

    def topic(self, name: str) -> str:
        return f"projects/{self.project}/topics/{name}"

    def subscription(self, name: str) -> str:
        return f"projects/{self.project}/subscriptions/{name}"


class Link:
    def __init__(self, settings: ServerSettings, emulator_host: str | None) -> None:
        self._settings = settings
        self._emulator_host = emulator_host
        self._session: Session | None = None
        self._source: tuple[str, str | None] | None = None
        self._was_refused = False
        self._opening: SingleFlight[Session] = SingleFlight()

    async def _open(self) -> Session:
        url = resolve_url(self._settings, ("pubsub",), 443)
        source = project, key = url.addresses[0][0], url.password
        # A new channel would break the open pulls, and a missing right alone is no reason for that.
        if self._session and source == self._source:
            self._was_refused = False
            return self._session
        if self._emulator_host:
            credentials, channel = None, grpc.aio.insecure_channel(self._emulator_host, _CHANNEL_OPTIONS)
        else:
            credentials = await _credentials(key)
            channel = SubscriberGrpcAsyncIOTransport.create_channel(
                "pubsub.googleapis.com:443", credentials, options=_CHANNEL_OPTIONS
            )
        publisher = PublisherAsyncClient(transport=PublisherGrpcAsyncIOTransport(channel=channel))
        subscriber = SubscriberAsyncClient(transport=SubscriberGrpcAsyncIOTransport(channel=channel))
        previous, session = self._session, Session(project, credentials, channel, publisher, subscriber)
        self._session, self._source, self._was_refused = session, source, False
        if previous:
            await previous.channel.close(ANSWER_SECONDS)
        return session

    @contextlib.asynccontextmanager
    async def asking(self, queue: str) -> AsyncIterator[Session]:
        session = self._session
        if session is None or self._was_refused:
            session = await self._opening.run(None, self._open)
        try:
            try:
                yield session
            except (exceptions.GoogleAPICallError, GoogleAuthError, grpc.aio.UsageError) as error:
                raise _meaning(error, queue) from None
            except asyncio.CancelledError:
                if (task := asyncio.current_task()) and task.cancelling():
                    raise
                raise Unreachable("the channel to Pub/Sub was closed") from None  # gRPC cancels its calls
        except AuthenticationFailed as error:
            if session is self._session:
                self._was_refused = True
                if not isinstance(error, Denied):
                    self._source = None  # the default credentials may have changed too
            raise

    async def close(self) -> None:
        await self._opening.close()
        if session := self._session:
            self._session = None
            await session.channel.close()


async def _credentials(key: str | None) -> Any:
    """The libraries' errors can quote the key."""
    if key:
        try:
            from_key: Any = service_account.Credentials.from_service_account_info
            return from_key(json.loads(key), scopes=_SCOPES)
        except (ValueError, TypeError, AttributeError, GoogleAuthError):
            raise AuthenticationFailed("the password is not a service account's JSON key") from None
    try:
        return (await asyncio.wait_for(asyncio.to_thread(google.auth.default, _SCOPES), ANSWER_SECONDS))[0]
    except (GoogleAuthError, TimeoutError):
        raise AuthenticationFailed("found no Application Default Credentials for Pub/Sub") from None


def _meaning(error: Exception, queue: str) -> BackendError:
    text = getattr(error, "message", "")
    if isinstance(error, exceptions.NotFound):
        return QueueMissing(queue)
    if isinstance(error, exceptions.Forbidden):
        return Denied(f"Pub/Sub denied access to {queue}: {text}")
    # gRPC reports a token that it could not get as an outage.
    if isinstance(error, exceptions.Unauthorized | GoogleAuthError) or "metadata from plugin" in text:
        return AuthenticationFailed("Google refused the credentials, or gave no token for them")
    if isinstance(error, exceptions.ServiceUnavailable | exceptions.DeadlineExceeded | grpc.aio.UsageError):
        return Unreachable(f"Pub/Sub does not answer: {type(error).__name__}")
    return (Unavailable if isinstance(error, _PASSING) else BackendError)(f"Pub/Sub: {text}")
