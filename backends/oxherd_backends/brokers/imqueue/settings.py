"""A QueueServer's `spec.imqueue`, and what the backend can do."""

from datetime import timedelta
from typing import Annotated

from pydantic import Field

from oxherd_backends.brokers.engine.settings import BROKER_PARTS, BrokerSettings
from oxherd_backends.contract.capabilities import Capabilities

CAPABILITIES = Capabilities(
    parts=BROKER_PARTS,
    options=("delay", "job_id"),
    longest_delay=timedelta(days=365),
    largest_message=16 * 2**20,
    queue_names=r"[-\w.]{1,200}",
    counts=("waiting", "active", "delayed", "due", "dead_lettered"),
    sees_other_workers_jobs=False,  # Node drops its lease without awaiting its listeners
    poll_seconds=1,
    creates_queues=False,
    has_envelope=True,
    tested_against="@imqueue/core 2.0.26 on Redis 8.8",
)


class ImqueueSettings(BrokerSettings):
    """Settings of the `imqueue` backend. Its delivery rules are the defaults of all queues."""

    standard_port = 6379
    tls_schemes = ("rediss",)

    prefix: Annotated[str, Field(pattern=r"^[-A-Za-z0-9_.]{1,100}$")] = "imq"
    """What imqueue's keys begin with: its `prefix` option."""
    safe_delivery: bool = True
    """Whether the message of a killed worker comes back. False is imqueue's quick mode, which loses it."""
    gzip: bool = False
    """Publish gzipped messages, for consumers with imqueue's `useGzip`. Oxherd's handlers read both kinds."""

    def environment(self) -> dict[str, str | None]:
        return {
            "PREFIX": self.prefix,
            "IMQUEUE_SAFE_DELIVERY": str(self.safe_delivery).lower(),
            "IMQUEUE_GZIP": str(self.gzip).lower(),
        }
