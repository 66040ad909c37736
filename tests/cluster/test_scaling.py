import pytest

from tests.support.cluster.busy_pods import busy_pods
from tests.support.cluster.images import node_worker_image
from tests.support.cluster.resources import (
    POSTGRES,
    all_ready,
    completed_jobs,
    event_reasons,
    let_finish,
    node_on,
    node_on_postgres,
    pod_names,
    redis_on,
    replicas,
    settles,
    start_postgres,
    start_redis,
    status,
)
from tests.support.cluster.waiting import wait_until
from tests.support.kstatus import conditions
from tests.support.manifests import (
    code,
    example,
    job_scheduler,
    queue_server,
    secret,
    worker,
    worker_container,
)

PODS = "oxherd.dev/worker=mailer"
SLEEPER = """
import asyncio, os

async def handle(job):
    while job.data.get("hold") and not os.path.exists("/tmp/release"):
        await asyncio.sleep(0.1)
    await asyncio.sleep(job.data.get("seconds", 0.02))
    return os.environ["OXHERD_POD_NAME"]
"""


def scaling(namespace, name="mailer"):
    return status(namespace, f"worker/{name}")["scaling"]


def falls_asleep(namespace, name="mailer", reason="ScaledToZero"):
    settles(namespace, f"worker/{name}", reason)
    # A pod takes jobs until the kubelet has signalled it.
    wait_until(lambda: namespace.get("pods", selector=f"oxherd.dev/worker={name}") == [])


def test_a_long_job_survives_a_scale_down_and_a_rollout_and_runs_once(namespace):
    namespace.apply(queue_server(), code(SLEEPER), worker(replicas=5))
    all_ready(namespace)
    wait_until(lambda: namespace.get("poddisruptionbudget", "mailer-worker")["status"]["disruptionsAllowed"])
    with node_on(namespace) as node:
        job_id = node.add("emails", {"hold": True})
        (busy,) = wait_until(lambda: busy_pods(namespace))

        namespace("scale", "worker/mailer", "--replicas=1")
        wait_until(lambda: pod_names(namespace, PODS) == {busy})
        wait_until(lambda: namespace.get("poddisruptionbudgets") == [])
        namespace.apply(code(SLEEPER + "# edited"))
        wait_until(lambda: busy not in pod_names(namespace, PODS))
        wait_until(lambda: "draining" in namespace.logs(busy))

        # The pod has longer than the 30 s that Kubernetes allows by default, and goes on renewing the lock.
        assert namespace.get("pod", busy)["metadata"]["deletionGracePeriodSeconds"] > 300
        with redis_on(namespace) as server:
            before = server.pexpiretime(lock := f"bull:emails:{job_id}:lock")
            wait_until(lambda: server.pexpiretime(lock) > before > 0)
        let_finish(namespace, busy)
        assert wait_until(lambda: node.job("emails", job_id)["returnvalue"]) == busy
        assert node.job("emails", job_id)["attemptsStarted"] == 1


def test_a_burst_goes_from_zero_to_several_pods_and_back_and_each_job_completes_once(namespace):
    manifest = worker(concurrency=5, autoscaling={"maxReplicas": 3, "cooldown": "3s"})
    namespace.apply(queue_server(), code(SLEEPER), manifest)
    falls_asleep(namespace)
    with node_on(namespace) as node:
        # These fill the first pod, so the rest wait for more pods however slowly those start.
        held = [node.add("emails", {"hold": True, "n": n}) for n in range(-5, 0)]
        wait_until(lambda: node.counts("emails")["active"] == len(held))
        (first,) = wait_until(lambda: busy_pods(namespace))
        node.add_many("emails", 1995)
        wait_until(lambda: node.counts("emails")["completed"] == 1995)
        let_finish(namespace, first)
        wait_until(lambda: node.counts("emails")["completed"] == 2000)
        jobs = completed_jobs(node, "emails")
        assert sorted(job["data"]["n"] for job in jobs) == list(range(-5, 1995))
        assert {job["attemptsStarted"] for job in jobs} == {1}
        assert len({job["returnvalue"] for job in jobs}) > 1
        falls_asleep(namespace)
        wait_until(lambda: {"ScaledUp", "ScaledDown"} <= set(event_reasons(namespace, "mailer")))
        wait_until(lambda: scaling(namespace)["reason"] == "Idle")

        namespace.apply(job_scheduler(pattern="*/20 * * * * *", limit=1))
        wait_until(lambda: node.counts("emails")["completed"] == 2001)

        namespace.patch("worker", "mailer", {"spec": {"suspend": True}})
        falls_asleep(namespace, reason="Suspended")
        node.add("emails")
        wait_until(lambda: status(namespace, "worker/mailer")["queue"]["waiting"] == 1)
        assert replicas(namespace) == 0


