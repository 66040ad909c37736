"""A QueueServer's `spec.redis`."""

from typing import Annotated, Literal

from pydantic import Field

from oxherd_backends.model import Model


class RedisSettings(Model):
    """Settings of the `redis` backend."""

    prefix: Annotated[str, Field(min_length=1, max_length=200)] | None = None
    """What BullMQ's keys begin with, for producers too. Default: `bull`, or `{bull}` in a cluster."""
    mode: Literal["standalone", "sentinel", "cluster"] = "standalone"
    """What the URL's hosts are: one server, Sentinels, or nodes of a cluster. Separate hosts with commas."""
    master_name: Annotated[str, Field(min_length=1, max_length=200)] | None = None
    """The name under which the Sentinels know the master. Default: `mymaster`."""

    def key_prefix(self) -> str:
        return self.prefix or ("{bull}" if self.mode == "cluster" else "bull")
