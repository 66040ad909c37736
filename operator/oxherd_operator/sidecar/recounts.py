"""Reading a Worker's queues again when the operator is about to stop pods on the strength of their counts.

Only a living sidecar can answer, so counts from before a silence or a restart never stop a pod.
"""

import time
from datetime import datetime

from oxherd_operator.api.worker import Worker, queue_names
from oxherd_operator.kube.kinds import Key
from oxherd_operator.sidecar.monitor import QueueMonitor


class Recounts:
    def __init__(self, monitor: QueueMonitor) -> None:
        self._monitor = monitor
        self._asked: dict[Key, tuple[datetime, float]] = {}  # the request, and when it was first seen

    def answered(self, worker: Worker) -> datetime | None:
        """The Worker's request, once each of its queues has been read since."""
        asked_at = worker.status.scaling and worker.status.scaling.recount_asked_at
        if not asked_at:
            self.forget(worker.key)
            return None
        if worker.key not in self._asked or self._asked[worker.key][0] != asked_at:
            self._asked[worker.key] = asked_at, time.monotonic()
            self._monitor.poll_soon(queue_names(worker.raw_spec))
        return None if self.is_pending(worker) else asked_at

    def is_pending(self, worker: Worker) -> bool:
        asked, read_at = self._asked.get(worker.key), self._monitor.read_at
        return bool(asked and any(read_at.get(queue, 0) < asked[1] for queue in queue_names(worker.raw_spec)))

    def forget(self, worker: Key) -> None:
        self._asked.pop(worker, None)
