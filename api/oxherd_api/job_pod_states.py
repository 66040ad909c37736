"""The life of a job's pod, as one table.

The operator sees a `Reason` in the Job and its pod, and `advance` decides whether the pod moves on to it.
The row of that reason then says what the status shows, whether the operator stops the pod, whether the
Worker is ready, and what the scheduler pod does with the job. The pod speaks through its `ExitCode`.
"""

import enum
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import Literal, NamedTuple

from oxherd_api.errors import NotReady, TerminalError, TransientError

State = Literal[
    "Pending", "Running", "Stopping", "Succeeded", "Failed", "Unrecoverable", "Exited", "Disrupted", "Lost"
]
UNENDED: tuple[State, ...] = ("Pending", "Running", "Stopping")


class Reason(enum.StrEnum):
    STARTING = "Starting"
    SUSPENDED = "Suspended"
    POD_REFUSED = "PodRefused"
    UNSCHEDULABLE = "Unschedulable"
    IMAGE_PULL_FAILED = "ImagePullFailed"
    INVALID_IMAGE = "InvalidImage"
    CONTAINER_WAITING = "ContainerWaiting"
    JOB_REFUSED = "JobRefused"
    JOB_INVALID = "JobInvalid"
    NODE_REFUSED = "NodeRefused"
    CONTAINER_FAILED = "ContainerFailed"
    HANDLER_FAILED = "HandlerFailed"
    WORKING = "Working"
    START_TIMEOUT = "StartTimeout"
    DISPLACED = "Displaced"
    OUTDATED = "Outdated"
    RELEASED = "Released"
    TIMED_OUT = "TimedOut"
    COMPLETED = "Completed"
    HANDLER_EXITED = "HandlerExited"
    FAILED = "Failed"
    UNRECOVERABLE = "Unrecoverable"
    INTERRUPTED = "Interrupted"
    CLAIM_LOST = "ClaimLost"
    NODE_LOST = "NodeLost"


class Phase(enum.Enum):
    """A group of reasons that may follow the same others."""

    WAITING = enum.auto()
    """The pod may yet start."""
    FAILED_START = enum.auto()
    """It never will. It keeps its place for a while, or a backlog would get a broken pod for each job."""
    WORKING = enum.auto()
    STOPPING = enum.auto()
    """The operator is ending it, and how it then exits makes no difference."""
    EXITED = enum.auto()
    """Its work is over. Its sidecars may still be stopping."""


class Fate(enum.Enum):
    """What becomes of the job, unless the pod's handler has settled it."""

    COMPLETE = enum.auto()
    FAIL_ATTEMPT = enum.auto()
    FAIL_FOR_GOOD = enum.auto()
    RUN_AGAIN = enum.auto()
    """At once. This fate and the next two spend no attempt."""
    STEP_ASIDE = enum.auto()
    """Run again, behind the jobs that wait."""
    AWAIT_FENCING = enum.auto()
    """Run again, once a pod that is out of reach has had the time to stop itself."""


class Problem(NamedTuple):
    """What the Worker's Ready condition says."""

    error: type[NotReady]
    reason: str


@dataclass(frozen=True)
class Row:
    phase: Phase
    follows: frozenset[Phase]
    ends_as: State = "Disrupted"
    fate: Fate = Fate.RUN_AGAIN
    problem: Problem | None = None
    is_blocked: bool = False
    """Whether the pod is known not to be on its way, so that it may have to give up its place."""
    keeps_place_for: timedelta = timedelta()
    event: str | None = None


_STATES: Mapping[Phase, State] = {
    Phase.WAITING: "Pending",
    Phase.FAILED_START: "Pending",
    Phase.WORKING: "Running",
    Phase.STOPPING: "Stopping",
    Phase.EXITED: "Running",
}
_WAITING = frozenset({Phase.WAITING})
_UNSTARTED = _WAITING | {Phase.FAILED_START}
_ALIVE = _WAITING | {Phase.WORKING}


def _blocked(problem: Problem | None) -> Row:
    return Row(Phase.WAITING, _WAITING, fate=Fate.STEP_ASIDE, problem=problem, is_blocked=True)


def _failed_start(problem: Problem, seconds: int = 30, event: str | None = None) -> Row:
    keeps = timedelta(seconds=seconds)
    return replace(_blocked(problem), phase=Phase.FAILED_START, keeps_place_for=keeps, event=event)


