"""The one place that knows every driver. A driver's client library is imported when it is opened."""

import importlib
import pkgutil
from collections import UserDict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from oxherd_backends.backend import Backend
from oxherd_backends.contract.capabilities import Capabilities
from oxherd_backends.contract.errors import InvalidSettings
from oxherd_backends.contract.parts import Observer
from oxherd_backends.contract.settings import BackendSettings, ServerSettings
from oxherd_backends.extras import needing


@dataclass(frozen=True)
class Driver:
    """A driver's registration."""

    settings: type[BackendSettings]
    capabilities: Capabilities
    url_schemes: tuple[str, ...]
    class_name: str
    """The `Observer` or the `Broker` in the module `driver`, which is beside that of the settings."""


# Each driver's package, the class of its settings, its own class, and its URL schemes unless its settings
# name those.
_BUILT_IN = {
    "redis": ("bullmq.redis", "RedisSettings", "RedisDriver", ("redis", "rediss")),
    "postgres": ("bullmq.postgres", "PostgresSettings", "PostgresDriver", ("postgres", "postgresql")),
    "rabbitmq": ("brokers.rabbitmq", "RabbitMqSettings", "RabbitMq", ("amqp", "amqps")),
    "nats": ("brokers.nats", "NatsSettings", "Nats", ("nats", "tls")),
    "sqs": ("brokers.sqs", "SqsSettings", "Sqs", ("sqs",)),
    "kafka": ("brokers.kafka", "KafkaSettings", "Kafka", ("kafka", "kafkas")),
    "pubsub": ("brokers.pubsub", "PubSubSettings", "PubSub", ("pubsub",)),
    "servicebus": ("brokers.servicebus", "ServiceBusSettings", "ServiceBus", ("servicebus",)),
    "imqueue": ("brokers.imqueue", "ImqueueSettings", "Imqueue", ("redis", "rediss")),
    "rqueue": ("brokers.rqueue", "RqueueSettings", "Rqueue", ("redis", "rediss")),
    "celery": ("frameworks.celery", "CelerySettings", "CeleryDriver", None),
    "sidekiq": ("frameworks.sidekiq", "SidekiqSettings", "SidekiqDriver", ("redis", "rediss")),
    "bull": ("frameworks.bull", "BullSettings", "BullDriver", ("redis", "rediss")),
    "rediskeys": ("frameworks.rediskeys", "RedisKeysSettings", "RedisKeys", ("redis", "rediss")),
    "sql": ("frameworks.sql", "SqlSettings", "SqlObserver", ("postgres", "postgresql")),
}


class _Drivers(UserDict[str, Driver]):
    """Imports a driver's settings at their first use, since all of them would slow a worker's start."""

    def __missing__(self, name: str) -> Driver:
        package, settings, class_name, schemes = _BUILT_IN[name]
        module = importlib.import_module(f"oxherd_backends.{package}.settings")
        self[name] = Driver(
            getattr(module, settings), module.CAPABILITIES, schemes or module.URL_SCHEMES, class_name
        )
        return self[name]

    def __contains__(self, name: object) -> bool:
        return name in _BUILT_IN or name in self.data

    def __iter__(self) -> Iterator[str]:
        return iter(_BUILT_IN | self.data)

    def __len__(self) -> int:
        return len(_BUILT_IN | self.data)


DRIVERS = _Drivers()


def driver_of(backend: str) -> Driver:
    if backend not in DRIVERS:
        raise InvalidSettings(f"backend {backend!r} is not one of {', '.join(DRIVERS)}")
    return DRIVERS[backend]


def open_backend(settings: ServerSettings) -> Backend:
    """Open a backend. It does not connect until its first call."""
    name, driver = settings.backend, driver_of(settings.backend)
    package = driver.settings.__module__.rpartition(".")[0]
    with needing(name, f"backend {name}"):
        create = pkgutil.resolve_name(f"{package}.driver:{driver.class_name}")
    if issubclass(create, Observer):
        return Backend(name, driver.capabilities, create(settings))
    from oxherd_backends.brokers.engine.driver import BrokerDriver  # it would slow a BullMQ worker's start

    options: Any = settings.backend_options(driver.settings)
    parts = BrokerDriver(lambda: create(settings, options), driver.capabilities, settings, options)
    return Backend(name, driver.capabilities, parts)


def backend_for_url(url: str) -> str | None:
    scheme = url.strip().lower().partition("://")[0]
    return next((name for name, driver in DRIVERS.items() if scheme in driver.url_schemes), None)
