"""Which reason a Job and its pod show at this moment. Only typed fields of Kubernetes decide that."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from oxherd_api.errors import TerminalError
from oxherd_api.job_pod_states import TABLE, Problem, Reason
from oxherd_api.kinds import Json
from oxherd_api.pod_status import has_ended, is_deleted, pod_condition
from oxherd_backends.contract.job_pods import NO_JOB_YET, ExitCode
from oxherd_backends.helpers.durations import format_duration
from oxherd_operator.controller.rollout import UNKNOWN_ENDINGS, disruption_of, problem_of
from oxherd_operator.controller.worker.workloads.job_pods import pods
from oxherd_operator.controller.worker.workloads.job_pods.run import Run
from oxherd_operator.manifests.job_pods import HOLDER, HOLDERS_LEEWAY, Terms

_SIGNALLED_CODES = (137, 143)
_COMMAND_DID_NOT_RUN = ("StartError", "ContainerCannotRun")
_OVER_ITS_OWN_LIMITS = ("Evicted", "DeadlineExceeded")
_FOR_THE_POD_TO_BE_SEEN = timedelta(seconds=10)
_FOR_A_PROBE_TO_END_IT = timedelta(seconds=20)
_LONGEST_CAUSE = 500
_REASON_OF_PROBLEM = {
    TABLE[reason].problem: reason
    for reason in (Reason.UNSCHEDULABLE, Reason.IMAGE_PULL_FAILED, Reason.INVALID_IMAGE)
}


@dataclass(frozen=True)
class Sighting:
    reason: Reason
    message: str | None = None
    is_gone: bool = False
    """Whether nothing of it can be running."""
    changes_at: datetime | None = None


def sight(run: Run, now: datetime) -> Sighting:
    if (pod := run.pod) is None:
        return _without_a_pod(run, now)
    if run.report and run.report.started_at and run.report.pod not in (None, pod["metadata"]["name"]):
        # The Job has a second pod, as after Kueue has resumed it. That one is refused the job.
        return Sighting(Reason.INTERRUPTED, "The pod was deleted", is_gone=True)
    if pods.work_has_ended(pod):
        return Sighting(*_ending(run, pod), is_gone=has_ended(pod))
    lost_at = pods.lost_at(pod)
    if lost_at and lost_at <= now:
        return Sighting(Reason.NODE_LOST, "Its node does not answer", is_gone=True)
    if pods.is_working(pod, run.terms.has_handler):
        return Sighting(Reason.WORKING, changes_at=lost_at)
    reason, cause = _wait(run, pod)
    return Sighting(reason, cause and cause[:_LONGEST_CAUSE], changes_at=lost_at)


def timed_out(terms: Terms) -> str:
    return f"timed out after {format_duration(terms.timeout or timedelta())}"


def _without_a_pod(run: Run, now: datetime) -> Sighting:
    job, had_a_pod = run.job, bool(run.report and run.report.pod)
    if run.refusal:
        reason = Reason.JOB_INVALID if isinstance(run.refusal, TerminalError) else Reason.JOB_REFUSED
        return Sighting(reason, run.refusal.message[:_LONGEST_CAUSE], is_gone=True)
    if job is None or is_deleted(job):
        return Sighting(Reason.INTERRUPTED, "The Job was deleted", is_gone=True)
    if finished := run.finished:
        seen_by = datetime.fromisoformat(finished["lastTransitionTime"]) + _FOR_THE_POD_TO_BE_SEEN
        if not had_a_pod and now < seen_by:  # the watch of Jobs can be ahead of that of pods
            return Sighting(Reason.STARTING, changes_at=seen_by)
        # A Job is also complete if its pod was deleted and exited with 0 on SIGTERM.
        if finished["type"] == "Complete" and (run.terms.has_handler or run.terms.finishes_after_sigterm):
            return Sighting(_success(run.terms), is_gone=True)
        return Sighting(Reason.INTERRUPTED, "The pod was deleted", is_gone=True)
    if job["spec"].get("suspend"):
        # A Job that is suspended in mid-run loses its pod, and does not fail.
        reason = Reason.INTERRUPTED if had_a_pod else Reason.SUSPENDED
        return Sighting(reason, f"Job {run.name} is suspended, as by Kueue", is_gone=had_a_pod)
    if run.warning:
        return Sighting(Reason.POD_REFUSED, run.warning[:_LONGEST_CAUSE])
    return Sighting(Reason.STARTING)


def _wait(run: Run, pod: Json) -> tuple[Reason, str | None]:
    if problem := problem_of(pod):
        known = _REASON_OF_PROBLEM.get(Problem(type(problem), problem.reason))
        return known or Reason.CONTAINER_WAITING, problem.message
    if pod_condition(pod, "PodScheduled").get("reason") == "SchedulingGated":
        return Reason.SUSPENDED, f"Pod {pod['metadata']['name']} has a scheduling gate"
    if run.warning:
        return Reason.CONTAINER_WAITING, f"Pod {pod['metadata']['name']} cannot start: {run.warning}"
    return Reason.STARTING, None


def _success(terms: Terms) -> Reason:
    return Reason.HANDLER_EXITED if terms.has_handler else Reason.COMPLETED


def _ending(run: Run, pod: Json) -> tuple[Reason, str | None]:
    terms, ended, title = run.terms, pods.ending(pod), f"Pod {pod['metadata']['name']}"
    code, status = ended.get("exitCode"), pod["status"]
    took_no_job = terms.has_handler and ended.get("message") == NO_JOB_YET
    if code == 0 and (terms.has_handler or terms.finishes_after_sigterm) and not took_no_job:
        return _success(terms), None
    # From here on, 0 may be the answer to a SIGTERM, so all that can have sent one comes first.
    if pods.was_disrupted_at_work(pod):
        return Reason.INTERRUPTED, disruption_of(pod)
    if took_no_job:
        is_idle = code == 0 and not terms.is_claimed
        failure = Reason.HANDLER_FAILED, f"{_exit(title, ended)} before it took a job"
        return (Reason.HANDLER_EXITED, None) if is_idle else failure
    if not _has_run(run, pod):
        return _failed_start(pod)
    if status.get("reason") in _OVER_ITS_OWN_LIMITS:
        # Such as its limit of storage, which another try would be over too.
        return Reason.FAILED, f"{title}: {status['reason']}: {status.get('message')}"
    if code is None or ended.get("reason") in UNKNOWN_ENDINGS:
        return Reason.INTERRUPTED, f"Its node did not run it to the end: {_cause(pod)}"
    if terms.has_handler and code == ExitCode.CANNOT_START:
        return Reason.HANDLER_FAILED, f"The handler could not start:{pods.log_tail(ended)}"
    if _lost_its_claim(pod, terms):
        return Reason.CLAIM_LOST, "It could not keep its claim on the job"
    if _outlasted_its_holder(pod, terms):
        return Reason.TIMED_OUT, timed_out(terms)
    if code == 0:
        return Reason.COMPLETED, None
    is_final = code == ExitCode.UNRECOVERABLE and not terms.has_handler
    return Reason.UNRECOVERABLE if is_final else Reason.FAILED, _exit(title, ended)


def _has_run(run: Run, pod: Json) -> bool:
    ended = pods.ending(pod)
    if ended.get("reason") in _COMMAND_DID_NOT_RUN:
        return False
    # The kubelet may forget when the container of an evicted pod started.
    was_evicted = bool(ended) and pod["status"].get("reason") == "Evicted"
    return bool(ended.get("startedAt") or was_evicted or (run.report and run.report.started_at))


def _failed_start(pod: Json) -> tuple[Reason, str]:
    name, ended = pod["metadata"]["name"], pods.ending(pod)
    if ended.get("reason") in _COMMAND_DID_NOT_RUN:
        return Reason.CONTAINER_FAILED, f"Pod {name} cannot run its command: {ended.get('message')}"
    failures = [
        (failure.get("finishedAt") or "", each["name"], failure)
        for each in pod["status"].get("initContainerStatuses", [])
        if each["name"] != HOLDER and (failure := each["state"].get("terminated", {})).get("exitCode")
    ]
    if failures and not pod["status"].get("reason"):
        _, container, failure = min(failures)  # the later ones are sidecars that were stopped because of it
        return Reason.CONTAINER_FAILED, _exit(f"Container {container} of pod {name}", failure)
    return Reason.NODE_REFUSED, f"Its node did not start pod {name}: {_cause(pod)}"


def _cause(pod: Json) -> str:
    return str(pod["status"].get("message", "no cause given"))[:_LONGEST_CAUSE]


def _exit(title: str, ended: Json) -> str:
    reason = "" if ended.get("reason") in (None, "Error", "Completed") else f" ({ended['reason']})"
    return f"{title} exited with code {ended['exitCode']}{reason}{pods.log_tail(ended)}"


def _lost_its_claim(pod: Json, terms: Terms) -> bool:
    ended = pods.ending(pod)
    if terms.has_handler:
        return bool(ended["exitCode"] == ExitCode.CLAIM_LOST)
    holder = pods.container_status(pod, HOLDER)
    if holder["state"].get("terminated", {}).get("exitCode") == ExitCode.CLAIM_LOST:
        return True
    if not holder.get("restartCount") or ended.get("reason") == "OOMKilled":
        return False
    if ended["exitCode"]:
        return ended["exitCode"] in _SIGNALLED_CODES
    # While the holder is down, the container's liveness probe fails.
    back_at, started_at, ended_at = pods.started_at(pod, HOLDER), pods.started_at(pod), pods.finished_at(pod)
    return not (back_at and started_at and ended_at) or back_at > max(
        started_at, ended_at - _FOR_A_PROBE_TO_END_IT
    )


def _outlasted_its_holder(pod: Json, terms: Terms) -> bool:
    """Whether the holder has ended it for its `timeout`, as happens while the operator is away."""
    started_at, ended_at = pods.started_at(pod), pods.finished_at(pod)
    if terms.has_handler or not (terms.timeout and started_at and ended_at):
        return False
    return ended_at >= started_at + terms.timeout + HOLDERS_LEEWAY
