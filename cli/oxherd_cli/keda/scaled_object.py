"""A ScaledObject becomes a Worker that scales the same workload."""

from collections.abc import Collection
from functools import partial

from oxherd_api.limits import MOST_CONCURRENCY, MOST_SCHEDULES
from oxherd_backends.registry import DRIVERS
from oxherd_cli.keda.environment import Neighbours
from oxherd_cli.keda.fields import Fields, Json
from oxherd_cli.keda.leftovers import report_leftovers
from oxherd_cli.keda.notes import Notes, Unconvertible
from oxherd_cli.keda.policy import autoscaling_of, seconds, with_pause
from oxherd_cli.keda.programs import Concurrency
from oxherd_cli.keda.queues import Queues
from oxherd_cli.keda.server import Server
from oxherd_cli.keda.sources import NotFound
from oxherd_cli.keda.windows import schedules_of
from oxherd_cli.keda.workload import Workload, scale_target

_DEFAULT_POLLING_SECONDS = 30
# Celery and Laravel can keep their jobs there, one in each message.
_TRANSPORTS = ("rabbitmq", "sqs", "pubsub", "servicebus")
_AT_ONCE = "the number of jobs that one pod runs at once"


def convert_scaled_object(
    metadata: Fields, spec: Fields, neighbours: Neighbours, flags: Collection[str], notes: Notes
) -> tuple[Server, Json]:
    workload, reference = scale_target(spec.child("scaleTargetRef"), neighbours, notes)
    schedules: list[Json] = []
    queues = Queues(workload, flags, notes)
    queues.read(spec, partial(_read_cron, schedules, notes))
    if len(queues.names) > 1:
        notes.check("Oxherd adds up the jobs of the queues, where KEDA followed the longest one")
    queues.add_the_programs()
    server = queues.server
    if server.backend == "sql":
        server.settings["pollInterval"] = seconds(spec.count("pollingInterval") or _DEFAULT_POLLING_SECONDS)
    concurrency = _programs_concurrency(queues, notes) or _kedas_target(queues, workload, notes)
    autoscaling = autoscaling_of(spec, schedules, server, notes)
    _suggest_longest_job(server, workload, notes)
    return server, {
        **queues.in_worker(),
        "scaleTargetRef": reference,
        **({"concurrency": concurrency} if concurrency else {}),
        **with_pause(metadata.child("annotations"), autoscaling, notes),
    }


def _read_cron(schedules: list[Json], notes: Notes, fields: Fields) -> None:
    own = Notes()
    more = schedules_of(fields.child("metadata"), own)
    if len(schedules) + len(more) > MOST_SCHEDULES:
        raise Unconvertible(f"a Worker has at most {MOST_SCHEDULES} schedules")
    fields.skip("name")
    if fields.text("metricType") not in (None, "AverageValue"):
        own.dropped(fields.at("metricType"), "desiredReplicas is taken to be a number of pods")
    report_leftovers(fields.unread(), own)
    notes.extend(own)
    schedules += more


def _stated_concurrency(queues: Queues) -> Concurrency | None:
    """It applies only if the trigger counts the program's jobs. A query may already divide by it."""
    if (program := queues.program) is None:
        return None
    is_transport = queues.server.backend in _TRANSPORTS and program.framework in ("celery", "laravel")
    return (
        program.concurrency if is_transport or program.framework == queues.of_triggers[0].framework else None
    )


def _programs_concurrency(queues: Queues, notes: Notes) -> int | None:
    if not (stated := _stated_concurrency(queues)) or stated.jobs is None:
        return None
    jobs, target = min(stated.jobs, MOST_CONCURRENCY), queues.target()
    text = f"concurrency is {jobs}, from {stated.basis}"
    if stated.unless:
        text += f". Change it if {stated.unless}"
    if target and target != jobs:
        text += f". KEDA's target was {target}, so a backlog now gets "
        text += "fewer pods" if target < jobs else "more pods. For fewer, set targetWait"
    if stated.unless or (target and target != jobs):
        notes.check(text)
    return jobs


def _kedas_target(queues: Queues, workload: Workload, notes: Notes) -> int | None:
    stated, jobs = _stated_concurrency(queues), queues.target()
    cause = f". The input does not tell: {stated.basis}" if stated else ""
    if isinstance(workload.pod, NotFound):
        cause = f". Its command may tell, but {workload} {workload.pod}"
    if jobs is None:
        notes.to_do(f"set concurrency to {_AT_ONCE}{cause}")
    elif stated or jobs > 1 or any(queue.jobs_per_pod != jobs for queue in queues.of_triggers):
        origin = "target" if len(queues.of_triggers) == 1 else "lowest target for waiting jobs"
        notes.check(f"concurrency is KEDA's {origin}. Set it to {_AT_ONCE}{cause}")
    return jobs


def _suggest_longest_job(server: Server, workload: Workload, notes: Notes) -> None:
    if not server.counts_running_jobs():
        return
    if server.backend == "redis":
        cause = "unless each BullMQ worker has its pod's host name as its name, Oxherd"
    elif DRIVERS[server.backend].capabilities.names_busy_workers:
        return
    else:
        cause = f"on {server.backend}, Oxherd"
    grace = workload.grace_seconds()
    period = "the pods' grace period" + ("" if grace is None else f" of {seconds(grace)}")
    notes.check(
        f"{cause} cannot tell which pods are busy, so {workload} shrinks only while no job runs or waits. "
        f"If every job ends within {period}, set longestJob, and it shrinks sooner"
    )
