"""Serving the administration service to users who forward a port to this pod.

It runs in a thread of its own, so that a large listing cannot hold up the Lease's renewals or the status.
"""

import asyncio
import contextlib
import logging
import time
from collections.abc import Callable

from oxherd_admin import access
from oxherd_admin.calls import Level
from oxherd_admin.server import serving
from oxherd_api.kinds import LEASE, Key
from oxherd_backends.contract.errors import NotConnected
from oxherd_backends.contract.settings import ServerSettings
from oxherd_backends.helpers.loop_thread import LoopThread
from oxherd_operator.kube.client import ApiError, Client

log = logging.getLogger(__name__)
UNUSED_KEY_SECONDS = 300
_SECONDS_TO_STOP = 2


class Keys:
    """Checks callers' keys against the fingerprints on a QueueServer's Leases. See `oxherd_admin.access`."""

    def __init__(
        self,
        client: Client,
        server: Key,
        *,
        reads_are_open: bool,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._client = client.fenced(lambda: True)  # these Leases are not the leader's alone
        self._server = server
        self._without_a_key = Level.READ if reads_are_open else None
        self._clock = clock
        self._first_seen: dict[Level, dict[str, float]] = {}

    async def level_of(self, claimed: Level | None, key: bytes) -> Level | None:
        try:
            return claimed if claimed and await self._redeem(claimed, key) else self._without_a_key
        except ApiError as error:
            raise NotConnected(f"the scheduler pod cannot check your rights: {error}") from None

    async def _redeem(self, level: Level, key: bytes) -> bool:
        """A key opens one session. Those that nobody came to use are removed with it."""
        lease = Key(self._server.namespace, access.key_lease(self._server.name, level))
        annotations = (await self._client.get(LEASE, lease) or {}).get("metadata", {}).get("annotations", {})
        now, before = self._clock(), self._first_seen.get(level, {})
        seen = {name: before.get(name, now) for name in annotations if name.startswith(access.KEY_ANNOTATION)}
        self._first_seen[level] = seen
        stale = {name for name, at in seen.items() if now - at > UNUSED_KEY_SECONDS}
        shown = {access.KEY_ANNOTATION + access.fingerprint(key)} & seen.keys()
        if spent := stale | shown:
            await self._client.merge(LEASE, lease, {"metadata": {"annotations": dict.fromkeys(spent)}})
        return bool(shown - stale)


async def serve(settings: ServerSettings, keys: Keys, port: int = access.PORT) -> None:
    """Runs until it is cancelled."""
    home, thread = asyncio.get_running_loop(), LoopThread("administration", asyncio.SelectorEventLoop())
    stopping = asyncio.Event()

    async def authorize(claimed: Level | None, key: bytes) -> Level | None:
        # The Kubernetes client belongs to the process's own loop.
        return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(keys.level_of(claimed, key), home))

    async def listen() -> None:
        async with contextlib.AsyncExitStack() as stack:
            try:
                await stack.enter_async_context(serving(settings, authorize, port))
            except OSError as error:  # as under hostNetwork. The status matters more, and exec still works
                log.warning("Cannot serve the oxherd command on port %s: %s", port, error.strerror)
            await stopping.wait()

    listening = asyncio.create_task(thread.run(listen()))
    try:
        await asyncio.shield(listening)
    finally:
        thread.post(stopping.set)  # the sessions then log what they were doing, and let go of the backend
        await asyncio.wait([listening], timeout=_SECONDS_TO_STOP)
        thread.stop(0)
