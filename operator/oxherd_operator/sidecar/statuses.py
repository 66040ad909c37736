"""From what the lookout has seen to the sidecar's share of each status."""

from collections.abc import Sequence
from datetime import datetime

from oxherd_backends.seam import ServerInfo
from oxherd_operator.api.conditions import BACKEND_REACHABLE, BACKEND_SAFE, CONSUMING, condition, from_millis
from oxherd_operator.api.queue_server import BackendStatus, NamedQueueStatus, QueueServer, QueueServerStatus
from oxherd_operator.api.resource import AnyResource, Condition, QueueStatus
from oxherd_operator.api.scaling import BusyPod
from oxherd_operator.api.worker import Worker, WorkerStatus
from oxherd_operator.sidecar.combining import Reading, combine
from oxherd_operator.sidecar.lookout import Unseen
from oxherd_operator.sidecar.meter import Meter, backlog

# How long a backlog may stand still, in seconds.
PATIENCE_WITH_FREE_SLOTS = 30
PATIENCE_WITH_BUSY_SLOTS = 900
_MOST_BUSY_PODS = 500
_LONGEST_POD_NAME = 253


def server_status(
    server: QueueServer, sight: ServerInfo | Unseen, meters: dict[str, Meter], now: datetime
) -> QueueServerStatus:
    reachable = _reachable(server, sight, now)
    if isinstance(sight, Unseen):
        return QueueServerStatus(conditions=[reachable])
    if hazards := sight.hazards:
        reason, message = hazards[0].reason, "; ".join(hazard.message for hazard in hazards)
    else:
        reason, message = "NoHazards", "No setting of the server is known to lose jobs"
    return QueueServerStatus(
        backend=BackendStatus(version=sight.version),
        queues=[
            NamedQueueStatus(name=name, **meters[name].counts.shown(from_millis)) for name in sorted(meters)
        ],
        conditions=[reachable, condition(server, BACKEND_SAFE, not hazards, reason, message, now)],
    )


def worker_status(
    worker: Worker,
    sight: ServerInfo | Unseen,
    meters: Sequence[Meter | None],
    ready_since: float,
    now: datetime,
) -> WorkerStatus | None:
    """None until all its queues have been looked at. `ready_since` is when its first pod became ready."""
    reachable = _reachable(worker, sight, now)
    if isinstance(sight, Unseen):
        return WorkerStatus(conditions=[reachable])
    if not all(meters):
        return None
    reading = combine([each for each in meters if each])
    busy = sorted(
        (since, name) for name, since in reading.counts.pace.busy.items() if len(name) <= _LONGEST_POD_NAME
    )
    return WorkerStatus(
        queue=QueueStatus(**reading.counts.shown(from_millis)),
        load=reading.load if "autoscaling" in worker.raw_spec else None,
        busy_pods=[BusyPod(name=name, since=from_millis(since)) for since, name in busy[:_MOST_BUSY_PODS]]
        or None,
        conditions=[reachable, _consuming(worker, reading, ready_since, now)],
    )


def _consuming(worker: Worker, reading: Reading, ready_since: float, now: datetime) -> Condition:
    per_pod = worker.raw_spec.get("concurrency") or worker.raw_spec.get("batch", {}).get("size", 1)
    counts, slots = reading.counts, (worker.status.ready_replicas or 0) * per_pod
    window = counts.pace.rate_limit[1] / 1000 if counts.pace.rate_limit else 0
    still = now.timestamp() - max(reading.moved_at, ready_since) - window if slots and backlog(counts) else 0
    # A backlog whose count has the running jobs in it looks the same when they are merely long.
    if counts.active is not None and counts.active < min(slots, counts.pace.concurrency or slots):
        if still > PATIENCE_WITH_FREE_SLOTS:
            message = (
                f"Jobs wait and ready pods have room, but none has started for {PATIENCE_WITH_FREE_SLOTS} s: "
                "read the pods' logs, and check that they use this queue and prefix"
            )
            return condition(worker, CONSUMING, False, "BacklogNotMoving", message, now)
    elif still > PATIENCE_WITH_BUSY_SLOTS:
        minutes = PATIENCE_WITH_BUSY_SLOTS // 60
        message = f"Jobs wait, every slot is busy, and none has finished for {minutes} minutes"
        return condition(worker, CONSUMING, False, "JobsNotFinishing", message, now)
    return condition(
        worker, CONSUMING, True, "NotStuck", "No backlog stands still in front of ready pods", now
    )


def _reachable(resource: AnyResource, sight: ServerInfo | Unseen, now: datetime) -> Condition:
    if isinstance(sight, Unseen):
        return condition(resource, BACKEND_REACHABLE, False, sight.reason, sight.message, now)
    return condition(resource, BACKEND_REACHABLE, True, "Connected", "The backend answers", now)
