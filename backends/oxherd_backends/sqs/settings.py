"""A QueueServer's `spec.sqs`, and what the backend can do."""

from datetime import timedelta
from typing import Annotated

from pydantic import Field

from oxherd_backends.brokers.settings import BrokerSettings
from oxherd_backends.capabilities import Capabilities

CAPABILITIES = Capabilities(
    options=("delay", "job_id", "group"),
    longest_delay=timedelta(minutes=15),
    largest_message=2**20,
    queue_names=r"[-a-zA-Z0-9_]{1,71}(\.fifo)?",
    counts=("waiting", "active", "delayed", "dead_lettered"),
    counts_lag=timedelta(minutes=1),
    poll_seconds=2,
    deduplication="5 minutes, on FIFO queues",
    tested_against="moto, an emulator",
)


class SqsSettings(BrokerSettings):
    """Settings of the `sqs` backend. Its delivery rules are the defaults of all queues."""

    endpoint: Annotated[str, Field(max_length=2048, pattern=r"^https?://[^@]+$")] | None = None
    """A VPC endpoint or an emulator. Default: the public endpoint of the URL's region."""

    def default_port(self) -> int:
        return 443

    def requires_tls(self, scheme: str, query: dict[str, str]) -> bool:
        return not (self.endpoint or "").startswith("http://")
