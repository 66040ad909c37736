"""A QueueServer's `spec.nats`, and what the backend can do."""

from typing import Annotated

from pydantic import Field

from oxherd_backends.brokers.engine.settings import BROKER_PARTS, BrokerSettings
from oxherd_backends.contract.capabilities import Capabilities

CAPABILITIES = Capabilities(
    parts=BROKER_PARTS,
    options=("job_id",),
    largest_message=2**20,
    queue_names=r"(?=.{1,255}$)[-\w]+(\.[-\w]+)*",
    counts=("waiting", "active", "dead_lettered"),
    deduplication="for 2 minutes",
    suits_short_lived_workers=True,
    tested_against="NATS 2.15",
)


class NatsSettings(BrokerSettings):
    """Settings of the `nats` backend. Its delivery rules are the defaults of all queues."""

    standard_port = 4222
    tls_schemes = ("tls",)

    stream: Annotated[str, Field(pattern=r"^[-A-Za-z0-9_{}]{1,100}$")] = "{queue}"
    """The name of a queue's stream. `{queue}` stands for the queue's name, with `_` for its dots."""
    consumer: Annotated[str, Field(pattern=r"^[-A-Za-z0-9_{}]{1,100}$")] = "{queue}"
    """The name of a queue's durable pull consumer. `{queue}` is replaced as in `stream`."""
    subject: Annotated[str, Field(pattern=r"^[-A-Za-z0-9_{}.]{1,100}$")] = "{queue}"
    """The subject to which a queue's jobs are published."""
    replicas: Annotated[int, Field(ge=1, le=5)] = 1
    """How many servers hold each stream that Oxherd creates. An edit is applied, unless it is to 1."""
    max_bytes: Annotated[int, Field(ge=1)] | None = None
    """The size limit of each stream that Oxherd creates. A full one refuses new jobs. Default: no limit."""
    domain: Annotated[str, Field(pattern=r"^[-A-Za-z0-9_]{1,100}$")] | None = None
    """The JetStream domain that has the streams, such as a hub behind a leaf node. Default: the server's."""
