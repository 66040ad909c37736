"""What the driver needs of a broker."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from time import monotonic

from oxherd_backends.contract.counts import Hazard, ScalingHints
from oxherd_backends.contract.parts import Observer
from oxherd_backends.frameworks.celery.arrivals import UnseenArrivals
from oxherd_backends.frameworks.celery.etas import PendingTasks
from oxherd_backends.frameworks.celery.roll_call import RollCall
from oxherd_backends.frameworks.celery.settings import CelerySettings
from oxherd_backends.frameworks.celery.tasks import TaskMessage

WARN_AFTER_SECONDS = 60.0


class Transport(Observer, ABC):
    highest_priority: int

    def __init__(self, roll_call: RollCall, options: CelerySettings) -> None:
        self.roll_call = roll_call
        self._options = options
        self._strangers_since: float | None = None
        self._arrivals: dict[str, UnseenArrivals] = {}

    @abstractmethod
    async def fingerprints(self, queues: Sequence[str]) -> Sequence[object]:
        """A value for each queue that changes when its counts may have."""

    @abstractmethod
    async def send(self, queue: str, messages: Sequence[TaskMessage]) -> None: ...

    def hints(self, queue: str, pending: PendingTasks, prefetched: int) -> ScalingHints:
        figures = self.roll_call.started[queue], pending.waiting + pending.delayed
        added = self._arrivals.setdefault(queue, UnseenArrivals(*figures)).record(*figures)
        workers = self.roll_call.of(queue)
        heard = workers.heard if self._options.remote_control else None
        return ScalingHints(added=added, busy=workers.busy, heard=heard, prefetched=prefetched)

    def worker_hazards(self, has_strangers: bool, problem: str | None = None) -> tuple[Hazard, ...]:
        """Warn of workers that have never answered, once that is more than a slow start."""
        self._strangers_since = (self._strangers_since or monotonic()) if has_strangers else None
        problem = self.roll_call.problem or problem
        if self._strangers_since and monotonic() - self._strangers_since >= WARN_AFTER_SECONDS:
            problem = problem or (
                "a Celery worker does not answer `celery inspect`: it runs a long task in the solo pool, "
                "or celery.serializer, celery.sep or celery.remoteControl does not fit the application"
            )
        return (Hazard("WorkersSilent", f"{problem}. Pods that may be busy are kept"),) if problem else ()
