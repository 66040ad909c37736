"""Finding the Terminating pods that go on taking jobs, and stopping their workers through the backend.

Such a pod has missed its SIGTERM. When its grace period ends, it is killed with whatever it has taken.
"""

import logging
from collections.abc import Callable
from dataclasses import dataclass

from oxherd_api.kinds import Key
from oxherd_api.worker_pods import host_of
from oxherd_backends.backend import Backend
from oxherd_backends.contract.counts import ScalingHints
from oxherd_backends.contract.errors import BackendError
from oxherd_backends.contract.parts import WorkerControl

log = logging.getLogger(__name__)
TIME_TO_STOP_MS = 5000
_BETWEEN_DISMISSALS_MS = 10_000
_MOST_DISMISSALS = 3  # a StatefulSet's next pod has the same name, and the list of pods may be old


@dataclass
class _Stopping:
    seen_at: int
    active_at: int | None = None
    """When it last showed that it takes jobs, if that was after its time to stop."""
    dismissed_at: int = 0
    dismissals: int = 0


class Lingering:
    def __init__(self, backend: Callable[[], Backend]) -> None:
        self._backend = backend
        self._stopping: dict[Key, dict[str, _Stopping]] = {}

    def find(self, worker: Key, stopping: list[str], hints: ScalingHints, now: int) -> list[str]:
        known = self._stopping.pop(worker, {})
        if not stopping:
            return []
        pods = self._stopping[worker] = {name: known.get(name) or _Stopping(now) for name in stopping}
        # Where workers are not asked, the only sign is a job that has started since.
        signs = hints.busy if hints.heard is None else dict(sorted(hints.heard))
        for name, pod in pods.items():
            if (at := signs.get(host_of(name), 0)) > pod.seen_at + TIME_TO_STOP_MS:
                pod.active_at = at
        return sorted(name for name, pod in pods.items() if pod.active_at)

    def forget(self, worker: Key) -> None:
        self._stopping.pop(worker, None)

    async def dismiss(self, worker: Key, now: int) -> None:
        for name, pod in self._stopping.get(worker, {}).items():
            is_due = pod.active_at and pod.active_at > pod.dismissed_at + _BETWEEN_DISMISSALS_MS
            if is_due and pod.dismissals < _MOST_DISMISSALS and self._backend().offers(WorkerControl):
                log.warning(
                    "Pod %s is Terminating and still takes jobs, so its workers are told to stop", name
                )
                pod.dismissed_at = now
                try:
                    await self._backend().worker_control.dismiss(host_of(name))
                    pod.dismissals += 1
                except BackendError as error:
                    log.warning("The workers of pod %s cannot be told to stop: %s", name, error)
