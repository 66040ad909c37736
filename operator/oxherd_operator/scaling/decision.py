"""The number of pods: up at once, down after the cooldown, and held while the counts are unknown.

All that it remembers is in the status that it returns, so an operator restart changes nothing.
"""

from dataclasses import replace
from datetime import datetime, timedelta

from oxherd_api.scaling import Autoscaling, Load, Peak, Scaling
from oxherd_api.worker import WorkerSpec, WorkerStatus
from oxherd_backends.helpers.durations import format_duration
from oxherd_operator.scaling.budget import Budget
from oxherd_operator.scaling.demand import Demand, demand
from oxherd_operator.scaling.evidence import Evidence
from oxherd_operator.scaling.guard import Decision, guarded
from oxherd_operator.scaling.limits import apply_limits
from oxherd_operator.scaling.pods import Pods
from oxherd_operator.scaling.schedules import scheduled_minimum

FALLBACK_AFTER = timedelta(seconds=15)  # longer than a restart of the scheduler pod
MOST_PEAKS = 10
_SUSPENDED = "Suspended"
# With a demand of 0, the pod gets no cooldown.
_VERIFYING = {
    "replicas": 1,
    "demand": 0,
    "reason": "Verifying",
    "message": "this revision has not started yet",
}


def decide_replicas(
    spec: WorkerSpec,
    status: WorkerStatus,
    now: datetime,
    why_unknown: str | None = None,
    pods: Pods | None = None,
    budget: Budget | None = None,
    *,
    verifying: bool = False,
) -> Decision:
    """`why_unknown` is set when the counts in the status cannot be trusted, and gives the cause."""
    before, pods = status.scaling or Scaling(replicas=0, reason="", message=""), pods or Pods()
    evidence = Evidence(spec, status, pods, now, counts_known=not why_unknown)

    def guard(wanted: Scaling) -> Decision:
        if verifying and not wanted.replicas:
            wanted = wanted.model_copy(update=_VERIFYING)
        return guarded(wanted, evidence)

    if spec.suspend:
        decision = Decision(suspended(before))
    elif (policy := spec.autoscaling) is None:
        decision = guard(_fixed(spec, before, pods))
    else:
        minimum = scheduled_minimum(policy.schedules or (), now)
        if why_unknown or status.queue is None or status.queue.waiting is None:
            cause = why_unknown or "the queue has not been counted"
            wanted = _while_counts_unknown(policy, minimum, before, cause, now)
        else:
            load = status.load or Load()
            asked = _bounded(policy, minimum, demand(policy, spec.slots, status.queue, load, now))
            wanted = _with_cooldown(policy, asked, load, before, now)
        decision = apply_limits(policy, wanted.scaling, before, evidence, budget, guard)
        rechecks = (minimum.changes_at, wanted.recheck_at, decision.recheck_at)
        decision = replace(decision, recheck_at=min(filter(None, rechecks), default=None))
    after = decision.scaling
    if (after.replicas, after.reason) == (before.replicas, before.reason) and not after.unknown_since:
        # Keep the old message, so that new figures for the same decision cause no status write.
        return replace(decision, scaling=after.model_copy(update={"message": before.message}))
    return decision


def suspended(before: Scaling | None) -> Scaling:
    """The emergency brake, which no guard holds up."""
    had = before and (before.demand if before.reason == _SUSPENDED else before.replicas)
    return Scaling(replicas=0, reason=_SUSPENDED, message="spec.suspend is true", demand=had or None)


def _fixed(spec: WorkerSpec, before: Scaling, pods: Pods) -> Scaling:
    if spec.replicas is not None:
        return Scaling(replicas=spec.replicas, reason="Fixed", message="spec.replicas says so")
    cause = "neither replicas nor autoscaling is set"
    if spec.scale_target_ref is None:
        return Scaling(replicas=1, reason="Fixed", message=cause)
    replicas = pods.replicas or ((before.demand or 1) if before.reason == _SUSPENDED else 0)
    return Scaling(replicas=replicas, reason="AsFound", message=f"{cause}, so the target keeps its own")


def _within(policy: Autoscaling, replicas: int) -> int:
    return max(policy.min_replicas, min(replicas, policy.max_replicas))


def _bounded(policy: Autoscaling, minimum: Demand, asked: Demand) -> Demand:
    if (pods := _within(policy, asked.pods)) < minimum.pods:
        return replace(minimum, changes_at=asked.changes_at)
    if pods == asked.pods:
        return asked
    reason, bound = ("MaxReplicas", "maxReplicas") if pods < asked.pods else ("MinReplicas", "minReplicas")
    return Demand(pods, reason, f"{asked.message}, and {bound} is {pods}", asked.changes_at)


def _with_cooldown(
    policy: Autoscaling, asked: Demand, load: Load, before: Scaling, now: datetime
) -> Decision:
    cooldown = max(policy.cooldown, timedelta(seconds=load.lag_seconds or 0))
    was_needed = before.replicas if before.demand is None else before.demand
    candidates = [*(before.peaks or ()), Peak(replicas=was_needed, last_needed_at=now)]
    if before.replicas and load.last_finished_at:
        # Short jobs can start and finish between two polls, so the queue looks empty although a pod is
        # needed.
        candidates.append(Peak(replicas=1, last_needed_at=load.last_finished_at))
    peaks: list[Peak] = []
    for peak in sorted(candidates, key=lambda each: (each.last_needed_at, each.replicas), reverse=True):
        # A demand that a limit kept from being met leaves no pods to keep.
        replicas = _within(policy, min(peak.replicas, before.replicas))
        if peak.last_needed_at + cooldown > now and replicas > (peaks[0].replicas if peaks else asked.pods):
            peaks.insert(0, Peak(replicas=replicas, last_needed_at=peak.last_needed_at))
    while len(peaks) > MOST_PEAKS:  # the two newest become one that lasts as long as either
        newest = peaks.pop()
        peaks[-1] = Peak(replicas=peaks[-1].replicas, last_needed_at=newest.last_needed_at)
    if not peaks:
        scaling = Scaling(replicas=asked.pods, reason=asked.reason, message=asked.message, demand=asked.pods)
        return Decision(scaling, asked.changes_at)
    message = f"that many were needed within the cooldown of {format_duration(cooldown)}"
    scaling = Scaling(
        replicas=peaks[0].replicas, reason="Cooldown", message=message, demand=asked.pods, peaks=peaks
    )
    ends_at = peaks[0].last_needed_at + cooldown
    return Decision(scaling, min(ends_at, asked.changes_at or ends_at))


def _while_counts_unknown(
    policy: Autoscaling, minimum: Demand, before: Scaling, cause: str, now: datetime
) -> Decision:
    """Keep the current pods, or go to `fallbackReplicas`. A queue that cannot be read may not be empty."""
    since = before.unknown_since or now
    replicas, reason, recheck_at = _within(policy, before.replicas), "Holding", None
    if policy.fallback_replicas is not None:
        if now >= since + FALLBACK_AFTER:
            replicas, reason = policy.fallback_replicas, "Fallback"
        else:
            recheck_at = since + FALLBACK_AFTER
    if replicas < minimum.pods:
        replicas, reason, cause = minimum.pods, minimum.reason, minimum.message
    changes = {"replicas": replicas, "reason": reason, "message": cause, "unknown_since": since}
    return Decision(before.model_copy(update=changes), recheck_at)
