import re
from itertools import pairwise

import pytest

from tests.support.cluster.brokers import start_nats, start_rabbitmq
from tests.support.cluster.busy_pods import HOLDER, held_by
from tests.support.cluster.resources import (
    PATIENCE,
    all_ready,
    event_reasons,
    kill,
    let_finish,
    pod_names,
    settles,
    status,
)
from tests.support.cluster.waiting import wait_until
from tests.support.manifests import code, example, job_scheduler, queue_server, secret, worker


@pytest.mark.parametrize(
    ("backend", "start", "url"),
    [
        ("nats", start_nats, "nats://jobs@nats:4222"),
        ("rabbitmq", start_rabbitmq, "amqp://jobs@rabbitmq:5672"),
    ],
    ids=["nats", "rabbitmq"],
)
def test_the_same_worker_and_schedule_go_from_zero_and_back(cluster, namespace, backend, start, url):
    start(cluster, namespace)
    manifests = example("brokers.yaml")
    schedule, spec = manifests.pop("JobScheduler"), manifests["QueueServer"]["spec"]
    spec["backend"], spec["connection"]["url"] = backend, url
    namespace.apply(secret("broker-credentials", password="secret"), *manifests.values())
    all_ready(namespace)
    settles(namespace, "worker/shipper", "ScaledToZero")

    def ticks():
        logs = namespace.logs(selector="oxherd.dev/worker=shipper")
        return sorted(map(int, re.findall(r"Shipping hay as job tick-\w+-(\d+)", logs)))

    namespace.patch("worker", "shipper", {"spec": {"autoscaling": {"maxReplicas": 1}}})
    namespace.apply(schedule)
    wait_until(lambda: len(ticks()) >= 2)
    kill(namespace, "app.kubernetes.io/component=scheduler")
    seen = len(ticks())
    after = wait_until(lambda: len(found := ticks()) >= seen + 2 and found)
    # Ticks that passed while no scheduler ran collapse into one, and the beat is kept.
    assert {(later - earlier) % 2000 for earlier, later in pairwise(after)} == {0}
    wait_until(lambda: status(namespace, "jobscheduler/standing-order")["runs"] >= seen)

    add = ["oxherd", "add", "orders", "--data", '"no order"']
    namespace.exec("deployment/broker-scheduler", *add, container="scheduler")
    wait_until(lambda: status(namespace, "worker/shipper")["queue"]["deadLettered"] == 1)
    wait_until(lambda: re.search(r"shipper +orders +1 +\d+ +\d* +1 +True", namespace("get", "workers")))
    namespace.apply(job_scheduler("urgent", "broker", queue="orders", job={"options": {"priority": 1}}))
    settles(namespace, "jobscheduler/urgent", "InvalidJob", state="Stalled", saying=f"{backend} cannot")
    namespace.delete(schedule)
    namespace.patch("worker", "shipper", {"spec": {"autoscaling": {"cooldown": "1s"}}})
    settles(namespace, "worker/shipper", "ScaledToZero")


def test_a_broker_workers_busy_pod_is_known_protected_and_the_one_that_stays(cluster, namespace):
    def budget():
        found = namespace.get("poddisruptionbudget", "mailer-busy")["status"]
        return found["desiredHealthy"], found["currentHealthy"], found["disruptionsAllowed"]

    start_nats(cluster, namespace)
    server = queue_server(backend="nats", connection={"urlFrom": {"name": "broker", "key": "url"}})
    manifest = worker(
        protectBusyPods=True, drainTimeout="0s", autoscaling={"minReplicas": 3, "cooldown": "0s"}
    )
    namespace.apply(secret("broker", url="nats://jobs:secret@nats:4222"), server, code(HOLDER), manifest)
    wait_until(lambda: status(namespace, "worker/mailer")["readyReplicas"] == 3, timeout=PATIENCE)
    add = ["oxherd", "add", "emails", "--data", '{"hold": true}']
    namespace.exec("deployment/jobs-scheduler", *add, container="scheduler")
    [busy] = held_by(namespace, 1)
    wait_until(lambda: budget() == (1, 1, 0))

    namespace.patch("worker", "mailer", {"spec": {"autoscaling": {"minReplicas": 0}}})
    wait_until(lambda: pod_names(namespace, "oxherd.dev/worker=mailer") == {busy})
    let_finish(namespace, busy)
    settles(namespace, "worker/mailer", "ScaledToZero")
    wait_until(lambda: budget() == (0, 0, 0))
    assert "Repaired" not in event_reasons(namespace, "mailer")
