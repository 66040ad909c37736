"""Giving the `maxPods` places to claims, and taking them from pods that do not start."""

from collections.abc import Iterable
from datetime import datetime

from oxherd_api.job_pod_states import Phase, Reason
from oxherd_api.pod_per_job import ClaimedJob, PodPerJob
from oxherd_api.worker import Worker
from oxherd_operator.controller.worker.workloads.job_pods.run import Run
from oxherd_operator.controller.worker.workloads.job_pods.verdicts import Limit, Verdict, judge


def room(policy: PodPerJob, verdicts: Iterable[Verdict]) -> int:
    return policy.max_pods - sum(each.report.takes_a_place for each in verdicts)


def unserved(worker: Worker, verdicts: list[Verdict]) -> list[ClaimedJob]:
    """The claims that have never had a Job, once the pod of their job's last attempt has ended."""
    served = {each.run.name for each in verdicts}
    taken = {
        (claim.queue, claim.job_id)
        for each in verdicts
        if (claim := each.run.claim) and not each.report.has_ended
    }
    claims = []
    for claim in worker.status.claimed_jobs or ():
        if claim.name not in served and (claim.queue, claim.job_id) not in taken:
            claims.append(claim)
            taken.add((claim.queue, claim.job_id))
    return claims


def judge_all(
    worker: Worker, policy: PodPerJob, revision: str, runs: list[Run], now: datetime
) -> list[Verdict]:
    """A blocked pod goes if its template has changed, or if a job of another size needs its place."""
    verdicts = {run.name: judge(run, now) for run in runs}

    def impose(run: Run, reason: Reason, message: str) -> None:
        verdicts[run.name] = judge(run, now, Limit(now, reason, message))

    for each in list(verdicts.values()):
        # A suspended Job would lose its turn in Kueue's queue.
        may_go = each.report.is_blocked and each.report.reason is not Reason.SUSPENDED
        if may_go and each.run.job and each.run.terms.revision != revision:
            impose(each.run, Reason.OUTDATED, "It had not started, and the Worker's pods have changed")
    judged = list(verdicts.values())
    waiting = unserved(worker, judged)
    sizes = {policy.size_of(claim.job_name) for claim in waiting}
    leaving = sum(each.report.state == "Stopping" for each in judged)
    shortage = min(len(waiting), len(waiting) - room(policy, judged) - leaving)
    candidates = [
        each
        for each in judged
        if each.report.is_blocked and each.run.claim and sizes - {policy.size_of(each.run.claim.job_name)}
    ]
    # One that has failed to start loses nothing, and the newest is the furthest from getting a node.
    candidates.sort(key=lambda each: (each.report.row.phase is Phase.FAILED_START, each.report.since))
    for each in candidates[::-1][: max(0, shortage)]:
        cause = (each.report.message or "").partition("\n")[0]
        impose(each.run, Reason.DISPLACED, f"It gave its place to a job of another size: {cause}")
    return list(verdicts.values())
