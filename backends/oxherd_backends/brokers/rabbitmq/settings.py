"""A QueueServer's `spec.rabbitmq`, and what the backend can do."""

from datetime import timedelta
from typing import Annotated

from pydantic import Field

from oxherd_backends.brokers.engine.settings import BROKER_PARTS, BrokerSettings
from oxherd_backends.contract.capabilities import Capabilities

CAPABILITIES = Capabilities(
    parts=BROKER_PARTS,
    options=("delay", "job_id"),
    longest_delay=timedelta(days=40),
    largest_message=16 * 2**20,
    queue_names=r"(?!amq\.)[ -~]{1,255}",
    counts=("waiting", "active", "delayed", "dead_lettered"),
    counts_lag=timedelta(seconds=15),
    poll_seconds=1,
    suits_short_lived_workers=True,
    tested_against="RabbitMQ 4.2",
)


class RabbitMqSettings(BrokerSettings):
    """Settings of the `rabbitmq` backend. Its delivery rules are the defaults of all queues."""

    standard_port = 5672
    tls_schemes = ("amqps",)

    exchange: Annotated[str, Field(pattern=r"^[-A-Za-z0-9_.]{1,200}$")] = "oxherd"
    """The topic exchange to which each queue is bound under its own name."""
    management_url: Annotated[str, Field(max_length=2048, pattern=r"^https?://[^@]+$")] | None = None
    """The management API, which alone counts messages that are in flight or delayed. Default: port 15672 of
    the host, or with TLS 15671."""
