"""Deleting a Worker whose pods cannot settle their own jobs."""

from dataclasses import replace

import pytest

from oxherd_api.kinds import Key
from oxherd_api.queue_server import QueueServer
from oxherd_api.worker import Worker
from oxherd_operator.controller.plan import status_from_plan
from oxherd_operator.controller.reconciler import Context
from oxherd_operator.controller.worker.reconciler import WorkerReconciler
from oxherd_operator.controller.worker.workloads.job_pods.deleting import (
    JOB_PODS_FINALIZER,
    plan_worker_deletion,
)
from oxherd_operator.controller.worker.workloads.job_pods.run import Run
from tests.support.job_pods import ANY_IMAGE, GRACE, after, at, claim, condition, job, pod
from tests.support.manifests import queue_server, worker
from tests.support.objects import IMAGES, parsed, stored
from tests.support.status_api import StatusApi

pytestmark = pytest.mark.unit

FINISHING = {"podPerJob": {"finishesAfterSigterm": True}}
MANIFEST = worker(podPerJob={}, template=ANY_IMAGE["template"])
del MANIFEST["spec"]["handler"]


def run(seen=None, name="one", **spec):
    return Run(name, job(name, **ANY_IMAGE, **spec), [seen] if seen else [], claim(name, name))


class Deleted:
    """A Worker that was deleted in the second 5."""

    def __init__(self):
        self.status, self.reports = {}, {}

    def look(self, seconds, *runs, has_server=True):
        resource = parsed(MANIFEST, status=self.status, deletionTimestamp=at(5))
        runs = [replace(each, report=self.reports.get(each.name)) for each in runs]
        plan = plan_worker_deletion(resource, runs, has_server, after(seconds))
        self.status = status_from_plan(resource, plan, after(seconds)).to_json()
        self.reports = {each.name: each for each in plan.status.get("job_pods") or ()}
        self.deleted = [each.kind.name for each in plan.deletions]
        return plan


@pytest.mark.parametrize(("code", "state"), [(0, "Succeeded"), (65, "Unrecoverable")])
def test_it_stays_until_a_job_that_had_ended_is_settled(code, state):
    deleted, ended = Deleted(), run(pod(code))
    assert not deleted.look(5, ended).release
    assert (deleted.reports["one"].state, deleted.deleted) == (state, [])
    plan = deleted.look(6, replace(ended, claim=None))
    assert (plan.release, plan.warning) == (True, None)


def test_its_pods_drain_and_a_job_that_finishes_meanwhile_is_completed():
    deleted = Deleted()
    assert not deleted.look(5, run(pod(), **FINISHING), run(name="unstarted")).release
    assert deleted.deleted == ["Pod", "Job"]
    assert not deleted.look(300, run(pod(deleted=5), **FINISHING)).release
    assert deleted.deleted == []
    gone = run(status={"conditions": [condition("Complete", True, 301)]}, **FINISHING)
    assert not deleted.look(301, gone).release
    assert deleted.reports["one"].state == "Succeeded"


def test_it_does_not_wait_for_jobs_that_run_again_in_any_case():
    plan = Deleted().look(5, run(pod()), run(name="unstarted"), run(pod(143, deleted=1), "evicted"))
    assert (plan.release, plan.warning) == (True, None)


@pytest.mark.parametrize(("found", "patience"), [(run(pod(0)), 60), (run(pod(), **FINISHING), GRACE + 60)])
def test_it_goes_with_a_warning_if_nothing_settles_the_job(found, patience):
    deleted = Deleted()
    assert deleted.look(5, found).recheck_at == after(5 + patience)
    for plan in (deleted.look(5 + patience, found), Deleted().look(5, found, has_server=False)):
        assert (plan.release, plan.warning.reason) == (True, "JobsNotSettled")


class Api(StatusApi):
    manager = "test"

    async def merge(self, kind, key, patch):
        live = self.by_kind[kind].get(key)
        changed = live["metadata"] | patch["metadata"]
        del changed["resourceVersion"]
        return stored(live | {"metadata": changed}, live["status"])

    async def create(self, event):
        pass


async def test_the_operator_sets_the_finalizer_and_removes_it_once_the_claim_has_gone():
    context, key = Context(api := Api(), IMAGES), Key("shop", "mailer")
    reconciler, caches = WorkerReconciler(context), context.caches
    api.by_kind, workers = caches.by_kind, caches.by_kind[Worker.KIND]
    caches.by_kind[QueueServer.KIND].put(stored(queue_server(), {"observedGeneration": 1}))

    async def finalizers_after_a_pass(status, **metadata):
        workers.put(stored(MANIFEST, status, **metadata))
        await reconciler.reconcile(key)
        return workers.get(key) and workers.get(key)["metadata"]["finalizers"]

    assert await finalizers_after_a_pass({}) == [JOB_PODS_FINALIZER]
    going = {"finalizers": [JOB_PODS_FINALIZER], "deletionTimestamp": "2999-01-01T00:00:00Z"}
    ended = {"jobPods": [{"name": "one", "state": "Succeeded", "reason": "Completed", "since": at(0)}]}
    unsettled = ended | {"claimedJobs": [claim().to_json()]}
    assert await finalizers_after_a_pass(unsettled, **going) == [JOB_PODS_FINALIZER]
    assert await finalizers_after_a_pass(ended, **going) is None
