"""Counting the jobs that finish, from the backend's own record of them."""

import logging
from collections import Counter
from collections.abc import Callable, Iterable

from oxherd_backends.backend import Backend
from oxherd_backends.contract.errors import BackendError
from oxherd_backends.contract.parts import FailureLog
from oxherd_operator.kube.work_queue import WorkQueue

log = logging.getLogger(__name__)
_WHILE_JOBS_FINISH = 0.1  # a queue keeps only its last 10,000 events
_AFTER_A_FAILURE = 10.0
_BUSY_JOBS = 20
_QUEUES_AT_ONCE = 2


class Tallies:
    def __init__(self, backend: Callable[[], Backend], is_followed: Callable[[str], bool]) -> None:
        self.finished: dict[str, Counter[str]] = {}
        """By queue and outcome, since this process first read the queue."""
        self._backend = backend
        self._is_followed = is_followed
        self._cursors: dict[str, str] = {}
        self._due = WorkQueue[str]()

    def keep_only(self, queues: set[str]) -> None:
        for gone in self._cursors.keys() - queues:
            del self._cursors[gone], self.finished[gone]

    def count_soon(self, queues: Iterable[str]) -> None:
        self._due.add(*queues)

    async def run(self) -> None:
        await self._due.run(self.count, _QUEUES_AT_ONCE)

    async def count(self, queue: str) -> float | None:
        try:
            if not (backend := self._backend()).offers(FailureLog):
                return None
            tally = await backend.failure_log.tally(queue, self._cursors.get(queue))
        except BackendError as error:  # the monitor reports it
            log.debug("Cannot count the finished jobs of %s: %s", queue, error)
            return _AFTER_A_FAILURE if self._is_followed(queue) else None
        if not self._is_followed(queue):
            return None
        self._cursors[queue] = tally.cursor
        self.finished.setdefault(queue, Counter()).update(completed=tally.completed, failed=tally.failed)
        if tally.has_more:
            self._due.add(queue)
        return _WHILE_JOBS_FINISH if tally.completed + tally.failed >= _BUSY_JOBS else None
