"""Writing the monitor's counts to the status of the QueueServer and of each Worker.

A work queue separates polling from writing. A slow API server does not delay the next poll, and a
write that was held back goes out with the newest counts.
"""

import asyncio
import time
from datetime import UTC, datetime, timedelta

from oxherd_api.conditions import SCHEDULED, SIDECAR
from oxherd_api.errors import TerminalError
from oxherd_api.job_scheduler import JobScheduler, JobSchedulerStatus
from oxherd_api.kinds import Json, Key, Kind
from oxherd_api.queue_server import QueueServer
from oxherd_api.worker import Worker, WorkerStatus, queue_names
from oxherd_api.worker_pods import PodFindings, WatchedPod
from oxherd_backends.contract.counts import ServerInfo
from oxherd_backends.helpers.clock import now_ms
from oxherd_backends.helpers.tasks import until_first_ends
from oxherd_operator.kube.cache import Cache
from oxherd_operator.kube.work_queue import WorkQueue
from oxherd_operator.scaling.decision import decide_replicas
from oxherd_operator.server_context import ServerContext
from oxherd_operator.sidecar.capacity import MemorySurvey
from oxherd_operator.sidecar.combining import combined_hints
from oxherd_operator.sidecar.findings import PodFacts, with_pods
from oxherd_operator.sidecar.lingering import Lingering
from oxherd_operator.sidecar.monitor import QueueMonitor, ReadFailure
from oxherd_operator.sidecar.pod_poller import PodPoller
from oxherd_operator.sidecar.recounts import Recounts
from oxherd_operator.sidecar.rotation import Rotation
from oxherd_operator.sidecar.statuses import schedule_status, server_status, worker_status
from oxherd_operator.sidecar.tallies import Tallies
from oxherd_operator.status import STEADY_INTERVAL, StatusWriter

_CONCURRENT_WRITES = 4
# The QueueServer's status is built from every queue, and any of them can ask for it again.
_REST_PER_QUEUE, _LONGEST_REST = 0.001, 2.0
_WHILE_RECOUNTING, _WHILE_PODS_COME_OR_GO = 0.15, 1.0
_AWAITED_FINDINGS = ("retired", "recounted_for", "consuming_after_stop")


def _queue_of(body: Json) -> list[str]:
    return queue_names(body["spec"])


def _next_tick(scheduler: Json | None) -> datetime | None:
    """The next run of a schedule that the scheduler pod sends.

    The backend's counts do not show it, but a Worker must scale up for it.
    """
    if not (scheduler and "position" in scheduler["status"]):
        return None
    status = JobSchedulerStatus.model_validate(scheduler["status"])
    scheduled = status.condition(SCHEDULED)
    return status.next_run_at if scheduled and scheduled.holds else None


def alters_scaling(worker: Worker, seen: WorkerStatus, now: datetime) -> bool:
    """Whether these counts would change the operator's choice of replicas, now or before the next regular
    write.
    """
    informed = worker.status.model_copy(update={"queue": seen.queue, "load": seen.load})
    try:
        return any(
            decide_replicas(worker.spec, worker.status, moment).scaling.replicas
            != decide_replicas(worker.spec, informed, moment).scaling.replicas
            for moment in (now, now + timedelta(seconds=STEADY_INTERVAL))
        )
    except TerminalError:
        return False  # the operator reports a spec that the models refuse


def is_urgent(worker: Worker, seen: WorkerStatus, now: datetime) -> bool:
    """Whether the operator would act on the difference between these counts and the status."""
    both = (worker.status, seen)
    known, found = (each.pod_findings or PodFindings() for each in both)
    if any(getattr(found, name) != getattr(known, name) for name in _AWAITED_FINDINGS):
        return True
    if (policy := worker.raw_spec.get("podPerJob")) is not None:
        # Beyond twice maxPods, a backlog gets all the pods that there are.
        most = 2 * policy.get("maxPods", 1)
        before, after = (min(most, (each.queue and each.queue.waiting) or 0) for each in both)
        return before != after
    was_busy, is_busy = ({pod.name for pod in each.busy_pods or ()} for each in both)
    return bool(worker.raw_spec.get("protectBusyPods") and was_busy != is_busy) or alters_scaling(
        worker, seen, now
    )


