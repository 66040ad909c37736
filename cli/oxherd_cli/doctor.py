"""oxherd doctor: gathering the evidence, and printing the diagnosis."""

import contextlib
import os
import signal
import subprocess
import sys
import time
from dataclasses import replace
from datetime import UTC, datetime
from typing import Annotated

import typer

from oxherd_cli.cluster import Cluster, last_line
from oxherd_cli.common import printable
from oxherd_cli.diagnosis import (
    Evidence,
    Json,
    counts_differ,
    diagnose,
    is_ready,
    queue_names,
    status_of,
    verdict,
)
from oxherd_cli.survey import Survey
from oxherd_cli.target import Context, Kubeconfig, Namespace, kubectl

_SURVEY_SECONDS = 30
_STATUS_LAG_SECONDS = 10  # twice the time that the sidecar leaves between two writes of counts


class _Cluster(Cluster):
    def worker(self, name: str) -> Json:
        body: Json = self.get(f"workers.oxherd.dev/{name}")
        return body

    def pods(self, worker: Json) -> list[Json]:
        selector = status_of(worker).get("selector")
        return self.get("pods", f"--selector={selector}")["items"] if selector else []

    def survey(self, worker: Json) -> Survey | str:
        """Ask the backend through the scheduler pod. Returns the cause if the pod cannot be asked."""
        server = f"--server={worker['spec']['serverRef']['name']}"
        command = [sys.executable, "-P", "-m", "oxherd_cli", "survey", server, *self.base[1:]]
        with subprocess.Popen(
            [*command, "--", *queue_names(worker)],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            errors="replace",
            process_group=0,  # so that its kubectl can be stopped with it
        ) as process:
            try:
                output, errors = process.communicate(timeout=_SURVEY_SECONDS)
            except subprocess.TimeoutExpired:
                return f"the scheduler pod did not answer within {_SURVEY_SECONDS} s"
            finally:
                if process.returncode is None:
                    os.killpg(process.pid, signal.SIGKILL)
        if "No such command" in errors:
            return "the scheduler pod runs an older version of Oxherd"
        with contextlib.suppress(ValueError):
            return Survey.parse(output)
        return last_line(errors).removeprefix("error: ") or "the scheduler pod gave no answer"


def _gather(cluster: _Cluster, name: str) -> Evidence:
    worker = cluster.worker(name)
    server = cluster.get(
        f"queueservers.oxherd.dev/{worker['spec']['serverRef']['name']}", "--ignore-not-found"
    )
    workers = (cluster.get("workers.oxherd.dev", required=False) or {}).get("items", [])
    survey = cluster.survey(worker) if server else "its QueueServer does not exist"
    evidence = Evidence(worker, server, [], workers, survey, datetime.now(UTC))
    if isinstance(survey, Survey) and not survey.error and counts_differ(worker, survey):
        evidence = _wait_for_the_status(cluster, evidence, _STATUS_LAG_SECONDS + survey.poll_seconds)
    return replace(evidence, pods=cluster.pods(evidence.worker))


def _wait_for_the_status(cluster: _Cluster, evidence: Evidence, seconds: float) -> Evidence:
    """A status is always a little behind the backend. It is stale only if it does not follow."""
    worker, deadline = evidence.worker, time.monotonic() + seconds
    shown = status_of(worker).get("queue")
    while time.monotonic() < deadline:
        time.sleep(1)
        worker = cluster.worker(worker["metadata"]["name"])
        if status_of(worker).get("queue") != shown:
            seconds = 0
            break
    survey = cluster.survey(worker)
    return replace(evidence, worker=worker, survey=survey, now=datetime.now(UTC), unchanged_seconds=seconds)


def doctor(
    worker: Annotated[str, typer.Argument(metavar="WORKER", help="The Worker's name.")],
    namespace: Namespace = None,
    context: Context = None,
    kubeconfig: Kubeconfig = None,
) -> None:
    """Explain why a Worker is not consuming. The exit code is 1 if something is wrong."""
    cluster = _Cluster(kubectl(namespace, context, kubeconfig))
    evidence = _gather(cluster, worker.rpartition("/")[2])
    findings = diagnose(evidence)
    for finding in findings:
        typer.echo(f"{finding.level:9}{printable(finding.text)}")
    if all_clear := verdict(findings):
        typer.echo(all_clear)
        return
    suspects = [pod for pod in evidence.pods if status_of(pod).get("phase") != "Succeeded"]
    for pod in sorted(suspects, key=is_ready)[:1]:
        name = pod["metadata"]["name"]
        container = [] if "scaleTargetRef" in evidence.worker["spec"] else ["--container=worker"]
        if lines := cluster.ask("logs", name, *container, "--tail=5", required=False).splitlines():
            typer.echo(
                "\n  ".join([f"The last lines of pod {name}:", *(printable(line[:300]) for line in lines)])
            )
    raise typer.Exit(1)
