"""All that Oxherd uses of kopf, and the one part of it that Oxherd replaces.

Only `on.event` is used. kopf's other handlers keep state in annotations, have no limit and see no drift.
"""

import logging
from typing import Any

import kopf

from oxherd_api.kinds import Json, Kind
from oxherd_backends.helpers.tasks import until_first_ends
from oxherd_operator import process
from oxherd_operator.kube import client as api
from oxherd_operator.kube.cache import Cache
from oxherd_operator.kube.watching import record


class _NoDiffs(kopf.AnnotationsDiffBaseStorage):
    """kopf deep-copies each event's object for a diff that `on.event` never sees: a fifth of our CPU."""

    def build(self, **_: Any) -> kopf.BodyEssence:
        return {}


async def run_kopf(
    client: api.Client, caches: dict[Kind, Cache], selectors: dict[Kind, str], namespaces: list[str]
) -> None:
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
    for kind, selector in selectors.items():
        settings.watching.label_selectors[kind.api_version, kind.plural] = selector
    for kind, cache in caches.items():
        kopf.on.event(kind.api_version, kind.plural, id=kind.plural, registry=registry)(_recorder(cache))

    @kopf.on.login(registry=registry)
    async def log_in(**_: Any) -> kopf.AiohttpSession:
        return kopf.AiohttpSession(server=client.server_url, aiohttp_session=client.new_session())

    # `kopf.operator` would end only after all its tasks. If one hung, we would lead on with no watches.
    tasks = await kopf.spawn_tasks(
        registry=registry,
        settings=settings,
        standalone=True,
        clusterwide=not namespaces,
        namespaces=namespaces,
    )
    await until_first_ends(*tasks, patience=process.SECONDS_TO_FINISH)


def _recorder(cache: Cache) -> Any:
    async def on_event(event: Json, **_: Any) -> None:
        # kopf goes on using its copy, from which the cache would strip fields.
        record(cache, event["type"], event["object"] | {"metadata": dict(event["object"]["metadata"])})

    return on_event
