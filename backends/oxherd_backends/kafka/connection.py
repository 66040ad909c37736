"""One producer, whose connections also carry every request outside a group, and what its errors mean."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any, TypeVar

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, errors  # type: ignore[import-untyped]
from aiokafka.conn import create_conn  # type: ignore[import-untyped]

from oxherd_backends.errors import (
    AuthenticationFailed,
    BackendError,
    InvalidJob,
    InvalidSettings,
    QueueMissing,
    Unavailable,
    Unreachable,
)
from oxherd_backends.kafka import clients
from oxherd_backends.settings import ServerSettings
from oxherd_backends.single_flight import SingleFlight
from oxherd_backends.urls import Address, ServerUrl, resolve_url, tls_context

T = TypeVar("T")

CONNECT_SECONDS, ANSWER_SECONDS, RETRY_SECONDS = 3, 5, 0.05
LARGEST_RECORD = 2**25
# Those for SASL's mechanism, state and credentials, and for the rights to a topic, group or cluster.
_REFUSALS = (33, 34, 58, 29, 30, 31)
_TOO_LARGE = (errors.MessageSizeTooLargeError, errors.RecordListTooLargeError)


def check(error_code: int) -> None:
    if error_code:
        raise errors.for_code(error_code)()


def explained(error: Exception, topic: str = "") -> BackendError:
    """By the error's name alone: its text can hold a username or a message."""
    name = type(error).__name__
    if isinstance(error, errors.UnknownTopicOrPartitionError):
        return QueueMissing(topic)
    if isinstance(error, errors.BrokerResponseError) and error.errno in _REFUSALS:
        return AuthenticationFailed(f"Kafka refused the credentials, or they lack a right: {name}")
    if isinstance(error, _TOO_LARGE):
        return InvalidJob(f"the message is larger than topic {topic} takes")
    if isinstance(error, OSError | errors.KafkaConnectionError | errors.NodeNotReadyError):
        return Unreachable("Kafka stopped answering")
    is_passing = isinstance(error, errors.KafkaTimeoutError) or getattr(error, "retriable", False)
    return (Unavailable if is_passing else BackendError)(f"Kafka answered with {name}")


class Link:
    def __init__(self, settings: ServerSettings, sasl_mechanism: str) -> None:
        self._settings = settings
        self._sasl_mechanism = sasl_mechanism
        self._producer: Any = None
        self._dialling: SingleFlight[Any] = SingleFlight()

    def _url(self) -> ServerUrl:
        return resolve_url(self._settings, ("kafka", "kafkas"), 9092)

    def credentials(self) -> object:
        """Unequal to an earlier result once a Secret has changed."""
        return self._url(), self._settings.secret("ca"), self._settings.secret("cert")

    async def _way_in(self) -> dict[str, Any]:
        """A client's options, for a broker that lets us in. A client would not tell why none does."""
        url = self._url()
        is_secure = url.scheme == "kafkas" or self._settings.tls
        options: dict[str, Any] = {"client_id": "oxherd"}
        options["security_protocol"] = "SSL" if is_secure else "PLAINTEXT"
        if is_secure:
            options["ssl_context"] = tls_context(self._settings, pin_name=True)
        if url.username or url.password:
            if not (url.username and url.password):
                raise InvalidSettings("Kafka needs both a username and a password, or neither")
            options |= {
                "security_protocol": f"SASL_{options['security_protocol']}",
                "sasl_mechanism": self._sasl_mechanism,
                "sasl_plain_username": url.username,
                "sasl_plain_password": url.password,
            }
        for address in url.addresses:
            try:
                name = await _knock(address, options, max(1, CONNECT_SECONDS / len(url.addresses)))
                return options | {"bootstrap_servers": name}
            except Unreachable:
                if address is url.addresses[-1]:
                    raise
        raise AssertionError("a URL has a host")

    async def _dial(self) -> Any:
        options = await self._way_in()
        producer = AIOKafkaProducer(
            acks="all", request_timeout_ms=ANSWER_SECONDS * 1000, max_request_size=LARGEST_RECORD, **options
        )
        await _start(producer)
        self._producer = producer
        return producer

    async def consumer(self, **options: Any) -> Any:
        """Started, on connections of its own. It is ended with `clients.end`."""
        options |= await self._way_in()
        consumer = AIOKafkaConsumer(
            enable_auto_commit=False,
            auto_offset_reset="earliest",
            isolation_level="read_committed",
            **options,
        )
        await _start(consumer)
        return consumer

    @contextlib.asynccontextmanager
    async def asking(self, topic: str = "") -> AsyncIterator[Any]:
        producer = self._producer or await self._dialling.run(None, self._dial)
        try:
            async with asyncio.timeout(ANSWER_SECONDS):
                yield producer
        except (errors.KafkaError, OSError) as error:
            problem = explained(error, topic)
            # By itself it would reconnect with the credentials and the brokers that it has.
            if isinstance(problem, Unreachable | AuthenticationFailed) and producer is self._producer:
                await self._hang_up()
            raise problem from None

    async def ask(self, topic: str, question: Callable[[Any], Awaitable[T]]) -> T:
        """Asks again while the cluster elects a leader or loads a group."""
        async with self.asking(topic) as producer:
            give_up_at = asyncio.get_running_loop().time() + ANSWER_SECONDS - 1
            while True:
                try:
                    return await question(producer.client)
                except errors.BrokerResponseError as error:
                    if not error.retriable or asyncio.get_running_loop().time() > give_up_at:
                        raise
                await asyncio.sleep(RETRY_SECONDS)

    async def _hang_up(self) -> None:
        if producer := self._producer:
            self._producer = None
            await clients.end(producer)

    async def close(self) -> None:
        await self._dialling.close()
        await self._hang_up()


async def _start(client: Any) -> None:
    try:
        async with asyncio.timeout(CONNECT_SECONDS):
            await clients.start(client)
    except (errors.KafkaError, OSError) as error:
        raise explained(error) from None


async def _knock(address: Address, options: dict[str, Any], seconds: float) -> str:
    host, port = address
    name = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
    try:
        async with asyncio.timeout(seconds):
            (await create_conn(host, port, **options)).close()
    except (errors.KafkaError, OSError) as error:
        if isinstance(problem := explained(error), AuthenticationFailed):
            raise problem from None
        detail = getattr(error, "verify_message", None) or getattr(error, "strerror", None)
        raise Unreachable(f"cannot connect to Kafka at {name}: {detail or type(error).__name__}") from None
    return name
