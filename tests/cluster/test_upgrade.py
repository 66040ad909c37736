"""What the releases stored and ran must come through an upgrade to the checkout.

The brokers' queues need no cluster, and are in tests/backends/brokers/test_upgrade.py.
"""

import json
import os
import subprocess
from collections import Counter
from contextlib import ExitStack
from functools import partial

import pytest

from hack.cluster.kubectl import Namespace
from hack.cluster.launcher import RELEASE
from hack.waiting import wait_until
from tests.support.cluster.images import shop_image
from tests.support.cluster.plugin import kubectl_oxherd
from tests.support.cluster.release import FIRST_RELEASE, LAST_RELEASE, RELEASES, released_checkout
from tests.support.cluster.resources import (
    OWNER,
    PATIENCE,
    POSTGRES,
    all_ready,
    completed_jobs,
    node_on,
    node_on_postgres,
    pod_names,
    schedules,
    start_postgres,
)
from tests.support.manifests import code, job_scheduler, queue_server, worker, worker_container

HANDLER = """
import os, socket, time
def handle(job):
    job.log("ran")
    while job.name == "held" and not os.path.exists("/tmp/go"):
        time.sleep(0.1)
    if job.queue == "ticks":
        return socket.gethostname()
    return job.children().result().values if job.name == "merge" else job.data
"""
FLOW = {"queue": "exports", "name": "merge", "children": [{"data": 1}, {"data": 2}]}
eventually = partial(wait_until, timeout=PATIENCE)


