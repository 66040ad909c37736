"""Digests of the ConfigMaps that hold handlers' code.

They are users' objects and carry no label of Oxherd's, so all ConfigMaps have to be watched. Only
their metadata is, and nothing of it is kept: a change just marks a digest as stale.
"""

from oxherd_api.kinds import CONFIG_MAP, Json, Key, Kind
from oxherd_api.names import digest
from oxherd_api.worker import Worker, config_map_name
from oxherd_operator.controller.caches import Caches
from oxherd_operator.kube.cache import version_of
from oxherd_operator.kube.client import Client
from oxherd_operator.kube.watching import follow

_BEING_READ = ""


def _code_key(namespace: str, spec: Json) -> Key | None:
    name = config_map_name(spec)
    return Key(namespace, name) if name else None


def _index_values(worker: Json | None) -> set[tuple[Kind, Key]]:
    key = worker and _code_key(worker["metadata"]["namespace"], worker["spec"])
    return {(CONFIG_MAP, key)} if key else set()


class HandlerCode:
    def __init__(self, client: Client, caches: Caches) -> None:
        self._client = client
        self._caches = caches
        self._digests: dict[Key, str | None] = {}
        self._changes = 0
        self._workers = caches.by_kind[Worker.KIND]
        self._workers.indexers.append(_index_values)
        self._workers.listeners.append(self._worker_changed)

    async def digest_of(self, worker: Worker) -> str | None:
        """None if the Worker names no ConfigMap, or if that does not exist."""
        if (key := _code_key(worker.key.namespace, worker.raw_spec)) is None:
            return None
        if (known := self._digests.setdefault(key, _BEING_READ)) != _BEING_READ:
            return known
        changes = self._changes
        body = await self._client.get(CONFIG_MAP, key)
        found = digest([body.get("data"), body.get("binaryData")]) if body else None
        if changes == self._changes:  # a change during the read may have made it stale
            self._digests[key] = found
        return found

    async def watch(self, namespace: str | None) -> None:
        await follow(
            self._client,
            CONFIG_MAP,
            namespace,
            {},
            start=lambda: self._start(namespace),
            on_event=lambda _, body: self._forget(Key.of(body)),
            metadata_only=True,
        )

    async def _start(self, namespace: str | None) -> int:
        page = await anext(self._client.pages(CONFIG_MAP, namespace, {"limit": "1"}, metadata_only=True))
        for key in list(self._digests):
            self._forget(key)
        return version_of(page)

    def _forget(self, key: Key) -> None:
        users = self._workers.keys_by_index((CONFIG_MAP, key))
        if users or key in self._digests:
            self._digests.pop(key, None)
            self._changes += 1
            self._caches.wake(Worker.KIND, users)

    def _worker_changed(self, old: Json | None, new: Json | None) -> None:
        for value in _index_values(old) - _index_values(new):
            if value not in self._workers.index_values():
                self._forget(value[1])
