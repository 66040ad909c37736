"""Oxherd's resources on the cluster, and the Redis behind them as a Node application sees it."""

import base64
import json
from contextlib import contextmanager

import redis

from hack.waiting import wait_until
from tests.support.kstatus import check_kstatus, conditions
from tests.support.manifests import secret
from tests.support.peer import Peer

PATIENCE = 180
OWNER = "oxherd.dev/test-process"
"""The label with the id of the process that made a namespace."""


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


def scale_ups(namespace, name):
    """The messages of a Worker's `ScaledUp` Events."""
    return [each["message"] for each in namespace.events(name) if each["reason"] == "ScaledUp"]


def define(cluster, definition):
    """Add a CRD. Another test may add it at the same moment, and `wait` can fail on one with no status."""
    name = definition["metadata"]["name"]
    wait_until(lambda: cluster.kubectl.apply(definition))
    wait_until(
        lambda: cluster.kubectl("wait", "--for=condition=Established", f"crd/{name}"), timeout=PATIENCE
    )


def let_finish(namespace, pod, file="/tmp/release", container="worker"):
    """Make the file that a held job waits for. The pod may then end before kubectl has its answer."""
    print(namespace.attempt("exec", pod, "--container", container, "--", "touch", file))


def pod_names(namespace, selector):
    pods = namespace.get("pods", selector=selector)
    return {pod["metadata"]["name"] for pod in pods if "deletionTimestamp" not in pod["metadata"]}


def replicas(namespace, worker="mailer"):
    return namespace.get("deployment", f"{worker}-worker")["spec"]["replicas"]


def kill(namespace, selector):
    """Delete the pods with the least grace there is, and wait until others are ready in their place."""
    old = {pod["metadata"]["uid"] for pod in namespace.get("pods", selector=selector)}
    namespace("delete", "pods", "--selector", selector, "--grace-period=1", "--wait=false")

    def replaced():
        pods = namespace.get("pods", selector=selector)
        containers = [each for pod in pods for each in pod["status"].get("containerStatuses", [])]
        fresh = not old & {pod["metadata"]["uid"] for pod in pods}
        return fresh and containers and all(each["ready"] for each in containers)

    wait_until(replaced, timeout=PATIENCE)


def leader(cluster):
    """The pod that holds the operator's Lease."""
    return wait_until(cluster.leading_pod)


def kill_operator(cluster):
    kill(cluster.system, "app.kubernetes.io/name=oxherd")


def secret_values(namespace, name):
    return {
        key: base64.b64decode(value).decode() for key, value in namespace.get("secret", name)["data"].items()
    }


@contextmanager
def node_on(namespace, service="jobs-redis", password=None, client="v6"):
    """Node's BullMQ on a Redis in the cluster: by default, the managed one of the QueueServer `jobs`."""
    password = password or secret_values(namespace, service)["password"]
    with (
        namespace.port_forward(f"service/{service}", 6379) as port,
        Peer({"connection": {"host": "127.0.0.1", "port": port, "password": password}}, client) as peer,
    ):
        yield peer


@contextmanager
def redis_on(namespace):
    """A client of the managed Redis of the QueueServer `jobs`."""
    password = secret_values(namespace, "jobs-redis")["password"]
    with (
        namespace.port_forward("service/jobs-redis", 6379) as port,
        redis.Redis("127.0.0.1", port, password=password) as client,
    ):
        yield client


def schedules(node, queue):
    return {each["key"]: each for each in node.run("return queue(q).getJobSchedulers()", q=queue)}


def completed_jobs(node, queue):
    return node.run("return (await queue(q).getCompleted(0, -1)).map((job) => job.toJSON())", q=queue)


def start_server(namespace, name, port, container, config, more_ports=()):
    """A pod and a Service that are not Oxherd's. The files in `config` are under /config."""
    container = container | {
        "name": name,
        "volumeMounts": [{"name": "config", "mountPath": "/config"}, {"name": "data", "mountPath": "/data"}],
        # With no request, it would get almost no CPU while other tests' pods start.
        "resources": {"requests": {"cpu": "100m"}},
        "readinessProbe": {"tcpSocket": {"port": port}, "periodSeconds": 1},
        "securityContext": {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}},
    }
    pod = {
        "containers": [container],
        "volumes": [
            {"name": "config", "secret": {"secretName": f"{name}-config"}},
            {"name": "data", "emptyDir": {}},
        ],
        "securityContext": {
            "runAsNonRoot": True,
            "runAsUser": 999,
            "seccompProfile": {"type": "RuntimeDefault"},
        },
        "terminationGracePeriodSeconds": 1,
    }
    ports = [{"name": f"port-{each}", "port": each} for each in (port, *more_ports)]
    named = {"apiVersion": "v1", "metadata": {"name": name, "labels": {"app": name}}}
    namespace.apply(
        secret(f"{name}-config", **config),
        named | {"kind": "Pod", "spec": pod},
        named | {"kind": "Service", "spec": {"selector": {"app": name}, "ports": ports}},
    )
    namespace("wait", "--for=condition=Ready", f"pod/{name}", f"--timeout={PATIENCE}s")


def start_redis(cluster, namespace, password, *lines, **files):
    """At redis:6379."""
    config = "\n".join([f"requirepass {json.dumps(password)}", 'save ""', *lines])
    container = {"image": cluster.images.redis, "command": ["redis-server", "/config/redis.conf"]}
    start_server(namespace, "redis", 6379, container, {"redis.conf": config, **files})


POSTGRES_PASSWORD = "p@ss/w#rd:%"
POSTGRES = {
    "backend": "postgres",
    "connection": {
        "url": "postgres://postgres@postgres:5432/postgres",
        "passwordFrom": {"name": "postgres-credentials", "key": "password"},
    },
}


def start_postgres(cluster, namespace):
    """The server that a QueueServer with the spec `POSTGRES` uses."""
    variables = {"POSTGRES_PASSWORD": POSTGRES_PASSWORD, "PGDATA": "/data/postgres"}
    environment = [{"name": name, "value": value} for name, value in variables.items()]
    namespace.apply(secret("postgres-credentials", password=POSTGRES_PASSWORD))
    start_server(
        namespace, "postgres", 5432, {"image": cluster.base_image("postgres"), "env": environment}, {}
    )


@contextmanager
def node_on_postgres(namespace, schema="bullmq"):
    with namespace.port_forward("service/postgres", 5432) as port:
        login = {"host": "127.0.0.1", "port": port, "user": "postgres", "password": POSTGRES_PASSWORD}
        with Peer({"postgres": True, "connection": login | {"schema": schema, "migrate": True}}) as peer:
            yield peer