class Application:
    """One QueueServer and its workloads, with Node's BullMQ as the witness."""

    def __init__(self, namespace, server):
        self.namespace, self.server = namespace, server

    def apply(self, spec, own_image):
        server = self.server
        own = worker_container(image=own_image, env=[{"name": "REGION", "value": "north"}])
        self.namespace.apply(
            queue_server(server, queues=[{"name": "exports", "groups": {"paused": ["overdue"]}}], **spec),
            worker(f"{server}-ticks", server, queue="ticks", concurrency=2),
            worker(f"{server}-exports", server, queue="exports", suspend=True),
            worker(f"{server}-orders", server, None, "shop:ship", queue="orders", template=own),
            job_scheduler(f"{server}-often", server, queue="ticks", every="2s"),
            job_scheduler(f"{server}-yearly", server, queue="ticks", pattern="0 0 29 2 *"),
        )

    def oxherd(self, *arguments, stdin=""):
        """The command of whichever version the scheduler pod runs."""
        pod = f"deployment/{self.server}-scheduler"
        return self.namespace.exec(pod, "oxherd", *arguments, container="scheduler", stdin=stdin).strip()

    def witness(self):
        return (node_on if self.server == "jobs" else node_on_postgres)(self.namespace)

    def store_work(self):
        node = self.node
        self.held = self.oxherd("add", "ticks", "--name", "held")
        self.plain = node.add_many("exports", 20)
        self.grouped = self.oxherd("add", "exports", "--group", "acme")
        self.overdue = self.oxherd("add", "exports", "--group", "overdue")
        self.soon = self.oxherd("add", "exports", "--delay", "10s")
        self.later = self.oxherd("add", "exports", "--delay", "1h")
        self.oxherd("add-flow", "--file", "-", stdin=json.dumps(FLOW))
        eventually(lambda: node.job("ticks", self.held)["state"] == "active" and self.ticks())
        (self.holding_pod,) = pod_names(self.namespace, f"oxherd.dev/worker={self.server}-ticks")
        self.stored_delayed_job = node.job("exports", self.later)
        self.stored_schedules = schedules(node, "ticks")

    def back_up(self, file):
        """Returns the jobs that a restore must bring back as they are."""
        pod = [f"deployment/{self.server}-scheduler", "--container=scheduler"]
        with file.open("wb") as output:
            command = [*self.namespace.command, "exec", *pod, "--", "oxherd", "backup", "--file=-"]
            subprocess.run(command, stdout=output, check=True)
        with self.witness() as node:
            return {each: node.job("exports", each) for each in (*self.plain, self.grouped, self.later)}

    def ticks(self):
        return [job for job in completed_jobs(self.node, "ticks") if job["name"] != "held"]

    def runs_only(self, image):
        pods = self.namespace.get("pods")
        ours = [pod for pod in pods if pod["metadata"]["name"].startswith(f"{self.server}-scheduler-")]
        return {each["image"] for pod in ours for each in pod["spec"]["containers"]} == {image}

    def finish_the_held_job(self):
        eventually(lambda: self.holding_pod not in pod_names(self.namespace, "oxherd.dev/worker"))
        assert self.node.job("ticks", self.held)["state"] == "active"
        # The pod may end before kubectl has its answer.
        self.namespace.attempt("exec", self.holding_pod, "--", "touch", "/tmp/go")
        eventually(lambda: self.node.job("ticks", self.held)["state"] == "completed")
        assert self.node.job("ticks", self.held)["attemptsStarted"] == 1

    def check_the_backlog(self):
        node, runnable = self.node, {*self.plain, self.grouped, self.soon}
        total = len(runnable) + 1 + len(FLOW["children"])
        eventually(lambda: node.counts("exports")["completed"] >= total)
        done = completed_jobs(node, "exports")
        assert runnable < {job["id"] for job in done}
        assert [job["attemptsStarted"] for job in done] == [1] * total
        (merge,) = [job for job in done if job["name"] == "merge"]
        assert sorted(merge["returnvalue"].values()) == [1, 2]
        assert node.job("exports", self.later) == self.stored_delayed_job
        assert node.job("exports", self.overdue)["attemptsStarted"] == 0

        self.namespace.patch(
            "queueserver", self.server, {"spec": {"queues": [{"name": "exports", "groups": {}}]}}
        )
        eventually(lambda: node.job("exports", self.overdue)["state"] == "completed")

    def check_the_schedules(self):
        before = len(self.ticks())
        eventually(lambda: len(self.ticks()) > before)
        now = schedules(self.node, "ticks")
        assert now.keys() == self.stored_schedules.keys()
        assert len(now) == 2
        (yearly,) = [key for key, each in now.items() if each.get("pattern")]
        assert now[yearly]["next"] == self.stored_schedules[yearly]["next"]
        # A tick's id ends with the time that it was due.
        runs = Counter(int(job["id"].rpartition(":")[2]) // 2000 for job in self.ticks())
        assert set(runs.values()) == {1}
        # Not `attemptsStarted`: a pod that is told to stop may hand back a job that it has just fetched.
        logged = "return Promise.all(ids.map(async (id) => (await queue('ticks').getJobLogs(id)).logs))"
        ticks = self.ticks()
        logs = self.node.run(logged, ids=[job["id"] for job in ticks])
        seen = {(job["returnvalue"], tuple(lines)) for job, lines in zip(ticks, logs, strict=True)}
        (new_pod,) = pod_names(self.namespace, f"oxherd.dev/worker={self.server}-ticks")
        # The releases' workers drop a line while Redis restarts.
        assert seen - {(self.holding_pod, ())} == {(self.holding_pod, ("ran",)), (new_pod, ("ran",))}

    def check_the_image_built_on_the_release(self):
        assert "north" in self.oxherd("add", "orders", "--wait")


def start_applications(cluster, namespace, release, *options):
    """Install a release, and have it run one application on Redis and one on PostgreSQL."""
    checkout = released_checkout(release)
    images = cluster.build_images(checkout)
    cluster.helm("uninstall", RELEASE, "--wait")
    cluster.install_chart(*options, checkout=checkout, images=images)
    start_postgres(cluster, namespace)
    on_redis, on_postgres = applications = [Application(namespace, name) for name in ("jobs", "tables")]
    namespace.apply(code(HANDLER))
    on_redis.apply({}, shop_image(cluster, images.worker))
    on_postgres.apply(POSTGRES, shop_image(cluster, images.worker))
    all_ready(namespace)
    assert all(each.runs_only(images.operator) for each in applications)
    for each in applications:
        with each.witness() as each.node:
            each.store_work()
    return applications


def wait_for_a_new_redis(namespace, old_uid):
    eventually(lambda: (namespace.get("pod", "jobs-redis-0") or {})["metadata"]["uid"] != old_uid)
    namespace("wait", "--for=condition=Ready", "pod/jobs-redis-0", f"--timeout={PATIENCE}s")


def check_the_backup(namespace, file, stored):
    restored = kubectl_oxherd(namespace)("restore", "--server", "fresh", "--file", file)
    assert restored.returncode == 0, restored.stderr
    with node_on(namespace, "fresh-redis") as node:
        assert {job_id: node.job("exports", job_id) for job_id in stored} == stored
        assert len(schedules(node, "ticks")) == 2


@pytest.fixture
def first_namespace(namespace):
    other = Namespace(f"{namespace.name}-first").create({OWNER: str(os.getpid())})
    yield other
    other.remove()


@pytest.mark.disruptive
@pytest.mark.timeout(1200, func_only=True)
def test_what_the_releases_stored_and_ran_comes_through_an_upgrade(
    cluster, namespace, first_namespace, tmp_path
):
    applications = start_applications(cluster, first_namespace, FIRST_RELEASE)
    # The last release leaves the first one's namespace alone, so both are upgraded directly.
    only_its_own = f"--set=watchNamespaces={{{namespace.name}}}"
    applications += start_applications(cluster, namespace, LAST_RELEASE, only_its_own)
    backup = tmp_path / "jobs.backup"
    backed_up = applications[2].back_up(backup)

    places = (first_namespace, namespace)
    old_redises = [place.get("pod", "jobs-redis-0")["metadata"]["uid"] for place in places]
    cluster.install_chart()
    namespace.apply(queue_server("fresh"))
    for place, old in zip(places, old_redises, strict=True):
        wait_for_a_new_redis(place, old)
    with ExitStack() as stack:
        for each in applications:
            each.node = stack.enter_context(each.witness())
            eventually(partial(each.runs_only, cluster.images.operator))
            each.finish_the_held_job()
            each.namespace.patch("worker", f"{each.server}-exports", {"spec": {"suspend": False}})
        for each in applications:
            each.check_the_backlog()
            each.check_the_schedules()
            each.check_the_image_built_on_the_release()
    for place in places:
        all_ready(place)
    check_the_backup(namespace, backup, backed_up)

    for place in places:
        place("delete", "oxherd", "--all", "--wait=false")
    for place, release in zip(places, RELEASES, strict=True):
        # The examples reuse names, and a change to an existing resource would meet the rules for updates.
        place("delete", "oxherd", "--all", f"--timeout={PATIENCE}s")
        examples = sorted((released_checkout(release) / "examples").glob("*.yaml"))
        assert examples
        files = [f"--filename={example}" for example in examples]
        place("apply", "--dry-run=server", "--validate=strict", *files)
