"""What the settings and the capabilities of the frameworks have in common."""

from datetime import timedelta
from functools import partial
from typing import Literal

from oxherd_backends.connections.redis.topology import TopologySettings
from oxherd_backends.contract.capabilities import Capabilities
from oxherd_backends.contract.payloads import MAX_PAYLOAD_BYTES

counted_only = partial(
    Capabilities, queue_names=r"[^\x00-\x1f\x7f]{1,200}", creates_queues=False, watching="Polled every 0.25 s"
)
counted_and_added_to = partial(
    counted_only, longest_delay=timedelta(days=3650), largest_message=MAX_PAYLOAD_BYTES, has_envelope=True
)


class RedisFrameworkSettings(TopologySettings):
    mode: Literal["standalone", "sentinel"] = "standalone"
    """What a Redis URL's hosts are: one server, or Sentinels. Separate hosts with commas."""
