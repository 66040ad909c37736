"""Noticing a status sidecar that has gone silent.

A sidecar writes only on change, so an old status proves nothing, and Kubernetes shows a pod that is cut
off as ready. The sidecar's renewals of its Lease are its sign of life. As in the Lease itself, only this
process's own clock is used.
"""

import asyncio
import time
from collections.abc import Callable
from dataclasses import dataclass

from oxherd_api.conditions import BACKEND_REACHABLE, COUNTS_CURRENT, SIDECAR
from oxherd_api.kinds import DEPLOYMENT, LEASE, Json, Key
from oxherd_api.queue_server import QueueServer
from oxherd_operator.controller.caches import Caches
from oxherd_operator.kube.client import ApiError, Client
from oxherd_operator.kube.lease import DURATION, RENEWED_BY
from oxherd_operator.manifests import scheduler_pod

SILENT_AFTER = DURATION + 8  # a standby has taken over by then
_PERIOD = 1
_REQUEST_TIMEOUT = 3


@dataclass
class _Heard:
    renewal: str | None
    at: float
    silent: bool | None
    """None until this process has seen a renewal, or has waited for one in vain."""


class Silence:
    def __init__(self, client: Client, caches: Caches, clock: Callable[[], float] = time.monotonic) -> None:
        self._client = client
        self._caches = caches
        self._clock = clock
        self._leases = caches.by_kind[LEASE]
        self._heard: dict[Key, _Heard] = {}
        self._leases.listeners.append(self._lease_changed)

    def scheduler_runs(self, server: QueueServer | None) -> bool:
        if server is None or self.is_silent(server):
            return False
        return self._caches.rollout(server, DEPLOYMENT, scheduler_pod.name(server)).count("readyReplicas") > 0

    def is_silent(self, server: QueueServer | None) -> bool:
        if server is None or server.status.condition(BACKEND_REACHABLE) is None:
            return False  # it has yet to report, so nothing is stale
        heard = self._heard.get(Key(server.key.namespace, scheduler_pod.name(server)))
        if heard is None or heard.silent is None:
            return server.status.condition(COUNTS_CURRENT) is not None
        return heard.silent

    async def run(self) -> None:
        while True:
            await asyncio.sleep(_PERIOD)
            await self.check()

    async def check(self) -> None:
        for key in [key for key in self._heard if self._is_overdue(key)]:
            # It may be our own watch that is silent, or the API server.
            try:
                async with asyncio.timeout(_REQUEST_TIMEOUT):
                    live = await self._client.get(LEASE, key)
            except (ApiError, TimeoutError):
                for heard in self._heard.values():
                    heard.at = self._clock()
                return
            if live:
                self._leases.refresh(live)
            if self._is_overdue(key) and (lease := self._leases.get(key)):
                self._heard[key].silent = True
                self._wake_owner(lease)

    def _is_overdue(self, key: Key) -> bool:
        heard = self._heard.get(key)
        return heard is not None and not heard.silent and self._clock() - heard.at >= SILENT_AFTER

    def _lease_changed(self, old: Json | None, new: Json | None) -> None:
        key = Key.of(new or old or {})
        if new is None:
            self._heard.pop(key, None)
        if new is None or not key.name.endswith(f"-{scheduler_pod.COMPONENT}"):
            return  # nobody renews a QueueServer's other Leases
        renewal = new["metadata"].get("annotations", {}).get(RENEWED_BY + SIDECAR.manager)
        if (before := self._heard.get(key)) is None:
            self._heard[key] = _Heard(renewal, self._clock(), None)
        elif renewal not in (None, before.renewal):
            self._heard[key] = _Heard(renewal, self._clock(), False)
            if before.silent is not False:
                self._wake_owner(new)

    def _wake_owner(self, lease: Json) -> None:
        for owner in lease["metadata"].get("ownerReferences", []):
            server = Key(lease["metadata"]["namespace"], owner["name"])
            self._caches.wake(QueueServer.KIND, [server])
            self._caches.wake_dependents(server)
