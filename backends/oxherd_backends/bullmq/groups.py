"""Groups within a queue: their settings in its meta data, and what they hold back.

A job names its group in the option `group: {id}`. The stores choose whose turn it is.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from oxherd_backends.seam import GroupPolicy, QueueCounts

# The stores' Lua and SQL read these fields too.
ENABLED = "oxherd.groups"
CONCURRENCY, MAX, DURATION = (f"{ENABLED}.{name}" for name in ("concurrency", "max", "duration"))
PAUSED = "oxherd.paused:"


@dataclass(frozen=True)
class GroupLoad:
    """A group that has waiting jobs."""

    name: str
    waiting: int
    running: int
    started: int
    """In the present window of its rate limit."""
    window_ends_at: int | None


def meta_fields(policy: GroupPolicy | None) -> dict[str, int | None]:
    if policy is None:
        return {}
    most, duration = policy.rate_limit or (None, None)
    limits = {ENABLED: 1, CONCURRENCY: policy.concurrency, MAX: most, DURATION: duration}
    return limits | {PAUSED + name: 1 for name in policy.paused}


def account(counts: QueueCounts, loads: Sequence[GroupLoad], meta: Mapping[str, str]) -> QueueCounts:
    """Add what the groups hold back, when the first of them may go on, and how fast all of them can."""
    concurrency, most = int(meta.get(CONCURRENCY, 0)), int(meta.get(MAX, 0))
    held, moving, due_at = 0, 0, [counts.next_due_at] if counts.next_due_at else []
    for load in loads:
        if PAUSED + load.name in meta:
            held += load.waiting
            continue
        moving += 1
        room = min(
            concurrency - load.running if concurrency else load.waiting,
            most - load.started if most else load.waiting,
        )
        held += load.waiting - max(0, min(room, load.waiting))
        if most and load.started >= most and load.window_ends_at:
            due_at.append(load.window_ends_at)
    waiting, pace = counts.waiting or 0, counts.pace
    if most and moving and not pace.rate_limit and sum(load.waiting for load in loads) >= waiting:
        pace = replace(pace, rate_limit=(most * moving, int(meta[DURATION])))
    return replace(counts, held_back=min(held, waiting), next_due_at=min(due_at, default=None), pace=pace)
