"""A QueueServer's `spec.pubsub`, and what the backend can do."""

from datetime import timedelta
from typing import Annotated

from pydantic import Field

from oxherd_backends.brokers.settings import BrokerSettings
from oxherd_backends.capabilities import Capabilities

CAPABILITIES = Capabilities(
    options=("job_id",),
    largest_message=10_000_000,
    queue_names=r"(?!goog)[a-zA-Z][-a-zA-Z0-9_.~+]{2,250}",
    counts=("waiting", "dead_lettered"),
    counts_lag=timedelta(minutes=4),
    poll_seconds=15,
    tested_against="Google's emulator, and a stub of Cloud Monitoring",
)


class PubSubSettings(BrokerSettings):
    """Settings of the `pubsub` backend. Its delivery rules are the defaults of all queues."""

    emulator_host: Annotated[str, Field(max_length=300, pattern=r"^[-A-Za-z0-9_.]+:[0-9]{1,5}$")] | None = (
        None
    )
    """HOST:PORT of an emulator, which is dialled without TLS or credentials."""
    monitoring_url: Annotated[str, Field(max_length=2048, pattern=r"^https?://[^@]+$")] | None = None
    """The Cloud Monitoring API, which alone counts messages. Default: Google's, or with an emulator none."""

    def default_port(self) -> int:
        return 443

    def requires_tls(self, scheme: str, query: dict[str, str]) -> bool:
        return self.emulator_host is None
