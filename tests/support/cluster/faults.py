"""Hurting parts of the test cluster, from inside its nodes."""

import contextlib
import json
import subprocess
import tempfile
from datetime import datetime
from pathlib import Path

from hack.commands import run, succeeds
from hack.waiting import wait_until

_RUNNING_REQUESTS = "/debug/api_priority_and_fairness/dump_requests?includeRequestDetails=1"


def signal_pod(cluster, pod, name):
    """Signal every process of a pod. Unlike a deletion, KILL leaves no time for last words."""
    for container in pod["status"].get("containerStatuses", []):
        task = container.get("containerID", "").removeprefix("containerd://")
        command = ["ctr", "--namespace", "k8s.io", "tasks", "kill", "--all", "--signal", f"SIG{name}", task]
        if "running" in container["state"]:
            # It may have ended since it was read.
            succeeds(*cluster.provider.inside(*command, node=pod["spec"]["nodeName"]))


@contextlib.contextmanager
def container_exits(cluster, node):
    """Yield `exit_time(pod)`: when the last of its containers exited, or None while one of them runs.

    It asks the node's containerd, because a partitioned kubelet tells the API server nothing.
    """
    # A signal would not reach into the node, so the listener ends when its input is closed.
    listen = cluster.provider.inside("sh", "-c", "ctr events & read -r _; kill $!", node=node)
    with (
        tempfile.NamedTemporaryFile() as log,
        subprocess.Popen(listen, stdin=subprocess.PIPE, stdout=log, stderr=subprocess.DEVNULL),
    ):

        def exit_time(pod):
            lines = Path(log.name).read_text().splitlines()
            exits = [json.loads(event) for line in lines if (event := line.partition(" /tasks/exit ")[2])]
            times = {f"containerd://{each['id']}": each["exited_at"] for each in exits}
            found = [times.get(each["containerID"]) for each in pod["status"]["containerStatuses"]]
            return max(datetime.fromisoformat(each).timestamp() for each in found) if all(found) else None

        yield exit_time


@contextlib.contextmanager
def cut_off(cluster, *pods):
    """Drop every packet between these pods and other pods or the API server. The kubelet's probes pass."""
    rules = [
        rule
        for pod in pods
        if (address := pod["status"].get("podIP"))
        for rule in (
            ["FORWARD", "--source", address],
            ["FORWARD", "--destination", address],
            ["INPUT", "--source", address, "--protocol", "tcp", "--dport", "6443"],
            ["OUTPUT", "--destination", address, "--protocol", "tcp", "--sport", "6443"],
        )
    ]
    with contextlib.ExitStack() as undo:
        for rule in rules:
            iptables = cluster.provider.inside("iptables", "--wait", "--jump", "DROP")
            run(*iptables, "--insert", *rule)
            undo.callback(run, *iptables, "--delete", *rule)
        yield


def signal_api_server(cluster, name):
    pid = run(*cluster.provider.inside("pgrep", "--exact", "kube-apiserver")).strip()
    run(*cluster.provider.inside("kill", f"-{name}", pid))


def restart_api_server(cluster):
    signal_api_server(cluster, "KILL")
    wait_until(lambda: cluster.kubectl("get", "--raw", "/readyz"), timeout=120, interval=1)


@contextlib.contextmanager
def throttling(cluster, namespace, account):
    """The API server's own flow control answers an account's requests for Deployments with 429."""
    version = {"apiVersion": "flowcontrol.apiserver.k8s.io/v1", "metadata": {"name": "oxherd-test"}}
    limited = {"nominalConcurrencyShares": 0, "borrowingLimitPercent": 0, "limitResponse": {"type": "Reject"}}
    level = version | {"kind": "PriorityLevelConfiguration", "spec": {"type": "Limited", "limited": limited}}
    subject = {"kind": "ServiceAccount", "serviceAccount": {"namespace": namespace, "name": account}}
    rule = {
        "verbs": ["*"],
        "apiGroups": ["apps"],
        "resources": ["*"],
        "namespaces": ["*"],
        "clusterScope": True,
    }
    spec = {
        "matchingPrecedence": 50,
        "priorityLevelConfiguration": {"name": "oxherd-test"},
        "rules": [{"subjects": [subject], "resourceRules": [rule]}],
    }
    cluster.kubectl.apply(level, version | {"kind": "FlowSchema", "spec": spec})
    as_account = f"--as=system:serviceaccount:{namespace}:{account}"
    path = f"/apis/apps/v1/namespaces/{namespace}/deployments"
    command = [*cluster.kubectl.command, "create", "--raw", path, "--filename=-", as_account]

    def has_the_seat():
        requests = cluster.kubectl("get", "--raw", _RUNNING_REQUESTS).splitlines()
        return any(each.startswith("oxherd-test,") and f"{path}," in each for each in requests)

    def take_the_seat(held):
        """The account's own request may have the seat, or the server may not know the schema yet."""
        with contextlib.ExitStack() as attempt:
            attempt.enter_context(subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.DEVNULL))
            wait_until(has_the_seat, timeout=5)
            held.push(attempt.pop_all())
        return True

    with contextlib.ExitStack() as held:
        held.callback(cluster.kubectl.delete, "flowschema,prioritylevelconfiguration", "oxherd-test")
        # Even a level with no share serves one request at a time. One with no end takes that seat.
        wait_until(lambda: take_the_seat(held))
        yield
