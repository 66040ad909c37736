"""Building the sidecar's fields and conditions of each status from the monitor's counts."""

import heapq
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import datetime

from oxherd_api.conditions import (
    ACCEPTING_JOBS,
    BACKEND_REACHABLE,
    BACKEND_SAFE,
    CLIENTS_SUPPORTED,
    CONSUMING,
    LONGEST_MESSAGE,
    condition,
    from_millis,
)
from oxherd_api.job_scheduler import JobScheduler, JobSchedulerStatus
from oxherd_api.queue_server import (
    BackendStatus,
    NamedQueueStatus,
    QueueProblem,
    QueueServer,
    QueueServerStatus,
)
from oxherd_api.resource import AnyResource, Condition, QueueStatus
from oxherd_api.worker import LONGEST_START, Worker, WorkerStatus
from oxherd_backends.contract.counts import QueueCounts, ServerInfo
from oxherd_backends.contract.errors import PublishingBlocked, QueueMissing
from oxherd_backends.contract.storage import Footprint
from oxherd_operator.sidecar.capacity import capacity_hazards
from oxherd_operator.sidecar.combining import CombinedQueue, combine
from oxherd_operator.sidecar.meter import RateMeter, backlog
from oxherd_operator.sidecar.monitor import ReadFailure

# How many seconds a backlog may stand still before Consuming becomes false.
STUCK_WITH_FREE_SLOTS = 30
STUCK_WITH_BUSY_SLOTS = 900
MOST_QUEUES = 200
_TIME_TO_BE_HEARD = 30


def server_status(
    server: QueueServer,
    server_info: ServerInfo | ReadFailure,
    meters: dict[str, RateMeter],
    now: datetime,
    unreadable: Mapping[str, ReadFailure] | None = None,
    footprints: Mapping[str, Footprint] | None = None,
) -> QueueServerStatus:
    reachable = _reachable(server, server_info, now)
    if isinstance(server_info, ReadFailure):
        return QueueServerStatus(conditions=[reachable])
    counts = {name: meters[name].counts for name in sorted(meters)}
    if hazards := [*server_info.hazards, *capacity_hazards(server, server_info, counts, footprints)]:
        reason, message = hazards[0].reason, "; ".join(hazard.message for hazard in hazards)
    else:
        reason, message = "NoHazards", "No setting of the server is known to lose jobs"
    fullest = set(heapq.nlargest(MOST_QUEUES, counts, key=lambda name: counts[name].unfinished()))
    listed = [(name, each) for name, each in counts.items() if name in fullest]
    return QueueServerStatus(
        backend=BackendStatus(version=server_info.version),
        queues=[NamedQueueStatus(name=name, **each.shown(from_millis)) for name, each in listed],
        omitted_queues=len(counts) - len(listed) or None,
        unreadable_queues=[
            QueueProblem(name=name, reason=why.reason, message=why.message[:LONGEST_MESSAGE])
            for name, why in sorted((unreadable or {}).items())[:MOST_QUEUES]
        ]
        or None,
        conditions=[
            reachable,
            condition(server, BACKEND_SAFE, not hazards, reason, message, now),
            *_warnings(server, server_info, counts.values(), now),
        ],
    )


def worker_status(
    worker: Worker,
    server_info: ServerInfo | ReadFailure,
    meters: Sequence[RateMeter | None],
    ready_since: float,
    now: datetime,
) -> WorkerStatus | None:
    """None until all its queues have been polled. `ready_since` is when its first pod became ready."""
    reachable = _reachable(worker, server_info, now)
    if isinstance(server_info, ReadFailure):
        return WorkerStatus(conditions=[reachable])
    if not all(meters):
        return None
    combined = combine([each for each in meters if each])
    counts = combined.counts
    has_waited = worker.status.ready_replicas and now.timestamp() > ready_since + _TIME_TO_BE_HEARD
    if counts.hints.heard == () and has_waited and not counts.active:
        counts = replace(counts, active=None)  # ready pods that nobody hears from may be running anything
    return WorkerStatus(
        queue=QueueStatus(**counts.shown(from_millis)),
        load=combined.load if "autoscaling" in worker.raw_spec else None,
        conditions=[
            reachable,
            _consuming(worker, combined, ready_since, now),
            *_warnings(worker, server_info, (each.counts for each in meters if each), now),
        ],
    )


def schedule_status(
    scheduler: JobScheduler, problem: ReadFailure | None, now: datetime
) -> JobSchedulerStatus:
    """The condition is present only while the queue is missing."""
    if problem and problem.reason == QueueMissing.reason:
        return JobSchedulerStatus(conditions=[_reachable(scheduler, problem, now)])
    return JobSchedulerStatus()


def _consuming(worker: Worker, combined: CombinedQueue, ready_since: float, now: datetime) -> Condition:
    per_pod = worker.raw_spec.get("concurrency") or worker.raw_spec.get("batch", {}).get("size", 1)
    counts, slots = combined.counts, (worker.status.ready_replicas or 0) * per_pod
    if "podPerJob" in worker.raw_spec:
        slots = 0  # its pods are made for jobs, and hours without an ending are normal
    since = worker.status.no_ready_pods_since
    if since and now >= since + LONGEST_START and backlog(counts):
        return condition(worker, CONSUMING, False, "NoReadyPods", "Jobs wait, and no pod is ready", now)
    window = counts.hints.rate_limit[1] / 1000 if counts.hints.rate_limit else 0
    still = now.timestamp() - max(combined.moved_at, ready_since) - window if slots and backlog(counts) else 0
    # Without a count of active jobs, long jobs cannot be told from stuck pods, so the longer limit applies.
    if counts.active is not None and counts.active < min(slots, counts.hints.concurrency or slots):
        if still > STUCK_WITH_FREE_SLOTS:
            message = (
                f"Jobs wait and ready pods have room, but none has started for {STUCK_WITH_FREE_SLOTS} s: "
                "read the pods' logs, and check that they use this queue and prefix"
            )
            return condition(worker, CONSUMING, False, "BacklogNotMoving", message, now)
    elif still > STUCK_WITH_BUSY_SLOTS:
        minutes = STUCK_WITH_BUSY_SLOTS // 60
        message = f"Jobs wait, every slot is busy, and none has finished for {minutes} minutes"
        return condition(worker, CONSUMING, False, "JobsNotFinishing", message, now)
    return condition(
        worker, CONSUMING, True, "NotStuck", "No backlog stands still in front of ready pods", now
    )


def _warnings(
    resource: AnyResource, server_info: ServerInfo, queues: Iterable[QueueCounts], now: datetime
) -> Iterator[Condition]:
    """These conditions are present only while false, since most servers cannot confirm that they accept jobs,
    and an old client may have left no trace.
    """
    if server_info.blocked:
        yield condition(resource, ACCEPTING_JOBS, False, PublishingBlocked.reason, server_info.blocked, now)
    if messages := [counts.older_client.message for counts in queues if counts.older_client]:
        yield condition(resource, CLIENTS_SUPPORTED, False, "OlderClient", "; ".join(messages), now)


def _reachable(resource: AnyResource, server_info: ServerInfo | ReadFailure, now: datetime) -> Condition:
    if isinstance(server_info, ReadFailure):
        return condition(resource, BACKEND_REACHABLE, False, server_info.reason, server_info.message, now)
    return condition(resource, BACKEND_REACHABLE, True, "Connected", "The backend answers", now)
