"""A QueueServer's `spec.redis`."""

from typing import Annotated, Literal

from pydantic import Field

from oxherd_backends.bullmq.engine.capabilities import of_bullmq
from oxherd_backends.connections.redis.topology import Topology
from oxherd_backends.contract.parts import Backups, Storage
from oxherd_backends.contract.settings import BackendSettings

CAPABILITIES = of_bullmq("Redis 8.8 and Valkey 9.1", Backups, Storage)


class RedisSettings(BackendSettings):
    """Settings of the `redis` backend."""

    prefix: Annotated[str, Field(min_length=1, max_length=200)] | None = None
    """What BullMQ's keys begin with, for producers too. Default: `bull`, or `{bull}` in a cluster."""
    mode: Literal["standalone", "sentinel", "cluster"] = "standalone"
    """What the URL's hosts are: one server, Sentinels, or nodes of a cluster. Separate hosts with commas."""
    master_name: Annotated[str, Field(min_length=1, max_length=200)] | None = None
    """The name under which the Sentinels know the master. Default: `mymaster`."""

    def default_port(self) -> int:
        return self.topology().default_port()

    def requires_tls(self, scheme: str, query: dict[str, str]) -> bool:
        return scheme == "rediss"

    def environment(self) -> dict[str, str | None]:
        master = self.topology().master_name if self.mode == "sentinel" else None
        return {"PREFIX": self.key_prefix(), "REDIS_MODE": self.mode, "REDIS_MASTER_NAME": master}

    def topology(self) -> Topology:
        return Topology(self.mode, self.master_name or Topology.master_name)

    def key_prefix(self) -> str:
        return self.prefix or ("{bull}" if self.mode == "cluster" else "bull")
