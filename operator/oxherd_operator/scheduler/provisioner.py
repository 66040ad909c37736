"""Making the backend what the QueueServer declares: its schema, and its queues."""

import logging
from datetime import UTC, datetime

from oxherd_backends.durations import millis
from oxherd_backends.errors import BackendError, QueueConflict, Unavailable
from oxherd_backends.registry import DRIVERS
from oxherd_backends.seam import GroupPolicy, QueuePolicy
from oxherd_operator.api.conditions import PROVISIONED, SCHEDULER, condition
from oxherd_operator.api.job_scheduler import JobScheduler
from oxherd_operator.api.queue_server import QueueServer, QueueServerStatus, QueueSettings, RateLimit
from oxherd_operator.api.worker import Worker, queue_names
from oxherd_operator.kube.kinds import Json, Key
from oxherd_operator.kube.store import Store
from oxherd_operator.kube.work_queue import WorkQueue
from oxherd_operator.scope import Scope
from oxherd_operator.status import StatusWriter

log = logging.getLogger(__name__)
_PERIOD = 30.0  # nothing tells of a wiped backend, or of a setting that someone changed by hand
_RETRY_DELAY = 2.0


def _rate(limit: RateLimit | None) -> tuple[int, int] | None:
    return (limit.max, millis(limit.duration)) if limit else None


def _policy(queue: QueueSettings) -> QueuePolicy:
    groups = queue.groups
    of_groups = (
        GroupPolicy(groups.concurrency, _rate(groups.rate_limit), tuple(groups.paused or ()))
        if groups
        else None
    )
    return QueuePolicy(queue.paused, queue.concurrency, _rate(queue.rate_limit), of_groups)


class Provisioner:
    def __init__(self, scope: Scope, schedulers: Store) -> None:
        self._scope = scope
        self._queue = WorkQueue[Key]()
        self._writer = StatusWriter(scope.client, SCHEDULER)
        self._schedulers = schedulers
        self._named: dict[str, list[str]] = {}  # the queues of each Worker and JobScheduler, by its UID
        self.dependents = {Worker.KIND: Store(), JobScheduler.KIND: schedulers}
        scope.servers.listeners.append(self._server_changed)
        for store in self.dependents.values():
            store.listeners.append(self._dependent_changed)

    async def run(self) -> None:
        await self._queue.run(self.reconcile, 1)

    def _server_changed(self, old: Json | None, new: Json | None) -> None:
        # The start of a deletion is a new generation too.
        if new and (not old or old["metadata"]["generation"] != new["metadata"]["generation"]):
            self._queue.add(self._scope.key)

    def _dependent_changed(self, old: Json | None, new: Json | None) -> None:
        if old and not (new and new["metadata"]["uid"] == old["metadata"]["uid"]):
            del self._named[old["metadata"]["uid"]]
            self._queue.add(self._scope.key)  # its queue may be the one that cannot be set up
        if new and self._named.get(uid := new["metadata"]["uid"]) != (names := queue_names(new["spec"])):
            self._named[uid] = names
            self._queue.add(self._scope.key)

    async def reconcile(self, _: Key) -> float | None:
        server = self._scope.server()
        if server is None or not self._scope.has_settings_of(server):
            return None
        if server.deleting:
            return await self._delete_queues(server)
        declared = {queue.name: _policy(queue) for queue in server.spec.queues or ()}
        # A queue that has left the list gets an empty policy, which undoes what was declared for it.
        touched = dict.fromkeys(server.status.provisioned_queues or (), QueuePolicy())
        owned, undone = set(server.status.owned_queues or ()), dict(touched)
        if DRIVERS[server.spec.backend].capabilities.is_broker:
            declared |= {name: QueuePolicy() for names in self._named.values() for name in names}
            undone = {}
        try:
            backend = self._scope.backend()
            await backend.prepare(groups=any(policy.groups for policy in declared.values()))
            problems = []
            for name, policy in (undone | declared).items():
                try:
                    await backend.provision(name, policy)
                    touched[name] = policy
                except Unavailable:
                    raise
                except BackendError as problem:  # it must not keep the other queues from being set up
                    problems.append(problem)
            if problems:
                raise problems[0]
        except BackendError as error:
            holds, reason, message = False, error.reason, str(error)
        else:
            touched = declared
            owned = owned.union(declared, *self._named.values())
            holds, reason, message = True, "Provisioned", "The backend and its queues are set up as declared"
        # The managed Redis loses its whole volume.
        deletes = server.spec.deletion_policy == "Delete" and server.spec.connection
        status = QueueServerStatus(
            provisioned_queues=sorted(touched) or None,
            owned_queues=sorted(owned) if owned and deletes else None,
            conditions=[condition(server, PROVISIONED, holds, reason, message, datetime.now(UTC))],
        )
        await self._writer.write(server, status, self._scope.servers)
        return _PERIOD if holds or reason == QueueConflict.reason else _RETRY_DELAY

    async def _delete_queues(self, server: QueueServer) -> float | None:
        if not server.status.owned_queues:
            return None
        if server.spec.deletion_policy == "Delete":
            if any("applied" in body["status"] for body in self._schedulers.bodies()):
                return _RETRY_DELAY / 10  # removing a schedule writes to its queue
            try:
                for name in server.status.owned_queues:
                    async for _ in self._scope.backend().delete_queue(name):
                        pass
            except BackendError as error:
                log.warning("Cannot delete the queues: %s", error)
                return _RETRY_DELAY
        status = server.status.model_copy(update={"owned_queues": None})
        return await self._writer.write(server, status, self._scope.servers)
