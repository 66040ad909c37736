"""A plan is data: what should exist, and what the status should say. Making one needs no cluster."""

from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any

from oxherd_operator.api.conditions import OPERATOR, READY, RECONCILING, STALLED, condition
from oxherd_operator.api.resource import FINALIZER, AnyResource, Condition, Status
from oxherd_operator.errors import NotReady, PassingError, TerminalError
from oxherd_operator.kube.events import Event
from oxherd_operator.kube.kinds import Json, Key, Kind

FINALIZER_PATIENCE = timedelta(seconds=60)
PROGRESSING = "Progressing"
DELETING = "Deleting"
_TERMINAL_REASONS = {
    "InvalidSettings",
    "InvalidSchedule",
    "Conflict",
    "InvalidJob",
    "QueueConflict",
    "Unsupported",
}


@dataclass(frozen=True)
class Ready:
    reason: str
    message: str


Verdict = Ready | NotReady


@dataclass(frozen=True)
class Plan:
    verdict: Verdict
    children: list[Json] = field(default_factory=list)
    status: dict[str, Any] = field(default_factory=dict)
    """The operator's fields of the status, beside its conditions."""
    unwanted: list[Kind] = field(default_factory=list)
    """The kinds of which it should have no children."""
    pod_annotations: dict[Key, Json] = field(default_factory=dict)
    """To be set before the children are applied."""
    scaled: Event | None = None
    release: bool = False
    """Remove the finalizer."""
    warning: Event | None = None
    recheck_at: datetime | None = None


def progressing(message: str) -> PassingError:
    return PassingError(PROGRESSING, message)


def standstill(resource: AnyResource, cause: NotReady) -> Plan:
    """For a pass that could make no plan. The status stays, since it is all that scaling remembers."""
    kept = OPERATOR.fields - {"observed_generation"}
    return Plan(cause, status={name: value for name, value in resource.status if name in kept})


def reported_trouble(reported: Condition) -> NotReady:
    """What a false condition of the scheduler or the sidecar means for readiness."""
    error = TerminalError if reported.reason in _TERMINAL_REASONS else PassingError
    return error(reported.reason, reported.message)


def plan_deletion(resource: AnyResource, outstanding: str | None, now: datetime) -> Plan:
    """Hold a deleted resource until what `outstanding` names has left the backend, but not for ever."""
    assert resource.metadata.deletion_timestamp
    deadline = resource.metadata.deletion_timestamp + FINALIZER_PATIENCE
    if outstanding is None or FINALIZER not in resource.metadata.finalizers:
        return Plan(PassingError(DELETING, "It is being deleted"), release=True)
    waiting = PassingError(DELETING, f"Waiting for the scheduler pod to remove {outstanding}")
    if now < deadline:
        return Plan(waiting, recheck_at=deadline)
    message = (
        f"Deleted without removing {outstanding}, after waiting {FINALIZER_PATIENCE.seconds} s for the "
        "scheduler pod. To clean up, apply it again and delete it while the backend is reachable"
    )
    return Plan(waiting, release=True, warning=Event("LeftInBackend", message, warning=True))


def settled_status(resource: AnyResource, plan: Plan, now: datetime) -> Status:
    """kstatus: `Reconciling` and `Stalled` are present only while true, and one of them unless Ready."""
    verdict = plan.verdict
    states = {READY: isinstance(verdict, Ready)}
    if isinstance(verdict, NotReady):
        states[STALLED if isinstance(verdict, TerminalError) else RECONCILING] = True
    conditions = [
        condition(resource, type_, holds, verdict.reason, verdict.message, now)
        for type_, holds in states.items()
    ]
    status: Status = type(resource.status)(
        observed_generation=resource.metadata.generation, conditions=conditions, **plan.status
    )
    return status


def news(resource: AnyResource, verdict: Verdict) -> Event | None:
    """The Event that a verdict deserves: one for each change of reason, except for ordinary waiting."""
    before = resource.status.condition(READY)
    if verdict.reason in (PROGRESSING, DELETING) or (before and before.reason == verdict.reason):
        return None
    if isinstance(verdict, Ready) and before is None:
        return None
    if (
        isinstance(verdict, Ready)
        and before
        and before.holds
        and verdict.reason in ("Running", "ScaledToZero")
    ):
        return None  # scaling has its own
    return Event(verdict.reason, verdict.message[:1000], warning=isinstance(verdict, NotReady))
