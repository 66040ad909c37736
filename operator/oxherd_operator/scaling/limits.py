"""What makes a Worker's pods differ from those that it wants: `scaleUp`, `maxPods` and the guard."""

from collections.abc import Callable
from dataclasses import replace
from datetime import datetime, timedelta

from oxherd_api.scaling import Autoscaling, BudgetShare, Scaling
from oxherd_backends.helpers.durations import format_duration
from oxherd_operator.scaling.budget import Budget
from oxherd_operator.scaling.evidence import Evidence
from oxherd_operator.scaling.guard import Decision, fewest_replicas
from oxherd_operator.scaling.ramp import Ramp

_RECHECK = timedelta(seconds=5)  # turns end with no event


def apply_limits(
    policy: Autoscaling,
    wanted: Scaling,
    before: Scaling,
    evidence: Evidence,
    budget: Budget | None,
    guard: Callable[[Scaling], Decision],
) -> Decision:
    scaling, claim, now = wanted.model_copy(update={"steps": None, "claim": None}), None, evidence.now
    ramp = Ramp.at(now, policy.scale_up, before.steps) if policy.scale_up else None
    if ramp and scaling.replicas > (most := max(1, policy.min_replicas, before.replicas + ramp.room)):
        rate = f"{ramp.limit.pods} more in {format_duration(ramp.limit.per)}"
        message = f"{scaling.replicas} are wanted ({scaling.message}), and scaleUp allows {rate}"
        scaling = _changed(scaling, most, "ScaleUpLimit", message)
    if budget:
        claim = _claim(policy, scaling, before, evidence)
        scaling = _within_budget(budget, scaling, before, claim, now)

    decision = guard(scaling)
    scaling, rechecks = decision.scaling, [decision.recheck_at]
    if budget and claim:
        since = now if claim.wanted and bool(scaling.replicas) != bool(before.replicas) else claim.since
        claim = claim.model_copy(update={"pods": max(scaling.replicas, claim.pods), "since": since})
        scaling = scaling.model_copy(update={"claim": claim})
        rechecks.append(now + _RECHECK if budget.is_short_for(scaling) else None)
    if ramp:
        ramp = ramp.after_adding(scaling.replicas - before.replicas, now)
        scaling = scaling.model_copy(update={"steps": ramp.steps or None})
        rechecks.append(ramp.widens_at)
    return replace(decision, scaling=scaling, recheck_at=min(filter(None, rechecks), default=None))


def _changed(scaling: Scaling, replicas: int, reason: str, message: str) -> Scaling:
    return scaling.model_copy(update={"replicas": replicas, "reason": reason, "message": message})


def _claim(policy: Autoscaling, scaling: Scaling, before: Scaling, evidence: Evidence) -> BudgetShare:
    busy = fewest_replicas(evidence)
    wanted = max(scaling.replicas, busy)
    if scaling.unknown_since:
        needed, busy = wanted, before.replicas
    else:
        needed = min(wanted, scaling.demand or 0)
    since = before.claim and before.claim.since
    return BudgetShare(
        needed=needed,
        wanted=wanted,
        kept=min(wanted, max(policy.min_replicas, busy)),
        pods=evidence.pods.count,
        since=(since or evidence.now) if wanted else None,
    )


def _within_budget(
    budget: Budget, scaling: Scaling, before: Scaling, claim: BudgetShare, now: datetime
) -> Scaling:
    granted = budget.grant(before.model_copy(update={"claim": claim}), now)
    if granted >= scaling.replicas:
        return scaling
    shared = f"the QueueServer's maxPods of {budget.max_pods}"
    message = f"{scaling.replicas} are wanted ({scaling.message}), and this is its share of {shared}"
    return _changed(scaling, granted, "MaxPods", message)
