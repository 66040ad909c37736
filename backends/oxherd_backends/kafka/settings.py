"""A QueueServer's `spec.kafka`, and what the backend can do."""

from oxherd_backends.brokers.settings import BrokerSettings
from oxherd_backends.capabilities import Capabilities

CAPABILITIES = Capabilities(
    options=("job_id", "group"),
    largest_message=1_000_000,
    queue_names=r"[-\w.]{1,245}",
    counts=("waiting", "dead_lettered"),
    poll_seconds=1,
    tested_against="Apache Kafka 4",
)


class KafkaSettings(BrokerSettings):
    """Settings of the `kafka` backend. Its delivery rules are the defaults of all queues."""

    def default_port(self) -> int:
        return 9092

    def requires_tls(self, scheme: str, query: dict[str, str]) -> bool:
        return scheme == "kafkas"
