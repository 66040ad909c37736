"""Looking at the backend, and telling those resources whose view of it has changed.

Looking and writing are apart, joined by a work queue: a slow API does not delay the next look, and a
write that was held back goes out with the newest counts.
"""

import asyncio
import contextlib
import logging
from datetime import UTC, datetime

from oxherd_backends.errors import BackendError
from oxherd_operator import process
from oxherd_operator.api.conditions import SIDECAR
from oxherd_operator.api.job_scheduler import JobScheduler
from oxherd_operator.api.queue_server import QueueServer
from oxherd_operator.api.worker import Worker
from oxherd_operator.kube.kinds import Json, Key, Kind
from oxherd_operator.kube.store import Store
from oxherd_operator.kube.work_queue import WorkQueue
from oxherd_operator.scope import Scope
from oxherd_operator.sidecar.statuses import Seen, Sight, Unseen, server_status, worker_status
from oxherd_operator.status import STEADY_INTERVAL, StatusWriter

log = logging.getLogger(__name__)
_LOOK_PERIOD = 1.0
_CONCURRENT_WRITES = 4


def _queue_of(body: Json) -> list[str]:
    return [body["spec"]["queue"]]


class Reporter:
    def __init__(self, scope: Scope) -> None:
        self._scope = scope
        self._queue = WorkQueue[tuple[Kind, Key]]()
        self._writer = StatusWriter(scope.client, SIDECAR, STEADY_INTERVAL)
        self._sight: Sight | None = None
        self._look_now = asyncio.Event()
        self._workers = Store(_queue_of)
        self.dependents = {Worker.KIND: self._workers, JobScheduler.KIND: Store(_queue_of)}
        self._workers.listeners.append(self._worker_changed)
        scope.servers.listeners.append(lambda *_: self._queue.add((QueueServer.KIND, scope.key)))

    async def run(self) -> None:
        await process.until_first_ends(self._keep_looking(), self._queue.run(self.report, _CONCURRENT_WRITES))

    def _worker_changed(self, old: Json | None, new: Json | None) -> None:
        if new:
            self._queue.add((Worker.KIND, Key.of(new)))
            if not old or _queue_of(old) != _queue_of(new):
                self._look_now.set()

    async def _keep_looking(self) -> None:
        while True:
            self._look_now.clear()
            await self.look()
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_LOOK_PERIOD):
                    await self._look_now.wait()

    async def look(self) -> None:
        used = {str(queue) for store in self.dependents.values() for queue in store.topics()}
        declared = (self._scope.servers.get(self._scope.key) or {}).get("spec", {}).get("queues", ())
        queues = sorted(used | {queue["name"] for queue in declared})
        try:
            backend = self._scope.backend()
            sight: Sight = Seen(await backend.describe(), await backend.observe(queues))
        except BackendError as error:
            sight = Unseen(error.reason, str(error))
        before, self._sight = self._sight, sight
        if sight == before:
            return
        if isinstance(sight, Seen) and isinstance(before, Seen):
            changed = [queue for queue in queues if sight.queues[queue] != before.queues.get(queue)]
            workers = [key for queue in changed for key in self._workers.keys_about(queue)]
        else:
            log.info("%s", sight.message if isinstance(sight, Unseen) else "The backend answers")
            workers = self._workers.keys()
        self._queue.add(*((Worker.KIND, key) for key in workers), (QueueServer.KIND, self._scope.key))

    async def report(self, item: tuple[Kind, Key]) -> float | None:
        (kind, key), now = item, datetime.now(UTC)
        if self._sight is None:
            return None
        if kind == QueueServer.KIND:
            server = self._scope.server()
            if server is None or not self._scope.has_settings_of(server):
                return None
            return await self._writer.write(
                server, server_status(server, self._sight, now), self._scope.servers
            )
        if (body := self._workers.get(key)) is None:
            return None
        worker = Worker.model_validate(body)
        status = worker_status(worker, self._sight, now)
        return await self._writer.write(worker, status, self._workers) if status else None
