"""oxherd logs: finding a job's pod, and printing its log."""

import contextlib
import json
import time
from collections.abc import Callable
from typing import Any, NoReturn

import typer

from oxherd_api import names
from oxherd_api.kinds import Json
from oxherd_api.pod_status import status_of
from oxherd_cli.cluster import Cluster
from oxherd_cli.common import JobId, Queue, fail, printable
from oxherd_cli.jobs import job_fields
from oxherd_cli.server import reading
from oxherd_cli.target import kubectl_of

_OUR_CONTAINER = f"--container={names.WORKER_CONTAINER}"
_JOB_NAME = "batch.kubernetes.io/job-name"
_LOOK_SECONDS = 1
# A job that has just been taken is not in its Worker's status yet.
_LOOKS_FOR_A_CLAIM = 3


def logs(target: dict[str, Any], queue: Queue, job_id: JobId) -> None:
    """Follow the log of a job's pod. It waits for a pod that has not started."""
    cluster = Cluster(kubectl_of(target))
    with reading(target) as server:
        job, pod = _wait_for_the_pod(cluster, queue, lambda: job_fields(server, queue, job_id))
    name = pod["metadata"]["name"]
    if pod["metadata"].get("labels", {}).get(names.COMPONENT_LABEL) != names.JOB_COMPONENT:
        _print_from_a_shared_pod(cluster, pod, queue, job)
        return
    if job["state"] not in ("active", "completed", "failed"):
        _note(f"The job is {job['state']}. This is the log of its last pod, {name}")
    for line in cluster.log_lines(name, _OUR_CONTAINER, "--follow"):
        _print(line)


def _wait_for_the_pod(cluster: Cluster, queue: str, read_job: Callable[[], Json]) -> tuple[Json, Json]:
    said, misses = None, 0
    while True:
        job = read_job()
        pod = _pod_named(cluster, job.get("worker", ""))
        if pod and _has_started(pod):
            return job, pod
        if job["state"] in ("completed", "failed"):
            _fail_without_a_log(job)
        if job["state"] != "active":
            cause: str | None = f"the job is {job['state']}"
        elif not (cause := _why_pending(cluster, queue, job, pod)):
            misses += 1
            if misses == _LOOKS_FOR_A_CLAIM:
                _fail_without_a_log(job)
        if cause and cause != said:
            _note(f"Waiting: {cause}")
            said, misses = cause, 0
        time.sleep(_LOOK_SECONDS)


def _pod_named(cluster: Cluster, worker: str) -> Json | None:
    """The pod of this name, or that of the Kubernetes Job of this name."""
    if not names.is_object_name(worker):  # any client may name its worker, and this text goes to kubectl
        return None
    if pod := cluster.get(f"pods/{worker}", "--ignore-not-found"):
        return dict(pod)
    selector = f"--selector={names.selector_text(names.MANAGED_BY | {_JOB_NAME: worker})}"
    pods = cluster.get("pods", selector)["items"] if len(worker) <= names.LONGEST_LABEL else []
    return max(pods, key=_has_started, default=None)


def _has_started(pod: Json) -> bool:
    containers = status_of(pod).get("containerStatuses", [])
    own = [each for each in containers if each["name"] == names.WORKER_CONTAINER] or containers
    return any(
        "running" in each["state"]
        or each["state"].get("terminated", {}).get("startedAt")
        or each.get("restartCount")
        for each in own
    )


def _why_pending(cluster: Cluster, queue: str, job: Json, pod: Json | None) -> str | None:
    """None if no pod is on its way."""
    from oxherd_api.worker import Worker

    # Once the pod's sidecar holds the job, the job names the pod, and the claim still names the Job.
    run = pod["metadata"].get("labels", {}).get(_JOB_NAME) if pod else job.get("worker")
    for status in (worker.status for worker in cluster.resources(Worker)):
        for claim in status.claimed_jobs or ():
            if (claim.queue, claim.job_id, claim.name) == (queue, job["id"], run):
                message = next((each.message for each in status.job_pods or () if each.name == run), None)
                return f"the pod of Job {run} has not started" + (f": {message}" if message else "")
    return f"pod {pod['metadata']['name']} has not started" if pod else None


def _fail_without_a_log(job: Json) -> NoReturn:
    _print_stored(job)
    if not (worker := job.get("worker")):
        fail(f"job {job['id']!r} is {job['state']}, and no worker has recorded its name on it")
    fail(
        f"job {job['id']!r} is {job['state']}, and {worker} has no log in this namespace: its pod is gone, "
        "or never started. A job's own pod stays for podPerJob.keepFinished"
    )


def _print_stored(job: Json) -> None:
    reason = [f"failedReason: {job['failedReason']}"] if job.get("failedReason") else []
    if stored := [*job.get("logs", ()), *reason]:
        _note("Stored with the job:")
        for line in "\n".join(stored).splitlines():
            _print(line)


def _print_from_a_shared_pod(cluster: Cluster, pod: Json, queue: str, job: Json) -> None:
    name = pod["metadata"]["name"]
    _note(f"Pod {name} runs other jobs too. These lines name this job; `kubectl logs -f {name}` follows all")
    has_ours = any(each["name"] == names.WORKER_CONTAINER for each in pod["spec"]["containers"])
    since = [f"--since-time={job['startedAt']}"] if "startedAt" in job else []
    for line in cluster.log_lines(name, _OUR_CONTAINER if has_ours else "--all-containers", *since):
        with contextlib.suppress(ValueError, RecursionError, AttributeError):
            record = json.loads(line)
            if (record.get("queue"), record.get("job_id")) == (queue, job["id"]):
                _print(line)
    _print_stored(job)


def _print(line: str) -> None:
    typer.echo("\t".join(map(printable, line.split("\t"))))


def _note(text: str) -> None:
    typer.echo(printable(text), err=True)
