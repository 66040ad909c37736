"""Reporting on a Worker's Jobs, stopping them and releasing them. It needs no valid spec."""

import math
from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta

from oxherd_api.job_pod_states import Phase
from oxherd_api.kinds import JOB, POD, Key
from oxherd_api.pod_per_job import JobPod
from oxherd_api.pod_status import has_ended, is_deleted
from oxherd_api.worker import Worker
from oxherd_operator.controller.plan import Changes, Deletion, Patch, earliest
from oxherd_operator.controller.worker.workloads.job_pods import messages, pods
from oxherd_operator.controller.worker.workloads.job_pods.verdicts import Verdict
from oxherd_operator.kube.events import Event
from oxherd_operator.manifests.job_pods import ANCHOR

_SECONDS_TO_STOP = 5
# A message can have 2 kB of log, and a status has room for 1 MB.
_LONG_MESSAGE, _MOST_LONG_MESSAGES = 600, 100


def within_the_status(verdicts: Iterable[Verdict]) -> list[Verdict]:
    """A run whose log would not fit keeps its last report, until the scheduler pod has settled others."""

    def is_long(report: JobPod | None) -> bool:
        return report is not None and len(report.message or "") > _LONG_MESSAGE

    fitting = list(verdicts)
    room = _MOST_LONG_MESSAGES - sum(is_long(each.run.report) for each in fitting)
    for index, verdict in enumerate(fitting):
        if is_long(verdict.report) and not is_long(verdict.run.report) and (room := room - 1) < 0:
            run = verdict.run
            fitting[index] = Verdict(run, run.report or JobPod(name=run.name, state="Pending"))
    return fitting


def follow(worker: Worker, verdicts: list[Verdict], now: datetime) -> Changes:
    reports, patches, deletions = [], [], list[Deletion]()
    for verdict in verdicts:
        run = verdict.run
        deletions += (stops := list(_stops(verdict)))
        if run.claim or verdict.report.takes_a_place or messages.is_still_needed(worker, verdict, now):
            reports.append(verdict.report)
        elif not (run.report and run.report.has_ended):
            reports.append(verdict.report)  # for one pass, which stores it
        elif run.job and not stops and not is_deleted(run.job):
            # Kubernetes gets to delete a Job only now, since it is the one record of how its pod ended.
            seconds = math.ceil(run.terms.keep_finished / timedelta(seconds=1))
            patches.append(Patch(JOB, Key.of(run.job), {"spec": {"ttlSecondsAfterFinished": seconds}}))
    return Changes(
        status={"job_pods": reports or None},
        patches=patches,
        deletions=deletions,
        news=list(filter(None, map(_news, verdicts))),
        recheck_at=earliest(*(each.recheck_at for each in verdicts)),
    )


def _stops(verdict: Verdict) -> Iterator[Deletion]:
    """It goes by the stored report. If the reason were lost, the deletion would read as an eviction."""
    run, stored = verdict.run, verdict.run.report
    if stored is None:
        return
    is_anchored = run.pod is not None and pods.work_has_ended(run.pod) and ANCHOR in pods.companions(run.pod)
    is_over = stored.row.phase in (Phase.EXITED, Phase.FAILED_START)
    if not (stored.has_ended or stored.row.phase is Phase.STOPPING or (is_anchored and is_over)):
        return
    # The kubelet ends the others by itself, and a grace period that has begun cannot be shortened.
    going_on = [
        pod for pod in run.pods if not has_ended(pod) and (not pods.ending(pod) or pods.companions(pod))
    ]
    # The pod is deleted first, since garbage collection would give it its whole grace period.
    for pod in going_on:
        if not is_deleted(pod):
            yield Deletion(POD, pod, {"gracePeriodSeconds": _SECONDS_TO_STOP})
    if run.job is None or run.finished or is_deleted(run.job):
        return
    if going_on or not run.pods or run.job["spec"].get("suspend"):
        yield Deletion(JOB, run.job, {"propagationPolicy": "Background"})


def _news(verdict: Verdict) -> Event | None:
    run, report = verdict.run, verdict.report
    reason = report.row.event
    if not reason or (run.report and run.report.row is report.row) or not (run.job or report.pod):
        return None
    if run.terms.is_claimed and not (run.claim or run.report):
        return None  # its Job was deleted, and the cache is behind
    cause = (report.message or "").partition("\n")[0][:900]  # the log stays out of Events
    return Event(reason, f"Job {report.name}: {cause}", warning=True)
