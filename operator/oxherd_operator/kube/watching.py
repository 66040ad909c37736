"""The list-and-watch loop, which reconnects after every API error."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from functools import partial
from http import HTTPStatus

from oxherd_api.kinds import Json, Kind
from oxherd_operator.kube.cache import Cache, version_of
from oxherd_operator.kube.client import ApiError, Client

log = logging.getLogger(__name__)
_RETRY_DELAY = 1


async def follow(
    client: Client,
    kind: Kind,
    namespace: str | None,
    query: dict[str, str],
    *,
    start: Callable[[], Awaitable[int]],
    on_event: Callable[[str, Json], None],
    metadata_only: bool = False,
) -> None:
    """Watch until cancelled.

    `start` lists the objects and returns the version to watch from. It runs again after any error response,
    since events may have been missed.
    """
    version = None
    while True:
        try:
            version = version or await start()
            since = {**query, "resourceVersion": str(version)}
            async for event in client.watch(kind, namespace, since, metadata_only=metadata_only):
                version = version_of(event["object"])
                if event["type"] != "BOOKMARK":
                    on_event(event["type"], event["object"])
        except ApiError as error:
            if error.status is not None:
                version = None
            if error.status != HTTPStatus.GONE:
                log.warning("Cannot watch %s: %s", kind.plural, error)
            await asyncio.sleep(_RETRY_DELAY)


def record(cache: Cache, event_type: str | None, body: Json) -> None:
    if event_type == "DELETED":
        cache.remove(body)
    else:
        cache.put(body)


async def mirror(
    client: Client,
    kind: Kind,
    namespace: str | None,
    query: dict[str, str],
    cache: Cache,
    listed: asyncio.Event | None = None,
) -> None:
    """Keep what a cache has of a namespace equal to the objects that a query selects there."""
    header = {"apiVersion": kind.api_version, "kind": kind.name}  # a list's items lack these

    async def load() -> int:
        uids = set()
        async for page in client.pages(kind, namespace, query):
            for body in page["items"]:
                uids.add(body["metadata"]["uid"])
                cache.put(header | body)
        cache.keep_only(uids, version_of(page), namespace)
        if listed:
            listed.set()
        return version_of(page)

    await follow(client, kind, namespace, query, start=load, on_event=partial(record, cache))
