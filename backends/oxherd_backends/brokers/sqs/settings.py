"""A QueueServer's `spec.sqs`, and what the backend can do."""

from datetime import timedelta
from typing import Annotated

from pydantic import Field

from oxherd_backends.brokers.engine.settings import BROKER_PARTS, BrokerSettings
from oxherd_backends.contract.capabilities import Capabilities

CAPABILITIES = Capabilities(
    parts=BROKER_PARTS,
    options=("delay", "job_id", "group"),
    longest_delay=timedelta(minutes=15),
    largest_message=2**20,
    queue_names=r"[-a-zA-Z0-9_]{1,80}|[-a-zA-Z0-9_]{1,75}\.fifo",
    counts=("waiting", "active", "delayed", "dead_lettered"),
    counts_lag=timedelta(minutes=1),
    poll_seconds=2,
    deduplication="for 5 minutes, on FIFO queues",
    suits_short_lived_workers=True,
    tested_against="moto, an emulator",
)

Endpoint = Annotated[str, Field(max_length=2048, pattern=r"^https?://[^@]+$")]
RoleArn = Annotated[str, Field(max_length=2048, pattern=r"^arn:[-a-z]+:iam::[0-9]{12}:role/[!-~]+$")]


class SqsSettings(BrokerSettings):
    """Settings of the `sqs` backend. Its delivery rules are the defaults of all queues."""

    standard_port = 443

    endpoint: Endpoint | None = None
    """A VPC endpoint or an emulator. Default: the public endpoint of the URL's region."""
    account_id: Annotated[str, Field(pattern=r"^[0-9]{12}$")] | None = None
    """The AWS account that has the queues, if their policies admit this one. Default: the caller's own."""
    role_arn: RoleArn | None = None
    """A role to assume with the connection's credentials. It may be another account's."""
    external_id: Annotated[str, Field(max_length=1224, pattern=r"^[-A-Za-z0-9_+=,.@:/]{2,}$")] | None = None
    """The external id that the role's trust policy asks for."""
    sts_endpoint: Endpoint | None = None
    """Where the role is assumed. Default: the public STS endpoint of the URL's region."""
    direct_dead_letters: bool = False
    """Send dead letters straight to their queue. That is faster, but SQS then cannot tell their source."""

    def requires_tls(self, scheme: str, query: dict[str, str]) -> bool:
        return not (self.endpoint or "").startswith("http://")
