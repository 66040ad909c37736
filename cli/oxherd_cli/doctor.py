"""oxherd doctor: gathering the evidence, and printing the diagnosis."""

import contextlib
import time
from dataclasses import replace
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Annotated

import typer

from oxherd_api.names import WORKER_CONTAINER
from oxherd_api.pod_status import is_ready, status_of
from oxherd_backends.contract.errors import BackendError
from oxherd_cli.cluster import Cluster
from oxherd_cli.common import printable
from oxherd_cli.server import reader_in_pod
from oxherd_cli.target import Context, Kubeconfig, Namespace, kubectl

if TYPE_CHECKING:
    from oxherd_admin.survey import Survey
    from oxherd_cli.diagnosis import Evidence

_SURVEY_SECONDS = 30
_STATUS_LAG_SECONDS = 10  # twice the time that the sidecar leaves between two writes of counts


def _survey(cluster: Cluster, server: str, queues: list[str]) -> "Survey | str":
    """Ask the backend through the scheduler pod. Returns the cause if the pod cannot be asked."""
    import asyncio

    try:
        with contextlib.ExitStack() as stack:
            reader = reader_in_pod(stack, cluster.base, server)
            return reader.ask(lambda admin: asyncio.wait_for(admin.survey(queues), _SURVEY_SECONDS))
    except TimeoutError:
        return f"the scheduler pod did not answer within {_SURVEY_SECONDS} s"
    except BackendError as error:
        return str(error)


def _gather(cluster: Cluster, name: str) -> "Evidence":
    from oxherd_api.queue_server import QueueServer
    from oxherd_api.worker import Worker, queue_names
    from oxherd_cli.diagnosis import Evidence, Outline, counts_differ

    worker = cluster.resource(Worker, name)
    server = cluster.find(QueueServer, Outline.of(worker).server_ref.name)
    workers, queues = cluster.resources(Worker), queue_names(worker.raw_spec)
    survey = _survey(cluster, server.name, queues) if server else "its QueueServer does not exist"
    evidence = Evidence(worker, server, [], workers, survey, datetime.now(UTC))
    if not isinstance(survey, str) and not survey.error and counts_differ(evidence, survey):
        evidence = _wait_for_the_status(cluster, evidence, _STATUS_LAG_SECONDS + survey.poll_seconds)
    selector = evidence.worker.status.selector
    return replace(evidence, pods=cluster.get("pods", f"--selector={selector}")["items"] if selector else [])


def _wait_for_the_status(cluster: Cluster, evidence: "Evidence", seconds: float) -> "Evidence":
    """A status is always a little behind the backend. It is stale only if it does not follow."""
    worker, deadline = evidence.worker, time.monotonic() + seconds
    while time.monotonic() < deadline:
        time.sleep(1)
        worker = cluster.resource(type(worker), worker.name)
        if worker.status.queue != evidence.worker.status.queue:
            seconds = 0
            break
    survey = _survey(cluster, evidence.spec.server_ref.name, evidence.queues)
    return replace(evidence, worker=worker, survey=survey, now=datetime.now(UTC), unchanged_seconds=seconds)


def doctor(
    worker: Annotated[str, typer.Argument(metavar="WORKER", help="The Worker's name.")],
    namespace: Namespace = None,
    context: Context = None,
    kubeconfig: Kubeconfig = None,
) -> None:
    """Explain why a Worker is not consuming. The exit code is 1 if something is wrong."""
    from oxherd_cli.diagnosis import diagnose, verdict

    cluster = Cluster(kubectl(namespace, context, kubeconfig))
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
        container = [] if evidence.spec.scale_target_ref else [f"--container={WORKER_CONTAINER}"]
        if lines := cluster.run("logs", name, *container, "--tail=5").stdout.splitlines():
            typer.echo(
                "\n  ".join([f"The last lines of pod {name}:", *(printable(line[:300]) for line in lines)])
            )
    raise typer.Exit(1)