class Reporter:
    def __init__(self, context: ServerContext) -> None:
        self._context = context
        self._queue = WorkQueue[tuple[Kind, Key]]()
        self._writer = StatusWriter(context.client, SIDECAR, STEADY_INTERVAL)
        self._ready_since: dict[Key, float] = {}
        self._workers = Cache(_queue_of)
        self.monitor = QueueMonitor(context.backend, self._polled)
        self._pods = PodPoller(lambda key: self._queue.add((Worker.KIND, key)))
        self._lingering = Lingering(context.backend)
        self._recounts = Recounts(self.monitor)
        self.tallies = Tallies(context.backend, self.monitor.follows)
        self._rotation = Rotation(context, lambda: self._polled([], True))
        self._survey = MemorySurvey(context, lambda: self.monitor.server_info, lambda: self._polled([], True))
        self._schedulers = Cache(_queue_of)
        self._schedulers.listeners.append(self._scheduler_changed)
        self.dependents = {Worker.KIND: self._workers, JobScheduler.KIND: self._schedulers}
        for cache in (context.servers, *self.dependents.values()):
            cache.listeners.append(self._follow_queues)
        self._workers.listeners.append(self._worker_changed)
        context.servers.listeners.append(lambda *_: self._queue.add((QueueServer.KIND, context.key)))

    async def run(self) -> None:
        await until_first_ends(
            self.monitor.run(),
            self._pods.run(),
            self.tallies.run(),
            self._rotation.run(),
            self._survey.run(),
            self._queue.run(self.report, _CONCURRENT_WRITES),
        )

    def _follow_queues(self, old: Json | None, new: Json | None) -> None:
        if old and new and old["spec"] == new["spec"]:
            return
        if new and not old and "serverRef" in new["spec"]:
            self.monitor.add(_queue_of(new))
            return
        used = {str(queue) for cache in self.dependents.values() for queue in cache.index_values()}
        declared = (self._context.servers.get(self._context.key) or {}).get("spec", {}).get("queues", ())
        queues = used | {queue["name"] for queue in declared}
        self.monitor.follow(queues)
        self.tallies.keep_only(queues)

    def _worker_changed(self, old: Json | None, new: Json | None) -> None:
        key = Key.of(new or old or {})
        if new and new["status"].get("readyReplicas"):
            self._ready_since.setdefault(key, time.time())
        else:
            self._ready_since.pop(key, None)
        self._pods.follow(
            key, [WatchedPod(**each) for each in new["status"].get("watchedPods", ())] if new else []
        )
        if new is None:
            self._lingering.forget(key)
            self._recounts.forget(key)
        self._queue.add((Worker.KIND, key))

    def _scheduler_changed(self, old: Json | None, new: Json | None) -> None:
        if new and not (old and old["spec"] == new["spec"]):
            self._queue.add((JobScheduler.KIND, Key.of(new)))
        if _next_tick(old) != _next_tick(new):
            self._polled([queue for body in (old, new) if body for queue in _queue_of(body)], False)

    def _polled(self, queues: list[str], changed: bool) -> None:
        for kind, cache in self.dependents.items():
            self._queue.add(*((kind, key) for queue in queues for key in cache.keys_by_index(queue)))
        self.tallies.count_soon(queues)
        if changed:
            self._queue.add((QueueServer.KIND, self._context.key))

    async def report(self, item: tuple[Kind, Key]) -> float | None:
        await self._context.until_leading()
        (kind, key), server_info = item, self.monitor.server_info
        if server_info is None:
            return None
        if kind == QueueServer.KIND:
            return await self._report_server(server_info)
        if (body := self.dependents[kind].get(key)) is None:
            return None
        if kind == JobScheduler.KIND:
            return await self._report_schedule(JobScheduler.model_validate(body))
        return await self._report_worker(Worker.model_validate(body), server_info)

    async def _report_server(self, server_info: ServerInfo | ReadFailure) -> float | None:
        server, meters = self._context.current_server(), self.monitor.meters
        if server is None:
            return None
        credentials = {"credentials": self._rotation.credentials or server.status.credentials}
        overview = server_status(
            server, server_info, meters, datetime.now(UTC), self.monitor.unreadable, self._survey.footprints
        )
        wait = await self._writer.write(
            server, overview.model_copy(update=credentials), self._context.servers
        )
        await asyncio.sleep(min(len(meters) * _REST_PER_QUEUE, _LONGEST_REST))
        return wait

    async def _report_schedule(self, scheduler: JobScheduler) -> float | None:
        [queue] = queue_names(scheduler.raw_spec)
        problem = self.monitor.unreadable.get(queue)
        if not (problem or queue in self.monitor.meters):
            return None  # it has not been read yet
        status = schedule_status(scheduler, problem, datetime.now(UTC))
        return await self._writer.write(scheduler, status, self._schedulers)

    async def _report_worker(self, worker: Worker, server_info: ServerInfo | ReadFailure) -> float | None:
        queues, now = queue_names(worker.raw_spec), datetime.now(UTC)
        server_info = next(filter(None, map(self.monitor.unreadable.get, queues)), server_info)
        meters = [self.monitor.meters.get(queue) for queue in queues]
        status = worker_status(worker, server_info, meters, self._ready_since.get(worker.key, 0), now)
        if status is None:
            return None
        ticks = [_next_tick(body) for queue in queues for body in self._schedulers.by_index(queue)]
        if status.queue and any(ticks):
            due_at = min(filter(None, (status.queue.next_due_at, *ticks)))
            status = status.model_copy(
                update={"queue": status.queue.model_copy(update={"next_due_at": due_at})}
            )
        capabilities = self._context.capabilities
        if status.queue and not (capabilities.sees_other_workers_jobs or "handler" in worker.raw_spec):
            status = status.model_copy(update={"queue": status.queue.model_copy(update={"active": None})})
        hints = combined_hints([meter.counts for meter in meters if meter and status.queue])
        stopping = [pod.name for pod in worker.status.watched_pods or () if pod.stopping]
        facts = PodFacts(
            self._pods.of(worker.key),
            self._lingering.find(worker.key, stopping, hints, now_ms()),
            self._recounts.answered(worker),
            waiting_includes_running="active" not in capabilities.counts,
        )
        status = with_pods(status, hints, facts)
        # Most passes write nothing or are not held back, and deciding on replicas is their largest cost.
        urgent = self._writer.is_quiet(worker) and is_urgent(worker, status, now)
        try:
            waits = [await self._writer.write(worker, status, self._workers, urgent=urgent)]
        finally:
            await self._lingering.dismiss(worker.key, now_ms())
        if status.queue and self._recounts.is_pending(worker.key):
            waits.append(_WHILE_RECOUNTING)
        if stopping or (hints.heard is not None and len(hints.heard) < (worker.status.ready_replicas or 0)):
            # A worker that comes or goes changes no count, so nothing else would cause a poll.
            self.monitor.poll_if_older(queues, _WHILE_PODS_COME_OR_GO)
            waits.append(_WHILE_PODS_COME_OR_GO)
        return min(filter(None, waits), default=None)
