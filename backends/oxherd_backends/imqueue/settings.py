"""A QueueServer's `spec.imqueue`, and what the backend can do."""

from datetime import timedelta

from oxherd_backends.brokers.settings import BrokerSettings
from oxherd_backends.capabilities import Capabilities

CAPABILITIES = Capabilities(
    options=("delay", "job_id"),
    longest_delay=timedelta(days=365),
    largest_message=16 * 2**20,
    queue_names=r"[-\w.]{1,200}",
    counts=("waiting", "active", "delayed", "due", "dead_lettered"),
    poll_seconds=1,
    creates_queues=False,
    has_envelope=True,
    tested_against="",
)


class ImqueueSettings(BrokerSettings):
    """Settings of the `imqueue` backend. Its delivery rules are the defaults of all queues."""

    def default_port(self) -> int:
        return 6379

    def requires_tls(self, scheme: str, query: dict[str, str]) -> bool:
        return scheme == "rediss"
