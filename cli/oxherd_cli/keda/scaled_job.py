"""A ScaledJob becomes a Worker with `podPerJob`.

Under KEDA the program takes its own message, and under Oxherd it is handed one. An unchanged program would
complete a job that it never ran, so the Worker is always suspended.
"""

from collections.abc import Collection

from oxherd_api.limits import MOST_JOB_PODS
from oxherd_backends.contract.parts import Handover
from oxherd_backends.registry import DRIVERS
from oxherd_cli.keda.environment import Neighbours
from oxherd_cli.keda.fields import Fields, Json, without_none
from oxherd_cli.keda.job_template import JobTemplate
from oxherd_cli.keda.notes import Notes, Unconvertible
from oxherd_cli.keda.policy import DEFAULT_MAX_REPLICAS, PAUSED, is_paused, seconds
from oxherd_cli.keda.queues import Queues
from oxherd_cli.keda.server import Server
from oxherd_cli.keda.workload import Workload

_KUEUE = "kueue.x-k8s.io/queue-name"
_HISTORY = ("successfulJobsHistoryLimit", "failedJobsHistoryLimit")
_INSTEAD = (
    "Keep the ScaledJob, or make the program loop in a Deployment, and scale that with a Worker's "
    "scaleTargetRef"
)


def convert_scaled_job(
    metadata: Fields, spec: Fields, neighbours: Neighbours, flags: Collection[str], notes: Notes
) -> tuple[Server, Json]:
    name, job = metadata.object_name("name"), spec.child("jobTargetRef")
    template = JobTemplate(job, spec, notes)
    workload = Workload("ScaledJob", name, template.as_given, spec.raw("envSourceContainerName"), neighbours)
    queues = Queues(workload, flags, notes)
    queues.read(spec, _refuse_cron)
    needs_handler = _needs_handler(queues)

    template.hide_credentials(f"{name[:243].rstrip('.-')}-variables", queues.server.plain_credentials())
    if queue_name := metadata.child("labels").text(_KUEUE):  # KEDA copies labels to each Job
        template.add_label(_KUEUE, queue_name)
    _explain_the_change(needs_handler, notes)
    if is_paused(annotations := metadata.child("annotations")):
        notes.check(
            "the ScaledJob is paused, so keep suspend until it is to run", field=annotations.at(PAUSED)
        )
    if (target := queues.target() or 1) > 1:
        notes.check(f"KEDA started one Job for every {target} jobs. Now each job gets its own pod")
    _report_retries(job, needs_handler, notes)
    deadline, grace = job.count("activeDeadlineSeconds"), template.take_grace_seconds()
    if deadline == 0:
        raise Unconvertible(f"{job.at('activeDeadlineSeconds')} must be at least 1")
    worker = {
        **queues.in_worker(),
        "suspend": True,
        "timeout": deadline and seconds(deadline),
        "drainTimeout": None if grace is None else seconds(grace),
        "podPerJob": _pod_per_job(spec, job, notes),
        "handler": {"exec": {"command": template.take_command()}} if needs_handler else None,
        "template": template.for_worker(needs_handler),
    }
    return queues.server, without_none(worker)


def _refuse_cron(trigger: Fields) -> None:
    raise Unconvertible("a pod starts only for a job. To add jobs at set times, use a JobScheduler")


def _needs_handler(queues: Queues) -> bool:
    """Whether only a handler in the pod can take the job. Raises if nothing can."""
    backend = queues.server.backend
    capabilities = DRIVERS[backend].capabilities
    if capabilities.offers(Handover):
        return False
    if not capabilities.suits_short_lived_workers:
        raise Unconvertible(f"podPerJob cannot run on the backend {backend}. {_INSTEAD}")
    if len(queues.names) > 1:
        raise Unconvertible(
            f"on {backend}, podPerJob takes one queue. Keep the ScaledJob, or convert a copy for each queue"
        )
    return True


def _explain_the_change(needs_handler: bool, notes: Notes) -> None:
    if needs_handler:
        notes.to_do(
            "the image needs the oxherd command, which takes the message and runs handler.exec.command. "
            "Build it FROM Oxherd's worker image, or install Oxherd in it"
        )
    source = "standard input" if needs_handler else "the JSON file that OXHERD_JOB_FILE names"
    notes.to_do(
        "the Worker is suspended, because the program takes its own job from the queue, and would complete "
        f"Oxherd's without running it. Change it to read one job's data from {source}, to neither fetch nor "
        "acknowledge any job, and to exit with 0 only when the job is done. Then set the new image, "
        "pause the ScaledJob, and remove suspend"
    )


def _report_retries(job: Fields, needs_handler: bool, notes: Notes) -> None:
    limit = job.count("backoffLimit")
    field = "" if limit is None else job.at("backoffLimit")
    if needs_handler and limit is not None:
        notes.dropped(field, "a failed job is retried by the queue's own rules for redelivery")
    elif not needs_handler and limit != 0:
        example = "" if limit is None else f", such as attempts: {limit + 1}"
        notes.check(f"a failed pod is retried only if its job was added with attempts{example}", field=field)


def _pod_per_job(spec: Fields, job: Fields, notes: Notes) -> Json:
    most = spec.count("maxReplicaCount")
    if most == 0:
        raise Unconvertible(f"{spec.at('maxReplicaCount')} must be at least 1")
    if most and most > MOST_JOB_PODS:
        notes.check(f"maxPods is at most {MOST_JOB_PODS}", field=spec.at("maxReplicaCount"))
    if spec.count("minReplicaCount"):
        notes.dropped(spec.at("minReplicaCount"), "no pod waits for a job")
    for name in ("parallelism", "completions"):
        if job.count(name) not in (None, 1):
            notes.dropped(job.at(name), "each job gets one pod")
    if job.text("completionMode") not in (None, "NonIndexed"):
        notes.dropped(job.at("completionMode"), "each job gets one pod")
    kept = job.count("ttlSecondsAfterFinished")
    if all(spec.count(name) == 0 for name in _HISTORY):
        kept = 0
    else:
        for name in (name for name in _HISTORY if spec.count(name) is not None):
            notes.dropped(spec.at(name), "finished Jobs are kept for a time, which is podPerJob.keepFinished")
    policy = {"maxPods": min(most or DEFAULT_MAX_REPLICAS, MOST_JOB_PODS)}
    return policy | ({} if kept is None else {"keepFinished": seconds(kept)})
