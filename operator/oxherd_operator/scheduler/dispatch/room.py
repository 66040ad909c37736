"""Whether a Worker may take another job.

A queue shows only its next job. So while pods that cannot start fill a Worker, it takes the jobs behind them
one by one. The operator gives one of another size a blocked pod's place, and the others are postponed.
"""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Self

from oxherd_api.job_pod_states import Reason
from oxherd_api.pod_per_job import ClaimedJob, JobPod, PodPerJob

PATIENCE = timedelta(seconds=10)
"""How long a pod must have been blocked, so that a brief lack of room reorders no queue."""
_REMEMBERED = timedelta(minutes=1)
"""A size that has lost a place takes none for so long, or two blocked sizes would keep swapping."""

Displaced = dict[int | None, datetime]
"""When a pod of each size last lost its place."""


@dataclass(frozen=True)
class Room:
    policy: PodPerJob
    free: int
    blocked: int
    blocked_sizes: frozenset[int | None]
    displaced: Displaced

    @classmethod
    def of(
        cls,
        policy: PodPerJob,
        claims: dict[str, ClaimedJob],
        reports: list[JobPod],
        displaced: Displaced,
        now: datetime,
    ) -> Self:
        sized = [
            (each, policy.size_of(claims[each.name].job_name)) for each in reports if each.name in claims
        ]
        displaced = {size: at for size, at in displaced.items() if now < at + _REMEMBERED}
        displaced |= {size: now for each, size in sized if each.reason is Reason.DISPLACED}
        return cls(
            policy,
            free=policy.max_pods - len({*claims, *(each.name for each in reports if each.takes_a_place)}),
            blocked=sum(each.is_blocked and now >= (each.since or now) + PATIENCE for each, _ in sized),
            blocked_sizes=frozenset({*displaced, *(size for each, size in sized if each.is_blocked)}),
            displaced=displaced,
        )

    def may_take(self) -> bool:
        sizes = {None, *range(len(self.policy.sizes or ()))}
        return self.free > 0 or (self.free + self.blocked > 0 and not sizes <= self.blocked_sizes)

    def admits(self, job_name: str) -> bool:
        return self.free > 0 or self.policy.size_of(job_name) not in self.blocked_sizes
