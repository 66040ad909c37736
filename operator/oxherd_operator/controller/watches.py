"""kopf's watches, which fill the caches, and the lists that keep the caches honest.

Only `on.event` is used. kopf's other handlers keep state in annotations, run without a limit and see
no drift. It does not tell when its first list is complete, nor of a deletion during a gap in a watch,
so a list of metadata does both.
"""

import asyncio
import logging
from functools import partial
from typing import Any

import kopf

from oxherd_api.kinds import DEPLOYMENT, VOLUME_CLAIM, Json, Key, Kind
from oxherd_api.names import MANAGED_BY, OWNER_LABELS, selector_text
from oxherd_api.queue_server import QueueServer
from oxherd_operator import process
from oxherd_operator.controller.caches import CHILD_KINDS, Caches, trimmed
from oxherd_operator.kube import client as api
from oxherd_operator.kube.cache import Cache, version_of
from oxherd_operator.kube.client import ApiError, Client
from oxherd_operator.kube.watching import follow, record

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

    async def run_kopf(self) -> None:
        """Returns on SIGTERM or SIGINT, which kopf takes over, and raises if one of its tasks fails."""
        logging.getLogger("kopf").setLevel(logging.WARNING)  # it logs each event that it hands over
        registry, settings = kopf.OperatorRegistry(), kopf.OperatorSettings()
        settings.posting.enabled = False
        settings.scanning.disabled = True
        settings.networking.request_timeout = api.REQUEST_TIMEOUT
        settings.networking.connect_timeout = settings.watching.connect_timeout = api.CONNECT_TIMEOUT
        settings.watching.server_timeout = api.WATCH_TIMEOUT
        settings.watching.client_timeout = api.WATCH_TIMEOUT + 5
        settings.watching.chunk_size = api.PAGE_SIZE
        settings.persistence.diffbase_storage = _NoDiffs()
        settings.queueing.idle_timeout = 0.5  # an idle task of kopf's holds on to its object's last body
        kopf.on.login(registry=registry)(self._log_in)
        for kind, cache in self._caches.by_kind.items():
            if kind == DEPLOYMENT:
                continue
            kopf.on.event(kind.api_version, kind.plural, id=kind.plural, registry=registry)(
                _recorder(kind, cache)
            )
            if kind in CHILD_KINDS:
                settings.watching.label_selectors[kind.api_version, kind.plural] = _SELECTORS[kind]
        # `kopf.operator` would end only after all its tasks. If one hung, we would lead on with no watches.
        tasks = await kopf.spawn_tasks(
            registry=registry,
            settings=settings,
            standalone=True,
            clusterwide=not self._namespaces,
            namespaces=self._namespaces,
        )
        await process.until_first_ends(*tasks, patience=process.SECONDS_TO_FINISH)

    async def follow_deployments(self, namespace: str | None) -> None:
        """They have most of a fleet's events, and kopf starts a task for each object that has one."""
        cache, query = self._caches.by_kind[DEPLOYMENT], {"labelSelector": _SELECTORS[DEPLOYMENT]}
        kind = {"apiVersion": DEPLOYMENT.api_version, "kind": DEPLOYMENT.name}  # a list's items lack these

        async def load() -> int:
            async for page in self._client.pages(DEPLOYMENT, namespace, query):
                for body in page["items"]:
                    cache.put(kind | body)
            return version_of(page)

        await follow(self._client, DEPLOYMENT, namespace, query, start=load, on_event=partial(record, cache))

    async def _log_in(self, **_: Any) -> kopf.AiohttpSession:
        return kopf.AiohttpSession(server=self._client.server_url, aiohttp_session=self._client.new_session())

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

    async def sweep_regularly(self) -> None:
        while True:
            objects = sum(len(cache.keys()) for cache in self._caches.by_kind.values())
            await asyncio.sleep(max(_SWEEP_PERIOD, objects / _SWEPT_A_SECOND))
            await self.sweep()


class _NoDiffs(kopf.AnnotationsDiffBaseStorage):
    """kopf deep-copies each event's object for a diff that `on.event` never sees: a fifth of our CPU."""

    def build(self, **_: Any) -> kopf.BodyEssence:
        return {}


def _recorder(kind: Kind, cache: Cache) -> Any:
    async def on_event(event: Json, **_: Any) -> None:
        body = trimmed(kind, event["object"])
        # kopf goes on using its copy, from which the cache would strip fields.
        record(cache, event["type"], body | {"metadata": dict(body["metadata"])})

    return on_event
