import math
from datetime import timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from oxherd_api.resource import QueueStatus
from oxherd_api.scaling import Load, Scaling
from oxherd_api.worker import WorkerSpec, WorkerStatus
from oxherd_operator.scaling.decision import FALLBACK_AFTER, MOST_PEAKS, decide_replicas
from oxherd_operator.sidecar.reporter import alters_scaling
from tests.support.manifests import worker
from tests.support.objects import NOW, parsed

pytestmark = pytest.mark.unit

SECOND = timedelta(seconds=1)


def spec(concurrency=1, suspend=False, **autoscaling):
    manifest = worker(
        concurrency=concurrency, suspend=suspend, autoscaling={"maxReplicas": 100} | autoscaling
    )
    return WorkerSpec.model_validate(manifest["spec"])


def decide(policy, load=None, before=None, at=0, why_unknown=None, **counts):
    status = WorkerStatus(
        queue=QueueStatus(**{"waiting": 0, "active": 0} | counts), load=load, scaling=before
    )
    return decide_replicas(policy, status, NOW + at * SECOND, why_unknown)


def choice(*arguments, **options):
    scaling = decide(*arguments, **options).scaling
    return scaling.replicas, scaling.reason


@pytest.mark.parametrize(
    ("policy", "load", "counts", "expected"),
    [
        (spec(), None, {"waiting": 0, "completed": 9, "waiting_children": 3}, (0, "Idle")),
        (spec(10), None, {"waiting": 15, "due": 5, "active": 1, "delayed": 99}, (3, "Backlog")),
        (spec(10), None, {"active": 1}, (1, "Backlog")),
        (spec(maxReplicas=3), None, {"waiting": 50}, (3, "MaxReplicas")),
        (spec(minReplicas=2), None, {}, (2, "MinReplicas")),
        (spec(), None, {"waiting": 50, "active": 2, "paused": True}, (2, "Paused")),
        (spec(), None, {"next_due_at": NOW, "paused": True}, (0, "Paused")),
        (spec(), None, {"next_due_at": NOW + 10 * SECOND}, (1, "DueSoon")),
        (spec(4), Load(concurrency_limit=10), {"waiting": 500}, (3, "ConcurrencyLimit")),
        (spec(), Load(rate_limit=10, job_seconds=0.5), {"waiting": 500}, (5, "RateLimit")),
        (spec(targetWait="10s"), None, {"waiting": 10_000}, (1, "TargetWait")),
        (
            spec(targetWait="20s"),
            Load(job_seconds=0.001),
            {"waiting": 10_000, "active": 1},
            (1, "TargetWait"),
        ),
        (spec(targetWait="10s"), Load(job_seconds=2, arrival_rate=3), {"waiting": 20}, (12, "TargetWait")),
        (spec(suspend=True, minReplicas=2), None, {"waiting": 50}, (0, "Suspended")),
    ],
)
def test_a_queue_asks_for(policy, load, counts, expected):
    assert choice(policy, load, **counts) == expected


def test_a_sleeping_worker_is_looked_at_again_ahead_of_its_next_job():
    decision = decide(spec(wakeAhead="1m"), next_due_at=NOW + 100 * SECOND)
    assert (decision.scaling.replicas, decision.recheck_at) == (0, NOW + 40 * SECOND)


def test_a_late_job_behind_a_long_one_gets_a_pod_whatever_the_timing_says():
    late = {"waiting": 2, "active": 1, "oldest_waiting_since": NOW - 11 * SECOND}
    assert choice(spec(targetWait="10s"), Load(job_seconds=0.01), **late) == (2, "TargetWait")


def test_jobs_that_finish_between_looks_keep_their_pod_and_wake_none():
    load, running = Load(last_finished_at=NOW), Scaling(replicas=1, reason="Cooldown", message="", demand=0)
    assert choice(spec(), load, running, at=59) == (1, "Cooldown")
    assert choice(spec(), load, running, at=60) == (0, "Idle")
    assert choice(spec(), load, at=1) == (0, "Idle")


def test_turning_autoscaling_on_gives_the_fixed_pods_a_cooldown():
    assert choice(spec(), before=Scaling(replicas=4, reason="Fixed", message="")) == (4, "Cooldown")


