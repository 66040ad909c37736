"""A namespace's address and credentials, and the SDK's clients, built from the current settings."""

import asyncio
import logging
import ssl
from dataclasses import dataclass, field
from typing import Any

from azure.core.pipeline.transport import AioHttpTransport
from azure.identity.aio import DefaultAzureCredential
from azure.servicebus import TransportType, parse_connection_string
from azure.servicebus.aio import ServiceBusClient
from azure.servicebus.aio.management import ServiceBusAdministrationClient

from oxherd_backends.brokers.servicebus.settings import ServiceBusSettings
from oxherd_backends.connections.tls import server_context, tls_context
from oxherd_backends.connections.urls import not_connected, resolve_url
from oxherd_backends.contract.errors import InvalidSettings, Unreachable
from oxherd_backends.contract.settings import ServerSettings

ANSWER_SECONDS = 8
AMQPS_PORT = 5671
SASL_GREETING = b"AMQP\x03\x01\x00\x00"

# At INFO the SDK tells of every request and every change of a link's state.
logging.getLogger("azure").setLevel(logging.WARNING)


@dataclass(frozen=True)
class Access:
    host: str
    port: int
    key: str | None = field(repr=False)
    """The key's name and value, as they appear in a connection string."""


class _ManagementTransport(AioHttpTransport):  # type: ignore[misc]
    """The SDK takes only a CA's path, from which it would build Python's default context."""

    def __init__(self, settings: ServerSettings) -> None:
        super().__init__()
        self._settings = settings
        self._contexts: dict[bytes | None, ssl.SSLContext] = {}

    async def send(self, request: Any, **config: Any) -> Any:
        path = self._settings.secret_path("ca")
        # A connection is reused only with the same context, so a new one is built only for a new CA.
        if (ca := path.read_bytes() if path else None) not in self._contexts:
            self._contexts = {ca: server_context(self._settings)}
        return await super().send(request, ssl=self._contexts[ca], **config)


class Namespace:
    def __init__(self, settings: ServerSettings, options: ServiceBusSettings) -> None:
        self.has_management = bool(options.management_endpoint) or not options.emulator
        self._settings = settings
        self._options = options
        self._identity: DefaultAzureCredential | None = None
        self._managers: dict[Access, ServiceBusAdministrationClient] = {}
        self._accepted: dict[tuple[str, str], Access] = {}

    def note_accepted(self, queue: str, right: str) -> None:
        self._accepted[queue, right] = self._access()

    def note_refused(self, queue: str, right: str) -> None:
        """A key that is refused where it has worked has been revoked."""
        if self._accepted.get((queue, right)) == self._access():
            self._accepted.clear()

    def was_accepted(self) -> bool:
        """Whether the credentials are taken to be valid: a key has worked before, or an identity is used."""
        access = self._access()
        return access.key is None or access in self._accepted.values()

    def _access(self) -> Access:
        url = resolve_url(self._settings, ("servicebus",), self._options.default_port())
        name, key = url.username, url.password
        if key and "endpoint=" in key.lower():
            try:
                parsed = parse_connection_string(key)
            except ValueError:
                raise InvalidSettings("the password is not a valid connection string") from None
            name, key = parsed.shared_access_key_name, parsed.shared_access_key
        is_needed = url.username or url.password or self._options.emulator
        if is_needed and (not name or not key or ";" in name + key):
            raise InvalidSettings(
                "servicebus needs a shared access key's name as the username and its key as the password, "
                "or a connection string with both as the password"
            )
        if self._options.emulator and self._settings.tls:
            raise InvalidSettings("servicebus.emulator uses no TLS, so it cannot go with connection.tls")
        return Access(*url.addresses[0], f"SharedAccessKeyName={name};SharedAccessKey={key}" if key else None)

    def _own_identity(self) -> DefaultAzureCredential:
        self._identity = self._identity or DefaultAzureCredential()
        return self._identity

    def client(self) -> ServiceBusClient:
        """Return an SDK client. It holds no connection: each of its senders and receivers opens its own."""
        access = self._access()
        address = f"sb://{access.host}:{access.port}"
        options: dict[str, Any] = {"retry_total": 0}
        if self._options.emulator:
            emulator = f"Endpoint={address};{access.key};UseDevelopmentEmulator=true"
            return ServiceBusClient.from_connection_string(emulator, **options)
        options["ssl_context"] = tls_context(self._settings, pin_name=True)
        if access.port != AMQPS_PORT:  # the SDK ignores the port of a namespace
            options |= {"custom_endpoint_address": address, "transport_type": TransportType.Amqp}
        if access.key:
            return ServiceBusClient.from_connection_string(
                f"Endpoint=sb://{access.host};{access.key}", **options
            )
        return ServiceBusClient(access.host, self._own_identity(), **options)

    def manager(self) -> ServiceBusAdministrationClient:
        if not self.has_management:
            raise InvalidSettings("an emulator needs provision: false, or servicebus.managementEndpoint")
        # The client of a replaced key stays open, since calls may be under way on it.
        if (access := self._access()) not in self._managers:
            host = self._options.management_endpoint or access.host
            options: dict[str, Any] = {"retry_total": 0, "transport": _ManagementTransport(self._settings)}
            self._managers[access] = (
                ServiceBusAdministrationClient.from_connection_string(
                    f"Endpoint=sb://{host};{access.key}", **options
                )
                if access.key
                else ServiceBusAdministrationClient(host, self._own_identity(), **options)
            )
        return self._managers[access]

    async def greet(self) -> None:
        """Exchange AMQP protocol headers. Rights are per queue, so no other check works for every user."""
        access = self._access()
        server = f"Service Bus at {access.host}:{access.port}"
        context = None if self._options.emulator else tls_context(self._settings, pin_name=True)
        try:
            async with asyncio.timeout(ANSWER_SECONDS):
                reader, writer = await asyncio.open_connection(access.host, access.port, ssl=context)
                try:
                    writer.write(SASL_GREETING)
                    answer = await reader.readexactly(len(SASL_GREETING))
                finally:
                    writer.transport.abort()
        except (OSError, EOFError) as error:
            raise not_connected(server, error) from None
        if answer != SASL_GREETING:
            raise Unreachable(f"{server} does not speak AMQP 1.0")

    async def close(self) -> None:
        while self._managers:
            await self._managers.popitem()[1].close()
        if identity := self._identity:
            self._identity = None
            await identity.close()
