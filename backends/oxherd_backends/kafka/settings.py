"""A QueueServer's `spec.kafka`, and what the backend can do."""

from typing import Annotated, Literal

from pydantic import Field

from oxherd_backends.brokers.settings import BrokerSettings
from oxherd_backends.capabilities import Capabilities

CAPABILITIES = Capabilities(
    options=("job_id", "group"),
    largest_message=1_000_000,
    queue_names=r"[-\w][-\w.]{0,244}",
    counts=("waiting", "dead_lettered"),
    poll_seconds=1,
    tested_against="Apache Kafka 4.1",
)


class KafkaSettings(BrokerSettings):
    """Settings of the `kafka` backend. Its delivery rules are the defaults of all queues."""

    partitions: Annotated[int, Field(ge=1, le=1000)] = 6
    """Of each topic that Oxherd creates. No more workers than that can take its jobs."""
    replication_factor: Annotated[int, Field(ge=1, le=9)] | None = None
    """Of each topic that Oxherd creates. Default: 3, or the number of brokers if that is less."""
    group: Annotated[str, Field(pattern=r"^[-A-Za-z0-9_{}.]{1,200}$")] = "{queue}"
    """The consumer group of a queue's workers. `{queue}` stands for the queue's name."""
    ordered: bool = True
    """Run one job of a partition at a time. False runs them side by side."""
    sasl_mechanism: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"] = "PLAIN"
    """How the connection's username and password are presented, if it has them."""

    def default_port(self) -> int:
        return 9092

    def requires_tls(self, scheme: str, query: dict[str, str]) -> bool:
        return scheme == "kafkas"
