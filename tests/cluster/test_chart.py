import pytest

from tests.support.cluster.launcher import RELEASE, SYSTEM_NAMESPACE
from tests.support.cluster.resources import settles
from tests.support.manifests import queue_server, worker
from tests.support.waiting import wait_until


def may(namespace, account, *request):
    answer = namespace.attempt("auth", "can-i", *request, f"--as=system:serviceaccount:{account}")
    return answer.strip() == "yes"


def test_the_operator_cannot_read_a_secret_and_a_scheduler_pod_writes_only_statuses(namespace):
    operator = f"{SYSTEM_NAMESPACE}:oxherd"
    verbs = ("get", "list", "watch", "create", "update", "patch", "delete")
    assert [verb for verb in verbs if may(namespace, operator, verb, "secrets")] == ["create"]

    namespace.apply(queue_server(connection={"urlFrom": {"name": "absent", "key": "url"}}))
    pod = f"{namespace.name}:jobs-scheduler"
    wait_until(lambda: may(namespace, pod, "patch", "workers", "--subresource=status"))
    assert may(namespace, pod, "patch", "queueservers/jobs", "--subresource=status")
    assert not may(namespace, pod, "patch", "queueservers/other", "--subresource=status")
    assert not may(namespace, pod, "patch", "workers", "--subresource=status", "--namespace=default")
    for resource in ("workers", "jobschedulers", "queueservers/jobs", "deployments"):
        assert not may(namespace, pod, "patch", resource)
    assert not may(namespace, pod, "get", "secrets")


def test_the_operators_pod_passes_restricted_pod_security(cluster, namespace):
    spec = cluster.system.get("deployment", "oxherd")["spec"]["template"]["spec"]
    spec |= {"serviceAccountName": "default", "schedulingGates": [{"name": "test"}]}
    namespace.apply({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "operator"}, "spec": spec})
    assert namespace.get("pod", "operator")


@pytest.mark.disruptive
def test_uninstalling_keeps_the_resources_and_installing_again_takes_them_up(cluster, namespace):
    cluster.helm("uninstall", RELEASE, "--wait")
    wait_until(lambda: cluster.system.get("pods") == [])
    namespace.apply(worker())
    assert namespace.get("worker", "mailer")["status"] == {"observedGeneration": -1}

    cluster.install_chart()
    settles(namespace, "worker/mailer", "ServerNotFound", state="Reconciling")
