"""The meter and the decision together, against a simulated queue whose pods take 2 s to start."""

import heapq
import itertools
from collections import deque
from datetime import timedelta

import pytest

from oxherd_api.worker import WorkerStatus
from oxherd_backends.contract.counts import QueueCounts, ScalingHints, ServerInfo
from oxherd_operator.scaling.decision import decide_replicas
from oxherd_operator.sidecar.meter import RateMeter
from oxherd_operator.sidecar.statuses import worker_status
from tests.support.manifests import worker
from tests.support.objects import NOW, parsed

pytestmark = pytest.mark.unit

START, TICK, POD_START = NOW.timestamp(), 0.25, 2


def simulate(arrivals, job_seconds, seconds, **autoscaling):
    """`arrivals(t)` jobs come during each tick. Returns the replicas at each tick, and each job's wait."""
    resource = parsed(worker(autoscaling={"maxReplicas": 100, "cooldown": "20s"} | autoscaling))
    waiting, slots, added, scaling, replicas, waits = deque(), [], 0, None, [], []
    meter = RateMeter(QueueCounts(waiting=0, active=0, hints=ScalingHints(0)), START)
    for tick in range(1, int(seconds / TICK)):
        now = tick * TICK
        waiting.extend(now - TICK * n / arrivals(now) for n in reversed(range(arrivals(now))))
        added += arrivals(now)
        while waiting and slots and slots[0][0] <= now:  # a slot is when it is free, and whether it has a job
            begins = max(slots[0][0], waiting[0])
            waits.append(begins - waiting.popleft())
            heapq.heapreplace(slots, (begins + job_seconds, True))
        active = sum(has_job and free_at > now for free_at, has_job in slots)
        oldest = int((START + waiting[0]) * 1000) if waiting else None
        meter.record(
            QueueCounts(len(waiting), active, oldest_waiting_since=oldest, hints=ScalingHints(added)),
            START + now,
        )
        moment = NOW + timedelta(seconds=now)
        seen = worker_status(resource, ServerInfo("8"), [meter], 0, moment)
        status = WorkerStatus(queue=seen.queue, load=seen.load, scaling=scaling)
        scaling = decide_replicas(resource.spec, status, moment).scaling
        replicas.append(scaling.replicas)
        while len(slots) < scaling.replicas:
            heapq.heappush(slots, (now + POD_START, False))
        while len(slots) > scaling.replicas:
            heapq.heappop(slots)
    assert not waiting or arrivals(seconds)
    return replicas, waits


def burst(jobs):
    return lambda now: jobs if now == 1 else 0


def turns(replicas):
    """How often the number of pods changes direction."""
    moves = [after > before for before, after in itertools.pairwise(replicas) if after != before]
    return sum(after != before for before, after in itertools.pairwise(moves))


def test_ten_thousand_quick_jobs_take_one_pod_and_it_goes_again():
    replicas, waits = simulate(burst(10_000), 0.001, 60, targetWait="30s")
    assert (max(replicas), replicas[-1], len(waits)) == (1, 0, 10_000)


def test_a_burst_of_slow_jobs_gets_about_the_pods_that_meet_the_target():
    replicas, waits = simulate(burst(600), 1, 120, targetWait="60s")
    assert max(waits) <= 60
    assert 10 <= max(replicas) <= 17
    assert (turns(replicas), replicas[-1]) == (1, 0)


def test_a_steady_stream_settles_near_what_it_needs_and_does_not_flap():
    replicas, waits = simulate(lambda now: 5, 0.5, 400, targetWait="10s")  # ten slots' worth
    assert max(waits) <= 10
    assert set(replicas[len(replicas) // 2 :]) <= {10, 11, 12}
    assert turns(replicas) <= 1


def test_jobs_far_longer_than_the_target_each_get_a_pod():
    replicas, waits = simulate(burst(5), 600, 100, targetWait="10s")
    assert (max(replicas), len(waits)) == (5, 5)
    assert max(waits) <= 15


def test_a_backlog_in_front_of_ready_pods_is_stuck_only_once_it_has_stood_still():
    def reason(seconds, ready=1, ready_since=0, **counts):
        resource = parsed(worker(concurrency=2), status={"readyReplicas": ready})
        meter = RateMeter(QueueCounts(**{"waiting": 5, "active": 0, **counts}), START)
        meter.record(meter.counts, START + seconds)
        status = worker_status(
            resource, ServerInfo("8"), [meter], ready_since, NOW + timedelta(seconds=seconds)
        )
        return status.condition("Consuming").reason

    assert (reason(29), reason(31), reason(31, active=1)) == (
        "NotStuck",
        "BacklogNotMoving",
        "BacklogNotMoving",
    )
    assert (reason(899, active=2), reason(901, active=2)) == ("NotStuck", "JobsNotFinishing")
    excuses = [{"ready": 0}, {"ready_since": START + 50}, {"paused": True}, {"waiting": 0}]
    excuses += [
        {"hints": ScalingHints(rate_limit=(1, 60_000))},
        {"active": 1, "hints": ScalingHints(concurrency=1)},
    ]
    assert {reason(60, **excuse) for excuse in excuses} == {"NotStuck"}
