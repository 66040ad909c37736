"""On a broker, each pod takes a message itself. So a Job is made for each that no pod stands for.

A pod stands for a message until the counts are known to leave that out. The sidecar confirms that by
counting again on request, so counts that stand still start no Job, however long they do.
"""

from datetime import datetime, timedelta

from oxherd_api.job_pod_states import Fate, Phase
from oxherd_api.names import digest
from oxherd_api.pod_per_job import JobPod
from oxherd_api.worker import Worker
from oxherd_operator.controller.plan import earliest
from oxherd_operator.controller.worker.workloads.job_pods.verdicts import Verdict
from oxherd_operator.manifests.job_pods import job_name

_COUNTS_LAG = timedelta(seconds=5)
"""How long a broker may go on counting a message as waiting after a pod has taken it."""
_AFTER_AN_ENDING = timedelta(seconds=30)
"""The status shows an ended pod for so long. One that failed stands for its message, which comes back."""


def _countable_at(report: JobPod) -> datetime | None:
    """None for a pod that has yet to take a message, or never will."""
    may_have_taken = report.started_at or report.row.phase is Phase.EXITED
    taken_at = report.started_at or report.since
    return taken_at + _COUNTS_LAG if may_have_taken and taken_at else None


def _is_uncounted(worker: Worker, report: JobPod) -> bool:
    findings, countable_at = worker.status.pod_findings, _countable_at(report)
    counted_at = findings.recounted_for if findings else None
    return countable_at is not None and (counted_at is None or counted_at < countable_at)


def _shown_until(report: JobPod) -> datetime | None:
    return report.since + _AFTER_AN_ENDING if report.has_ended and report.since else None


def _is_recent(report: JobPod, now: datetime) -> bool:
    return (_shown_until(report) or now) > now


def is_still_needed(worker: Worker, verdict: Verdict, now: datetime) -> bool:
    """Whether a pod that has ended still bears on how many more are started."""
    if "podPerJob" not in worker.raw_spec or verdict.run.terms.is_claimed:
        return False
    is_counting = worker.status.scaling and worker.status.scaling.recount_asked_at
    is_uncounted = bool(is_counting) and _is_uncounted(worker, verdict.report)
    return is_uncounted or (verdict.run.job is not None and _is_recent(verdict.report, now))


def _stands_for_a_message(worker: Worker, report: JobPod, now: datetime) -> bool:
    if report.state == "Pending" or _is_uncounted(worker, report):
        return True
    return report.row.fate is Fate.FAIL_ATTEMPT and _is_recent(report, now)


def to_start(worker: Worker, verdicts: list[Verdict], room: int, now: datetime) -> list[str]:
    queue = worker.status.queue
    waiting = (queue.waiting or 0) + (queue.due or 0) if queue else 0
    count = min(room, waiting - sum(_stands_for_a_message(worker, each.report, now) for each in verdicts))
    # The names follow from what this pass has seen, so a second pass that has seen no more adds no Job.
    seen = digest([worker.metadata.resource_version, [each.run.name for each in verdicts]])[:8]
    return [job_name(worker.name, f"{seen}-{index}") for index in range(count)]


def recount(
    worker: Worker, verdicts: list[Verdict], now: datetime
) -> tuple[datetime | None, datetime | None]:
    """The request to the sidecar, and when to look again. A request stands, so that its answer does."""
    asked_at = worker.status.scaling.recount_asked_at if worker.status.scaling else None
    reports, whole_second = [each.report for each in verdicts], now.replace(microsecond=0)
    due = [at for report in reports if (at := _countable_at(report)) and not (asked_at and at <= asked_at)]
    is_answered = asked_at == (worker.status.pod_findings and worker.status.pod_findings.recounted_for)
    if reports and (not asked_at or (is_answered and any(at <= whole_second for at in due))):
        asked_at = whole_second
    later = (at for at in (*due, *map(_shown_until, reports)) if at and at > now)
    return asked_at if reports else None, earliest(*later)
