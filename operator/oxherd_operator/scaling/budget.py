"""Sharing a QueueServer's `maxPods` among its autoscaled Workers.

Each Worker works out all the shares from the claims in the statuses, and takes its own.
"""

import heapq
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta

from oxherd_api.scaling import BudgetShare, Scaling

TURN = timedelta(minutes=1)
"""How long a Worker keeps its only pod while others wait for their first."""
LONGEST_WAIT = timedelta(minutes=2)
"""After this, a Worker gets its first pod although pods that cannot be stopped fill the budget."""
_HEAD_START = 1.25  # of a pod that exists over a new one, so that small changes in demand move no pod


@dataclass(frozen=True)
class Budget:
    max_pods: int
    worker: str
    others: Mapping[str, Scaling]
    """The last decision of each other autoscaled Worker, by name."""

    def is_short_for(self, own: Scaling) -> bool:
        everyone = (own, *self.others.values())
        most = sum(max(claim_of(each).wanted, each.replicas) + _stopping(each) for each in everyone)
        return most > self.max_pods

    def grant(self, own: Scaling, now: datetime) -> int:
        """How many pods the Worker may have now. `own` has its present replicas and its new claim."""
        claim, everyone = claim_of(own), {**self.others, self.worker: own}
        if not self.is_short_for(own):
            return claim.wanted
        has_waited = claim.since is not None and now >= claim.since + LONGEST_WAIT
        first = 1 if claim.needed and (own.replicas or has_waited) else 0
        if sum(claim_of(each).kept for each in everyone.values()) >= self.max_pods:
            return max(claim.kept, first)
        # A share can be taken only as other pods leave it.
        room = self.max_pods - _stopping(own) - sum(claim_of(each).pods for each in self.others.values())
        share = shares(self.max_pods, everyone, now)[self.worker]
        return max(claim.kept, min(share, max(own.replicas, room, first)))


def _stopping(scaling: Scaling) -> int:
    return max(0, claim_of(scaling).pods - scaling.replicas)


def claim_of(scaling: Scaling) -> BudgetShare:
    """A Worker with no claim is not being scaled at present, and keeps what it has."""
    pods = scaling.replicas
    return scaling.claim or BudgetShare(needed=pods, wanted=pods, kept=pods, pods=pods)


def shares(max_pods: int, workers: Mapping[str, Scaling], now: datetime) -> dict[str, int]:
    """What must be kept, then a first pod for each, then pods in proportion to need, then idle pods."""
    claims = {name: claim_of(scaling) for name, scaling in sorted(workers.items())}
    given = {name: claim.kept for name, claim in claims.items()}
    left = max(0, max_pods - sum(given.values()))

    without = [name for name, claim in claims.items() if claim.needed and not given[name]]
    for name in sorted(without, key=lambda name: _place_in_line(workers[name], now))[:left]:
        given[name], left = 1, left - 1

    def bid(name: str) -> tuple[float, str]:
        head_start = _HEAD_START if given[name] < workers[name].replicas else 1
        return -claims[name].needed * head_start / (given[name] + 0.5), name  # Sainte-Laguë's divisors

    bids = sorted(bid(name) for name, claim in claims.items() if given[name] < claim.needed)
    while left and bids:
        _, name = heapq.heappop(bids)
        given[name], left = given[name] + 1, left - 1
        if given[name] < claims[name].needed:
            heapq.heappush(bids, bid(name))

    for name, claim in claims.items():
        idle = max(0, min(left, claim.wanted - given[name]))
        given[name], left = given[name] + idle, left - idle
    return given


def _place_in_line(scaling: Scaling, now: datetime) -> tuple[int, timedelta]:
    """First those whose turn it is, then those that have waited longest, then those whose turn is over."""
    age = now - (claim_of(scaling).since or now)
    if not scaling.replicas:
        return 1, -age
    return (0 if age < TURN else 2), age
