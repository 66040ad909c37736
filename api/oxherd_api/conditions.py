"""The conditions' types, and who writes each.

Status is the only channel between the operator, the scheduler and the sidecar. Each has its own
field manager, fields and condition types, so they never overwrite each other.
"""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from oxherd_api.resource import AnyResource, Condition

READY = "Ready"
RECONCILING = "Reconciling"
STALLED = "Stalled"
PROVISIONED = "Provisioned"
SCHEDULED = "Scheduled"
BACKEND_REACHABLE = "BackendReachable"
BACKEND_SAFE = "BackendSafe"
CONSUMING = "Consuming"
CLIENTS_SUPPORTED = "ClientsSupported"
ACCEPTING_JOBS = "AcceptingJobs"
COUNTS_CURRENT = "CountsCurrent"
JOBS_VISIBLE = "JobsVisible"
SIDECARS_STOP = "SidecarsStop"
DATA_INTACT = "DataIntact"
FAILURES_RELAYED = "FailuresRelayed"
RETENTION_APPLIED = "RetentionApplied"
EXCLUSIVE = "Exclusive"

LONGEST_MESSAGE = 1000
_EPOCH = datetime.fromtimestamp(0, UTC)


@dataclass(frozen=True)
class Author:
    manager: str
    fields: frozenset[str]
    conditions: frozenset[str]


OPERATOR = Author(
    "oxherd-operator",
    frozenset({"observed_generation", "replicas", "ready_replicas", "selector", "consumes", "scaling"})
    | {"revision", "no_ready_pods_since", "volume_bytes", "scale_target", "job_pods", "recent_crashes"}
    | {"watched_pods"},
    frozenset(
        {READY, RECONCILING, STALLED, COUNTS_CURRENT, JOBS_VISIBLE, SIDECARS_STOP, DATA_INTACT, EXCLUSIVE}
    ),
)
SCHEDULER = Author(
    "oxherd-scheduler",
    frozenset({"next_run_at", "last_run_at", "runs", "position", "applied"})
    | {"provisioned_queues", "unprovisioned_queues", "owned_queues", "claimed_jobs"}
    | {"shared_with", "shared_queues", "declared_queues", "queues_to_mark"},
    frozenset({PROVISIONED, SCHEDULED}),
)
# These two run in the scheduler, whose other writers would undo their conditions under one manager.
RELAY = Author("oxherd-relay", frozenset(), frozenset({FAILURES_RELAYED}))
RETENTION = Author("oxherd-retention", frozenset(), frozenset({RETENTION_APPLIED}))
SIDECAR = Author(
    "oxherd-sidecar",
    frozenset(
        {
            "backend",
            "queues",
            "omitted_queues",
            "unreadable_queues",
            "queue",
            "load",
            "busy_pods",
            "pod_findings",
            "credentials",
        }
    ),
    frozenset({BACKEND_REACHABLE, BACKEND_SAFE, CONSUMING, CLIENTS_SUPPORTED, ACCEPTING_JOBS}),
)


def condition(
    resource: AnyResource, type_: str, holds: bool, reason: str, message: str, now: datetime
) -> Condition:
    """Build a condition for the current generation. `lastTransitionTime` changes only with its status."""
    before = resource.status.condition(type_)
    unchanged = before and before.holds == holds
    return Condition(
        type=type_,
        status="True" if holds else "False",
        reason=reason,
        message=message[:LONGEST_MESSAGE],
        observed_generation=resource.metadata.generation,
        last_transition_time=before.last_transition_time if unchanged else now.replace(microsecond=0),
    )


def from_millis(millis: int | None) -> datetime | None:
    """A backend's time as a status shows it: in whole seconds, as all of Kubernetes' times are."""
    # A job's delay can reach past the last date that Python has.
    latest = datetime.max.replace(microsecond=0, tzinfo=UTC) - _EPOCH
    return None if millis is None else _EPOCH + timedelta(seconds=min(millis // 1000, latest.total_seconds()))


def to_millis(time: datetime | None) -> int | None:
    return None if time is None else (time - _EPOCH) // timedelta(milliseconds=1)
