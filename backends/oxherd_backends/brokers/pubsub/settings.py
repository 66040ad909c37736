"""A QueueServer's `spec.pubsub`, and what the backend can do."""

from datetime import timedelta
from typing import Annotated

from pydantic import Field

from oxherd_backends.brokers.engine.settings import BROKER_PARTS, BrokerSettings
from oxherd_backends.contract.capabilities import Capabilities

CAPABILITIES = Capabilities(
    parts=BROKER_PARTS,
    options=("job_id",),
    largest_message=10_000_000,
    queue_names=r"(?!goog)[a-zA-Z][-a-zA-Z0-9_.~+]{2,254}",
    counts=("waiting", "dead_lettered"),
    counts_lag=timedelta(minutes=4),
    poll_seconds=15,
    tested_against="Google's pstest and emulator, and a stub of Cloud Monitoring",
)

Topic = Annotated[
    str, Field(max_length=400, pattern=r"^(projects/[-a-z0-9.:]+/topics/)?[a-zA-Z][-a-zA-Z0-9_.~+%]{2,254}$")
]


class PubSubSettings(BrokerSettings):
    """Settings of the `pubsub` backend. Its delivery rules are the defaults of all queues."""

    standard_port = 443

    emulator_host: Annotated[str, Field(max_length=300, pattern=r"^[-A-Za-z0-9_.]+:[0-9]{1,5}$")] | None = (
        None
    )
    """HOST:PORT of an emulator. Oxherd connects to it without TLS or credentials."""
    monitoring_url: Annotated[str, Field(max_length=2048, pattern=r"^https?://[^@]+$")] | None = None
    """The Cloud Monitoring API, the only source of message counts. Default: Google's, or none with an
    emulator.
    """
    topics: dict[str, Topic] | None = None
    """By queue, someone else's topic that its subscription reads: NAME or projects/PROJECT/topics/NAME."""

    def requires_tls(self, scheme: str, query: dict[str, str]) -> bool:
        return self.emulator_host is None
