"""Passes over one Worker, each with the status that the one before it wrote."""

from datetime import timedelta

import pytest

from oxherd_operator.controller.plan import status_from_plan
from oxherd_operator.controller.rollout import Rollout
from oxherd_operator.controller.worker.plan import WorkerFacts, plan_worker
from oxherd_operator.controller.worker.workloads.deployment import OwnDeployment
from oxherd_operator.scheduler.plan import plan as plan_a_schedule
from tests.support.manifests import job_scheduler, queue_server, worker
from tests.support.objects import IMAGES, NOW, outcome, parsed, reported, rolled_out

pytestmark = pytest.mark.unit

SERVER = parsed(queue_server(), reported("Ready", True, "Connected"))
REACHABLE = reported("BackendReachable", True, "Connected")
STARTED = {"startTime": "2026-12-31T00:00:00Z"}
READY = STARTED | {"conditions": [{"type": "Ready", "status": "True"}]}
PLACED = {"conditions": [{"type": "PodScheduled", "status": "True", "lastTransitionTime": NOW.isoformat()}]}
CUT_OFF = STARTED | {
    "conditions": [
        {"type": "Ready", "status": "False", "lastTransitionTime": NOW.isoformat()},
        {"type": "ContainersReady", "status": "True"},
    ]
}


def failing(state):
    return STARTED | {
        "containerStatuses": [{"name": "worker", "image": "mine:1", "ready": False, "state": state}]
    }


NO_IMAGE = failing({"waiting": {"reason": "ImagePullBackOff", "message": "not found"}})


class Life:
    def __init__(self, **spec):
        self.spec, self.status, self.deployment = spec, {"conditions": []}, None
        self.server, self.code, self.node = SERVER, "code", "other"
        self.step()

    def step(self, *statuses, waiting=0, seconds=0):
        """One pass, with a pod of the present template for each status."""
        rollout = Rollout()
        if self.deployment:
            metadata = self.deployment["spec"]["template"]["metadata"] | {"name": "pod"}
            pods = [
                {"metadata": metadata, "spec": {"nodeName": self.node}, "status": each} for each in statuses
            ]
            ready = statuses.count(READY)
            counts = dict.fromkeys(("replicas", "updatedReplicas"), len(pods))
            live = rolled_out(self.deployment, readyReplicas=ready, availableReplicas=ready, **counts).live
            rollout = Rollout(live, pods, "own")
        seen = {"queue": {"waiting": waiting}, "conditions": [REACHABLE, *self.status["conditions"]]}
        resource, now = (
            parsed(worker(**self.spec), status=self.status | seen),
            NOW + timedelta(seconds=seconds),
        )
        self.plan = plan_worker(
            resource, WorkerFacts(self.server, OwnDeployment(IMAGES, rollout, self.code)), now
        )
        self.status = status_from_plan(resource, self.plan, now).to_json()
        self.deployment = next(iter(self.plan.children), self.deployment)
        return (*outcome(resource, self.plan), self.deployment["spec"]["replicas"])


def test_scaling_hides_a_starting_pod_for_less_than_two_minutes():
    life = Life(autoscaling={})
    assert life.step() == ("Ready", "ScaledToZero", 0)
    assert "never run" in life.plan.readiness.message
    life.step(waiting=1)
    assert life.step(STARTED, waiting=1, seconds=60) == ("Ready", "Running", 1)
    assert "0 of 1 ready" in life.plan.readiness.message
    deadline = (life.plan.recheck_at - NOW).total_seconds()
    assert deadline < 120
    assert life.step(STARTED, waiting=1, seconds=deadline) == ("Reconciling", "NoReadyPods", 1)
    assert life.step(READY, waiting=1, seconds=130) == ("Ready", "Running", 1)


def test_verify_runs_one_pod_of_each_revision_until_it_is_ready_and_gives_it_no_cooldown():
    life = Life(autoscaling={"verify": True})
    for life.code in ("code", "edited"):
        assert life.step() == ("Reconciling", "Progressing", 1)
        assert life.step(NO_IMAGE) == ("Reconciling", "ImagePullFailed", 1)
        assert life.step(STARTED) == ("Reconciling", "Progressing", 1)
        assert life.step(READY)[2] == 0
        assert life.step() == ("Ready", "ScaledToZero", 0)
        assert "never run" not in life.plan.readiness.message


