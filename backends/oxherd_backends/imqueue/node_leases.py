"""The leases of Node's safe mode: lists named `<prefix>:<queue>:worker:<uuid>:<deadline>`.

@imqueue/core 2.0.26 never returns one whose deadline has passed, so a killed process's message would stay.
"""

import time

from oxherd_backends.clock import now_ms
from oxherd_backends.imqueue.shards import Shard

KEYS_PER_LOOK = 1000


class NodeLeases:
    """Those of one shard. Only a scan finds them, and each look takes one step of it."""

    def __init__(self) -> None:
        self._cursor = b"0"
        self._first_seen: dict[bytes, float] = {}

    async def look(self, shard: Shard, visibility_ms: int) -> int:
        """Return the abandoned ones to the queue, and count the others."""
        self._cursor, found = await shard.command(
            "SCAN", self._cursor, "MATCH", f"{shard.base}worker:*", "COUNT", KEYS_PER_LOOK, "TYPE", "list"
        )
        now = time.monotonic()
        self._first_seen = dict.fromkeys(found, now) | self._first_seen
        for key, since in list(self._first_seen.items()):
            deadline = key.rpartition(b":")[2]
            # Node sets the deadline before it waits for a message, so a live lease can be past it.
            is_old = now - since > visibility_ms / 1000
            if is_old and deadline.isdigit() and float(deadline) < now_ms():
                await shard.command("LMOVE", key, shard.ready, "RIGHT", "RIGHT")
            if not await shard.command("EXISTS", key):
                self._first_seen.pop(key, None)
        return len(self._first_seen)
