"""A QueueServer's `spec.nats`, and what the backend can do."""

from typing import Annotated

from pydantic import Field

from oxherd_backends.brokers.settings import BrokerSettings
from oxherd_backends.capabilities import Capabilities

CAPABILITIES = Capabilities(
    options=("job_id",),
    largest_message=2**20,
    queue_names=r"[-\w]{1,100}(\.[-\w]{1,20}){0,5}",
    counts=("waiting", "active", "dead_lettered"),
    deduplication="2 minutes",
    tested_against="NATS 2.9",
)


class NatsSettings(BrokerSettings):
    """Settings of the `nats` backend. Its delivery rules are the defaults of all queues."""

    stream: Annotated[str, Field(pattern=r"^[-A-Za-z0-9_{}]{1,100}$")] = "{queue}"
    """The name of a queue's stream. `{queue}` stands for the queue's name, with `_` for its dots."""
    consumer: Annotated[str, Field(pattern=r"^[-A-Za-z0-9_{}]{1,100}$")] = "{queue}"
    """The name of its durable pull consumer, likewise."""
    subject: Annotated[str, Field(pattern=r"^[-A-Za-z0-9_{}.]{1,100}$")] = "{queue}"
    """The subject to which its jobs are published."""
    replicas: Annotated[int, Field(ge=1, le=5)] = 1
    """How many servers hold each stream that Oxherd creates."""

    def default_port(self) -> int:
        return 4222

    def requires_tls(self, scheme: str, query: dict[str, str]) -> bool:
        return scheme == "tls"
