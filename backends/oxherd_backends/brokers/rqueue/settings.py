"""A QueueServer's `spec.rqueue`, and what the backend can do."""

from datetime import timedelta
from typing import Annotated

from pydantic import Field

from oxherd_backends.brokers.engine.settings import BROKER_PARTS, BrokerSettings
from oxherd_backends.contract.capabilities import Capabilities
from oxherd_backends.helpers.model import Model

CAPABILITIES = Capabilities(
    parts=BROKER_PARTS,
    options=("delay", "job_id"),
    longest_delay=timedelta(days=365),
    largest_message=16 * 2**20,
    queue_names=r"[-\w.]{1,200}",
    counts=("waiting", "active", "delayed", "due", "dead_lettered"),
    poll_seconds=1,
    creates_queues=False,
    has_envelope=True,
    tested_against="Rqueue 3.2 on Redis 8.8",
)

Name = Annotated[str, Field(pattern=r"^[-A-Za-z0-9_.]{1,200}$")]
ClassName = Annotated[str, Field(pattern=r"^[A-Za-z0-9_.$#]{1,1000}$")]


class Listener(Model):
    """What a queue's `@RqueueListener` declares."""

    queue: Name
    """The queue's name."""
    class_name: ClassName | None = None
    """The Java class of its payloads. Each type argument follows a `#`: `java.util.ArrayList#shop.Order`."""
    dead_letter_queue: Name | None = None
    """Its `deadLetterQueue`. Default: the queue's name and `_dlq`."""
    priorities: Annotated[list[Name], Field(max_length=20)] = Field(default_factory=list)
    """The names of its priority sub-queues, the most urgent first."""


class RqueueSettings(BrokerSettings):
    """Settings of the `rqueue` backend. Its delivery rules are the defaults of all queues."""

    standard_port = 6379
    tls_schemes = ("rediss",)

    version: Annotated[int, Field(ge=3, le=4)] = 4
    """The applications' major version of Rqueue. Publishing is tested with 3, and refused with 4."""
    prefix: Annotated[str, Field(min_length=1, max_length=200)] = "__rq::"
    """The applications' `rqueue.key.prefix`."""
    cluster_mode: bool | None = None
    """The applications' `rqueue.cluster.mode`, which decides the keys' names.
    Default: true, and a queue with messages only under the other names is reported."""
    class_name: ClassName | None = None
    """The Java class of the payloads on queues whose listener names none."""
    listeners: Annotated[list[Listener], Field(max_length=200)] = Field(default_factory=list)
    """The class, dead-letter queue and priorities of each queue."""
