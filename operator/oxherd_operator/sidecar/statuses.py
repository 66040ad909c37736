"""From one look at a backend to the sidecar's share of each status."""

from dataclasses import asdict, dataclass, field
from datetime import datetime
from typing import Any

from oxherd_backends.seam import QueueCounts, ServerInfo
from oxherd_operator.api.conditions import BACKEND_REACHABLE, BACKEND_SAFE, condition, from_millis
from oxherd_operator.api.queue_server import BackendStatus, NamedQueueStatus, QueueServer, QueueServerStatus
from oxherd_operator.api.resource import AnyResource, Condition, QueueStatus
from oxherd_operator.api.worker import Worker, WorkerStatus


@dataclass(frozen=True)
class Seen:
    info: ServerInfo
    queues: dict[str, QueueCounts] = field(default_factory=dict)


@dataclass(frozen=True)
class Unseen:
    """The backend could not be read. Unknown is not empty, so the statuses lose their counts."""

    reason: str
    message: str


Sight = Seen | Unseen


def server_status(server: QueueServer, sight: Sight, now: datetime) -> QueueServerStatus:
    reachable = _reachable(server, sight, now)
    if isinstance(sight, Unseen):
        return QueueServerStatus(conditions=[reachable])
    if hazards := sight.info.hazards:
        reason, message = hazards[0].reason, "; ".join(hazard.message for hazard in hazards)
    else:
        reason, message = "NoHazards", "No setting of the server is known to lose jobs"
    return QueueServerStatus(
        backend=BackendStatus(version=sight.info.version),
        queues=[NamedQueueStatus(name=name, **_fields(sight.queues[name])) for name in sorted(sight.queues)],
        conditions=[reachable, condition(server, BACKEND_SAFE, not hazards, reason, message, now)],
    )


def worker_status(worker: Worker, sight: Sight, now: datetime) -> WorkerStatus | None:
    """None if its queue has not been looked at yet."""
    conditions = [_reachable(worker, sight, now)]
    if isinstance(sight, Unseen):
        return WorkerStatus(conditions=conditions)
    counts = sight.queues.get(worker.raw_spec["queue"])
    return WorkerStatus(queue=QueueStatus(**_fields(counts)), conditions=conditions) if counts else None


def _reachable(resource: AnyResource, sight: Sight, now: datetime) -> Condition:
    if isinstance(sight, Unseen):
        return condition(resource, BACKEND_REACHABLE, False, sight.reason, sight.message, now)
    return condition(resource, BACKEND_REACHABLE, True, "Connected", "The backend answers", now)


def _fields(counts: QueueCounts) -> dict[str, Any]:
    return asdict(counts) | {
        "oldest_waiting_since": from_millis(counts.oldest_waiting_since),
        "next_due_at": from_millis(counts.next_due_at),
    }
