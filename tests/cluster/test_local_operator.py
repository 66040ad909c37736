import subprocess
import sys

import pytest

from hack.cluster.local_operator import start_operator
from hack.tools import ROOT
from tests.support.cluster.api import kubeconfig
from tests.support.cluster.lossy_api import lossy_api
from tests.support.cluster.resources import PATIENCE, all_ready, leader, settles
from tests.support.cluster.waiting import wait_until
from tests.support.manifests import code, job_scheduler, queue_server, worker


@pytest.mark.disruptive
def test_the_operator_runs_from_a_kubeconfig_and_the_charts_returns_afterwards(cluster, namespace):
    with subprocess.Popen([sys.executable, "-m", "hack.cluster", "operator"], cwd=ROOT) as local:
        try:
            wait_until(lambda: cluster.system.get("pods") == [])
            namespace.apply(worker(server="absent"))
            settles(namespace, "worker/mailer", "ServerNotFound", state="Reconciling")
            assert cluster.system.get("pods") == []
        finally:
            local.terminate()
    assert local.returncode == 0
    assert leader(cluster)


@pytest.mark.disruptive
def test_a_lost_reply_at_each_write_and_stray_401s_change_no_outcome(cluster, namespace, tmp_path):
    cluster.system("scale", "deployment/oxherd", "--replicas=0")
    wait_until(lambda: cluster.system.get("pods") == [])
    with lossy_api(cluster.kubectl) as api:
        (path := tmp_path / "kubeconfig").write_text(
            kubeconfig({"server": f"http://127.0.0.1:{api.server_port}"})
        )
        with start_operator(cluster, path, OXHERD_WATCH_NAMESPACES=namespace.name) as operator:
            try:
                namespace.apply(queue_server(), code(), worker(replicas=2), job_scheduler())
                all_ready(namespace)
                namespace("scale", "worker/mailer", "--replicas=1")
                wait_until(lambda: namespace.get("poddisruptionbudgets") == [])
                namespace("delete", "oxherd", "--all", f"--timeout={PATIENCE}s")
                assert operator.poll() is None
            finally:
                operator.terminate()
    written = {path.split("/namespaces/")[1].split("/")[1] for _, path, *_ in api.lost}
    assert written - {"pods"} == {  # a pod is marked only if it is slow to start
        *("queueservers", "workers", "jobschedulers", "secrets", "services", "statefulsets", "deployments"),
        *("serviceaccounts", "roles", "rolebindings", "leases", "poddisruptionbudgets", "events"),
    }
    refused_watchers = {agent.partition("/")[0] for agent, _, is_watch, _ in api.refused if is_watch}
    assert refused_watchers == {"kopf", "oxherd-operator"}
