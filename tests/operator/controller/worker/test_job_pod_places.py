"""The dispatcher and the operator together, on virtual time, with pods that start, block and are evicted."""

import itertools
import random
from collections import Counter

import pytest

from oxherd_api.pod_per_job import JobPod, PodPerJob
from oxherd_backends.contract.consuming import Completed, Failed, Postponed
from oxherd_operator.controller.worker.workloads.job_pods.run import Run
from oxherd_operator.scheduler.dispatch.claims import outcome_of
from oxherd_operator.scheduler.dispatch.room import Room
from tests.support.job_pods import ANY_IMAGE, Operator, after, at, claim, exited, pod, unplaced
from tests.support.objects import stored

pytestmark = pytest.mark.unit

SIZES = [{"jobNames": [name], "template": {}} for name in ("gpu", "refused")]
STEP = 3


class World:
    """Jobs named `gpu` find no node, and those named `refused` get no pod, until `is_full` is false."""

    def __init__(self, chance, max_pods, names):
        policy = {"maxPods": max_pods, "startTimeout": "1m", "sizes": SIZES}
        self.chance, self.policy = chance, PodPerJob.model_validate(policy)
        self.operator = Operator(podPerJob=policy, timeout="20s", protectBusyPods=True, **ANY_IMAGE)
        self.names, self.due_at = names, dict.fromkeys(range(len(names)), 0)
        self.claims, self.jobs, self.pods, self.displaced = {}, {}, {}, {}
        self.done, self.completed, self.now, self.is_full = Counter(), set(), 0, True
        self.numbers = itertools.count()

    def run_until(self, is_reached, seconds):
        for _ in range(0, seconds, STEP):
            self.now += STEP
            self.dispatch()
            self.reconcile()
            self.run_pods()
            unended = [
                each for each in self.pods.values() if each["status"]["phase"] in ("Pending", "Running")
            ]
            assert len(unended) <= self.policy.max_pods
            assert self.budget >= sum(each["status"]["phase"] == "Running" for each in unended)
            if is_reached():
                return True
        return False

    def dispatch(self):
        reports = list(self.operator.reports.values())
        for report in reports:
            if report.has_ended and (ended := self.claims.pop(report.name, None)):
                outcome, job_id = outcome_of(report), int(ended.job_id)
                assert not isinstance(outcome, Failed), report
                if isinstance(outcome, Completed):
                    self.completed.add(job_id)
                else:
                    self.due_at[job_id] = (
                        self.now + outcome.delay_ms / 1000 if type(outcome) is Postponed else 0
                    )
        for job_id in sorted(
            (each for each, due in self.due_at.items() if due <= self.now), key=self.due_at.get
        ):
            room = Room.of(self.policy, self.claims, reports, self.displaced, after(self.now))
            self.displaced = room.displaced
            if not room.may_take():
                break
            self.due_at[job_id] = self.now + 30
            if room.admits(self.names[job_id]):
                name = f"run-{next(self.numbers)}"
                self.claims[name] = claim(name, str(job_id), self.names[job_id])
                del self.due_at[job_id]

    def reconcile(self):
        names = sorted({*self.jobs, *self.operator.reports})
        runs = [self.observe(name) for name in names]
        new = [each for name, each in self.claims.items() if name not in names]
        plan = self.operator.look(self.now, *runs, claims=new).plan
        self.budget = plan.children[0]["spec"]["minAvailable"]
        for made in plan.creations:
            self.jobs[made["metadata"]["name"]] = stored(made, creationTimestamp=at(self.now))
        for name in (
            *(each.key.name for each in plan.patches),
            *(each.body["metadata"]["name"] for each in plan.deletions),
        ):
            self.jobs.pop(name, None)
            self.pods.pop(name, None)

    def observe(self, name):
        pods, taken = [self.pods[name]] if name in self.pods else [], self.claims.get(name)
        is_refused = not pods and taken and taken.job_name == "refused"
        return Run(name, self.jobs.get(name), pods, taken, warning="quota" if is_refused else None)

    def run_pods(self):
        for name in sorted(self.jobs.keys() & self.claims.keys()):
            before, size = self.pods.get(name), self.claims[name].job_name
            phase = before and before["status"]["phase"]
            if phase == "Running":
                is_evicted = self.chance.random() < 0.2
                self.done[int(self.claims[name].job_id)] += not is_evicted
                state = exited(0, began=self.now - STEP, ended=self.now)
                seen = pod(state=state, deleted=self.now if is_evicted else None)
            elif phase == "Succeeded" or (self.is_full and size == "refused"):
                continue
            elif self.is_full and size == "gpu":
                seen = unplaced()
            elif before and before["spec"]:
                seen = pod(state={"running": {"startedAt": at(self.now)}})
            else:
                seen = pod() | {"status": {"phase": "Pending"}}
            seen["metadata"]["name"] = f"{name}-pod"
            self.pods[name] = seen


@pytest.mark.parametrize("seed", range(6))
def test_blocked_jobs_hold_up_no_others_and_each_job_is_done_once(seed):
    chance = random.Random(seed)
    names = [
        *chance.choices(["gpu", "refused"], k=6),
        *chance.choices(["gpu", "refused", "small"], k=4),
        "small",
    ]
    world = World(chance, seed % 3 + 1, names)
    small = {job_id for job_id, name in enumerate(names) if name == "small"}
    assert world.run_until(lambda: world.completed == small, 45 + 45 * len(small))
    assert not world.run_until(lambda: world.completed != small, 90)
    assert world.operator.outcome[0] == "Reconciling"
    world.is_full = False
    assert world.run_until(lambda: len(world.completed) == len(names), 400)
    assert world.done == dict.fromkeys(range(len(names)), 1)


def test_the_queues_order_is_kept_when_no_other_size_could_start():
    def may_take(seconds, sizes):
        policy = PodPerJob.model_validate({"maxPods": 1, "sizes": sizes})
        blocked = JobPod(name="one", state="Pending", reason="Unschedulable", since=after(0))
        return Room.of(policy, {"one": claim()}, [blocked], {}, after(seconds)).may_take()

    assert (may_take(9, SIZES), may_take(10, SIZES), may_take(600, None)) == (False, True, False)
