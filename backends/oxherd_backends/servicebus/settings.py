"""A QueueServer's `spec.servicebus`, and what the backend can do."""

from datetime import timedelta

from oxherd_backends.brokers.settings import BrokerSettings
from oxherd_backends.capabilities import Capabilities

CAPABILITIES = Capabilities(
    options=("delay", "job_id"),
    longest_delay=timedelta(days=365),
    largest_message=250_000,
    queue_names=r"[a-zA-Z0-9][-\w./]{0,250}",
    counts=("waiting", "delayed", "dead_lettered"),
    poll_seconds=5,
    deduplication="10 minutes",
    tested_against="The real SDK with a local AMQP peer. Unproven on Azure",
)


class ServiceBusSettings(BrokerSettings):
    """Settings of the `servicebus` backend. Its delivery rules are the defaults of all queues."""

    def default_port(self) -> int:
        return 5671

    def requires_tls(self, scheme: str, query: dict[str, str]) -> bool:
        return True
