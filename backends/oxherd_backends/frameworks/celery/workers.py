"""What is known of one Celery worker, and reading that from its answers. A malformed part is left out."""

import contextlib
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

from oxherd_backends.frameworks.celery.etas import parse_eta
from oxherd_backends.frameworks.celery.routes import Binding, Route, queues_of

_DEFAULT_PREFETCH_MULTIPLIER = 4


@dataclass(frozen=True)
class RunningTask:
    route: Route
    started_at: int
    is_acked: bool


@dataclass
class Worker:
    name: str
    copies: int = 1
    """How many workers share the name."""
    state: Literal["answering", "silent", "gone"] = "answering"
    """A silent worker is connected, but does not answer: the solo pool cannot while it runs a task."""
    is_first_miss: bool = False
    """A worker that is stopping misses one call too, and must not start its pod again."""
    missed_at: int = 0
    """When it first failed to answer."""
    described_at: float = -math.inf
    bindings: tuple[Binding, ...] | None = None
    started_at: int | None = None
    tasks_started: int | None = None
    running: tuple[RunningTask, ...] = ()
    reserved: tuple[Route, ...] = ()
    scheduled: tuple[tuple[Route, int], ...] = ()
    has_unlisted_etas: bool = True

    @property
    def host(self) -> str:
        return self.name.rpartition("@")[2]

    @property
    def queues(self) -> set[str]:
        return {binding.queue for binding in self.bindings or ()}

    @property
    def busy_since(self) -> int | None:
        """None if it is known to be idle."""
        unheard_since = None if self.state == "answering" else self.missed_at
        return min((task.started_at for task in self.running), default=unheard_since)

    def queues_of(self, route: Route) -> set[str]:
        """A task that fits none of the worker's queues is counted in all of them."""
        return (queues_of(route, self.bindings or ()) & self.queues) or self.queues


def is_listing(answers: list[Any]) -> bool:
    """A worker that fails to carry out a command answers with an object."""
    return all(isinstance(answer, list) for answer in answers)


def _object(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _entries(answers: object) -> Iterator[dict[str, Any]]:
    for each in answers if isinstance(answers, list | tuple) else ():
        if isinstance(each, dict):
            yield each
        elif isinstance(each, list):
            yield from (entry for entry in each if isinstance(entry, dict))


def _number(value: object) -> float | None:
    return value if isinstance(value, int | float) and 0 <= value < 2**40 else None


def _route(task: dict[str, Any]) -> Route:
    delivery = _object(task.get("delivery_info"))
    return Route(str(delivery.get("exchange") or ""), str(delivery.get("routing_key") or ""))


def running_tasks(answers: list[Any], now: int) -> tuple[RunningTask, ...]:
    return tuple(
        RunningTask(
            _route(task),
            min(now, int((_number(task.get("time_start")) or now) * 1000)),
            bool(task.get("acknowledged")),
        )
        for task in _entries(answers)
    )


def reserved_tasks(answers: list[Any]) -> tuple[Route, ...]:
    return tuple(map(_route, _entries(answers)))


def scheduled_tasks(answers: list[Any]) -> tuple[tuple[Route, int], ...]:
    return tuple(
        (_route(_object(entry.get("request"))), eta)
        for entry in _entries(answers)
        if (eta := parse_eta(entry.get("eta")))
    )


def bindings(answers: list[Any]) -> tuple[Binding, ...]:
    return tuple(
        Binding(
            str(queue.get("name")),
            str(_object(bound.get("exchange")).get("name") or ""),
            str(bound.get("routing_key") or ""),
        )
        for queue in _entries(answers)
        for bound in (queue, *_entries(queue.get("bindings")))
    )


def start_time(stats: list[Any], now: int) -> int | None:
    with contextlib.suppress(TypeError, ValueError, OverflowError):
        return now - 1000 * max(int(_object(each).get("uptime", "")) for each in stats)
    return None


def tasks_started(stats: list[Any]) -> int:
    by_task = (count for each in _entries(stats) for count in _object(each.get("total")).values())
    return int(sum(_number(count) or 0 for count in by_task))


def estimated_etas(stats: list[Any]) -> float:
    """A worker raises its prefetch count by one for each task that it holds until an ETA."""
    return sum(
        (_number(each.get("prefetch_count")) or 0)
        - _DEFAULT_PREFETCH_MULTIPLIER * (_number(_object(each.get("pool")).get("max-concurrency")) or 0)
        for each in _entries(stats)
    )
