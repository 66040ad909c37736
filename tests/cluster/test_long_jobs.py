"""Long jobs on an ordinary Worker: `strategy`, `protectBusyPods` and checkpoints."""

import pytest

from tests.support.cluster.busy_pods import evict
from tests.support.cluster.faults import signal_pod
from tests.support.cluster.placement import cordoned
from tests.support.cluster.resources import all_ready, node_on, pod_names, status
from tests.support.cluster.waiting import wait_until
from tests.support.manifests import code, example, queue_server, worker, worker_container

HOLDER = """
import os, time

def handle(job):
    while not os.path.exists(f"/tmp/release-{job.id}"):
        time.sleep(0.1)
"""
# The first pod cannot finish the job before it is replaced, and the second needs no time for it.
PACE = """
import os

def train_one_step():
    time.sleep(0 if os.environ.get("VERSION") == "2" else 1)
"""


def test_a_deploy_replaces_the_only_pod_that_fits_and_the_job_goes_on_from_its_checkpoint(namespace):
    manifests = example("checkpointing.yaml")
    manifests["ConfigMap"]["data"]["trainer.py"] += PACE
    namespace.apply(*manifests.values())
    all_ready(namespace)
    with node_on(namespace) as node:
        job_id = node.add("training", {"steps": 200})
        wait_until(lambda: node.job("training", job_id)["progress"])
        # The quota has room for no further pod, as a node with one GPU has none.
        hard = {"pods": str(len(namespace.get("pods")))}
        quota = {"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "full"}}
        namespace.apply(quota | {"spec": {"hard": hard}})
        first = node.job("training", job_id)["processedBy"]
        edit = worker_container(env=[{"name": "VERSION", "value": "2"}])
        namespace.patch("worker", "trainer", {"spec": {"template": edit}})
        job = wait_until(lambda: (found := node.job("training", job_id)).get("finishedOn") and found)
    assert (job["state"], job["attemptsMade"]) == ("completed", 1)
    assert job["processedBy"] != first
    assert job["returnvalue"]["resumedFrom"] > 0


def test_a_job_is_not_blamed_for_pods_that_vanish_and_one_that_crashes_its_pod_is(cluster, namespace):
    """With `maxStalls: 0`, one crash is enough to fail a job."""

    def runs_in_a_new_pod():
        job = node.job("emails", job_id)
        assert job["state"] != "failed", job
        return job["state"] == "active" and job["processedBy"] not in pods and job["processedBy"]

    namespace.apply(queue_server(), code(HOLDER), worker(maxStalls=0))
    all_ready(namespace)
    with node_on(namespace) as node:
        job_id, pods = node.add("emails"), []
        pods.append(wait_until(runs_in_a_new_pod))
        # It is frozen first, so that it cannot react to the signal, as on a node that is lost.
        signal_pod(cluster, namespace.get("pod", pods[0]), "STOP")
        namespace("delete", "pod", pods[0], "--grace-period=1")
        pods.append(wait_until(runs_in_a_new_pod, timeout=120))
        assert "recentCrashes" not in status(namespace, "worker/mailer")
        signal_pod(cluster, namespace.get("pod", pods[1]), "KILL")
        reason = wait_until(lambda: node.job("emails", job_id).get("failedReason"), timeout=120)
    assert reason == "job stalled more than allowable limit"
    assert [each["pod"] for each in status(namespace, "worker/mailer")["recentCrashes"]] == pods[1:]


@pytest.mark.disruptive
def test_a_busy_pod_is_not_evicted_and_on_a_cordoned_node_it_becomes_idle(cluster, namespace):
    def annotations():
        return namespace.get("pod", pod)["metadata"]["annotations"]

    namespace.apply(queue_server(), code(HOLDER), worker(protectBusyPods=True))
    all_ready(namespace)
    (pod,) = pod_names(namespace, "oxherd.dev/worker=mailer")
    with node_on(namespace) as node:
        running, waiting = node.add("emails"), node.add("emails")
        wait_until(lambda: annotations()["karpenter.sh/do-not-disrupt"] == "true")
        assert annotations()["cluster-autoscaler.kubernetes.io/safe-to-evict"] == "false"
        with cordoned(cluster, cluster.provider.first_node):
            with pytest.raises(AssertionError, match="disruption budget"):
                evict(namespace, pod)
            wait_until(lambda: "no new jobs" in namespace.logs(pod))
            namespace.exec(pod, "touch", f"/tmp/release-{running}")
            wait_until(lambda: evict(namespace, pod))
            assert [node.job("emails", each)["state"] for each in (running, waiting)] == [
                "completed",
                "waiting",
            ]
        wait_until(lambda: node.job("emails", waiting)["state"] == "active")
        pod, first_node = node.job("emails", waiting)["processedBy"], cluster.provider.first_node
        cluster.kubectl("taint", "node", first_node, "karpenter.sh/disrupted:NoSchedule")
        try:
            wait_until(lambda: "no new jobs" in namespace.logs(pod))
        finally:
            cluster.kubectl("taint", "node", first_node, "karpenter.sh/disrupted-")
        # Its pod would otherwise outlast the test by `drainTimeout`, and hold up a later test's drain.
        namespace.exec(pod, "touch", f"/tmp/release-{waiting}")
