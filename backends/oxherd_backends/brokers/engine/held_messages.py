"""The messages that a worker holds, and which of them it has lost."""

import math
import time
from collections.abc import Callable, Mapping

from oxherd_backends.brokers.engine.broker import Received, Receiver
from oxherd_backends.brokers.engine.messages import BrokerJob
from oxherd_backends.contract.consuming import Failed
from oxherd_backends.contract.errors import JobLost
from oxherd_backends.reliability.claims import ClaimKeeper, Lease
from oxherd_backends.reliability.outage import Outage

LONGEST_TICK_SECONDS = 5


class HeldMessages:
    def __init__(
        self,
        receiver: Receiver,
        visibility_ms: int,
        on_lost: Callable[[BrokerJob, str], None],
        on_cancelled: Callable[[BrokerJob, Failed], None],
    ) -> None:
        self.jobs: dict[Received, BrokerJob] = {}
        self._by_key: dict[str, BrokerJob] = {}
        self._on_lost = on_lost
        self._on_cancelled = on_cancelled
        self._receiver = receiver
        self._visibility_ms = visibility_ms
        self.keeper = ClaimKeeper(
            self._lease(),
            self._to_keep,
            receiver.extend,
            self.lose,
            self._cancel,
            Outage("cannot extend the visibility of running jobs", "visibility is extended again"),
        )
        receiver.on_lost = self.lose

    def _lease(self) -> Lease:
        period = min(self._visibility_ms / 1000, self._receiver.lease_seconds) / 4
        return Lease(period, min(period / 2, LONGEST_TICK_SECONDS), self._receiver.silent_expiry_seconds)

    def follow_lease(self) -> None:
        """Take up what the receiver has learnt of the queue's own lease."""
        if self._receiver.lease_seconds < math.inf:
            self.keeper.change_lease(self._lease())

    def _to_keep(self) -> Mapping[Received, float]:
        return {received: received.held_since for received, job in self.jobs.items() if not job.lost}

    def add(self, job: BrokerJob) -> None:
        job.received.held_since = time.monotonic()
        self.jobs[job.received] = job
        if key := job.received.key:
            earlier, self._by_key[key] = self._by_key.get(key), job
            if earlier:
                self.lose(earlier.received, "the broker delivered it again while this worker held it")

    def remove(self, job: BrokerJob) -> None:
        del self.jobs[job.received]
        if (key := job.received.key) and self._by_key.get(key) is job:
            del self._by_key[key]

    def lose(self, received: Received, reason: str) -> None:
        if (job := self.jobs.get(received)) and not job.lost:
            job.lost = reason
            self._on_lost(job, reason)

    def _cancel(self, received: Received, outcome: Failed) -> None:
        if job := self.jobs.get(received):
            self._on_cancelled(job, outcome)

    def check(self, job: BrokerJob) -> None:
        """Raise `JobLost` if another worker may have it by now."""
        self.keeper.check(job.received, job.received.held_since)
        if job.lost:
            raise JobLost(job.lost)