def test_a_queue_that_is_out_of_sight_holds_the_replicas_and_then_falls_back():
    three = decide(spec(), waiting=3).scaling
    assert choice(spec(), before=three, at=10**6, why_unknown="gone") == (3, "Holding")
    policy = spec(fallbackReplicas=7)
    held = decide(policy, before=three, why_unknown="gone")
    assert (held.scaling.replicas, held.scaling.message, held.recheck_at) == (3, "gone", NOW + FALLBACK_AFTER)
    fallen = decide(policy, before=held.scaling, at=FALLBACK_AFTER.seconds, why_unknown="gone").scaling
    assert (fallen.replicas, fallen.reason) == (7, "Fallback")
    assert decide(policy, before=fallen, at=20, waiting=3).scaling == three


@pytest.mark.parametrize(
    ("seen", "urgent"),
    [
        ({"waiting": 11}, True),
        ({"waiting": 9}, False),
        ({"waiting": 0}, False),
    ],
)
def test_only_a_change_that_alters_the_replicas_is_urgent(seen, urgent):
    scaling = {"replicas": 1, "demand": 1, "reason": "Backlog", "message": ""}
    resource = parsed(
        worker(concurrency=10, autoscaling={}), status={"queue": {"waiting": 5}, "scaling": scaling}
    )
    assert alters_scaling(resource, WorkerStatus(queue=QueueStatus(**seen)), NOW) is urgent


few = st.integers(0, 300)
policies = st.builds(
    spec,
    concurrency=st.integers(1, 20),
    minReplicas=st.integers(0, 3),
    maxReplicas=st.integers(3, 60),
    targetWait=st.none() | st.integers(1, 100_000),
)
loads = st.builds(
    Load,
    arrival_rate=st.floats(0, 1e5),
    completion_rate=st.floats(0, 1e5),
    job_seconds=st.none() | st.floats(0, 1e5),
    concurrency_limit=st.none() | st.integers(1, 100),
    rate_limit=st.none() | st.floats(1e-3, 1e4),
)
queues = st.fixed_dictionaries(
    {"waiting": few, "active": few, "due": few, "paused": st.booleans()},
    optional={"oldest_waiting_since": few.map(lambda age: NOW - age * SECOND)},
)


@given(policies, loads, queues)
def test_no_work_is_left_without_a_pod_and_no_pod_is_asked_for_without_work(policy, load, counts):
    replicas, bounds = decide(policy, load, **counts).scaling.replicas, policy.autoscaling
    startable = 0 if counts["paused"] else counts["waiting"] + counts["due"]
    usable = max(counts["active"], min(startable + counts["active"], load.concurrency_limit or math.inf))
    assert bounds.min_replicas <= replicas <= bounds.max_replicas
    assert replicas <= max(bounds.min_replicas, math.ceil(usable / policy.concurrency))
    assert replicas >= min(bounds.max_replicas, math.ceil(counts["active"] / policy.concurrency))
    assert replicas >= 1 or not usable


@given(policies, loads, queues, few)
def test_more_waiting_jobs_never_mean_fewer_pods(policy, load, counts, more):
    fuller = counts | {"waiting": counts["waiting"] + more}
    assert decide(policy, load, **fuller).scaling.replicas >= decide(policy, load, **counts).scaling.replicas


@given(st.lists(st.tuples(st.integers(1, 40), st.integers(0, 40)), min_size=1, max_size=40))
def test_replicas_are_the_highest_demand_of_the_cooldown_and_a_restart_changes_nothing(steps):
    policy, before, at, ended = spec(cooldown="60s"), None, 0, []
    for gap, waiting in steps:
        at += gap
        ended.append((at, before.demand if before else 0))
        decision = decide(policy, before=before, at=at, waiting=waiting)
        before = Scaling.model_validate(decision.scaling.to_json())
        needed = max([waiting] + [demand for until, demand in ended if at < until + 60])
        assert before.replicas >= needed
        assert before.replicas == needed or len(steps) > MOST_PEAKS
        assert len(before.peaks or ()) <= MOST_PEAKS
        assert decide(policy, before=before, at=at, waiting=waiting).scaling == before
        assert decision.recheck_at is None or decision.recheck_at > NOW + at * SECOND
    assert decide(policy, before=before, at=at + 60, waiting=waiting).scaling.replicas == waiting


def test_a_brokers_partitions_late_counts_and_missing_samples_are_respected():
    assert choice(spec(), Load(pod_limit=6), waiting=500) == (6, "Partitions")
    running = decide(spec(cooldown="1s"), waiting=3).scaling
    assert choice(spec(cooldown="1s"), before=running, at=600, waiting=None) == (3, "Holding")
    emptied = decide(spec(cooldown="1s"), Load(lag_seconds=60), running, waiting=0)
    assert emptied.recheck_at == NOW + 60 * SECOND
