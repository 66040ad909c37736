"""What the two processes of a scheduler pod see: one QueueServer, its dependents and its backend."""

import asyncio
import os
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import Self

from oxherd_backends.registry import open_backend
from oxherd_backends.seam import Backend
from oxherd_backends.settings import SETTINGS_VARIABLE, ServerSettings
from oxherd_operator import process
from oxherd_operator.api.conditions import Author
from oxherd_operator.api.queue_server import QueueServer
from oxherd_operator.errors import TerminalError
from oxherd_operator.kube.client import Client
from oxherd_operator.kube.kinds import Key, Kind
from oxherd_operator.kube.store import Store
from oxherd_operator.kube.watching import mirror
from oxherd_operator.manifests.connection import settings_text
from oxherd_operator.manifests.scheduler_pod import NAMESPACE_VARIABLE, SERVER_VARIABLE


@dataclass
class Scope:
    client: Client
    key: Key
    settings: ServerSettings
    servers: Store = field(default_factory=Store)
    _backend: Backend | None = None

    @classmethod
    @asynccontextmanager
    async def of_this_pod(cls, author: Author) -> AsyncIterator[Self]:
        key = Key(os.environ[NAMESPACE_VARIABLE], os.environ[SERVER_VARIABLE])
        settings = ServerSettings.model_validate_json(os.environ[SETTINGS_VARIABLE])
        async with Client.in_cluster(author.manager) as client:
            scope = cls(client, key, settings)
            try:
                yield scope
            finally:
                await scope.close()

    def backend(self) -> Backend:
        """Opened at first use, so that settings which a driver refuses reach a status like any error."""
        self._backend = self._backend or open_backend(self.settings)
        return self._backend

    async def close(self) -> None:
        if self._backend:
            await self._backend.close()

    def server(self) -> QueueServer | None:
        body = self.servers.get(self.key)
        return QueueServer.model_validate(body) if body else None

    def has_settings_of(self, server: QueueServer) -> bool:
        """After an edit of the connection, this pod is on its way out and cannot vouch for the new one."""
        try:
            return self.settings == self.settings.model_validate_json(settings_text(server))
        except TerminalError:
            return False

    async def run(
        self, dependents: dict[Kind, Store], work: Callable[[], process.Task], ready: asyncio.Event
    ) -> None:
        """Fill the stores and keep them current, and start `work` once they are full."""
        stores = {QueueServer.KIND: self.servers, **dependents}
        listed = {kind: asyncio.Event() for kind in stores}

        def watch(kind: Kind) -> process.Task:
            path = "spec.serverRef.name" if kind in dependents else "metadata.name"
            query = {"fieldSelector": f"{path}={self.key.name}"}
            return mirror(self.client, kind, self.key.namespace, query, stores[kind], listed[kind])

        async def start() -> None:
            for event in listed.values():
                await event.wait()
            ready.set()
            await work()

        await process.until_first_ends(start(), *map(watch, stores))
