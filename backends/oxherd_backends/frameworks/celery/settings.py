"""A QueueServer's `spec.celery`, and what the backend can do."""

from datetime import timedelta
from typing import Annotated, Literal

from pydantic import Field

from oxherd_backends.contract.parts import Publisher, WorkerControl
from oxherd_backends.frameworks.engine.settings import RedisFrameworkSettings, counted_and_added_to
from oxherd_backends.helpers.durations import Duration

CAPABILITIES = counted_and_added_to(
    parts=(Publisher, WorkerControl),
    options=("delay", "priority", "job_id"),
    counts=("waiting", "active", "delayed", "due", "next_due_at"),
    # A task that has left its queue shows as running only when the workers are next asked.
    counts_lag=timedelta(seconds=10),
    names_busy_workers=True,
    tested_against="Celery 5.2 to 5.7 on Redis 8.8 and RabbitMQ 4.2",
)
URL_SCHEMES = ("redis", "rediss", "sentinel", "amqp", "amqps", "pyamqp", "librabbitmq")
Serializer = Literal["json", "msgpack", "pickle"]
_Name = Annotated[str, Field(min_length=1, max_length=200)]


class CelerySettings(RedisFrameworkSettings):
    """Settings of the `celery` backend. Each default is Celery's own: set what your application sets."""

    tls_schemes = ("rediss", "amqps")

    serializer: Serializer = "json"
    """How tasks and questions to workers are written. It must be in the application's `accept_content`."""
    remote_control: bool = True
    """As `worker_enable_remote_control`. With `false`, workers are not asked what they run."""
    control_exchange: _Name = "celery"
    """As `control_exchange`."""
    global_keyprefix: Annotated[str, Field(max_length=200)] = ""
    """On Redis, as the transport option `global_keyprefix`."""
    sep: _Name | None = None
    """On Redis, as the transport option `sep`. Default: the bytes 6 and 22."""
    priority_steps: (
        Annotated[list[Annotated[int, Field(ge=0, le=255)]], Field(min_length=1, max_length=256)] | None
    ) = None
    """On Redis, as the transport option `priority_steps`. Default: 0, 3, 6 and 9."""
    visibility_timeout: Duration = timedelta(hours=1)
    """On Redis, as the transport option `visibility_timeout`: when a killed worker's tasks come back.
    It is also the longest `delay`."""
    unacked_key: _Name = "unacked"
    """On Redis, as the transport option `unacked_key`."""
    unacked_index_key: _Name = "unacked_index"
    """On Redis, as the transport option `unacked_index_key`."""
    peek: bool = True
    """On RabbitMQ, read the ETAs in a queue that has no consumer, which marks its tasks as redelivered.
    With `false`, a task with an ETA keeps a pod."""

    def port_of(self, scheme: str) -> int:
        return {"sentinel": 26379, "amqps": 5671}.get(
            scheme, self.default_port() if "redis" in scheme else 5672
        )
