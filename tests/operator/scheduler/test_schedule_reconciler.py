"""The scheduler's passes on a real backend, in orders that a cluster would rarely produce."""

import pytest

from hack.waiting import eventually
from oxherd_api.job_scheduler import JobScheduler
from oxherd_api.kinds import Key
from oxherd_api.resource import FINALIZER
from oxherd_operator.kube.client import ApiError
from oxherd_operator.scheduler.reconciler import ScheduleReconciler
from oxherd_operator.server_context import ServerContext
from tests.support.cluster.resources import schedules
from tests.support.manifests import job_scheduler, queue_server
from tests.support.objects import NOW, stored
from tests.support.status_api import StatusApi


class Pod:
    def __init__(self, settings, queue):
        self.queue, self.api = queue, StatusApi()
        self.scope = ServerContext(self.api, Key("shop", "jobs"), settings)
        self.start()

    def start(self):
        """A new process, which knows only what the statuses say."""
        before = self.api.by_kind.get(JobScheduler.KIND)
        self.reconciler = ScheduleReconciler(self.scope)
        self.api.by_kind[JobScheduler.KIND] = self.reconciler.schedulers
        self.scope.servers.put(stored(queue_server()))
        for key in before.keys() if before else ():
            self.reconciler.schedulers.put(before.get(key))

    def status(self, name):
        return (self.reconciler.schedulers.get(Key("shop", name)) or {}).get("status")

    def put(self, name, metadata=(), **spec):
        metadata = {"finalizers": [FINALIZER], **dict(metadata)}
        self.reconciler.schedulers.put(
            stored(job_scheduler(name, queue=self.queue, **spec), self.status(name), **metadata)
        )

    async def settle(self, name):
        while await self.reconciler.reconcile(Key("shop", name)) == 0:
            pass
        return self.status(name)["conditions"][0]["reason"]


@pytest.fixture
async def pod(server, queue):
    pod = Pod(server.settings(), queue)
    yield pod
    await pod.scope.close()


async def test_no_schedule_exists_before_a_finalizer_and_a_status_name_it(pod, node, queue):
    key = Key("shop", "digest")
    pod.put("digest", {"finalizers": []})
    await pod.reconciler.reconcile(key)
    assert pod.api.writes == []

    pod.put("digest")
    await pod.reconciler.reconcile(key)
    assert (pod.status("digest")["applied"]["schedulerId"], schedules(node, queue)) == ("digest", {})
    await pod.reconciler.reconcile(key)
    assert list(schedules(node, queue)) == ["digest"]


async def test_a_lease_that_lapses_during_a_pass_keeps_it_from_the_backend(pod, node, queue):
    key = Key("shop", "digest")
    pod.put("digest")
    await pod.reconciler.reconcile(key)
    pod.scope.leads = lambda: False
    with pytest.raises(ApiError, match="does not lead"):
        await pod.reconciler.reconcile(key)
    assert schedules(node, queue) == {}


async def test_a_deletion_that_missed_the_finalizer_leaves_no_schedule(pod, node, queue):
    key = Key("shop", "digest")
    pod.put("digest")
    assert await pod.settle("digest") == "Scheduled"
    pod.reconciler.schedulers.remove(pod.reconciler.schedulers.get(key))
    await pod.reconciler.reconcile(key)
    assert (schedules(node, queue), node.counts(queue)["delayed"]) == ({}, 0)


async def test_a_deletion_that_overtakes_the_claim_leaves_nothing(pod, node, queue):
    apply = pod.api.apply

    async def overtaken(*request):
        pod.put("digest", {"deletionTimestamp": NOW.isoformat()})
        return await apply(*request)

    pod.put("digest")
    pod.api.apply = overtaken
    with pytest.raises(ApiError):
        await pod.settle("digest")
    assert (pod.status("digest"), schedules(node, queue)) == ({}, {})


@pytest.mark.parametrize("order", [("old", "young"), ("young", "old")])
async def test_an_older_scheduler_that_is_edited_onto_an_id_takes_it_over(pod, node, queue, order):
    older = {"creationTimestamp": "2020-01-01T00:00:00Z"}
    pod.put("old", older, pattern="0 0 1 1 *")
    pod.put("young", pattern="0 0 2 2 *")
    assert [await pod.settle(name) for name in order] == ["Scheduled", "Scheduled"]

    pod.put("old", older, pattern="0 0 1 1 *", schedulerId="young")
    assert {name: await pod.settle(name) for name in order} == {"old": "Scheduled", "young": "Conflict"}
    assert {key: each["pattern"] for key, each in schedules(node, queue).items()} == {"young": "0 0 1 1 *"}


async def test_a_restart_and_a_suspension_do_not_repeat_the_immediate_run(pod, node, queue):
    yearly = {"pattern": "0 0 1 1 *", "immediately": True}
    node.work(queue)
    pod.put("digest", **yearly)
    await pod.settle("digest")
    await eventually(lambda: node.counts(queue)["completed"])

    for suspend, reason in [(True, "Suspended"), (False, "Scheduled")]:
        pod.start()
        pod.put("digest", suspend=suspend, **yearly)
        assert await pod.settle("digest") == reason
    assert pod.status("digest")["nextRunAt"].endswith("-01-01T00:00:00Z")
    assert (pod.status("digest")["runs"], len(node.seen(queue))) == (1, 1)
