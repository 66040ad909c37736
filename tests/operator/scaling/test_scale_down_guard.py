"""No decision removes a pod that may be running a job."""

import itertools
import random
from dataclasses import replace
from datetime import timedelta

import pytest

from oxherd_api.worker import WorkerStatus
from oxherd_backends.contract.counts import HeardWorker, QueueCounts, ScalingHints
from oxherd_operator.controller.worker.visibility import TIME_TO_BE_HEARD, blind_spot, consumes_after_stop
from oxherd_operator.controller.worker.workloads.occupancy import occupancy_of
from oxherd_operator.scaling.decision import decide_replicas
from oxherd_operator.scaling.guard import RECOUNT_LASTS
from oxherd_operator.scaling.pods import Pod, Pods
from oxherd_operator.sidecar.combining import combined_hints
from oxherd_operator.sidecar.findings import PodFacts, with_pods
from oxherd_operator.sidecar.meter import RateMeter
from oxherd_operator.sidecar.recounts import shows_every_job
from tests.support.manifests import worker
from tests.support.objects import NOW, parsed
from tests.support.simulation import scaling as simulation
from tests.support.simulation.scaling import SIGHTS, Team

pytestmark = pytest.mark.unit

SECOND = timedelta(seconds=1)
LONGEST_JOB = 45
OLD = NOW - 3600 * SECOND
NAMES = [f"app-{number}" for number in range(4)]
FOUR = Pods(4, [Pod(name, OLD) for name in NAMES], grace=30 * SECOND)
ORDERED = replace(FOUR, alive=[Pod(name, OLD, ordinal=n) for n, name in enumerate(NAMES)])
AUTOSCALED = {"autoscaling": {"cooldown": "0s"}}


@pytest.mark.parametrize(("sight", "seed"), list(itertools.product(SIGHTS, range(8))))
def test_no_decision_removes_a_pod_that_runs_a_job_or_is_starting_and_idle_pods_do_go(sight, seed):
    chance = random.Random(f"{sight} {seed}")
    # With nothing to tell of running jobs, the cooldown is the user's word on how long they take.
    cooldown = LONGEST_JOB + 1 if sight == "no count" else chance.choice([0, 3, 15])
    policy = {"cooldown": f"{cooldown}s", "maxReplicas": 8} | chance.choice([{}, {"targetWait": "20s"}])
    team = Team(sight, seed, concurrency=chance.choice([1, 3]), autoscaling=policy)
    team.waiting += [LONGEST_JOB, *[9] * 20]
    for now in range(2000):
        team.work(now)
        if now < 150 and chance.random() < 0.15:
            team.waiting += [
                chance.choice([1, 2, 9, LONGEST_JOB]) for _ in range(chance.choice([1, 1, 1, 1, 9]))
            ]
        team.report(now)
        team.scale(now)
        if now > 150 and not (team.waiting or any(pod.jobs or pod.is_heard for pod in team.pods)):
            break
        if now > 150 and not team.waiting:
            for pod in team.pods:
                pod.is_heard = True
    assert team.harmed == []
    assert (max(team.history) > 1, len(team.waiting), now < 1999) == (True, 0, True)


def test_pods_that_always_have_a_job_retire_once_fewer_would_do():
    team = Team(concurrency=10, autoscaling={"cooldown": "5s"})
    team.waiting += [20] * 60
    for now in range(120):
        team.work(now)
        for pod in team.pods:  # a stream that is spread over all pods
            pod.jobs += [] if pod.mark or pod.jobs else [(now, now + 40)]
        team.report(now)
        team.scale(now)
    assert (team.history[0], team.replicas, team.harmed) == (6, 1, [])


def resource(spec=AUTOSCALED, busy=(), findings=None, asked_at=NOW, **counts):
    status = {
        "queue": {"waiting": 0, "active": 0} | counts,
        "busyPods": [{"name": name, "since": OLD} for name in busy],
        "podFindings": {"recountedFor": NOW} | (findings or {}),
        "scaling": {"replicas": 4, "demand": 0, "reason": "", "message": "", "recountAskedAt": asked_at},
    }
    manifest = worker(concurrency=10, scaleTargetRef={"name": "app"}, **spec)
    del manifest["spec"]["handler"]
    return parsed(manifest, status=status)


def choice(pods=FOUR, why_unknown=None, now=NOW, **facts):
    subject = resource(**facts)
    scaling = decide_replicas(subject.spec, subject.status, now, why_unknown, pods).scaling
    return scaling.replicas, scaling.reason


