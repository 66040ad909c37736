"""Bull, and BullMQ before v5, on our queues: warning about them, and noticing their jobs.

They add a job without the marker that idle workers wait for. All count their jobs in the key `id`, so an idle
worker reads that every two seconds. When it knows of such a client, it looks for jobs more often.
"""

import logging

from oxherd_backends.bullmq.redis.scripts import script
from oxherd_backends.connections.redis.keyspace import Keyspace
from oxherd_backends.contract.counts import OlderClient
from oxherd_backends.contract.errors import BackendError, Unreachable
from oxherd_backends.helpers.clock import now_ms
from oxherd_backends.helpers.text import text_of

log = logging.getLogger(__name__)

COUNTER_SECONDS = 2.0
POLL_SECONDS = 0.25
_LOOK_AGAIN_MS = 5000
_REMEMBER_MS = 86_400_000


def describe(queue: str, name: bytes) -> OlderClient | None:
    """`name` is what older_client.lua returns."""
    if not (client := text_of(name)):
        return None
    if client == "Bull":
        limits = "but Bull gets no events about them, and its timeouts and priorities are not kept"
    else:
        limits = "but it does not wake idle workers, so they poll"
    return OlderClient(
        client, f"{client} uses queue {queue}. Its jobs run, {limits}: upgrade it to BullMQ v5 or later"
    )


class Sightings:
    """What counting has seen. It is kept here, since a queue that is only counted is not ours to write to."""

    def __init__(self) -> None:
        self._last: dict[str, tuple[bytes, int]] = {}

    def client_of(self, queue: str, seen: bytes, noted_by_workers: bytes) -> OlderClient | None:
        if seen:
            self._last[queue] = seen, now_ms()
        name, at = self._last.get(queue, (b"", 0))
        return describe(queue, name if now_ms() - at < _REMEMBER_MS else noted_by_workers)


class OlderClientMonitor:
    def __init__(self, space: Keyspace) -> None:
        self._space = space
        self._client: OlderClient | None = None
        self._counter: bytes | None = None
        self.looked_at = 0

    @property
    def period(self) -> float:
        return POLL_SECONDS if self._client else COUNTER_SECONDS

    async def may_have_added(self) -> bool:
        """Whether a job may have arrived without a marker."""
        if self._client:
            if now_ms() - self.looked_at > _LOOK_AGAIN_MS:
                await self.look()
            return True
        before, self._counter = self._counter, await self._space.command("GET", self._space.base + "id")
        if self._counter == before:
            return False
        await self.look()
        return True

    async def look(self) -> None:
        space, now = self._space, now_ms()
        try:
            name = await space.run(script("older_client+look_idle"), space.keys("wait"), space.base, now)
        except Unreachable:
            raise
        except BackendError as error:  # it must not keep the worker from fetching
            log.debug("cannot look for older clients: %s", error)
            name = b""
        before, self._client, self.looked_at = self._client, describe(space.queue, name), now
        if self._client and self._client != before:
            log.warning("%s", self._client.message, extra={"reason": "OlderClient"})
