"""A team's own Deployment of Celery workers, from zero pods and back, with the example's two manifests."""

import json

import pytest

from tests.support.celery.image import celery_deployment, celery_image
from tests.support.cluster.brokers import start_rabbitmq
from tests.support.cluster.resources import (
    PATIENCE,
    all_ready,
    event_reasons,
    kill,
    let_finish,
    pod_names,
    settles,
    start_redis,
    status,
)
from tests.support.cluster.waiting import wait_until
from tests.support.manifests import example, job_scheduler, secret

PODS = "app=billing"


@pytest.mark.parametrize(
    ("start", "url"),
    [
        (lambda *where: start_redis(*where, "hay"), "redis://:hay@redis:6379/1"),
        (start_rabbitmq, "pyamqp://jobs:secret@rabbitmq//"),
    ],
    ids=["redis", "rabbitmq"],
)
def test_celery_sleeps_on_an_eta_and_keeps_a_long_task_through_a_restart(cluster, namespace, start, url):
    def add(task, *args, delay="0s"):
        options = [f"--name=shop.{task}", f"--data={json.dumps({'args': args})}", f"--delay={delay}"]
        namespace.exec(
            "deployment/tasks-scheduler", "oxherd", "add", "celery", *options, container="scheduler"
        )

    def is_asleep():
        assert status(namespace, "worker/billing")["queue"]["delayed"] == 1
        assert namespace.get("deployment", "billing-worker")["spec"]["replicas"] == 0
        return not namespace.get("pods", selector=PODS)

    image = celery_image(cluster)
    start(cluster, namespace)
    manifests = example("celery.yaml")
    namespace.apply(secret("app", CELERY_BROKER_URL=url), celery_deployment(image), manifests["QueueServer"])
    all_ready(namespace)
    wait_until(lambda: add("fail_once", "retried", 3600) is None)  # on RabbitMQ, once the queue is declared
    manifests["Worker"]["spec"]["autoscaling"]["cooldown"] = "0s"
    namespace.apply(manifests["Worker"])
    wait_until(is_asleep)

    add("hold", "long", delay="3s")
    [busy] = wait_until(lambda: status(namespace, "worker/billing").get("busyPods"))
    kill(namespace, "app.kubernetes.io/component=scheduler")
    namespace.apply(
        job_scheduler(server="tasks", queue="celery", job={"name": "shop.note", "data": {"args": [7]}})
    )
    wait_until(lambda: "noted 7 as tick-" in namespace.logs(selector=PODS))
    wait_until(lambda: status(namespace, "worker/billing")["queue"]["active"] == 1)
    assert pod_names(namespace, PODS) == {busy["name"]}

    namespace.exec(busy["name"], "touch", "/tmp/long.released")
    wait_until(is_asleep)


def test_a_terminating_pod_that_goes_on_consuming_is_reported_and_finishes_its_task(cluster, namespace):
    """The shell is process 1, and ignores SIGTERM as Celery does while it starts."""
    behind_a_shell = ["sh", "-c", 'python -m celery --app=shop "$@"; true', "sh"]
    deployment = celery_deployment(celery_image(cluster), grace=600, command=behind_a_shell)
    deployment["spec"]["replicas"] = 1
    start_redis(cluster, namespace, "hay")
    manifests = example("celery.yaml")
    del manifests["Worker"]["spec"]["autoscaling"]
    namespace.apply(
        secret("app", CELERY_BROKER_URL="redis://:hay@redis:6379/1"), deployment, *manifests.values()
    )
    all_ready(namespace)
    add = ["oxherd", "add", "celery", "--name=shop.hold", '--data={"args": ["long"]}']
    namespace.exec("deployment/tasks-scheduler", *add, container="scheduler")
    [busy] = wait_until(lambda: status(namespace, "worker/billing").get("busyPods"), timeout=PATIENCE)

    namespace("scale", "deployment/billing-worker", "--replicas=0")
    settles(namespace, "worker/billing", "TerminatingPodConsumes", state="Reconciling", saying=busy["name"])
    wait_until(lambda: "TerminatingPodConsumes" in event_reasons(namespace, "billing"))
    wait_until(lambda: status(namespace, "worker/billing")["podFindings"]["heard"] == [])
    assert namespace.get("pod", busy["name"])["status"]["phase"] == "Running"
    let_finish(namespace, busy["name"], "/tmp/long.released", "celery")
    wait_until(lambda: namespace.get("pods", selector=PODS) == [])
    settles(namespace, "worker/billing", "ScaledToZero")
