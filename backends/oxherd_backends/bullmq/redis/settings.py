"""A QueueServer's `spec.redis`."""

from typing import Annotated

from pydantic import Field

from oxherd_backends.bullmq.engine.capabilities import of_bullmq
from oxherd_backends.connections.redis.topology import TopologySettings
from oxherd_backends.contract.parts import Backups, Storage

CAPABILITIES = of_bullmq("Redis 8.8 and Valkey 9.1", Backups, Storage)


class RedisSettings(TopologySettings):
    """Settings of the `redis` backend."""

    prefix: Annotated[str, Field(min_length=1, max_length=200)] | None = None
    """What BullMQ's keys begin with, for producers too. Default: `bull`, or `{bull}` in a cluster."""

    def environment(self) -> dict[str, str | None]:
        master = self.topology().master_name if self.mode == "sentinel" else None
        return {"PREFIX": self.key_prefix(), "REDIS_MODE": self.mode, "REDIS_MASTER_NAME": master}

    def key_prefix(self) -> str:
        return self.prefix or ("{bull}" if self.mode == "cluster" else "bull")