@pytest.mark.parametrize(
    ("facts", "expected"),
    [
        ({}, (0, "Idle")),
        ({"active": 3, "busy": ["app-0", "app-2", "elsewhere"]}, (2, "BusyPods")),
        ({"active": 3, "busy": ["app-0", "app-2"], "pods": ORDERED}, (3, "BusyPods")),
        ({"active": 3, "busy": ["app-0"], "pods": ORDERED}, (1, "Backlog")),
        ({"active": 1, "busy": ["app-0"], "waiting": 1}, (4, "BusyPods")),
        (
            {"active": 1, "busy": ["app-0"], "waiting": 3, "findings": {"waitingArePrefetched": True}},
            (1, "Backlog"),
        ),
        ({"active": 1, "busy": ["app-0"], "pods": replace(FOUR, is_order_known=False)}, (4, "BusyPods")),
        ({"active": 1, "busy": ["elsewhere"]}, (4, "BusyPods")),
        ({"active": 1}, (4, "BusyPods")),
        ({"active": 2001, "busy": ["app-0"], "spec": {"replicas": 1}}, (4, "BusyPods")),
        ({"active": 1, "spec": AUTOSCALED | {"longestJob": "30s"}}, (1, "Backlog")),
        ({"active": 1, "spec": AUTOSCALED | {"longestJob": "31s"}}, (4, "BusyPods")),
        ({"active": 1, "spec": {"replicas": 1}}, (4, "BusyPods")),
        ({"active": 1, "spec": {"suspend": True}}, (0, "Suspended")),
        ({"spec": {}}, (4, "AsFound")),
        ({"active": None}, (0, "Idle")),
        ({"active": None, "spec": {"autoscaling": {}}}, (4, "NoActiveCount")),
        ({"active": None, "spec": {"autoscaling": {"cooldown": "1m"}}}, (0, "Idle")),
        (
            {"active": None, "spec": {"autoscaling": {"cooldown": "1m", "wakeAhead": "10s"}}},
            (4, "NoActiveCount"),
        ),
        ({"findings": {"heard": []}, "active": None}, (4, "PodsUnheard")),
        ({"findings": {"heard": NAMES[:3] + ["other"] * 3}}, (1, "PodsUnheard")),
        ({"findings": {"heard": ["custom"] * 4}}, (0, "Idle")),
        ({"why_unknown": "new", "spec": {"autoscaling": {"maxReplicas": 2}}}, (4, "Holding")),
        ({"asked_at": None, "findings": {"recountedFor": None}}, (4, "Recounting")),
        ({"now": NOW + RECOUNT_LASTS}, (4, "Recounting")),
    ],
)
def test_a_target_shrinks_only_by_the_pods_that_are_known_to_be_idle(facts, expected):
    assert choice(**facts) == expected


@pytest.mark.parametrize(
    ("lag", "heard_at", "job_at", "expected"),
    [
        (0, [], 100, True),
        (15, [], 90, False),
        (15, [], 80, True),
        (10, [89], 0, False),
        (10, [99, 100], 100, True),
        (15, [92, 100], 95, False),
        (15, [92, 100], 91, True),
    ],
)
def test_late_counts_answer_a_recount_only_if_no_job_has_moved_since(lag, heard_at, job_at, expected):
    hints = ScalingHints(lag_ms=1000 * lag, heard=tuple(HeardWorker("pod", 1000 * at) for at in heard_at))
    meter = RateMeter(QueueCounts(waiting=1), 0)
    meter.record(QueueCounts(waiting=0, hints=hints), job_at)
    assert shows_every_job(meter, asked_at=90, now=100) == expected


def test_retiring_pods_out_of_reach_go_once_a_count_that_includes_running_jobs_is_zero():
    pods = replace(FOUR, alive=[Pod(name, OLD, retiring_since=OLD) for name in NAMES], can_retire=True)
    facts = {"active": None, "spec": {"autoscaling": {}}, "findings": {"unreachable": NAMES}}
    assert choice(pods, **facts) == (4, "NoActiveCount")
    facts["findings"]["waitingIncludesRunning"] = True
    assert [choice(pods, waiting=jobs, **facts)[0] for jobs in (0, 1)] == [0, 4]


