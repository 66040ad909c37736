"""A QueueServer's `spec.pubsub`, and what the backend can do."""

from datetime import timedelta

from oxherd_backends.brokers.settings import BrokerSettings
from oxherd_backends.capabilities import Capabilities

CAPABILITIES = Capabilities(
    options=("job_id",),
    largest_message=10_000_000,
    queue_names=r"(?!goog)[a-zA-Z][-\w.~+]{2,250}",
    counts=("waiting", "dead_lettered"),
    counts_lag=timedelta(minutes=4),
    poll_seconds=15,
    tested_against="Google's emulator, and a stub of Cloud Monitoring",
)


class PubSubSettings(BrokerSettings):
    """Settings of the `pubsub` backend. Its delivery rules are the defaults of all queues."""

    def default_port(self) -> int:
        return 443

    def requires_tls(self, scheme: str, query: dict[str, str]) -> bool:
        return True
