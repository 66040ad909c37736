"""Telling each resource what the lookout has seen of its queues.

Looking and writing are apart, joined by a work queue: a slow API does not delay the next look, and a
write that was held back goes out with the newest counts.
"""

import time
from datetime import UTC, datetime, timedelta

from oxherd_operator import process
from oxherd_operator.api.conditions import SIDECAR
from oxherd_operator.api.job_scheduler import JobScheduler
from oxherd_operator.api.queue_server import QueueServer
from oxherd_operator.api.worker import Worker, WorkerStatus, queue_names
from oxherd_operator.errors import TerminalError
from oxherd_operator.kube.kinds import Json, Key, Kind
from oxherd_operator.kube.store import Store
from oxherd_operator.kube.work_queue import WorkQueue
from oxherd_operator.scaling.decision import decide_replicas
from oxherd_operator.scope import Scope
from oxherd_operator.sidecar.lookout import Lookout
from oxherd_operator.sidecar.rotation import Rotation
from oxherd_operator.sidecar.statuses import server_status, worker_status
from oxherd_operator.status import STEADY_INTERVAL, StatusWriter

_CONCURRENT_WRITES = 4


def _queue_of(body: Json) -> list[str]:
    return queue_names(body["spec"])


def alters_scaling(worker: Worker, seen: WorkerStatus, now: datetime) -> bool:
    """Whether the operator would choose other replicas if it knew, now or before the next regular write."""
    informed = worker.status.model_copy(update={"queue": seen.queue, "load": seen.load})
    try:
        return any(
            decide_replicas(worker.spec, worker.status, moment).scaling.replicas
            != decide_replicas(worker.spec, informed, moment).scaling.replicas
            for moment in (now, now + timedelta(seconds=STEADY_INTERVAL))
        )
    except TerminalError:
        return False  # the operator reports a spec that the models refuse


class Reporter:
    def __init__(self, scope: Scope) -> None:
        self._scope = scope
        self._queue = WorkQueue[tuple[Kind, Key]]()
        self._writer = StatusWriter(scope.client, SIDECAR, STEADY_INTERVAL)
        self._ready_since: dict[Key, float] = {}
        self._workers = Store(_queue_of)
        self.lookout = Lookout(scope.backend, self._looked)
        self._rotation = Rotation(scope, lambda: self._looked([], True))
        self.dependents = {Worker.KIND: self._workers, JobScheduler.KIND: Store(_queue_of)}
        for store in (scope.servers, *self.dependents.values()):
            store.listeners.append(self._follow_queues)
        self._workers.listeners.append(self._worker_changed)
        scope.servers.listeners.append(lambda *_: self._queue.add((QueueServer.KIND, scope.key)))

    async def run(self) -> None:
        await process.until_first_ends(
            self.lookout.run(), self._rotation.run(), self._queue.run(self.report, _CONCURRENT_WRITES)
        )

    def _follow_queues(self, old: Json | None, new: Json | None) -> None:
        if old and new and old["spec"] == new["spec"]:
            return
        used = {str(queue) for store in self.dependents.values() for queue in store.topics()}
        declared = (self._scope.servers.get(self._scope.key) or {}).get("spec", {}).get("queues", ())
        self.lookout.follow(used | {queue["name"] for queue in declared})

    def _worker_changed(self, old: Json | None, new: Json | None) -> None:
        key = Key.of(new or old or {})
        if new and new["status"].get("readyReplicas"):
            self._ready_since.setdefault(key, time.time())
        else:
            self._ready_since.pop(key, None)
        self._queue.add((Worker.KIND, key))

    def _looked(self, queues: list[str], changed: bool) -> None:
        self._queue.add(*((Worker.KIND, key) for queue in queues for key in self._workers.keys_about(queue)))
        if changed:
            self._queue.add((QueueServer.KIND, self._scope.key))

    async def report(self, item: tuple[Kind, Key]) -> float | None:
        (kind, key), now = item, datetime.now(UTC)
        sight, meters = self.lookout.sight, self.lookout.meters
        if sight is None:
            return None
        if kind == QueueServer.KIND:
            server = self._scope.server()
            if server is None or not self._scope.has_settings_of(server):
                return None
            credentials = {"credentials": self._rotation.credentials or server.status.credentials}
            overview = server_status(server, sight, meters, now).model_copy(update=credentials)
            return await self._writer.write(server, overview, self._scope.servers)
        if (body := self._workers.get(key)) is None:
            return None
        worker = Worker.model_validate(body)
        queues = queue_names(worker.raw_spec)
        sight = next(filter(None, map(self.lookout.unreadable.get, queues)), sight)
        own = [meters.get(queue) for queue in queues]
        if (status := worker_status(worker, sight, own, self._ready_since.get(key, 0), now)) is None:
            return None
        return await self._writer.write(
            worker, status, self._workers, urgent=alters_scaling(worker, status, now)
        )
