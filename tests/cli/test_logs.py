"""`oxherd logs` against a real backend. Only the cluster is made up."""

import json
import os
import subprocess
import sys

import pytest

from oxherd import NewJob
from oxherd_backends.contract.consuming import Failed
from tests.support.claims import POD, RUN
from tests.support.manifests import worker
from tests.support.objects import stored
from tests.support.workers import OXHERD, oxherd

pytestmark = pytest.mark.on("redis")
JOB_NAME = "batch.kubernetes.io/job-name"
KUBECTL = """#!{python}
import json, os, pathlib, sys
words = [each for each in sys.argv[1:] if not each.startswith("-")]
cluster = json.loads(pathlib.Path(__file__).with_name("cluster.json").read_text())
if words[0] == "exec":
    command = sys.argv[sys.argv.index("--") + 1 :]
    os.execvp(command[0], command)
elif words[0] == "logs":
    sys.stdout.write(cluster["logs"][words[1]])
elif "/" in words[1]:
    found = [pod for pod in cluster["pods"] if words[1] == "pods/" + pod["metadata"]["name"]]
    print(*map(json.dumps, found), end="")
else:
    print(json.dumps(dict(items=cluster[words[1]])))
"""


def pod(name=POD, component="job", state="running"):
    labels = {"app.kubernetes.io/component": component}
    return {
        "metadata": {"name": name, "labels": labels | ({JOB_NAME: RUN} if component == "job" else {})},
        "spec": {"containers": [{"name": "worker"}]},
        "status": {"containerStatuses": [{"name": "worker", "state": {state: {"startedAt": "2030"}}}]},
    }


@pytest.fixture
def cluster(server, tmp_path, monkeypatch):
    """`cluster(pods, logs)` sets what kubectl answers."""
    (tmp_path / "kubectl").write_text(KUBECTL.format(python=sys.executable))
    (tmp_path / "kubectl").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{OXHERD.parent}:{os.environ['PATH']}")
    monkeypatch.setenv("OXHERD_SETTINGS", server.settings().model_dump_json())

    def set_up(pods=(), logs=None, workers=()):
        (tmp_path / "next.json").write_text(
            json.dumps({"pods": pods, "logs": logs, "workers.oxherd.dev": workers})
        )
        (tmp_path / "next.json").replace(tmp_path / "cluster.json")

    return set_up


@pytest.mark.parametrize("holder", [RUN, POD])  # the pod's sidecar takes over while `worker` still waits
async def test_it_waits_for_a_pending_pod_and_prints_no_escape(backend, queue, cluster, holder):
    await backend.publish(queue, [NewJob()])
    await backend.consumers.consumer(queue, holder).poll()
    status = {
        "claimedJobs": [
            {"name": RUN, "queue": queue, "jobId": "1", "jobName": "a", "attempt": 1, "ticket": "t"}
        ],
        "jobPods": [{"name": RUN, "state": "Pending", "message": "no GPU"}],
    }
    cluster([pod(state="waiting")], workers=[stored(worker(), status)])
    command = [OXHERD, "logs", queue, "1", "--server=jobs", "-n", "shop"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as logs:  # noqa: ASYNC220
        try:
            assert logs.stderr.readline() == f"Waiting: the pod of Job {RUN} has not started: no GPU\n"
            cluster([pod()], {POD: "a\tb\x1b[2J\n10%\r20%"})
            assert (logs.stdout.read(), logs.wait()) == ("a\tb\\x1b[2J\n10%\n20%\n", 0)
        finally:
            logs.kill()


async def test_a_finished_job_has_its_pods_log_and_later_what_is_stored(server, backend, queue, cluster):
    await backend.publish(queue, [NewJob()])
    consumer = backend.consumers.consumer(queue, POD)
    job = await consumer.poll()
    await consumer.append_log(job, "halfway")
    await consumer.settle(job, Failed("no disk\x07"), take_next=False)
    cluster([pod(state="terminated")], {POD: "the end\n"})
    kept = oxherd("logs", queue, 1, "--url", server.url)
    assert (kept.returncode, kept.stdout) == (0, "the end\n")
    cluster()
    gone = oxherd("logs", queue, 1, "--url", server.url)
    assert (gone.returncode, gone.stdout) == (1, "halfway\nfailedReason: no disk\\x07\n")
    assert f"{POD} has no log in this namespace: its pod is gone" in gone.stderr
    assert oxherd("logs", queue, 2).stderr == f"error: queue {queue!r} has no job '2'\n"


async def test_of_a_shared_pod_it_prints_the_jobs_own_lines(backend, queue, cluster):
    await backend.publish(queue, [NewJob()])
    await backend.consumers.consumer(queue, "mailer-1").poll()
    own, other = (json.dumps({"queue": queue, "job_id": job_id}) for job_id in "12")
    cluster([pod("mailer-1", "worker")], {"mailer-1": f"plain\n7\n{other}\n{own}\n"})
    result = oxherd("logs", queue, 1)
    assert (result.returncode, result.stdout) == (0, f"{own}\n")