@pytest.mark.parametrize(("waiting", "expected"), [(0, None), (3, True), (4, None)])
def test_the_sidecar_tells_when_busy_pods_hold_every_waiting_job(waiting, expected):
    hints = combined_hints([QueueCounts(hints=ScalingHints(heard=(), prefetched=jobs)) for jobs in (1, 2)])
    status = with_pods(resource(waiting=waiting).status, hints, PodFacts())
    assert status.pod_findings.waiting_are_prefetched is expected


def test_idle_pods_go_first_also_where_busy_ones_may():
    subject = resource(AUTOSCALED | {"longestJob": "1s"}, busy=["app-0"], active=1)
    assert decide_replicas(subject.spec, subject.status, NOW, None, FOUR).leaving == NAMES[1:]


def test_fallback_replicas_removes_no_pod_that_runs():
    subject = resource({"autoscaling": {"fallbackReplicas": 1}})
    scaling = subject.status.scaling.model_copy(update={"unknown_since": OLD})
    pods = replace(FOUR, alive=[*FOUR.alive[:3], Pod("unplaced")])
    assert (
        decide_replicas(subject.spec, WorkerStatus(scaling=scaling), NOW, "down", pods).scaling.replicas == 3
    )


def test_a_target_that_keeps_its_own_replicas_gets_them_back_after_a_suspension():
    stopped = resource({"suspend": True})
    for _ in range(2):
        scaling = decide_replicas(stopped.spec, stopped.status, NOW).scaling
        stopped = stopped.model_copy(update={"status": WorkerStatus(scaling=scaling)})
    assert decide_replicas(resource({}).spec, stopped.status, NOW).scaling.replicas == 4


def test_a_pod_with_a_long_name_is_known_by_its_host_name():
    pods = Pods(2, [Pod("x" * 62 + "-1", OLD), Pod("y" * 70, OLD)])
    assert choice(pods, active=2, busy=["x" * 62, "y" * 63])[0] == 2


def seen(*pods, live=None):
    return occupancy_of(live, len(pods), [each.body() for each in pods], 30 * SECOND, NOW)


def test_a_busy_pod_that_is_not_ready_would_go_first_so_none_goes():
    busy, idle = simulation.Pod(-3600, "busy"), simulation.Pod(-3600, "idle")
    assert choice(seen(busy, idle), active=1, busy=["busy"])[0] == 1
    assert choice(seen(replace(busy, is_ready=False), idle), active=1, busy=["busy"]) == (2, "BusyPods")


def test_a_pod_that_has_just_started_stays_until_it_is_heard_or_has_had_time_to_set_a_handler():
    pods = seen(simulation.Pod(-1, "new"))
    assert choice(pods) == (1, "StartingPods")
    assert choice(pods, findings={"heard": ["new"]})[0] == 0
    assert choice(seen(simulation.Pod(-30, "new")))[0] == 0
    assert choice(seen(simulation.Pod(-30, "new", is_ready=False))) == (1, "StartingPods")


def test_a_template_that_kubernetes_has_yet_to_see_counts_as_a_rollout():
    def live(generation):
        status = {"observedGeneration": 1, "replicas": 2, "updatedReplicas": 2}
        return {"metadata": {"generation": generation}, "status": status}

    pods = simulation.Pod(-3600, "busy"), simulation.Pod(-3600, "idle")
    assert [choice(seen(*pods, live=live(n)), active=1, busy=["busy"])[0] for n in (1, 2)] == [1, 2]


def test_the_status_says_what_cannot_be_seen():
    def reason(pods=FOUR, **facts):
        caveat, _ = blind_spot(resource(**facts), pods, NOW)
        return caveat and caveat.reason

    assert reason() is reason(active=None) is reason(findings={"heard": NAMES}) is None
    assert reason(Pods(), active=None, spec={"autoscaling": {}}) == "NoActiveCount"
    assert reason(findings={"heard": NAMES[1:]}) == "PodsUnheard"
    assert reason(replace(FOUR, can_retire=True), findings={"unreachable": ["app-1"]}) == "PodsUnreachable"
    young = Pods(1, [Pod("new", NOW)])
    assert blind_spot(resource(findings={"heard": []}), young, NOW) == (None, NOW + TIME_TO_BE_HEARD)


def test_a_terminating_pod_that_consumes_is_reported_until_it_has_gone():
    subject = resource(findings={"consumingAfterStop": ["old"]})
    assert "Pod old went on" in consumes_after_stop(subject, Pods(stopping=["old"])).message
    assert consumes_after_stop(subject, Pods()) is None
