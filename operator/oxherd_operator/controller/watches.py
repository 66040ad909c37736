"""The watches that fill the caches, and the lists that keep the caches honest.

kopf does not tell when its first list is complete, nor of a deletion during a gap in a watch, so a list of
metadata does both.
"""

import asyncio
import logging

from oxherd_api.kinds import DEPLOYMENT, VOLUME_CLAIM, Key, Kind
from oxherd_api.names import MANAGED_BY, OWNER_LABELS, selector_text
from oxherd_api.queue_server import QueueServer
from oxherd_backends.helpers.tasks import until_first_ends
from oxherd_operator.controller.caches import CHILD_KINDS, Caches
from oxherd_operator.controller.kopf_watches import run_kopf
from oxherd_operator.kube.cache import Cache, version_of
from oxherd_operator.kube.client import ApiError, Client
from oxherd_operator.kube.watching import mirror

log = logging.getLogger(__name__)
_SWEEP_PERIOD = 45
_SWEPT_A_SECOND = 50  # so that a large fleet costs the API server no more than a small one
_SELECTORS = dict.fromkeys(CHILD_KINDS, selector_text(MANAGED_BY))
_SELECTORS[VOLUME_CLAIM] = OWNER_LABELS[QueueServer.KIND]  # a claim has only its StatefulSet's selector


class Watches:
    def __init__(self, client: Client, caches: Caches, namespaces: list[str]) -> None:
        """With no `namespaces`, it watches the whole cluster."""
        self._client = client
        self._caches = caches
        self._namespaces = namespaces
        self.scopes: list[str | None] = [*namespaces] or [None]

    async def run(self) -> None:
        # Deployments have most of a fleet's events, and kopf starts a task for each object that has one.
        by_kopf = {kind: cache for kind, cache in self._caches.by_kind.items() if kind != DEPLOYMENT}
        deployments, query = self._caches.by_kind[DEPLOYMENT], {"labelSelector": _SELECTORS[DEPLOYMENT]}
        await until_first_ends(
            run_kopf(self._client, by_kopf, _SELECTORS, self._namespaces),
            *(mirror(self._client, DEPLOYMENT, namespace, query, deployments) for namespace in self.scopes),
            self._sweep_regularly(),
        )

    async def sweep(self) -> bool:
        """Drop what no longer exists from the caches, and say whether they hold all that does."""
        while True:
            try:
                return all([await self._sweep(kind, cache) for kind, cache in self._caches.by_kind.items()])
            except ApiError as error:
                log.warning("Cannot list Oxherd's objects. Are its CRDs and its roles installed? %s", error)
                await asyncio.sleep(2)

    async def _sweep(self, kind: Kind, cache: Cache) -> bool:
        complete, uids, versions = True, set(), []
        query = {"labelSelector": _SELECTORS[kind]} if kind in CHILD_KINDS else {}
        for namespace in self.scopes:
            async for page in self._client.pages(kind, namespace, query, metadata_only=True):
                for body in page["items"] or ():
                    uids.add(body["metadata"]["uid"])
                    complete &= Key.of(body) in cache
            versions.append(version_of(page))
        cache.keep_only(uids, min(versions))
        return complete

    async def _sweep_regularly(self) -> None:
        while True:
            objects = sum(len(cache.keys()) for cache in self._caches.by_kind.values())
            await asyncio.sleep(max(_SWEEP_PERIOD, objects / _SWEPT_A_SECOND))
            await self.sweep()
