"""A QueueServer's `spec.redis`."""

from typing import Annotated

from pydantic import Field

from oxherd_backends.model import Model


class RedisSettings(Model):
    """Settings of the `redis` backend."""

    prefix: Annotated[str, Field(min_length=1, max_length=200)] | None = None
    """What BullMQ's keys begin with; producers must use the same. Default: `bull`."""
