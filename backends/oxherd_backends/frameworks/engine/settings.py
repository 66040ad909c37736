"""The base of the block in a QueueServer of each framework that keeps its queues in Redis."""

from typing import Literal

from oxherd_backends.connections.redis.topology import TopologySettings

QUEUE_NAMES = r"[^\x00-\x1f\x7f]{1,200}"


class RedisFrameworkSettings(TopologySettings):
    mode: Literal["standalone", "sentinel"] = "standalone"
    """What a Redis URL's hosts are: one server, or Sentinels. Separate hosts with commas."""
