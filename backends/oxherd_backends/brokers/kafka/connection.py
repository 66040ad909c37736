"""One client for all requests outside a consumer group. It reconnects only when no broker answers."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable
from typing import Any, Concatenate, ParamSpec, TypeVar

from aiokafka import AIOKafkaClient, AIOKafkaConsumer, errors  # type: ignore[import-untyped]
from aiokafka.conn import create_conn  # type: ignore[import-untyped]
from aiokafka.protocol.metadata import MetadataRequest  # type: ignore[import-untyped]

from oxherd_backends.brokers.kafka import patches
from oxherd_backends.brokers.kafka.limits import IDLE_CONNECTION_MS, Limits, limits_of
from oxherd_backends.brokers.kafka.refusals import explained, is_bad_login, is_transient
from oxherd_backends.brokers.kafka.settings import KafkaSettings
from oxherd_backends.brokers.kafka.tokens import Tokens
from oxherd_backends.connections.tls import tls_context
from oxherd_backends.connections.urls import Address, ServerUrl, first_reachable, not_connected, resolve_url
from oxherd_backends.contract.errors import AuthenticationFailed, InvalidSettings, Unreachable
from oxherd_backends.contract.settings import ServerSettings
from oxherd_backends.helpers.backoff import ExponentialBackoff
from oxherd_backends.helpers.single_flight import SingleFlight

T = TypeVar("T")
P = ParamSpec("P")

RETRY = ExponentialBackoff(0.05, 0.4)


class Link:
    def __init__(self, settings: ServerSettings, options: KafkaSettings) -> None:
        self.limits = Limits()
        """The service's limits. They are the defaults until the first connection attempt."""
        self._settings = settings
        self._options = options
        self._tokens = Tokens(settings, options, self._url)
        self._client: Any = None
        self._connecting: SingleFlight[Any] = SingleFlight()

    def _url(self) -> ServerUrl:
        return resolve_url(self._settings, ("kafka", "kafkas"), 9092)

    def credentials(self) -> object:
        """Return a value that changes when the URL, the credentials or the certificates change."""
        return self._url(), self._settings.secret("ca"), self._settings.secret("cert")

    async def _sasl(self, url: ServerUrl) -> dict[str, Any]:
        if (mechanism := self._options.sasl_mechanism) in ("OAUTHBEARER", "AWS_MSK_IAM"):
            await self._tokens.current()  # the library would not tell why there is none
            return {"sasl_mechanism": "OAUTHBEARER", "sasl_oauth_token_provider": self._tokens}
        if bool(url.username) != bool(url.password):
            raise InvalidSettings("Kafka needs both a username and a password, or neither")
        login = {"sasl_plain_username": url.username, "sasl_plain_password": url.password}
        return {"sasl_mechanism": mechanism, **login} if url.username else {}

    async def _way_in(self) -> dict[str, Any]:
        """Return client options for the first broker that accepts a connection.

        The brokers are probed here because aiokafka's client does not report why it cannot connect.
        """
        url = self._url()
        self.limits = limits_of(url, self._options.event_hubs)
        is_secure = (
            url.scheme == "kafkas" or self._settings.tls or self._options.sasl_mechanism == "AWS_MSK_IAM"
        )
        options: dict[str, Any] = {"client_id": "oxherd"}
        if is_secure:
            options["ssl_context"] = tls_context(self._settings, pin_name=True)
        options |= (sasl := await self._sasl(url))
        options["security_protocol"] = ("SASL_" if sasl else "") + ("SSL" if is_secure else "PLAINTEXT")
        seconds = max(1, self.limits.connect_seconds / len(url.addresses))
        try:
            name = await first_reachable(url, lambda address: _knock(address, options, seconds))
        except AuthenticationFailed:
            self._tokens.forget()
            raise
        return options | {"bootstrap_servers": name, "connections_max_idle_ms": IDLE_CONNECTION_MS}

    async def _connect_anew(self) -> Any:
        options = await self._way_in()
        client = AIOKafkaClient(request_timeout_ms=self.limits.answer_ms, **options)
        await self._start(client)
        self._client = client
        return client

    async def _start(self, client: Any) -> None:
        try:
            async with asyncio.timeout(self.limits.connect_seconds):
                await patches.start(client)
        except (errors.KafkaError, OSError) as error:
            raise Unreachable(f"Kafka stopped answering: {type(error).__name__}") from None

    async def consumer(self, start_from: str = "earliest", **options: Any) -> Any:
        """Return a started consumer with its own connections. Close it with `patches.end`."""
        options = await self._way_in() | options
        options.setdefault("request_timeout_ms", int(max(40, self.limits.answer_seconds) * 1000))
        consumer = AIOKafkaConsumer(
            enable_auto_commit=False,
            auto_offset_reset=start_from,
            isolation_level="read_committed",
            **options,
        )
        await self._start(consumer)
        return consumer

    async def ask(self, topic: str, question: Callable[[Any], Awaitable[T]]) -> T:
        """Make a request, and retry while the cluster elects a leader, loads a group or has lost a broker."""
        client = self._client or await self._connecting.run(None, self._connect_anew)
        try:
            async with asyncio.timeout(self.limits.answer_seconds):
                return await self._persist(client, question)
        except (errors.KafkaError, OSError) as error:
            problem = explained(error, topic)
        if topic and await self._answers(client):
            raise problem
        # Discard the client, which would otherwise reconnect with its old credentials and brokers.
        if client is self._client:
            await self._hang_up()
        raise Unreachable("Kafka stopped answering")

    async def about(
        self,
        request: Callable[Concatenate[Any, str, P], Awaitable[T]],
        topic: str,
        *args: P.args,
        **kwargs: P.kwargs,
    ) -> T:
        """Make one of the requests in `topics`."""
        return await self.ask(topic, lambda client: request(client, topic, *args, **kwargs))

    async def _persist(self, client: Any, question: Callable[[Any], Awaitable[T]]) -> T:
        now = asyncio.get_running_loop().time
        give_up_at, failures = now() + self.limits.answer_seconds - 1, 0
        while True:
            try:
                return await question(client)
            except (errors.KafkaError, OSError) as error:
                is_over = now() > give_up_at or client is not self._client
                # One more try gets past a connection that the broker closed when its token expired.
                is_away = isinstance(error, patches.NoBrokerAnswers) and failures > 0
                if is_over or is_away or not is_transient(error):
                    raise
            await asyncio.sleep(RETRY.after(failures := failures + 1))

    async def _answers(self, client: Any) -> bool:
        with contextlib.suppress(errors.KafkaError, OSError):
            async with asyncio.timeout(self.limits.answer_seconds / 3):
                return client is self._client and bool(await patches.metadata(client))
        return False

    async def _hang_up(self) -> None:
        if client := self._client:
            self._client = None
            await patches.end(client)

    async def close(self) -> None:
        await self._connecting.close()
        await self._hang_up()
        await self._tokens.close()


async def _knock(address: Address, options: dict[str, Any], seconds: float) -> str:
    host, port = address
    name = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
    try:
        async with asyncio.timeout(seconds):
            connection = await create_conn(host, port, **options)
            try:
                if "sasl_oauth_token_provider" in options:
                    await _check_token(connection)
            finally:
                connection.close()
    except (errors.KafkaError, OSError) as error:
        if is_bad_login(error):
            raise explained(error, "") from None
        raise not_connected(f"Kafka at {name}", error) from None
    return name


async def _check_token(connection: Any) -> None:
    """Make one request to check the token, since aiokafka mistakes a refused token for a success."""
    with contextlib.suppress(errors.KafkaError):
        if (await connection.send(MetadataRequest([], allow_auto_topic_creation=False))).brokers:
            return
    raise AuthenticationFailed("Kafka refused the token")
