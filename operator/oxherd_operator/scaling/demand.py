"""How many pods a queue asks for at this moment. The unit of the sums is a slot: room for one job."""

import math
from dataclasses import dataclass
from datetime import datetime, timedelta

from oxherd_api.resource import QueueStatus
from oxherd_api.scaling import Autoscaling, Load
from oxherd_backends.helpers.durations import format_duration

_HEADROOM = 1.1  # at exactly the arrival rate, a backlog never clears
_SHARE_OF_TARGET = 0.8  # of targetWait: the rest is for pods to start, and for errors in the timing
# A backlog that is already late still gets this share of targetWait to clear. With no time left, it would
# need a slot for every job.
_LEAST_SHARE_OF_TARGET = 0.25


@dataclass(frozen=True)
class Demand:
    pods: int
    reason: str
    message: str
    changes_at: datetime | None = None
    """When it may differ although the queue has not changed."""


def demand(policy: Autoscaling, concurrency: int, queue: QueueStatus, load: Load, now: datetime) -> Demand:
    active, ready = (queue.active or 0) + (load.uncounted_jobs or 0), queue.startable
    running = math.ceil(active / concurrency)
    if queue.paused:
        return Demand(running, "Paused", f"the queue is paused, with {active} active")
    if not ready and not active:
        return _of_empty_queue(policy.wake_ahead + timedelta(seconds=load.lead_seconds or 0), queue, now)
    figures = f"{ready} waiting and {active} active, at {concurrency} a pod"
    bounds: list[tuple[float, str, str]] = [(ready + active, "Backlog", figures)]
    if load.concurrency_limit is not None:
        cause = f"{figures}, under a global concurrency of {load.concurrency_limit}"
        bounds.append((load.concurrency_limit, "ConcurrencyLimit", cause))
    if load.pod_limit is not None:
        bounds.append(
            (load.pod_limit * concurrency, "Partitions", f"{figures}, in {load.pod_limit} partitions")
        )
    # Until a job has been timed, the next two bounds are 0. That gives one pod, whose jobs are then timed.
    seconds = load.job_seconds or 0
    if load.rate_limit is not None:
        cause = f"{figures}, under a rate limit of {load.rate_limit:g} a second"
        bounds.append((load.rate_limit * seconds, "RateLimit", cause))
    if policy.target_wait and queue.active is not None:  # without that count, jobs cannot be timed
        timed = "jobs not timed yet" if load.job_seconds is None else f"jobs of {seconds:g} s"
        cause = f"{figures}, {timed}, {load.arrival_rate:g} arriving a second"
        cause += f" and a targetWait of {format_duration(policy.target_wait)}"
        # The oldest job may be one that is held back, and more pods would not start it.
        oldest = None if queue.held_back else queue.oldest_waiting_since
        slots = _slots_for_target(policy.target_wait, ready, active, oldest, load, now)
        bounds.append((slots, "TargetWait", cause))
    slots, reason, message = min(bounds, key=lambda bound: bound[0])
    ages_at = now + timedelta(seconds=1) if policy.target_wait and ready else None
    return Demand(max(1, running, math.ceil(slots / concurrency)), reason, message, ages_at)


def _of_empty_queue(wake_ahead: timedelta, queue: QueueStatus, now: datetime) -> Demand:
    wake_at = queue.next_due_at - wake_ahead if queue.next_due_at else None
    if wake_at and wake_at <= now:
        return Demand(1, "DueSoon", f"a job is due at {queue.next_due_at:%Y-%m-%dT%H:%M:%SZ}")
    if queue.held_back:
        return Demand(0, "HeldBack", f"{queue.held_back} waiting, and none of them may start", wake_at)
    return Demand(0, "Idle", "no job is waiting, active or about to be due", wake_at)


def _slots_for_target(
    target: timedelta, ready: int, active: int, oldest: datetime | None, load: Load, now: datetime
) -> float:
    """Little's law: keep up with the arrivals, and clear the backlog before its oldest job is late."""
    allowed = target.total_seconds()
    waited = max(0.0, (now - oldest).total_seconds()) if oldest else 0.0
    left = max(allowed * _SHARE_OF_TARGET - waited, allowed * _LEAST_SHARE_OF_TARGET)
    slots = (load.job_seconds or 0) * (load.arrival_rate * _HEADROOM + ready / left)
    # The measured job time is too low when a few long jobs follow many short ones. So add a slot whenever
    # the backlog is late and is not clearing in time.
    if waited > allowed and ready > (load.completion_rate - load.arrival_rate) * allowed:
        return max(slots, active + 1)
    return slots
