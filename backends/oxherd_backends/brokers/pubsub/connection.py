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
from google.pubsub_v1.types import Subscription

from oxherd_backends.connections.urls import resolve_url
from oxherd_backends.contract.errors import (
    AuthenticationFailed,
    BackendError,
    QueueDenied,
    QueueMissing,
    Unavailable,
    Unreachable,
)
from oxherd_backends.contract.settings import ServerSettings
from oxherd_backends.helpers.single_flight import SingleFlight

ANSWER_SECONDS = 5
ONCE: dict[str, Any] = {"retry": None, "timeout": ANSWER_SECONDS}
"""Options for a call without retries. The library would retry for a minute or more."""
_SCOPES = ["https://www.googleapis.com/auth/cloud-platform"]
_CHANNEL_OPTIONS = [
    ("grpc.max_receive_message_length", -1),
    ("grpc.keepalive_time_ms", 30_000),
    ("grpc.max_reconnect_backoff_ms", 5000),
]
RETRIED = (
    exceptions.Aborted,
    exceptions.Cancelled,
    exceptions.DeadlineExceeded,
    exceptions.InternalServerError,
    exceptions.ResourceExhausted,
    exceptions.ServiceUnavailable,
    exceptions.Unknown,
)
"""The errors after which Google's client publishes again."""


@dataclass(frozen=True)
class Session:
    project: str
    credentials: Any
    """None with an emulator."""
    channel: Any
    publisher: PublisherAsyncClient
    subscriber: SubscriberAsyncClient

    def topic(self, name: str) -> str:
        return name if "/" in name else f"projects/{self.project}/topics/{name}"

    def topic_missing(self, queue: str, topic: str) -> QueueMissing:
        missing = QueueMissing(queue)
        advice = f"{missing}, or pubsub.topics names its topic" if topic == queue else "see pubsub.topics"
        missing.args = (f"there is no topic {self.topic(topic)}: {advice}",)
        return missing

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
        # Keep the channel if the credentials are unchanged, since a new one would break the open pulls.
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

    async def session(self) -> Session:
        if self._session is None or self._was_refused:
            return await self._opening.run(None, self._open)
        return self._session

    @contextlib.asynccontextmanager
    async def asking(self, queue: str, right: str) -> AsyncIterator[Session]:
        """Yield the session and translate errors.

        `right` names the permission that the calls need, since Google's denial does not always name it.
        """
        session = await self.session()
        try:
            try:
                yield session
            except (exceptions.GoogleAPICallError, GoogleAuthError, grpc.aio.UsageError) as error:
                raise _meaning(error, queue, right) from None
            except asyncio.CancelledError:
                if (task := asyncio.current_task()) and task.cancelling():
                    raise
                raise Unreachable("the channel to Pub/Sub was closed") from None  # gRPC cancels its calls
        except (AuthenticationFailed, QueueDenied) as error:
            if session is self._session:
                self._was_refused = True
                if isinstance(error, AuthenticationFailed):
                    self._source = None  # the default credentials may have changed too
            raise

    async def subscription(self, name: str) -> Subscription:
        async with self.asking(name, "pubsub.subscriptions.get") as session:
            return await session.subscriber.get_subscription(subscription=session.subscription(name), **ONCE)

    async def close(self) -> None:
        await self._opening.close()
        if session := self._session:
            self._session = None
            await session.channel.close()


async def _credentials(key: str | None) -> Any:
    """Load the credentials. The libraries' errors are not passed on, since they can quote the key."""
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


def _meaning(error: Exception, queue: str, right: str) -> BackendError:
    text = getattr(error, "message", "")
    if isinstance(error, exceptions.NotFound):
        return QueueMissing(queue)
    if isinstance(error, exceptions.Forbidden):
        return QueueDenied(f"queue {queue} needs {right}. Pub/Sub says: {text}")
    # gRPC reports a token that it could not get as an outage.
    if isinstance(error, exceptions.Unauthorized | GoogleAuthError) or "metadata from plugin" in text:
        return AuthenticationFailed("Google refused the credentials, or gave no token for them")
    if isinstance(error, exceptions.ServiceUnavailable | exceptions.DeadlineExceeded | grpc.aio.UsageError):
        return Unreachable(f"Pub/Sub does not answer: {type(error).__name__}")
    return (Unavailable if isinstance(error, RETRIED) else BackendError)(f"Pub/Sub: {text}")
