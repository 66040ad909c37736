"""The recipes of `rediskeys` and `sql` scale a user's Deployment. Real workers are tested with no cluster."""

import pytest

from hack.commands import CommandFailed
from tests.support.cluster.resources import (
    POSTGRES,
    POSTGRES_PASSWORD,
    all_ready,
    start_postgres,
    start_redis,
    status,
)
from tests.support.cluster.waiting import wait_until
from tests.support.manifests import example, queue_server, secret

REDIS_URL = "redis://default:secret@redis"
TABLE = "CREATE TABLE jobs (queue text, reserved_at int, available_at int)"


def deployment(name, image, step, **variables):
    """Its pods run `step` again and again."""
    container = {
        "name": "worker",
        "image": image,
        "command": ["sh", "-c", f"while sleep 0.5; do {step}; done"],
        "env": [{"name": name, "value": value} for name, value in variables.items()],
        "securityContext": {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}},
    }
    restricted = {"runAsNonRoot": True, "runAsUser": 999, "seccompProfile": {"type": "RuntimeDefault"}}
    pod = {"containers": [container], "securityContext": restricted, "terminationGracePeriodSeconds": 1}
    template = {"metadata": {"labels": {"app": name}}, "spec": pod}
    spec = {"replicas": 0, "selector": {"matchLabels": {"app": name}}, "template": template}
    return {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": name}, "spec": spec}


def test_a_deployment_wakes_for_a_job_in_redis_or_in_a_table_and_returns_to_zero(cluster, namespace):
    def redis(*command):
        return namespace.exec("redis", "redis-cli", "--no-auth-warning", "-u", REDIS_URL, *command).strip()

    def psql(statement):
        url = POSTGRES["connection"]["url"].replace("@postgres", "@127.0.0.1")
        return namespace.exec(
            "postgres", "env", f"PGPASSWORD={POSTGRES_PASSWORD}", "psql", url, "-Atc", statement
        )

    def asleep():
        return all(
            each["spec"]["replicas"] == 0
            for each in namespace.get("deployments", selector="!oxherd.dev/queue-server")
        )

    start_redis(cluster, namespace, "secret")
    start_postgres(cluster, namespace)
    wait_until(lambda: psql(TABLE))
    rq, laravel = example("rq.yaml"), example("laravel-database.yaml")
    laravel["QueueServer"]["spec"]["connection"] = POSTGRES["connection"]
    for recipe in (rq, laravel):
        recipe["Worker"]["spec"]["autoscaling"]["cooldown"] = "1s"
    pop = f"redis-cli -u {REDIS_URL} LPOP rq:queue:default"
    delete = f"psql {POSTGRES['connection']['url']} -c 'DELETE FROM jobs'"
    namespace.apply(
        secret("redis", url=REDIS_URL),
        deployment("rq-worker", cluster.images.redis, pop),
        deployment("laravel-worker", cluster.base_image("postgres"), delete, PGPASSWORD=POSTGRES_PASSWORD),
        *rq.values(),
        *laravel.values(),
    )
    all_ready(namespace)
    for name in ("rq", "laravel-database"):
        wait_until(lambda name=name: status(namespace, f"worker/{name}").get("queue", {}).get("waiting") == 0)
    wait_until(lambda: asleep() and not namespace.get("pods", selector="app in (rq-worker, laravel-worker)"))

    assert redis("RPUSH", "rq:queue:default", "job") == "1"
    psql("INSERT INTO jobs VALUES ('default', NULL, 0)")
    wait_until(lambda: redis("LLEN", "rq:queue:default") == "0")
    wait_until(lambda: psql("SELECT count(*) FROM jobs").strip() == "0")
    wait_until(asleep)

    redis("SET", "rq:wip:default", "text")
    [problem] = wait_until(lambda: status(namespace, "queueserver/rq").get("unreadableQueues"))
    assert (problem["name"], problem["reason"]) == ("default", "WrongKeyType")


def test_bad_keys_and_durations_are_refused_when_applied(namespace):
    for backend, block, cause in [
        ("rediskeys", {"keys": [{"key": "jobs"}]}, "key must contain"),
        ("rediskeys", {"keys": [{"key": "{queue}", "type": "sortedSet", "count": "delayed"}]}, "set scores"),
        ("rediskeys", {"keys": [{"key": "{queue}", "group": "workers"}]}, "group needs type: stream"),
        ("sql", {"query": "SELECT 1", "timeout": "1m"}, "between 100ms and 30s"),
        ("sql", {"query": "SELECT 1", "pollInterval": "0s"}, "at least 100ms"),
    ]:
        with pytest.raises(CommandFailed, match=cause):
            namespace.apply(
                queue_server(backend=backend, connection=POSTGRES["connection"], **{backend: block})
            )
