import pytest

from oxherd_api import kinds
from oxherd_api.kinds import POD, Key
from oxherd_api.queue_server import QueueServer
from oxherd_api.worker import Worker
from oxherd_operator.controller.caches import Caches
from oxherd_operator.controller.queue_server.reconciler import QueueServerReconciler
from oxherd_operator.controller.reconciler import Context
from oxherd_operator.kube.cache import Cache
from oxherd_operator.manifests import managed_redis, scheduler_pod
from tests.support.manifests import queue_server, worker
from tests.support.objects import IMAGES, parsed, reported, stored

pytestmark = pytest.mark.unit

MAILER = Key("shop", "mailer")


def test_a_late_event_or_answer_never_undoes_a_newer_one():
    store = Cache()
    older, newer = stored(worker(replicas=1)), stored(worker(replicas=2))
    store.put(newer)
    store.put(older)
    store.remove(stored(worker(), uid="a predecessor"))
    assert store.get(MAILER)["spec"]["replicas"] == 2
    store.remove(newer)
    store.refresh(stored(worker()))
    assert store.get(MAILER) is None


def test_a_list_evicts_what_it_lacks_unless_that_is_newer_than_the_list():
    store = Cache(lambda body: [body["spec"]["queue"]])
    store.put(stored(worker("ghost", queue="gone"), resourceVersion="9"))
    store.put(stored(worker("listed"), resourceVersion="8"))
    store.put(stored(worker("newer"), resourceVersion="11"))
    store.keep_only({"uid-listed"}, listed_at=10)
    assert [key.name for key in store.keys_by_index("emails")] == ["listed", "newer"]
    assert store.index_values() == {"emails"}


@pytest.fixture
def woken():
    return []


@pytest.fixture
def stores(woken):
    context = Context(None, IMAGES)
    context.caches = Caches(lambda item: woken.append(item.key.name))
    QueueServerReconciler(context)
    stores = context.caches.by_kind
    stores[QueueServer.KIND].put(stored(queue_server()))
    for body in (worker(), worker("other"), worker("elsewhere", server="second")):
        stores[Worker.KIND].put(stored(body))
    woken.clear()
    return stores


def test_a_pod_wakes_only_its_owner(stores, woken):
    stores[POD].put(
        stored({"metadata": {"name": "pod", "labels": {"oxherd.dev/worker": "mailer"}}, "spec": {}})
    )
    assert woken == ["mailer"]


def test_a_servers_counts_wake_no_worker_and_its_readiness_wakes_its_own(stores, woken):
    stores[QueueServer.KIND].put(stored(queue_server(), {"queues": [{"name": "emails", "waiting": 1}]}))
    assert woken == ["jobs"]
    stores[QueueServer.KIND].put(
        stored(queue_server(), {"conditions": [reported("Ready", True, "Connected")]})
    )
    assert woken == ["jobs", "jobs", "mailer", "other"]


def test_a_rollout_has_only_its_own_pods():
    caches, server = Caches(lambda _: None), parsed(queue_server())
    workloads = [
        managed_redis.stateful_set(server, IMAGES, "secret", 2**30),
        scheduler_pod.deployment(server, IMAGES, ""),
    ]
    for each in workloads:
        caches.by_kind[kinds.Kind.of(each)].put(stored(each))
        metadata = each["spec"]["template"]["metadata"] | {"name": each["kind"]}
        caches.by_kind[kinds.POD].put(stored({"metadata": metadata, "spec": {}}))
    (pod,) = caches.rollout(server, kinds.DEPLOYMENT, "jobs-scheduler").pods
    assert pod["metadata"]["name"] == "Deployment"
