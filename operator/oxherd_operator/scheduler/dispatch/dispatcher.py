"""One Worker's claims, kept in step with the backend and with its status."""

import asyncio
import contextlib
import logging
from datetime import UTC, datetime

from oxherd_api.conditions import SCHEDULER
from oxherd_api.errors import TerminalError
from oxherd_api.kinds import Json, Key
from oxherd_api.worker import Worker, WorkerStatus, queue_names
from oxherd_backends.contract.errors import BackendError
from oxherd_backends.contract.parts import Handover
from oxherd_backends.helpers.tasks import until_first_ends
from oxherd_operator.kube.cache import Cache
from oxherd_operator.kube.client import ApiError
from oxherd_operator.kube.work_queue import WorkQueue
from oxherd_operator.scheduler.dispatch.claims import ClaimedJobs
from oxherd_operator.scheduler.dispatch.intake import take_jobs
from oxherd_operator.scheduler.dispatch.room import Displaced, Room
from oxherd_operator.server_context import ServerContext
from oxherd_operator.status import StatusWriter, awaits_provisioning

log = logging.getLogger(__name__)
_RETRY_SECONDS = 1
_SECONDS_TO_HAND_BACK = 5


class Dispatcher:
    def __init__(self, context: ServerContext, workers: Cache, worker: Worker) -> None:
        self._context, self._workers, self._worker = context, workers, worker
        self._writer = StatusWriter(context.client, SCHEDULER)
        self._to_publish, self._to_review = WorkQueue[Key](), WorkQueue[Key]()
        self._to_take, self._queues_changed, self._gone = asyncio.Event(), asyncio.Event(), asyncio.Event()
        self._displaced: Displaced = {}
        self._claims = ClaimedJobs(
            worker.name,
            context.backend,
            worker.status.claimed_jobs or (),
            self._claims_changed,
            lambda: "handler" in self._worker.raw_spec,
        )

    def worker_changed(self, worker: Worker | None) -> None:
        if worker is None:
            self._gone.set()
            return
        if self._weights(worker) != self._weights(self._worker):
            self._queues_changed.set()
        self._worker = worker
        self._claims_changed()

    def _claims_changed(self) -> None:
        self._to_publish.add(self._worker.key)
        self._to_review.add(self._worker.key)
        self._to_take.set()

    async def run(self) -> None:
        # The keeper goes on while the Lease has lapsed, so an API server that is away costs no job its claim.
        loops = (self._claims.keeper.keep(), self._keep_taking())
        queues = (self._to_publish.run(self._publish, 1), self._to_review.run(self._review, 1))
        self._to_review.add(self._worker.key)
        try:
            await until_first_ends(*loops, *queues, self._gone.wait())
            # The pods that have started drain by themselves.
            started = {each.name for each in self._worker.status.job_pods or () if each.state != "Pending"}
            with contextlib.suppress(BackendError, TimeoutError):
                await asyncio.wait_for(self._claims.hand_back(keep=started), _SECONDS_TO_HAND_BACK)
        finally:
            await self._claims.close()

    async def _publish(self, _: Key) -> float | None:
        await self._context.until_leading()
        status = WorkerStatus(claimed_jobs=[each for _, each in sorted(self._claims.by_name.items())] or None)
        try:
            return await self._writer.write(self._worker, status, self._workers)
        except ApiError as error:
            log.warning("Cannot write the claims of Worker %s: %s", self._worker.name, error)
            return _RETRY_SECONDS

    async def _review(self, _: Key) -> float | None:
        try:
            await self._claims.review(self._worker.status.job_pods or ())
        except BackendError as error:
            log.debug("Cannot review the claims of Worker %s: %s", self._worker.name, error)
        return _RETRY_SECONDS if self._claims.by_name else None

    async def _keep_taking(self) -> None:
        while True:
            self._queues_changed.clear()
            weights = self._weights(self._worker)
            taking = [take_jobs(self._claims, weights, self._room, self._to_take)] if weights else []
            try:
                await until_first_ends(*taking, self._queues_changed.wait())
            except BackendError as error:  # the sidecar reports it
                log.debug("Cannot take jobs for Worker %s: %s", self._worker.name, error)
                await asyncio.sleep(_RETRY_SECONDS)

    def _weights(self, worker: Worker) -> dict[str, int]:
        spec = worker.raw_spec
        if not takes_jobs(self._context, spec):
            return {}
        return dict.fromkeys(queue_names(spec), 1) | {
            q["name"]: q.get("weight", 1) for q in spec.get("queues", ())
        }

    def _room(self) -> Room | None:
        """None while it may take no job at all."""
        worker, server = self._worker, self._context.current_server()
        if not (server and self._context.leads()):
            return None
        try:
            spec = worker.spec
        except TerminalError:
            return None
        is_stopped = spec.suspend or worker.deleting or server.deleting
        if is_stopped or spec.pod_per_job is None or awaits_provisioning(server, worker):
            return None
        reports, now = worker.status.job_pods or [], datetime.now(UTC)
        room = Room.of(spec.pod_per_job, self._claims.by_name, reports, self._displaced, now)
        self._displaced = room.displaced
        return room


def takes_jobs(context: ServerContext, spec: Json) -> bool:
    return "podPerJob" in spec and context.capabilities.offers(Handover)


async def dispatch(context: ServerContext, workers: Cache) -> None:
    """Run a dispatcher for each Worker that has `podPerJob` or claims, until cancelled."""
    dispatchers: dict[str, Dispatcher] = {}  # by the Worker's UID

    def changed(old: Json | None, new: Json | None) -> None:
        uid = new["metadata"]["uid"] if new else None
        if old and old["metadata"]["uid"] != uid and (gone := dispatchers.pop(old["metadata"]["uid"], None)):
            gone.worker_changed(None)
        if not (new and uid):
            return
        if uid in dispatchers:
            dispatchers[uid].worker_changed(Worker.model_validate(new))
        elif takes_jobs(context, new["spec"]) or new["status"].get("claimedJobs"):
            dispatchers[uid] = Dispatcher(context, workers, Worker.model_validate(new))
            group.create_task(dispatchers[uid].run())

    async with asyncio.TaskGroup() as group:
        with workers.replayed_to(changed):
            await asyncio.Event().wait()
