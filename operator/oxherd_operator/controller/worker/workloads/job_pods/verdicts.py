"""Moving one run through the table: by what is seen of it, and by the limits that it has reached."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import NamedTuple

from oxherd_api.job_pod_states import TABLE, USUAL_REASON, Phase, Reason, advance, state_of
from oxherd_api.kinds import Json
from oxherd_api.pod_per_job import JobPod
from oxherd_api.pod_status import has_ended
from oxherd_backends.helpers.durations import format_duration
from oxherd_operator.controller.plan import earliest
from oxherd_operator.controller.worker.workloads.job_pods import pods
from oxherd_operator.controller.worker.workloads.job_pods.run import Run
from oxherd_operator.controller.worker.workloads.job_pods.sightings import Sighting, sight, timed_out

_FOR_SIDECARS_TO_STOP = timedelta(seconds=10)
_FOR_A_HANDLER_TO_EXIT = timedelta(seconds=10)
_FOR_A_NODE_TO_REPORT_THE_EXIT = timedelta(seconds=30)
_FOR_A_HANDLER_TO_LOAD = timedelta(hours=1)
_ROUNDING = timedelta(seconds=1)  # Kubernetes' times are cut to whole seconds


@dataclass(frozen=True)
class Verdict:
    run: Run
    report: JobPod
    recheck_at: datetime | None = None


class Limit(NamedTuple):
    """When a run must be stopped, and why."""

    at: datetime
    reason: Reason
    message: str


def judge(run: Run, now: datetime, *imposed: Limit) -> Verdict:
    """A verdict that it has ended is final, since its pod may be gone at the next look."""
    report, moments = _stored(run, now), list[datetime | None]()
    if not report.has_ended:
        seen = sight(run, now)
        report = _moved(report, seen.reason, seen.message, now)
        if run.pod and not (report.pod and seen.is_gone):
            report = report.model_copy(update={"pod": run.pod["metadata"]["name"]})
        for limit in sorted([*_limits(run, report, now), *imposed]):
            if limit.at <= now:
                report = _moved(report, limit.reason, limit.message, now)
            moments.append(limit.at)
        ends_at = _ends_at(run, report, seen)
        if ends_at and ends_at <= now:
            report = _ended(run, report)
        moments += [seen.changes_at, ends_at]
    if report.has_ended:
        moments = [pods.lost_at(pod) for pod in run.pods if not has_ended(pod)]
        lingers = any(moment is None or moment > now for moment in moments)
        report = report.model_copy(update={"lingers": lingers or None})
    return Verdict(run, report, earliest(*(moment for moment in moments if moment and moment > now)))


def _stored(run: Run, now: datetime) -> JobPod:
    report = run.report or JobPod(name=run.name, state="Pending")
    if report.reason:
        return report
    reason, now = USUAL_REASON[report.state], now.replace(microsecond=0)
    if report.state == "Stopping" and run.claim and not run.claim.released_at:
        reason = Reason.TIMED_OUT if run.pod and pods.started_at(run.pod) else Reason.START_TIMEOUT
    started_at = now if reason is Reason.WORKING else None
    return report.model_copy(update={"reason": reason, "since": now, "started_at": started_at})


def _moved(report: JobPod, seen: Reason, message: str | None, now: datetime) -> JobPod:
    assert report.reason
    if seen is report.reason:
        is_news = TABLE[seen].phase is Phase.WAITING
        return report.model_copy(update={"message": message}) if is_news else report
    if advance(report.reason, seen) is not seen:
        return report
    now = now.replace(microsecond=0)
    started_at = now if seen is Reason.WORKING else report.started_at
    moved = {"reason": seen, "state": state_of(seen, has_ended=False), "message": message, "since": now}
    return report.model_copy(update=moved | {"started_at": started_at})


def _ends_at(run: Run, report: JobPod, seen: Sighting) -> datetime | None:
    assert report.since
    if seen.is_gone:
        return report.since + report.row.keeps_place_for
    if run.pod and pods.work_has_ended(run.pod):
        return report.since + max(_FOR_SIDECARS_TO_STOP, report.row.keeps_place_for)
    return None


def _ended(run: Run, report: JobPod) -> JobPod:
    assert report.reason
    message = report.message
    if report.reason is Reason.TIMED_OUT and run.pod:
        message = f"{message}{pods.log_tail(pods.ending(run.pod))}"
    return report.model_copy(update={"state": state_of(report.reason, has_ended=True), "message": message})


def _limits(run: Run, report: JobPod, now: datetime) -> list[Limit]:
    """A handler's pod gets time to end by itself, so that its Job is kept."""
    terms, limits = run.terms, []
    if released_at := (run.claim.released_at if run.claim else now if terms.is_claimed else None):
        # A handler can complete its job, which ends the claim, before its node reports that it has started.
        is_placed = any(pod["spec"].get("nodeName") for pod in run.pods)
        may_exit = run.claim and terms.has_handler and is_placed and not report.is_blocked
        at = released_at + (_FOR_A_NODE_TO_REPORT_THE_EXIT if may_exit else timedelta())
        limits.append(Limit(at, Reason.RELEASED, "Its job was cancelled, or is no longer its own"))
    if report.reason is Reason.WORKING and terms.timeout and terms.is_claimed:
        assert report.started_at
        began = None if terms.has_handler or not run.pod else pods.started_at(run.pod)
        deadline = (began or report.started_at) + _ROUNDING + terms.timeout
        leeway = _FOR_A_HANDLER_TO_EXIT if terms.has_handler else timedelta()
        limits.append(Limit(deadline + leeway, Reason.TIMED_OUT, timed_out(terms)))
    if report.row.phase is Phase.WAITING and run.job:
        limits.append(_start_limit(run, run.job, report))
    return limits


def _start_limit(run: Run, job: Json, report: JobPod) -> Limit:
    if run.pod and (loading_since := pods.started_at(run.pod)):
        longest = max(run.terms.start_timeout, run.terms.timeout or _FOR_A_HANDLER_TO_LOAD)
        message = f"The handler took no job within {format_duration(longest)}: see the pod's log"
        return Limit(loading_since + _ROUNDING + longest, Reason.START_TIMEOUT, message)
    cause = report.message or f"see the Events of {'its pod' if run.pod else f'Job {run.name}'}"
    message = f"The pod did not start within {format_duration(run.terms.start_timeout)}: {cause}"
    created_at = datetime.fromisoformat(job["metadata"]["creationTimestamp"])
    return Limit(created_at + _ROUNDING + run.terms.start_timeout, Reason.START_TIMEOUT, message)
