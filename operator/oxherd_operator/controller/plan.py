"""A plan is data: what should exist, and what the status should say. Making one needs no cluster."""

from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from typing import Any, NamedTuple, Self

from oxherd_api.conditions import OPERATOR, READY, RECONCILING, STALLED, condition
from oxherd_api.errors import NotReady, TerminalError, TransientError
from oxherd_api.kinds import Json, Key, Kind
from oxherd_api.queue_server import QueueProblem
from oxherd_api.resource import FINALIZER, AnyResource, Condition, Status
from oxherd_operator.kube.events import Event
from oxherd_operator.kube.work_queue import Urgency

FINALIZER_TIMEOUT = timedelta(seconds=60)
PROGRESSING = "Progressing"
DELETING = "Deleting"
_JOINED = ("optional_children", "unwanted", "creations", "deletions", "news", "patches", "caveats")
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


Readiness = Ready | NotReady


class Patch(NamedTuple):
    """A merge patch of an object that exists."""

    kind: Kind
    key: Key
    body: Json
    subresource: tuple[str, ...] = ()


class Deletion(NamedTuple):
    kind: Kind
    body: Json
    options: Json


class Caveat(NamedTuple):
    """A condition that is present only while it is false."""

    type: str
    reason: str
    message: str


@dataclass(frozen=True, kw_only=True)
class Changes:
    """What a plan, or a part of one, writes."""

    children: list[Json] = field(default_factory=list)
    optional_children: list[Json] = field(default_factory=list)
    """If the name of one is taken, or it is refused as invalid, the resource goes without it."""
    status: dict[str, Any] = field(default_factory=dict)
    """The operator's fields of the status, beside its conditions."""
    unwanted: list[Kind] = field(default_factory=list)
    """Children of these kinds are deleted, unless they are in `children`."""
    creations: list[Json] = field(default_factory=list)
    """Children that are made once, and never updated or put back."""
    deletions: list[Deletion] = field(default_factory=list)
    news: list[Event] = field(default_factory=list)
    patches: list[Patch] = field(default_factory=list)
    """They come before the children, so they take effect even if Kubernetes refuses one of those."""
    caveats: list[Caveat] = field(default_factory=list)
    scaled: Event | None = None
    recheck_at: datetime | None = None

    def plus(self, more: "Changes") -> Self:
        """Where both have a child of the same name, or `scaled`, that of `more` is left out."""
        named = {(Kind.of(each), Key.of(each)) for each in self.children}
        others = [each for each in more.children if (Kind.of(each), Key.of(each)) not in named]
        return replace(
            self,
            **{name: getattr(self, name) + getattr(more, name) for name in _JOINED},
            children=self.children + others,
            status=self.status | more.status,
            scaled=self.scaled or more.scaled,
            recheck_at=earliest(self.recheck_at, more.recheck_at),
        )


@dataclass(frozen=True)
class Plan(Changes):
    readiness: Readiness
    urgency: Urgency = Urgency.HIGH
    """That of recording the result in the status. All else is applied at once."""
    release: bool = False
    """Remove the finalizer."""
    warning: Event | None = None
    has_failed: bool = False


def usual_urgency(resource: AnyResource, readiness: Readiness) -> Urgency:
    """A first status that is only Progressing can wait, since a resource with none reads as in progress."""
    is_first = resource.status.condition(READY) is None
    return Urgency.LOW if is_first and readiness.reason == PROGRESSING else Urgency.HIGH


def progressing(message: str) -> TransientError:
    return TransientError(PROGRESSING, message)


def some(names: list[str]) -> str:
    return ", ".join(names[:5]) + (f" and {len(names) - 5} more" if names[5:] else "")


def earliest(*moments: datetime | None) -> datetime | None:
    return min(filter(None, moments), default=None)


def plan_no_change(resource: AnyResource, cause: NotReady) -> Plan:
    """The plan of a reconcile that failed early.

    It keeps the status, which holds the autoscaler's only state.
    """
    kept = OPERATOR.fields - {"observed_generation"}
    return Plan(cause, status={name: value for name, value in resource.status if name in kept})


def reported_problem(reported: Condition | QueueProblem) -> NotReady:
    """What a problem that the scheduler or the sidecar reports means for readiness."""
    error = TerminalError if reported.reason in _TERMINAL_REASONS else TransientError
    return error(reported.reason, reported.message)


def plan_deletion(resource: AnyResource, outstanding: str | None, now: datetime) -> Plan:
    """Keep the finalizer until what `outstanding` names is removed from the backend, or until
    `FINALIZER_TIMEOUT` passes.
    """
    assert resource.metadata.deletion_timestamp
    deadline = resource.metadata.deletion_timestamp + FINALIZER_TIMEOUT
    if outstanding is None or FINALIZER not in resource.metadata.finalizers:
        return Plan(TransientError(DELETING, "It is being deleted"), release=True)
    waiting = TransientError(DELETING, f"Waiting for the scheduler pod to remove {outstanding}")
    if now < deadline:
        return Plan(waiting, recheck_at=deadline)
    message = (
        f"Deleted without removing {outstanding}, after waiting {FINALIZER_TIMEOUT.seconds} s for the "
        "scheduler pod. To clean up, apply it again and delete it while the backend is reachable"
    )
    return Plan(waiting, release=True, warning=Event("LeftInBackend", message, warning=True))


def status_from_plan(resource: AnyResource, plan: Plan, now: datetime) -> Status:
    """kstatus: `Reconciling` and `Stalled` are present only while true, and one of them unless Ready."""
    readiness = plan.readiness
    states = {READY: isinstance(readiness, Ready)}
    if isinstance(readiness, NotReady):
        states[STALLED if isinstance(readiness, TerminalError) else RECONCILING] = True
    conditions = [
        condition(resource, type_, holds, readiness.reason, readiness.message, now)
        for type_, holds in states.items()
    ]
    conditions += [
        condition(resource, each.type, False, each.reason, each.message, now) for each in plan.caveats
    ]
    status: Status = type(resource.status)(
        observed_generation=resource.metadata.generation, conditions=conditions, **plan.status
    )
    return status


def transition_event(resource: AnyResource, readiness: Readiness) -> Event | None:
    """An Event for each change of the Ready condition's reason, except to Progressing or Deleting."""
    before = resource.status.condition(READY)
    if readiness.reason in (PROGRESSING, DELETING) or (before and before.reason == readiness.reason):
        return None
    has_only_scaled = before and before.holds and readiness.reason in ("Running", "ScaledToZero")
    if isinstance(readiness, Ready) and (before is None or has_only_scaled):
        return None  # Created, ScaledUp and ScaledDown report these
    return Event(readiness.reason, readiness.message[:1000], warning=isinstance(readiness, NotReady))


def caveat_events(resource: AnyResource, plan: Plan) -> list[Event]:
    """An Event for each new caveat that the Ready condition does not report already."""
    return [
        Event(each.reason, each.message, warning=True)
        for each in plan.caveats
        if each.reason != plan.readiness.reason and not resource.status.condition(each.type)
    ]
