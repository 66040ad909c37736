"""When tasks are due. Celery keeps no index of that: each message has its own `eta` header."""

from array import array
from bisect import bisect_right
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime

_RUN_LENGTH = 2000
_LATEST_MS = 253_402_214_400_000  # the last day that a status can show


def parse_eta(header: object) -> int | None:
    """None if the task may run at once. A worker reads a time with no zone as UTC, whatever its own zone."""
    if not header or not isinstance(header, str | bytes):
        return None
    try:
        eta = datetime.fromisoformat(header if isinstance(header, str) else header.decode())
        return min(int(eta.replace(tzinfo=eta.tzinfo or UTC).timestamp() * 1000), _LATEST_MS)
    except (ValueError, OverflowError):
        return None


@dataclass(frozen=True)
class PendingTasks:
    """Tasks that have not started, at one moment. `delayed` includes `due`, as in `QueueCounts`."""

    waiting: int = 0
    delayed: int = 0
    due: int = 0
    next_due_at: int | None = None

    @property
    def ready(self) -> int:
        return self.waiting + self.due

    def __add__(self, other: "PendingTasks") -> "PendingTasks":
        return PendingTasks(
            self.waiting + other.waiting,
            self.delayed + other.delayed,
            self.due + other.due,
            min(filter(None, (self.next_due_at, other.next_due_at)), default=None),
        )


class Etas:
    """The ETAs of some tasks, in sorted runs of 8 bytes a task, so that a million of them are cheap."""

    def __init__(self, etas: Iterable[int | None] = ()) -> None:
        self._without = 0
        self._runs: list[array[int]] = []
        self.extend(etas)

    def __len__(self) -> int:
        return self._without + sum(map(len, self._runs))

    def extend(self, etas: Iterable[int | None]) -> None:
        every = list(etas)
        times = [eta for eta in every if eta is not None]
        self._without += len(every) - len(times)
        if times:
            if self._runs and len(self._runs[-1]) < _RUN_LENGTH:
                times += self._runs.pop()
            self._runs.append(array("q", sorted(times)))

    def pending(self, now: int) -> PendingTasks:
        passed = [bisect_right(run, now) for run in self._runs]
        coming = (run[due] for run, due in zip(self._runs, passed, strict=True) if due < len(run))
        return PendingTasks(self._without, sum(map(len, self._runs)), sum(passed), min(coming, default=None))
