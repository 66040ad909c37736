"""The backend's own view of its queues, which `oxherd doctor` compares with a Worker's status."""

from dataclasses import dataclass, field

from oxherd_backends.backend import Backend
from oxherd_backends.contract.counts import QueueCounts
from oxherd_backends.contract.errors import BackendError, Unavailable
from oxherd_backends.contract.parts import ConsumerFactory, Discovery


@dataclass(frozen=True)
class SeenQueue:
    waiting: int = 0
    active: int = 0
    delayed: int = 0
    startable: int = 0
    """Jobs that a worker could take now."""
    workers: list[str] | None = None
    """The names of workers that are connected or run a job. None if the backend cannot tell."""


@dataclass(frozen=True)
class Survey:
    queues: dict[str, SeenQueue] = field(default_factory=dict)
    """The queues that were asked for, and all others that the backend can list."""
    poll_seconds: float = 0
    error: str | None = None
    """Why the backend could not be read."""


def _seen(counts: QueueCounts, connected: set[str] | None, names_workers: bool) -> SeenQueue:
    waiting, active = counts.waiting or 0, counts.active or 0
    startable = 0 if counts.paused else waiting + (counts.due or 0) - (counts.held_back or 0)
    # Where connections cannot be listed, only a running job shows whether its worker has a name.
    can_tell = names_workers and (connected is not None or active > 0)
    workers = sorted({*(connected or ()), *counts.hints.busy}) if can_tell else None
    return SeenQueue(waiting, active, counts.delayed or 0, startable, workers)


async def take_survey(backend: Backend, queues: list[str]) -> Survey:
    connected: dict[str, set[str]] = {}
    try:
        observed = await backend.observe(queues)
    except BackendError as error:
        return Survey(error=str(error))
    if can_list := backend.offers(Discovery):
        try:
            others = set(await backend.discovery.queues()) - set(queues)
        except BackendError:
            others = set()  # an account may be limited to its own queues
        for name in sorted(others):
            try:
                observed |= await backend.observe([name])
            except Unavailable:
                break
            except BackendError:
                continue  # another's unreadable queue is not this Worker's problem
        connected = await backend.discovery.workers(list(observed))
    names_workers = can_list and backend.offers(ConsumerFactory)  # only BullMQ leaves that to the user
    seen = {name: _seen(counts, connected.get(name), names_workers) for name, counts in observed.items()}
    return Survey(seen, backend.capabilities.poll_seconds or 0)
