"""Keeping a deleted Worker until the jobs whose outcome only its status can carry have been settled.

A pod with no handler cannot settle its job. If the Worker went first, finished work would run again.
"""

from dataclasses import replace
from datetime import datetime

from oxherd_api.errors import TransientError
from oxherd_api.job_pod_states import Fate, Reason
from oxherd_api.kinds import JOB, POD
from oxherd_api.names import GROUP
from oxherd_api.pod_status import is_deleted
from oxherd_api.worker import Worker
from oxherd_operator.controller.plan import (
    DELETING,
    FINALIZER_TIMEOUT,
    Changes,
    Deletion,
    Plan,
    plan_deletion,
    plan_no_change,
    some,
)
from oxherd_operator.controller.worker.workloads.job_pods import pods
from oxherd_operator.controller.worker.workloads.job_pods.following import follow, within_the_status
from oxherd_operator.controller.worker.workloads.job_pods.run import Run
from oxherd_operator.controller.worker.workloads.job_pods.verdicts import Verdict, judge
from oxherd_operator.kube.events import Event

JOB_PODS_FINALIZER = f"{GROUP}/job-pods"
_OUTCOMES = (Fate.COMPLETE, Fate.FAIL_ATTEMPT, Fate.FAIL_FOR_GOOD)


def needs_finalizer(worker: Worker) -> bool:
    return "podPerJob" in worker.raw_spec and "handler" not in worker.raw_spec


def plan_worker_deletion(worker: Worker, runs: list[Run], has_server: bool, now: datetime) -> Plan:
    verdicts = within_the_status(judge(run, now) for run in runs)
    awaited = {each.run.name: at for each in verdicts if (at := _awaited_until(worker, each))}
    if not awaited:
        return plan_deletion(worker, None, now)
    names, deadline = some(sorted(awaited)), max(awaited.values())
    if now >= deadline or not has_server:
        message = f"No scheduler pod has settled the jobs of {names}, so they will run again"
        warning = Event("JobsNotSettled", message, warning=True)
        return replace(plan_deletion(worker, None, now), warning=warning)
    waiting = plan_no_change(worker, TransientError(DELETING, f"Waiting to settle the jobs of {names}"))
    upkeep, drains = follow(worker, verdicts, now), [stop for each in verdicts for stop in _drain(each)]
    followed = Changes(status=upkeep.status, deletions=upkeep.deletions, recheck_at=upkeep.recheck_at)
    return waiting.plus(followed).plus(Changes(deletions=drains, recheck_at=deadline))


def _awaited_until(worker: Worker, verdict: Verdict) -> datetime | None:
    """None for a job that is another's to settle, or that has to run again in any case."""
    run, report, deleted_at = verdict.run, verdict.report, worker.metadata.deletion_timestamp
    assert deleted_at
    if run.claim is None or run.claim.released_at:
        return None
    if report.row.fate in _OUTCOMES:
        return max(deleted_at, report.since or deleted_at) + FINALIZER_TIMEOUT
    may_finish = run.terms.finishes_after_sigterm and not run.terms.has_handler
    if may_finish and run.pod and report.reason is Reason.WORKING:
        return deleted_at + pods.grace(run.pod) + FINALIZER_TIMEOUT
    return None


def _drain(verdict: Verdict) -> list[Deletion]:
    """As garbage collection would, except that a pod's Job stays, to record how the pod ended."""
    run = verdict.run
    if verdict.report.state not in ("Pending", "Running"):
        return []
    if run.job and not run.pods and verdict.report.state == "Pending":
        return [] if is_deleted(run.job) else [Deletion(JOB, run.job, {"propagationPolicy": "Background"})]
    return [Deletion(POD, pod, {}) for pod in run.pods if not (is_deleted(pod) or pods.work_has_ended(pod))]
