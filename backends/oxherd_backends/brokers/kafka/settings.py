"""A QueueServer's `spec.kafka`, and what the backend can do."""

from typing import Annotated, Literal

from pydantic import Field

from oxherd_backends.brokers.engine.settings import BROKER_PARTS, BrokerSettings
from oxherd_backends.contract.capabilities import Capabilities
from oxherd_backends.helpers.model import Model

CAPABILITIES = Capabilities(
    parts=BROKER_PARTS,
    options=("job_id", "group"),
    largest_message=1_000_000,
    queue_names=r"[-\w][-\w.]{0,248}",
    counts=("waiting", "dead_lettered"),
    poll_seconds=1,
    tested_against="Apache Kafka 4.1",
)


class OAuth(Model):
    """Where OAUTHBEARER's token comes from."""

    token_url: Annotated[str, Field(max_length=2048, pattern=r"^https?://[^@]+$")] | None = None
    """The OAuth endpoint that exchanges the connection's username and password for tokens. If it is not set,
    the password is the token.
    """
    scope: Annotated[str, Field(max_length=1024)] | None = None
    """The scope that is requested with each token."""
    extensions: dict[str, Annotated[str, Field(max_length=256)]] | None = None
    """SASL extensions, such as Confluent Cloud's `logicalCluster` and `identityPoolId`."""


class KafkaSettings(BrokerSettings):
    """Settings of the `kafka` backend. Its delivery rules are the defaults of all queues."""

    standard_port = 9092

    partitions: Annotated[int, Field(ge=1, le=1000)] = 6
    """How many partitions a topic that Oxherd creates has. At most that many workers can take its jobs."""
    replication_factor: Annotated[int, Field(ge=1, le=9)] | None = None
    """How many replicas a topic that Oxherd creates has. Default: 3, or the number of brokers, up or down, if
    there are fewer.
    """
    group: Annotated[str, Field(pattern=r"^[ -~]{1,255}$")] = "{queue}"
    """The consumer group of a queue's workers. `{queue}` stands for the queue's name."""
    ordered: bool = True
    """Run one job of a partition at a time. False runs them side by side."""
    sasl_mechanism: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER", "AWS_MSK_IAM"] = "PLAIN"
    """How the connection's username and password are presented, if it has them."""
    oauth: OAuth | None = None
    """For `saslMechanism: OAUTHBEARER`."""
    aws_region: Annotated[str, Field(pattern=r"^[-a-z0-9]{1,40}$")] | None = None
    """For `saslMechanism: AWS_MSK_IAM`. Default: the region in the broker's host name."""
    start_from: Literal["earliest", "latest"] | None = None
    """Where a group with no offsets in a topic begins. Default: earliest."""
    store_start: bool | None = None
    """With `startFrom: latest`, whether counting stores the topic's end as the offsets of a group that has
    none. With false it writes nothing, and a partition with no offset counts as one job. Default: true."""
    event_hubs: bool | None = None
    """Use the timeouts and the size limit of Azure Event Hubs. Default: true for its host names."""

    def requires_tls(self, scheme: str, query: dict[str, str]) -> bool:
        return scheme == "kafkas" or self.sasl_mechanism == "AWS_MSK_IAM"
