"""What a Worker with `podPerJob` should have, and whether it is ready."""

from dataclasses import replace
from datetime import datetime

from oxherd_backends.contract.errors import Unsupported
from oxherd_backends.contract.parts import Handover
from oxherd_backends.registry import DRIVERS
from oxherd_operator.api.conditions import READY
from oxherd_operator.api.pod_per_job import PodPerJob
from oxherd_operator.api.queue_server import QueueServer
from oxherd_operator.api.worker import Worker, queue_names
from oxherd_operator.controller.plan import Plan, Ready
from oxherd_operator.controller.server_plan import awaiting_report, stale_counts
from oxherd_operator.controller.worker_readiness import (
    ServerView,
    readiness_problem,
    require_code,
    usable_server,
    why_counts_are_unknown,
)
from oxherd_operator.controller.workloads.job_pods import starting
from oxherd_operator.controller.workloads.job_pods.following import Followed
from oxherd_operator.controller.workloads.job_pods.run import HANDLER_FAILED, START_TIMEOUT
from oxherd_operator.errors import NotReady, TerminalError, TransientError
from oxherd_operator.kube.kinds import DEPLOYMENT, DISRUPTION_BUDGET
from oxherd_operator.manifests import job_pods, protection
from oxherd_operator.manifests.metadata import selector, selector_text
from oxherd_operator.manifests.pods import Images


def plan_pod_per_job(
    worker: Worker,
    view: ServerView,
    followed: Followed,
    images: Images,
    code_digest: str | None,
    now: datetime,
) -> Plan:
    states = [each.report.state for each in followed.verdicts.values() if not each.report.has_ended]
    queues = queue_names(worker.raw_spec)
    plan = Plan(
        Ready("Running", f"Each job of {', '.join(queues)} gets a pod"),
        caveats=stale_counts(view.server, view.sidecar_is_silent),
        status={
            "replicas": len(states),
            "ready_replicas": states.count("Running"),
            "selector": selector_text(selector(worker, job_pods.COMPONENT)),
            "consumes": ",".join(queues),
        },
    )
    try:
        server, policy = usable_server(worker, view, has_pods=bool(followed.runs)), worker.spec.pod_per_job
        assert policy
        require_code(worker, code_digest)
        job_pods.check_templates(worker, policy)
        starts = _starts(worker, policy, server, view, followed, now)
        jobs = [job_pods.job(worker, server, images, name, claim, now) for name, claim in starts.jobs.items()]
    except NotReady as error:
        return replace(plan, readiness=error)
    if worker.spec.suspend:
        plan = replace(
            plan, readiness=Ready("Suspended", "No more jobs are taken while spec.suspend is true")
        )
    problem = readiness_problem(worker, server, _pod_problem(worker, followed), False, view)
    is_protected = worker.spec.protect_busy_pods
    return replace(
        plan,
        readiness=problem or (plan.readiness if view.sidecar_runs else awaiting_report(server)),
        creations=jobs,
        children=[protection.disruption_budget(worker, job_pods.COMPONENT, len(followed.runs) + len(jobs))]
        if is_protected
        else [],
        unwanted=[DEPLOYMENT, DISRUPTION_BUDGET],
        recheck_at=starts.recheck_at,
    )


def _starts(
    worker: Worker,
    policy: PodPerJob,
    server: QueueServer,
    view: ServerView,
    followed: Followed,
    now: datetime,
) -> starting.Starts:
    backend = server.spec.backend
    capabilities = DRIVERS[backend].capabilities
    if capabilities.offers(Handover):
        return starting.for_claims(worker, followed)
    for is_refused, field, cause in (
        (not capabilities.suits_short_lived_workers, "podPerJob", "give each job a pod"),
        (policy.sizes, "podPerJob.sizes", "tell a job's name before its pod has taken it"),
        (len(queue_names(worker.raw_spec)) > 1, "queues", "give a pod one job from several queues"),
        (not worker.spec.handler, "handler", "settle a job by a container's exit code: use handler.exec"),
    ):
        if is_refused:
            raise TerminalError(Unsupported.reason, f"spec.{field}: {backend} cannot {cause}")
    if worker.spec.suspend or why_counts_are_unknown(worker, server, view):
        return starting.Starts({})
    return starting.for_waiting_messages(worker, policy.max_pods, followed, now)


def _pod_problem(worker: Worker, followed: Followed) -> NotReady | None:
    """A failure to start outlasts its pod in the status, until another starts or the spec changes."""
    problems = [each.problem for each in followed.verdicts.values() if each.problem]
    lasting = (START_TIMEOUT, HANDLER_FAILED)
    if problem := next((each for each in problems if each.reason in lasting), None):
        return problem
    ready, before = worker.current(READY), {each.name: each.state for each in worker.status.job_pods or ()}
    if ready and ready.reason in lasting:
        # A pod with a broken handler runs for a moment too.
        proof = ("Exited", "Succeeded", *(["Running"] if ready.reason == START_TIMEOUT else []))
        states = {name: each.report.state for name, each in followed.verdicts.items()}
        if not any(state in proof and state != before.get(name) for name, state in states.items()):
            return (TerminalError if ready.reason == HANDLER_FAILED else TransientError)(
                ready.reason, ready.message
            )
    return next(iter(problems), None)