def _stopping(follows: Iterable[Phase], fate: Fate, ends_as: State = "Disrupted") -> Row:
    return Row(Phase.STOPPING, frozenset(follows), ends_as, fate, event="JobPodStopped")


def _exited(ends_as: State, fate: Fate, event: str | None = None) -> Row:
    return Row(Phase.EXITED, _ALIVE, ends_as, fate, event=event)


_REFUSED = Problem(TransientError, "PodsRefused")
_CONTAINER_FAILED = Problem(TransientError, "ContainerFailed")
TABLE: Mapping[Reason, Row] = {
    Reason.STARTING: Row(Phase.WAITING, _WAITING),
    Reason.SUSPENDED: _blocked(None),
    Reason.POD_REFUSED: _blocked(_REFUSED),
    Reason.UNSCHEDULABLE: _blocked(Problem(TransientError, "Unschedulable")),
    Reason.IMAGE_PULL_FAILED: _blocked(Problem(TransientError, "ImagePullFailed")),
    Reason.INVALID_IMAGE: _blocked(Problem(TerminalError, "ImagePullFailed")),
    Reason.CONTAINER_WAITING: _blocked(_CONTAINER_FAILED),
    Reason.JOB_REFUSED: _failed_start(_REFUSED, 10),
    Reason.JOB_INVALID: _failed_start(Problem(TerminalError, "InvalidSpec")),
    Reason.NODE_REFUSED: _failed_start(_REFUSED, 10, "JobPodDisrupted"),
    Reason.CONTAINER_FAILED: _failed_start(_CONTAINER_FAILED, event="JobPodFailed"),
    # A worker can find out that its settings are wrong after it has taken the job.
    Reason.HANDLER_FAILED: replace(
        _failed_start(Problem(TerminalError, "HandlerFailed"), event="JobPodFailed"), follows=_ALIVE
    ),
    Reason.WORKING: Row(Phase.WORKING, _WAITING),
    Reason.START_TIMEOUT: replace(
        _stopping(_WAITING, Fate.STEP_ASIDE),
        problem=Problem(TransientError, "StartTimeout"),
        event="StartTimeout",
    ),
    Reason.DISPLACED: _stopping(_UNSTARTED, Fate.STEP_ASIDE),
    Reason.OUTDATED: _stopping(_UNSTARTED, Fate.RUN_AGAIN),
    Reason.RELEASED: _stopping(_UNSTARTED | _ALIVE, Fate.RUN_AGAIN),
    Reason.TIMED_OUT: _stopping(_ALIVE, Fate.FAIL_ATTEMPT, "Failed"),
    Reason.COMPLETED: _exited("Succeeded", Fate.COMPLETE),
    Reason.HANDLER_EXITED: _exited("Exited", Fate.RUN_AGAIN),
    Reason.FAILED: _exited("Failed", Fate.FAIL_ATTEMPT, "JobPodFailed"),
    Reason.UNRECOVERABLE: _exited("Unrecoverable", Fate.FAIL_FOR_GOOD, "JobPodFailed"),
    Reason.INTERRUPTED: _exited("Disrupted", Fate.RUN_AGAIN, "JobPodDisrupted"),
    # The holder exits last, and only its code shows that it had the container ended.
    Reason.CLAIM_LOST: replace(
        _exited("Disrupted", Fate.RUN_AGAIN, "JobPodDisrupted"), follows=_ALIVE | {Phase.EXITED}
    ),
    Reason.NODE_LOST: _exited("Lost", Fate.AWAIT_FENCING, "JobPodDisrupted"),
}
PROBLEMS = frozenset(row.problem.reason for row in TABLE.values() if row.problem)
USUAL_REASON: Mapping[State, Reason] = {
    "Pending": Reason.STARTING,
    "Running": Reason.WORKING,
    "Stopping": Reason.RELEASED,
    "Succeeded": Reason.COMPLETED,
    "Failed": Reason.FAILED,
    "Unrecoverable": Reason.UNRECOVERABLE,
    "Exited": Reason.HANDLER_EXITED,
    "Disrupted": Reason.INTERRUPTED,
    "Lost": Reason.NODE_LOST,
}
"""For a stored status that has a state and no reason."""


def advance(reason: Reason, *seen: Reason) -> Reason:
    """The reason after these have been seen in turn. One that may not follow is ignored."""
    for each in seen:
        if TABLE[reason].phase in TABLE[each].follows:
            reason = each
    return reason


def state_of(reason: Reason, has_ended: bool) -> State:
    row = TABLE[reason]
    return row.ends_as if has_ended else _STATES[row.phase]
