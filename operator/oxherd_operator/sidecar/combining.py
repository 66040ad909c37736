"""Combining a Worker's queues into one set of counts, for scaling and for `kubectl get`."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import reduce
from operator import or_

from oxherd_api.scaling import Load
from oxherd_backends.contract.counts import QueueCounts, ScalingHints
from oxherd_operator.sidecar.meter import RateMeter, backlog, rounded

_SUMMED = ("waiting", "active", "delayed", "due", "waiting_children", "completed", "failed", "dead_lettered")


@dataclass(frozen=True)
class CombinedQueue:
    counts: QueueCounts
    load: Load
    moved_at: float


def _known(values: Iterable[int | None]) -> list[int]:
    return [value for value in values if value is not None]


def _total(counts: list[int | None]) -> int | None:
    """With some unknown, the others' sum still shows that there are jobs, but not that there are none."""
    return sum(_known(counts)) or (None if None in counts else 0)


def combined_hints(every: Sequence[QueueCounts]) -> ScalingHints:
    busy = sorted((pair for each in every for pair in each.hints.busy.items()), key=lambda pair: -pair[1])
    heard = [Counter(each.hints.heard) for each in every if each.hints.heard is not None]
    limits = filter(None, (each.hints.rate_limit for each in every if not each.paused))
    return ScalingHints(
        busy=dict(busy),
        heard=tuple(reduce(or_, heard).elements()) if heard else None,  # one of several queues counts once
        prefetched=sum(each.hints.prefetched for each in every),
        # Only the window is used: it is how long a backlog may stand still without counting as stuck.
        rate_limit=max(limits, key=lambda limit: limit[1], default=None),
    )


def _startable(counts: QueueCounts, load: Load) -> int:
    """How many more jobs of one queue could start.

    Its limits are applied here, because the combined counts carry none.
    """
    slots = [backlog(counts) + (counts.active or 0)]
    if load.concurrency_limit is not None:
        slots.append(load.concurrency_limit)
    if load.rate_limit is not None:
        slots.append(max(1, math.ceil(load.rate_limit * (load.job_seconds or 0))))
    return max(0, min(slots) - (counts.active or 0))


def combine(meters: Sequence[RateMeter]) -> CombinedQueue:
    every, loads = [meter.counts for meter in meters], [meter.load() for meter in meters]
    if len(meters) == 1:
        return CombinedQueue(every[0], loads[0], meters[0].moved_at)
    sums = {
        name: total
        for name in _SUMMED
        if (total := _total([getattr(each, name) for each in every])) is not None
    }
    moving = [each for each in every if not each.paused]
    counts = QueueCounts(
        **sums,
        older_client=None,  # each queue reports its own
        held_back=sums.get("waiting", 0) + sums.get("due", 0) - sum(map(_startable, every, loads)) or None,
        paused=not moving,
        oldest_waiting_since=min(_known(each.oldest_waiting_since for each in moving), default=None),
        next_due_at=min(_known(each.next_due_at for each in moving), default=None),
        hints=combined_hints(every),
    )
    # A job's time is the mean over the jobs that there are to run.
    timed = [
        (load.job_seconds, 1 + backlog(each) + load.arrival_rate)
        for each, load in zip(every, loads, strict=True)
        if load.job_seconds is not None
    ]
    load = Load(
        arrival_rate=sum(
            load.arrival_rate for each, load in zip(every, loads, strict=True) if not each.paused
        ),
        pod_limit=max(load.pod_limit or 0 for load in loads) or None,
        lag_seconds=loads[0].lag_seconds,
        lead_seconds=loads[0].lead_seconds,
        completion_rate=sum(load.completion_rate for load in loads),
        job_seconds=rounded(sum(s * n for s, n in timed) / sum(n for _, n in timed)) if timed else None,
        last_finished_at=max(filter(None, (load.last_finished_at for load in loads)), default=None),
    )
    waiting = [meter.moved_at for meter in meters if backlog(meter.counts) or meter.counts.active]
    return CombinedQueue(counts, load, max(waiting, default=0))
