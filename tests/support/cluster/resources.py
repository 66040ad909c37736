"""Oxherd's resources on the cluster, and the Redis behind them as a Node application sees it."""

import base64
import json
from contextlib import contextmanager

from tests.support.kstatus import check_kstatus, conditions
from tests.support.manifests import secret
from tests.support.peer import Peer
from tests.support.waiting import wait_until

PATIENCE = 120


def status(namespace, target):
    """The status of `kind/name`."""
    return namespace.get(*target.split("/"))["status"]


def settles(namespace, target, reason, *, state="Ready", saying=""):
    """Wait until `state` is true for this reason. Each status on the way must satisfy kstatus."""

    def look():
        body = namespace.get(*target.split("/"))
        found, generation = body["status"], body["metadata"]["generation"]
        assert found["observedGeneration"] == generation
        try:
            ready = check_kstatus(found, generation)
        except AssertionError as error:
            raise ValueError(f"{target} breaks kstatus: {found}") from error  # not "not yet"
        assert conditions(found).get(state, {}).get("status") == "True", ready
        assert ready["reason"] == reason, ready
        assert saying in ready["message"]
        return found

    return wait_until(look, timeout=PATIENCE, interval=0.5)


def all_ready(namespace):
    namespace("wait", "--for=condition=Ready", "oxherd", "--all", f"--timeout={PATIENCE}s")


def event_reasons(namespace, name):
    return [
        each["reason"]
        for each in namespace.events(name)
        if each["source"].get("component") == "oxherd-operator"
    ]


def pod_names(namespace, selector):
    pods = namespace.get("pods", selector=selector)
    return {pod["metadata"]["name"] for pod in pods if "deletionTimestamp" not in pod["metadata"]}


def secret_values(namespace, name):
    return {
        key: base64.b64decode(value).decode() for key, value in namespace.get("secret", name)["data"].items()
    }


@contextmanager
def node_on(namespace, service="jobs-redis", password=None):
    """Node's BullMQ on a Redis in the cluster: by default, the managed one of the QueueServer `jobs`."""
    password = password or secret_values(namespace, service)["password"]
    with (
        namespace.port_forward(f"service/{service}", 6379) as port,
        Peer({"connection": {"host": "127.0.0.1", "port": port, "password": password}}) as peer,
    ):
        yield peer


def schedules(node, queue):
    return {each["key"]: each for each in node.run("return queue(q).getJobSchedulers()", q=queue)}


def completed_jobs(node, queue):
    return node.run("return (await queue(q).getCompleted(0, -1)).map((job) => job.toJSON())", q=queue)


def start_redis(cluster, namespace, password):
    """A Redis that is not Oxherd's, at redis:6379."""
    container = {
        "name": "redis",
        "image": cluster.images.redis,
        "command": ["redis-server", "/config/redis.conf"],
        "volumeMounts": [{"name": "config", "mountPath": "/config"}],
        "readinessProbe": {"tcpSocket": {"port": 6379}, "periodSeconds": 1},
        "securityContext": {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}},
    }
    pod = {
        "containers": [container],
        "volumes": [{"name": "config", "secret": {"secretName": "redis-config"}}],
        "securityContext": {
            "runAsNonRoot": True,
            "runAsUser": 999,
            "seccompProfile": {"type": "RuntimeDefault"},
        },
    }
    named = {"apiVersion": "v1", "metadata": {"name": "redis", "labels": {"app": "redis"}}}
    namespace.apply(
        secret("redis-config", **{"redis.conf": f'requirepass {json.dumps(password)}\nsave ""\n'}),
        named | {"kind": "Pod", "spec": pod},
        named | {"kind": "Service", "spec": {"selector": {"app": "redis"}, "ports": [{"port": 6379}]}},
    )
    namespace("wait", "--for=condition=Ready", "pod/redis", f"--timeout={PATIENCE}s")