def test_a_revision_that_failed_to_start_is_not_ready_at_zero_until_there_is_another():
    life = Life(autoscaling={"cooldown": "0s"})
    life.step(waiting=1)
    life.step(NO_IMAGE, waiting=1)
    life.step(NO_IMAGE)
    assert life.step() == ("Stalled", "ImagePullFailed", 0)
    assert "mine:1: not found" in life.plan.readiness.message
    life.code = "edited"
    life.step()
    assert life.step() == ("Ready", "ScaledToZero", 0)


def test_a_crash_shows_the_end_of_the_log_and_is_not_taken_for_a_broken_handler():
    log = (
        "".join(f'{{"level": "INFO", "message": "line {number}"}}\n' for number in range(9)) + "\x1b[2Jboom\n"
    )
    life = Life()
    assert life.step(failing({"terminated": {"exitCode": 1, "message": log}}))[:2] == (
        "Reconciling",
        "ContainerFailed",
    )
    assert life.plan.readiness.message.endswith(
        "code 1: INFO line 5 | INFO line 6 | INFO line 7 | INFO line 8 |  [2Jboom"
    )


def test_a_pod_that_its_node_does_not_accept_gets_a_spare_until_one_is_ready():
    life = Life()
    assert life.step(PLACED)[2] == 1
    seconds = (life.plan.recheck_at - NOW).total_seconds()
    assert life.step(PLACED, seconds=seconds)[2] == 2
    assert life.plan.scaled.reason == "NodeSilent"
    assert life.step(*[PLACED] * 3, seconds=seconds)[2] == 3
    assert life.step(PLACED, PLACED, READY, seconds=seconds)[2] == 1
    life.node = "own"
    assert life.step(PLACED, seconds=seconds)[2] == 1


def test_a_burst_that_slows_the_kubelets_does_not_double_the_pods():
    life = Life(replicas=20)
    assert life.step(*[PLACED] * 20, seconds=10)[2] == 22
    assert life.step(READY, *[PLACED] * 19, seconds=10)[2] == 20
    assert life.step(*[READY] * 15, *[PLACED] * 5, seconds=30)[2] == 25


def test_a_pod_of_a_node_that_stopped_reporting_gets_a_spare_and_one_that_is_only_unready_does_not():
    life = Life(replicas=2)
    assert life.step(READY, STARTED, seconds=60)[2] == 2
    assert life.step(READY, CUT_OFF)[2] == 3
    assert life.step(READY, CUT_OFF, READY)[2] == 2


@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        ({"server": None}, "ServerNotFound"),
        ({"code": None}, "ConfigMapNotFound"),
        ({"spec": {"timeout": "999999h"}}, "InvalidSpec"),
    ],
)
def test_suspend_stops_the_pods_whatever_else_is_wrong(fault, reason):
    life = Life()
    vars(life).update(fault)
    life.step(READY)
    assert life.plan.patches == []
    life.spec = life.spec | {"suspend": True}
    assert life.step(READY)[1] == reason
    assert [patch.body for patch in life.plan.patches] == [{"spec": {"replicas": 0}}]
    assert life.status["scaling"]["reason"] == "Suspended"


def test_suspend_stops_a_schedule_whose_spec_is_refused():
    assert (
        plan_a_schedule(parsed(job_scheduler(every="999999h", suspend=True)), [], False).reason == "Suspended"
    )


@pytest.mark.parametrize(("others", "is_shared"), [([], True), ([{"name": "app", "image": "app:1"}], None)])
def test_the_worker_is_not_its_pods_first_process_unless_other_containers_could_mind(others, is_shared):
    life = Life(template={"spec": {"containers": [{"name": "worker"}, *others]}})
    assert life.deployment["spec"]["template"]["spec"].get("shareProcessNamespace") is is_shared
