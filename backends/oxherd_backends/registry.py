"""The one place that knows every driver. A driver's client library is imported when it is opened."""

import pkgutil
from dataclasses import dataclass

from oxherd_backends.capabilities import Capabilities
from oxherd_backends.errors import InvalidSettings
from oxherd_backends.extras import needing
from oxherd_backends.imqueue import settings as imqueue
from oxherd_backends.kafka import settings as kafka
from oxherd_backends.nats import settings as nats
from oxherd_backends.postgres import settings as postgres
from oxherd_backends.pubsub import settings as pubsub
from oxherd_backends.rabbitmq import settings as rabbitmq
from oxherd_backends.redis import settings as redis
from oxherd_backends.rqueue import settings as rqueue
from oxherd_backends.seam import Backend
from oxherd_backends.servicebus import settings as servicebus
from oxherd_backends.settings import BackendSettings, ServerSettings
from oxherd_backends.sqs import settings as sqs


@dataclass(frozen=True)
class Driver:
    """`oxherd_backends.<name>.backend.open_<name>` makes its `Backend` from `ServerSettings`."""

    settings: type[BackendSettings]
    capabilities: Capabilities
    url_schemes: tuple[str, ...]


DRIVERS = {
    "redis": Driver(redis.RedisSettings, redis.CAPABILITIES, ("redis", "rediss")),
    "postgres": Driver(postgres.PostgresSettings, postgres.CAPABILITIES, ("postgres", "postgresql")),
    "rabbitmq": Driver(rabbitmq.RabbitMqSettings, rabbitmq.CAPABILITIES, ("amqp", "amqps")),
    "nats": Driver(nats.NatsSettings, nats.CAPABILITIES, ("nats", "tls")),
    "sqs": Driver(sqs.SqsSettings, sqs.CAPABILITIES, ("sqs",)),
    "kafka": Driver(kafka.KafkaSettings, kafka.CAPABILITIES, ("kafka", "kafkas")),
    "pubsub": Driver(pubsub.PubSubSettings, pubsub.CAPABILITIES, ("pubsub",)),
    "servicebus": Driver(servicebus.ServiceBusSettings, servicebus.CAPABILITIES, ("servicebus",)),
    "imqueue": Driver(imqueue.ImqueueSettings, imqueue.CAPABILITIES, ("redis", "rediss")),
    "rqueue": Driver(rqueue.RqueueSettings, rqueue.CAPABILITIES, ("redis", "rediss")),
}


def open_backend(settings: ServerSettings) -> Backend:
    """Nothing is dialled until the first call on the result."""
    if settings.backend not in DRIVERS:
        raise InvalidSettings(f"backend {settings.backend!r} is not one of {', '.join(DRIVERS)}")
    with needing(name := settings.backend, f"backend {name}"):
        backend: Backend = pkgutil.resolve_name(f"oxherd_backends.{name}.backend:open_{name}")(settings)
    return backend


def backend_for_url(url: str) -> str | None:
    scheme = url.strip().lower().partition("://")[0]
    return next((name for name, driver in DRIVERS.items() if scheme in driver.url_schemes), None)
