"""What keeps thousands of sleeping Workers cheap."""

import asyncio
from types import SimpleNamespace

import pytest

from oxherd_api.kinds import DEPLOYMENT, Key
from oxherd_api.queue_server import QueueServer
from oxherd_api.worker import Worker
from oxherd_backends.contract.counts import QueueCounts, ServerInfo
from oxherd_operator.controller.caches import Caches
from oxherd_operator.controller.rollout import Rollout, rollout_problem
from oxherd_operator.manifests import worker_pods
from oxherd_operator.manifests.pods import Images
from oxherd_operator.sidecar import monitor
from oxherd_operator.sidecar.meter import RateMeter
from oxherd_operator.sidecar.statuses import MOST_QUEUES, server_status
from tests.support.manifests import queue_server, worker, worker_container
from tests.support.objects import IMAGES, NOW, parsed, stored

pytestmark = pytest.mark.unit

SMALL = Images("operator", "full", "redis", bullmq_worker="small")
RABBITMQ = {"backend": "rabbitmq", "connection": {"url": "amqp://broker"}}


def sleeping(version=1, **status):
    body = worker_pods.deployment(parsed(worker()), parsed(queue_server()), IMAGES, 0, "code")
    body["metadata"] |= {"uid": "d", "resourceVersion": str(version), "generation": 1}
    return body | {"status": status}


@pytest.mark.parametrize(
    ("images", "server", "container", "expected"),
    [
        (SMALL, {}, {}, "small"),
        (SMALL, {"backend": "postgres", "connection": {"url": "postgres://db/jobs"}}, {}, "small"),
        (SMALL, RABBITMQ, {}, "full"),
        (SMALL, {}, {"env": [{"name": "REGION", "value": "north"}]}, "small"),
        (SMALL, {}, {"env": [{"name": "OTEL_EXPORTER_OTLP_ENDPOINT", "value": "http://c"}]}, "full"),
        (SMALL, {}, {"envFrom": [{"configMapRef": {"name": "may-trace"}}]}, "full"),
        (SMALL, {}, {"image": "mine"}, "mine"),
        (Images("operator", "full", "redis"), {}, {}, "full"),
    ],
)
def test_the_small_image_runs_only_what_it_has_the_libraries_for(images, server, container, expected):
    resource = parsed(worker(template=worker_container(**container)))
    deployment = worker_pods.deployment(resource, parsed(queue_server(**server)), images, 1, "code")
    assert deployment["spec"]["template"]["spec"]["containers"][0]["image"] == expected


def test_a_servers_status_lists_a_bounded_number_of_queues_and_every_full_one():
    meters = {f"q{n:04}": RateMeter(QueueCounts(waiting=int(n > 1990)), 0) for n in range(2000)}
    status = server_status(parsed(queue_server()), ServerInfo("8"), meters, NOW)
    assert (len(status.queues), status.omitted_queues) == (MOST_QUEUES, 2000 - MOST_QUEUES)
    assert sum(each.waiting for each in status.queues) == 9


def test_a_sleeping_deployment_has_no_rollout_until_its_last_pod_is_gone():
    assert rollout_problem(sleeping(), Rollout(sleeping())) is None
    assert rollout_problem(sleeping(), Rollout(sleeping(replicas=1)))


def test_only_an_edit_or_a_pod_of_a_sleeping_deployment_wakes_its_worker():
    woken = []
    caches = Caches(woken.append)
    caches.by_kind[Worker.KIND].put(stored(worker()))
    caches.by_kind[DEPLOYMENT].put(sleeping())

    def wakes(body):
        woken.clear()
        caches.by_kind[DEPLOYMENT].put(body)
        return bool(woken)

    assert not wakes(sleeping(2, observedGeneration=1))
    edited = sleeping(3)
    edited["spec"]["revisionHistoryLimit"] = 9
    assert wakes(edited)
    assert wakes(sleeping(4))
    assert wakes(sleeping(5, replicas=1))


def test_a_server_is_parsed_once_for_each_change():
    caches, key = Caches(lambda _: None), Key("shop", "jobs")
    caches.by_kind[QueueServer.KIND].put(stored(queue_server()))
    assert caches.server(key) is caches.server(key)
    caches.by_kind[QueueServer.KIND].put(changed := stored(queue_server(maxPods=3)))
    assert caches.server(key).spec.max_pods == 3
    caches.by_kind[QueueServer.KIND].remove(changed)
    assert caches.server(key) is None


async def test_a_queue_that_stays_empty_is_reported_once(monkeypatch):
    monkeypatch.setattr(monitor, "_period", lambda *_: 0)
    monkeypatch.setattr(monitor, "_REST_PER_SECOND_OF_POLLING", 0)
    counts, polled = {"empty": QueueCounts(waiting=0), "full": QueueCounts(waiting=1)}, []
    backend = SimpleNamespace(
        describe=lambda: asyncio.sleep(0, ServerInfo("8")), observe=lambda _: asyncio.sleep(0, counts)
    )
    watching = monitor.QueueMonitor(lambda: backend, lambda queues, _: polled.extend(queues))
    watching.add(counts)
    for _ in range(3):
        await watching.poll()
    assert (polled.count("empty"), polled.count("full")) == (1, 3)
