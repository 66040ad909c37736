"""Making the backend what the QueueServer declares: its schema, and the settings of its queues."""

from datetime import UTC, datetime

from oxherd_backends.durations import millis
from oxherd_backends.errors import BackendError
from oxherd_backends.seam import QueuePolicy
from oxherd_operator.api.conditions import PROVISIONED, SCHEDULER, condition
from oxherd_operator.api.queue_server import QueueServerStatus, QueueSettings
from oxherd_operator.kube.kinds import Json, Key
from oxherd_operator.kube.work_queue import WorkQueue
from oxherd_operator.scope import Scope
from oxherd_operator.status import StatusWriter

_PERIOD = 30.0  # nothing tells of a wiped backend, or of a setting that someone changed by hand
_RETRY_DELAY = 2.0


def _policy(queue: QueueSettings) -> QueuePolicy:
    limit = queue.rate_limit
    return QueuePolicy(
        queue.paused, queue.concurrency, (limit.max, millis(limit.duration)) if limit else None
    )


class Provisioner:
    def __init__(self, scope: Scope) -> None:
        self._scope = scope
        self._queue = WorkQueue[Key]()
        self._writer = StatusWriter(scope.client, SCHEDULER)
        scope.servers.listeners.append(self._server_changed)

    async def run(self) -> None:
        await self._queue.run(self.reconcile, 1)

    def _server_changed(self, old: Json | None, new: Json | None) -> None:
        if new and (not old or old["metadata"]["generation"] != new["metadata"]["generation"]):
            self._queue.add(self._scope.key)

    async def reconcile(self, _: Key) -> float | None:
        server = self._scope.server()
        if server is None or server.deleting or not self._scope.has_settings_of(server):
            return None
        declared = {queue.name: _policy(queue) for queue in server.spec.queues or ()}
        # A queue that has left the list gets an empty policy, which undoes what was declared for it.
        touched = dict.fromkeys(server.status.provisioned_queues or (), QueuePolicy())
        try:
            backend = self._scope.backend()
            await backend.prepare()
            for name, policy in (touched | declared).items():
                await backend.provision(name, policy)
                touched[name] = policy
        except BackendError as error:
            holds, reason, message = False, error.reason, str(error)
        else:
            touched = declared
            holds, reason, message = True, "Provisioned", "The backend and its queues are set up as declared"
        status = QueueServerStatus(
            provisioned_queues=sorted(touched) or None,
            conditions=[condition(server, PROVISIONED, holds, reason, message, datetime.now(UTC))],
        )
        await self._writer.write(server, status, self._scope.servers)
        return _PERIOD if holds else _RETRY_DELAY