@pytest.mark.parametrize("backend", ["redis", "postgres"])
def test_a_prioritized_and_a_delayed_job_each_wake_a_node_worker(cluster, namespace, backend):
    manifests = example("node-worker.yaml")
    spec = manifests["Worker"]["spec"]
    spec["template"] = worker_container(image=node_worker_image(cluster))
    spec["autoscaling"] |= {"cooldown": "1s", "wakeAhead": "5s"}
    spec["drainTimeout"] = "1s"
    if backend == "postgres":
        start_postgres(cluster, namespace)
        manifests["QueueServer"]["spec"] = POSTGRES
    namespace.apply(*manifests.values())
    falls_asleep(namespace, "resizer")

    with node_on_postgres(namespace) if backend == "postgres" else node_on(namespace) as node:
        for options in ({"priority": 3}, {"delay": 8000}):
            job_id = node.add("images", **options)
            result = wait_until(lambda id=job_id: node.job("images", id)["returnvalue"])
            assert result["by"].startswith("resizer-worker-")
            falls_asleep(namespace, "resizer")

        namespace.patch("worker", "resizer", {"spec": {"autoscaling": {"wakeAhead": "2h"}}})
        falls_asleep(namespace, "resizer")
        job_id = node.add("images", {"seconds": 600}, delay=3_600_000)
        wait_until(lambda: any("a job is due at" in each["message"] for each in namespace.events("resizer")))
        node.run("await (await queue('images').getJob(id)).promote()", id=job_id)
        busy = wait_until(lambda: busy_pods(namespace, "resizer"))
        assert busy == pod_names(namespace, "oxherd.dev/worker=resizer")


def test_an_orphaned_job_wakes_a_worker_and_a_backlog_that_pods_do_not_move_is_reported(cluster, namespace):
    deaf = worker_container(image=cluster.images.worker, command=["sleep", "infinity"])
    namespace.apply(
        queue_server(),
        code(SLEEPER),
        worker("deaf", queue="unheard", handler=None, drainTimeout="0s", template=deaf),
    )
    all_ready(namespace)
    with node_on(namespace) as dying:
        dying.add("unheard")
        job_id = dying.add("emails")
        dying.work("emails", "await new Promise(() => {})", lockDuration=3000)
        wait_until(lambda: dying.seen("emails"))
    namespace.apply(worker(autoscaling={"cooldown": "1s"}))
    with node_on(namespace) as node:
        wait_until(lambda: node.job("emails", job_id)["returnvalue"])

    def consuming(name):
        return conditions(status(namespace, f"worker/{name}"))["Consuming"]

    wait_until(lambda: consuming("deaf")["reason"] == "BacklogNotMoving")
    wait_until(lambda: (consuming("deaf")["status"], consuming("mailer")["status"]) == ("False", "True"))


def test_with_the_backend_out_of_sight_replicas_are_held_or_fall_back(cluster, namespace):
    start_redis(cluster, namespace, "secret")
    namespace.apply(
        secret("address", url="redis://:secret@redis:6379"),
        queue_server(connection={"urlFrom": {"name": "address", "key": "url"}}),
        code(SLEEPER),
        worker(drainTimeout="0s", autoscaling={"cooldown": "0s"}),
        worker("spare", queue="spare", autoscaling={"fallbackReplicas": 1, "cooldown": "0s"}),
    )
    falls_asleep(namespace, "spare")
    with node_on(namespace, "redis", "secret") as node:
        node.add("emails", {"seconds": 600})
        wait_until(lambda: busy_pods(namespace))
    namespace.delete("pod", "redis", wait=False)

    wait_until(lambda: scaling(namespace, "spare")["reason"] == "Fallback")
    assert (replicas(namespace), replicas(namespace, "spare")) == (1, 1)
    wait_until(lambda: scaling(namespace)["reason"] == "Holding")
