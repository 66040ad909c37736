"""What each process of a scheduler pod works with: one QueueServer, its dependents and its backend."""

import asyncio
import os
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from typing import Self

from oxherd_api.conditions import Author
from oxherd_api.errors import TerminalError
from oxherd_api.kinds import Key, Kind
from oxherd_api.queue_server import QueueServer
from oxherd_backends.backend import Backend
from oxherd_backends.contract.capabilities import Capabilities
from oxherd_backends.contract.settings import SETTINGS_VARIABLE, ServerSettings
from oxherd_backends.helpers.tasks import until_first_ends
from oxherd_backends.registry import DRIVERS, open_backend
from oxherd_operator import process
from oxherd_operator.kube.cache import Cache
from oxherd_operator.kube.client import ApiError, Client
from oxherd_operator.kube.lease import Lease
from oxherd_operator.kube.watching import mirror
from oxherd_operator.manifests import scheduler_pod
from oxherd_operator.manifests.connection import settings_text


@dataclass
class ServerContext:
    client: Client
    key: Key
    settings: ServerSettings
    lease: Lease | None = None
    servers: Cache = field(default_factory=Cache)
    _backend: Backend | None = None

    @classmethod
    @asynccontextmanager
    async def of_this_pod(cls, author: Author) -> AsyncIterator[Self]:
        key = Key(os.environ[scheduler_pod.NAMESPACE_VARIABLE], os.environ[scheduler_pod.SERVER_VARIABLE])
        settings = ServerSettings.model_validate_json(os.environ[SETTINGS_VARIABLE])
        async with Client.connect(author.manager) as client:
            # The identity is the pod's, so a container that restarts goes on leading at once.
            lease_key = Key(key.namespace, os.environ[scheduler_pod.LEASE_VARIABLE])
            lease = Lease(client, lease_key, os.environ[scheduler_pod.POD_VARIABLE])
            context = cls(client.fenced(lease.is_held), key, settings, lease)
            try:
                yield context
            finally:
                await context.close()

    @property
    def capabilities(self) -> Capabilities:
        return DRIVERS[self.settings.backend].capabilities

    def backend(self) -> Backend:
        """The backend is opened at first use, so that invalid settings are reported in a status and do not
        crash the process.
        """
        self._backend = self._backend or open_backend(self.settings)
        return self._backend

    async def close(self) -> None:
        if self._backend:
            await self._backend.close()

    def leads(self) -> bool:
        return self.lease is None or self.lease.is_held()

    async def until_leading(self) -> None:
        """A pass waits here, so that a lapse of the Lease leaves no backoff behind."""
        if self.lease:
            await self.lease.until_held()

    def leaders_backend(self) -> Backend:
        """The backend, for a call that changes it."""
        if not self.leads():
            raise ApiError(None, "this replica does not lead")
        return self.backend()

    def server(self) -> QueueServer | None:
        body = self.servers.get(self.key)
        return QueueServer.model_validate(body) if body else None

    def current_server(self) -> QueueServer | None:
        """None if this pod runs with older settings. It is then about to be replaced, and must not report."""
        with suppress(TerminalError):
            server = self.server()
            if server and self.settings == self.settings.model_validate_json(settings_text(server)):
                return server
        return None

    async def run(
        self, dependents: dict[Kind, Cache], work: Callable[[], process.Task], ready: asyncio.Event
    ) -> None:
        """Fill the caches and keep them current, and start `work` once they are full and this pod leads."""
        caches = {QueueServer.KIND: self.servers, **dependents}
        listed = {kind: asyncio.Event() for kind in caches}

        def watch(kind: Kind) -> process.Task:
            path = "spec.serverRef.name" if kind in dependents else "metadata.name"
            query = {"fieldSelector": f"{path}={self.key.name}"}
            return mirror(self.client, kind, self.key.namespace, query, caches[kind], listed[kind])

        async def start() -> None:
            for event in listed.values():
                await event.wait()
            ready.set()  # a standby is ready too
            assert self.lease
            # On a starved node, an exit at each late renewal would cost the CPU that the next one needs.
            await process.lead(self.lease, work, may_lapse=True)

        await until_first_ends(start(), *map(watch, caches))
