import re
from collections import Counter
from contextlib import contextmanager
from itertools import pairwise

import pytest

from tests.support.cluster.resources import (
    all_ready,
    completed_jobs,
    kill,
    kill_operator,
    node_on,
    pod_names,
    settles,
    status,
)
from tests.support.cluster.waiting import wait_until
from tests.support.manifests import code, job_scheduler, queue_server, worker, worker_container

TICK_MS = 2000
MAILER = "oxherd.dev/worker=mailer"
HANDLER = """
import asyncio

async def handle(job):
    print(f"ran {job.id}\\n", end="")
    await asyncio.sleep(0 if job.name == "digest" else 0.25)
"""


def ran(namespace):
    """The ids of the jobs that the handler was given, from outside Redis."""
    return re.findall(r"^ran (\S+)$", namespace.logs(selector=MAILER), re.MULTILINE)


def ticks(namespace):
    return [int(job_id.rpartition(":")[2]) for job_id in ran(namespace) if job_id.startswith("repeat:")]


@contextmanager
def cooldown_is_kept(namespace):
    """The Worker `cooling` has the same pods and peaks after the block, which replaces the operator."""

    def scaling():
        return status(namespace, "worker/cooling")["scaling"]

    def pods():
        return pod_names(namespace, "oxherd.dev/worker=cooling")

    with node_on(namespace) as node:
        job_id = node.add("cooling")
        wait_until(lambda: node.job("cooling", job_id).get("finishedOn"))
    wait_until(lambda: scaling()["reason"] == "Cooldown")
    before = "Cooldown", scaling()["peaks"], pods()
    yield
    namespace.patch("worker", "cooling", {"spec": {"autoscaling": {"maxReplicas": 7}}})
    settles(namespace, "worker/cooling", "Running")  # written by the new operator
    # It holds the replicas until the sidecar has reported on the edit.
    found = wait_until(lambda: (now := scaling())["reason"] != "Holding" and now)
    assert (found["reason"], found["peaks"], pods()) == before


@pytest.mark.disruptive
def test_killing_the_operator_the_scheduler_pod_and_redis_loses_no_job_schedule_or_cooldown(
    cluster, namespace
):
    namespace.apply(queue_server(), code(HANDLER), worker(concurrency=2), job_scheduler(every=f"{TICK_MS}ms"))
    namespace.apply(worker("cooling", queue="cooling", autoscaling={"cooldown": "10m"}))
    all_ready(namespace)
    workers, added = pod_names(namespace, MAILER), []
    began = wait_until(lambda: ticks(namespace)[1:])[0]  # the first waited for the worker to start

    def survives(fault):
        with node_on(namespace) as node:
            # A priority puts them behind the schedule's jobs, so that no tick is missed in a backlog.
            added.extend(node.add_many("emails", 40, priority=1))
        fault()
        seen = len(ticks(namespace))
        wait_until(lambda: len(ticks(namespace)) > seen)

    with cooldown_is_kept(namespace):
        survives(lambda: kill_operator(cluster))
    survives(lambda: kill(namespace, "app.kubernetes.io/component=scheduler"))
    steady = [tick for tick in ticks(namespace) if tick >= began]
    assert {later - earlier for earlier, later in pairwise(steady)} == {TICK_MS}
    assert set(Counter(ran(namespace)).values()) == {1}

    survives(lambda: kill(namespace, "app.kubernetes.io/component=redis"))
    with node_on(namespace) as node:
        wait_until(lambda: {job["id"] for job in completed_jobs(node, "emails")} >= set(added))
        assert node.counts("emails")["failed"] == 0
    assert len(added) == 120
    wait_until(lambda: set(ran(namespace)) >= set(added))
    assert set(Counter(ticks(namespace)).values()) == {1}
    assert pod_names(namespace, MAILER) == workers
    runs = len(ticks(namespace))
    wait_until(lambda: runs <= status(namespace, "jobscheduler/digest")["runs"] <= len(ticks(namespace)))
    all_ready(namespace)


@pytest.mark.disruptive
def test_a_restarted_operator_writes_nothing_but_makes_good_what_changed_while_it_was_away(
    cluster, namespace
):
    # Values that the API server respells or drops must not look like drift.
    respelled = worker_container(resources={"limits": {"cpu": 0.5, "memory": "1024Mi"}}, env=[], stdin=False)
    namespace.apply(
        queue_server(), code(), worker(replicas=0, template=respelled), job_scheduler(pattern="0 0 1 1 *")
    )
    all_ready(namespace)
    wait_until(lambda: any(each.get("delayed") for each in status(namespace, "queueserver/jobs")["queues"]))
    wait_until(lambda: status(namespace, "worker/mailer")["queue"]["delayed"])

    def versions():
        found = namespace.get("oxherd,deployments,statefulsets,services,roles")
        return [(each["metadata"]["name"], each["metadata"]["resourceVersion"]) for each in found]

    before = versions()
    cluster.install_chart("--set=logLevel=debug")
    # Passes run in order, so once a newcomer has a status, all the others have had theirs.
    namespace.apply(worker("newcomer", server="absent"))
    settles(namespace, "worker/newcomer", "ServerNotFound", state="Reconciling")

    def written():
        # The log shows even the writes that change nothing, which a version does not.
        return set(re.findall(rf"/namespaces/{namespace.name}/(\w+(?:/[\w-]+)?)", cluster.operator_logs()))

    wait_until(lambda: "events" in written())  # an Event follows its status
    assert written() == {"workers/newcomer", "events"}
    namespace.delete("worker", "newcomer")
    assert versions() == before

    cluster.system("scale", "deployment/oxherd", "--replicas=0")
    wait_until(lambda: cluster.system.get("pods") == [])
    namespace.delete("service", "jobs-redis")
    namespace.apply(code("async def handle(job): return 2"))
    namespace.delete("jobscheduler", "digest", wait=False)
    cluster.system("scale", "deployment/oxherd", "--replicas=1")
    wait_until(lambda: namespace.get("service", "jobs-redis"))
    wait_until(lambda: namespace.get("deployment", "mailer-worker")["metadata"]["generation"] == 2)
    wait_until(lambda: namespace.get("jobscheduler", "digest") is None, timeout=60)
