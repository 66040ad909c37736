"""The managed Redis when it is full, damaged, misconfigured or without a volume."""

from functools import partial

import pytest

from tests.support.cluster.resources import (
    event_reasons,
    kill,
    node_on,
    secret_values,
    settles,
    status,
)
from tests.support.cluster.waiting import wait_until
from tests.support.kstatus import conditions
from tests.support.manifests import queue_server

JOBS = "queueserver/jobs"
FILL = """
const noise = () => Buffer.from(crypto.getRandomValues(new Uint8Array(50000))).toString('hex')
for (let added = 0; added < 2000; added++) {
  try { await queue('emails').add('large', {text: noise()}) }
  catch (error) { return [added, error.message] }
}
"""


def test_a_full_redis_warns_and_refuses_and_a_damaged_one_starts_with_its_jobs(namespace):
    managed = {
        "storage": "128Mi",
        "resources": {"limits": {"memory": "64Mi"}},
        "template": {"spec": {"nodeSelector": {"kubernetes.io/os": "linux"}}},
    }
    namespace.apply(queue_server(managed=managed, queues=[{"name": "emails"}]))
    settles(namespace, JOBS, "Connected")
    with node_on(namespace) as node:
        added, refusal = node.run(FILL)
        assert (added > 100, "OOM" in refusal) == (True, True)
    password = secret_values(namespace, "jobs-redis")["password"]
    redis_cli = partial(namespace.exec, "jobs-redis-0", "redis-cli")
    redis_cli(stdin=f"AUTH {password}\nBGREWRITEAOF\n")
    rewritten = {"aof_rewrite_in_progress:0", "aof_last_bgrewrite_status:ok"}
    wait_until(lambda: rewritten <= set(redis_cli(stdin=f"AUTH {password}\nINFO\n").split()))

    def warning():
        safe = conditions(status(namespace, JOBS))["BackendSafe"]
        assert safe["reason"] == "MemoryNearlyFull", safe
        return safe["message"]

    assert "maxmemory of 24 MiB" in wait_until(warning)
    assert "the unfinished jobs of the queue emails" in warning()
    pod = namespace.get("pod", "jobs-redis-0")
    assert pod["spec"]["nodeSelector"] == managed["template"]["spec"]["nodeSelector"]
    assert pod["status"]["containerStatuses"][0]["restartCount"] == 0

    namespace.exec(
        "jobs-redis-0",
        "sh",
        "-c",
        'for f in /data/appendonlydir/*.incr.aof; do head -c 512 /dev/zero >>"$f"; done',
    )
    kill(namespace, "app.kubernetes.io/component=redis")
    wait_until(lambda: "512 of them zeros" in conditions(status(namespace, JOBS))["DataIntact"]["message"])
    assert "512 of them zeros" in conditions(settles(namespace, JOBS, "Connected"))["DataIntact"]["message"]
    wait_until(lambda: "TailDropped" in event_reasons(namespace, "jobs"))
    with node_on(namespace) as node:
        assert node.counts("emails")["waiting"] == added

    typo = {"spec": {"containers": [{"name": "redis", "args": ["--no-such-option", "1"]}]}}
    namespace.patch("queueserver", "jobs", {"spec": {"managed": {"template": typo}}})
    settles(namespace, JOBS, "ContainerFailed", state="Reconciling", saying="no-such-option")


@pytest.mark.disruptive
def test_with_no_default_storage_class_it_says_so_and_naming_one_works(cluster, namespace):
    def set_default(value):
        cluster.kubectl(
            "annotate",
            "--overwrite",
            "storageclass/standard",
            f"storageclass.kubernetes.io/is-default-class={value}",
        )

    set_default("false")
    try:
        namespace.apply(queue_server(), queue_server("again"))
        for name in ("jobs", "again"):
            settles(namespace, f"queueserver/{name}", "NoStorageClass", state="Reconciling")
        namespace.delete("queueserver", "again")
        assert namespace.get("persistentvolumeclaim", "data-again-redis-0")["status"]["phase"] == "Pending"

        namespace.apply(
            *(queue_server(name, managed={"storageClassName": "standard"}) for name in ("jobs", "again"))
        )
        for name in ("jobs", "again"):
            settles(namespace, f"queueserver/{name}", "Connected")
    finally:
        set_default("true")
