"""`onFailure`, on a backend that tells of the jobs that any worker finishes."""

import asyncio
import logging
from dataclasses import dataclass
from datetime import UTC, datetime

from oxherd_api.conditions import FAILURES_RELAYED, RELAY, condition, to_millis
from oxherd_api.kinds import Json, Key
from oxherd_api.worker import Worker, WorkerStatus, failure_queue, queue_names
from oxherd_backends.contract.errors import BackendError, QueueConflict
from oxherd_backends.contract.parts import FailureLog
from oxherd_backends.helpers.clock import now_ms
from oxherd_backends.helpers.tasks import until_first_ends
from oxherd_operator.kube.cache import Cache
from oxherd_operator.kube.client import Client
from oxherd_operator.kube.work_queue import WorkQueue
from oxherd_operator.server_context import ServerContext
from oxherd_operator.status import StatusWriter

log = logging.getLogger(__name__)
_PERIOD, _RETRY_DELAY = 0.5, 2.0
_QUEUES_AT_ONCE = 4


@dataclass(frozen=True, order=True)
class _Wish:
    """Of several Workers on one queue, the oldest has its way."""

    created_at: datetime
    key: Key
    target: str
    since: int


class FailureRelay:
    def __init__(self, context: ServerContext, workers: Cache, client: Client) -> None:
        self._context, self._workers = context, workers
        self._writer = StatusWriter(client, RELAY)
        self._wishes: dict[str, dict[Key, _Wish]] = {}
        self._problems: dict[str, BackendError | None] = {}
        self._queues, self._statuses = WorkQueue[str](), WorkQueue[Key]()

    async def run(self) -> None:
        if not self._context.capabilities.offers(FailureLog):
            await asyncio.Event().wait()
        with self._workers.replayed_to(self._worker_changed):
            await until_first_ends(
                self._queues.run(self._relay, _QUEUES_AT_ONCE), self._statuses.run(self._report, 1)
            )

    def _worker_changed(self, old: Json | None, new: Json | None) -> None:
        if old and new and old["spec"] == new["spec"]:
            return
        key = Key.of(new or old or {})
        for queue in queue_names(old["spec"]) if old and failure_queue(old["spec"]) else ():
            self._wishes.get(queue, {}).pop(key, None)
            self._queue_changed(queue)
        if new is None:
            return
        target = failure_queue(new["spec"])
        has_reported = any(each["type"] == FAILURES_RELAYED for each in new["status"].get("conditions", ()))
        if not (target or has_reported):
            return
        self._statuses.add(key)
        created_at = datetime.fromisoformat(new["metadata"]["creationTimestamp"])
        # A new Worker's pods can fail a job before this process runs.
        since = (new["metadata"]["generation"] == 1 and to_millis(created_at)) or now_ms()
        for queue in queue_names(new["spec"]):
            if target:
                self._wishes.setdefault(queue, {})[key] = _Wish(created_at, key, target, since)
            self._queue_changed(queue)

    def _queue_changed(self, queue: str) -> None:
        self._queues.add(queue)
        self._statuses.add(*self._wishes.get(queue, ()))

    async def _relay(self, queue: str) -> float | None:
        await self._context.until_leading()
        wish, problem, has_more = min(self._wishes.get(queue, {}).values(), default=None), None, False
        try:
            failure_log = self._context.leaders_backend().failure_log
            if wish is None:
                await failure_log.end_relay(queue)
                self._problems.pop(queue, None)
                return None
            has_more = await failure_log.relay_failures(queue, wish.target, wish.since)
        except BackendError as error:
            problem = error
        if queue not in self._problems or str(self._problems[queue]) != str(problem):
            if problem:
                log.warning("Cannot relay the failures of queue %s: %s", queue, problem)
            self._problems[queue] = problem
            self._statuses.add(*self._wishes.get(queue, ()))
        if has_more:
            self._queues.add(queue)
        return _RETRY_DELAY if problem else _PERIOD

    def _problem(self, queue: str, target: str) -> BackendError | None:
        if (first := min(self._wishes[queue].values())).target == target:
            return self._problems[queue]
        return QueueConflict(
            f"the failures of {queue} go to {first.target}, as the older Worker {first.key.name} asks"
        )

    async def _report(self, key: Key) -> float | None:
        await self._context.until_leading()
        if (body := self._workers.get(key)) is None:
            return None
        worker, conditions = Worker.model_validate(body), []
        if target := failure_queue(worker.raw_spec):
            queues = queue_names(worker.raw_spec)
            if not all(queue in self._problems for queue in queues):
                return None
            problem = next(filter(None, (self._problem(queue, target) for queue in queues)), None)
            reason, message = "Relaying", f"Each job that fails for good adds one to {target}"
            if problem:
                reason, message = problem.reason, f"spec.onFailure: {problem}"
            conditions = [
                condition(worker, FAILURES_RELAYED, not problem, reason, message, datetime.now(UTC))
            ]
        return await self._writer.write(worker, WorkerStatus(conditions=conditions), self._workers)
