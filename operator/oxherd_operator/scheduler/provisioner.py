"""Making the backend what the QueueServer declares: its schema, and its queues.

What only `scaleTargetRef` Workers use belongs to the application. It is set up only if it is missing.
"""

import asyncio
import logging
from collections.abc import Awaitable
from datetime import UTC, datetime

from oxherd_api.conditions import LONGEST_MESSAGE, PROVISIONED, SCHEDULER, condition, to_millis
from oxherd_api.job_scheduler import JobScheduler
from oxherd_api.kinds import Json, Key
from oxherd_api.queue_server import (
    QueueProblem,
    QueueServer,
    QueueServerStatus,
    QueueSettings,
    RateLimit,
)
from oxherd_api.worker import Worker, all_queue_names, failure_queue
from oxherd_backends.contract.errors import (
    BackendError,
    InvalidSettings,
    QueueConflict,
    QueueKept,
    QueueMissing,
    Unavailable,
)
from oxherd_backends.contract.parts import QueueCreator
from oxherd_backends.contract.policies import GroupPolicy, QueuePolicy
from oxherd_backends.helpers.durations import millis
from oxherd_backends.registry import DRIVERS
from oxherd_operator.kube.cache import Cache
from oxherd_operator.kube.work_queue import WorkQueue
from oxherd_operator.scheduler.declarer import Declarer, Rivals
from oxherd_operator.scheduler.shared_queues import may_apply, settings_digest, unintended
from oxherd_operator.server_context import ServerContext
from oxherd_operator.status import StatusWriter

log = logging.getLogger(__name__)
# No event reports a wiped backend or a setting that was changed by hand, so provisioning is repeated.
_PERIOD = 30.0
_GATHERING = 2.0  # Workers tend to be applied together, and each pass reads the notes of every queue
_RETRY_DELAY = 2.0
_RETRY_DELAY_OF_A_QUEUE = 10.0  # longer, since each retry provisions every queue


def _rate(limit: RateLimit | None) -> tuple[int, int] | None:
    return (limit.max, millis(limit.duration)) if limit else None


def _policy(queue: QueueSettings) -> QueuePolicy:
    groups = queue.groups
    of_groups = (
        GroupPolicy(groups.concurrency, _rate(groups.rate_limit), tuple(groups.paused or ()))
        if groups
        else None
    )
    return QueuePolicy(queue.paused, queue.concurrency, _rate(queue.rate_limit), of_groups)


def _queues_to_mark(server: QueueServer) -> list[str] | None:
    """A status without the list is that of a release which left no marks. The list then only shrinks."""
    if not DRIVERS[server.spec.backend].capabilities.offers(QueueCreator):
        return None
    if (status := server.status).queues_to_mark is not None:
        return status.queues_to_mark
    return sorted({*(status.provisioned_queues or ()), *(status.owned_queues or ())})


async def _refusal(call: Awaitable[object]) -> BackendError | None:
    """The error of a call on one queue. An error that affects the whole server is raised."""
    try:
        await call
    except (Unavailable, InvalidSettings):
        raise
    except BackendError as error:
        return error
    return None


class Provisioner:
    def __init__(self, context: ServerContext, schedulers: Cache) -> None:
        self._context = context
        self._queue = WorkQueue[Key]()
        self._writer = StatusWriter(context.client, SCHEDULER)
        self._schedulers = schedulers
        self._named: dict[str, list[str]] = {}  # the queues of each Worker and JobScheduler, by its UID
        self._only_counted: set[str] = set()  # the UIDs of the Workers that scale someone's own workload
        self._left_alone: set[str] = set()
        self._names_are_urgent = True
        self._soon: asyncio.TimerHandle | None = None
        self._declarer = Declarer(context)
        self.dependents = {Worker.KIND: Cache(), JobScheduler.KIND: schedulers}
        context.servers.listeners.append(self._server_changed)
        for cache in self.dependents.values():
            cache.listeners.append(self._dependent_changed)

    async def run(self) -> None:
        await self._queue.run(self.reconcile, 1)

    def _server_changed(self, old: Json | None, new: Json | None) -> None:
        # The start of a deletion is a new generation too.
        if new and (not old or old["metadata"]["generation"] != new["metadata"]["generation"]):
            self._queue.add(self._context.key)

    def _dependent_changed(self, old: Json | None, new: Json | None) -> None:
        if old and not (new and new["metadata"]["uid"] == old["metadata"]["uid"]):
            del self._named[old["metadata"]["uid"]]
            self._only_counted.discard(old["metadata"]["uid"])
            self._names_changed()  # its queue may be the one that cannot be set up
        if new is None:
            return
        uid, names = new["metadata"]["uid"], all_queue_names(new["spec"])
        is_only_counted = "scaleTargetRef" in new["spec"] and not failure_queue(new["spec"])
        if self._named.get(uid) != names or is_only_counted != (uid in self._only_counted):
            self._named[uid] = names
            (self._only_counted.add if is_only_counted else self._only_counted.discard)(uid)
            self._names_changed()

    def _names_changed(self) -> None:
        if self._names_are_urgent:
            self._queue.add(self._context.key)
        elif self._soon is None:
            self._soon = asyncio.get_running_loop().call_later(_GATHERING, self._queue.add, self._context.key)

    def named(self) -> set[str]:
        return set[str]().union(*self._named.values())

    async def reconcile(self, _: Key) -> float | None:
        await self._context.until_leading()
        self._soon = None
        if (server := self._context.current_server()) is None:
            return None
        if server.deleting:
            return await self._leave(server)
        entries = {queue.name: queue for queue in server.spec.queues or ()}
        declared = {name: _policy(queue) for name, queue in entries.items()}
        # A queue that has left the list gets an empty policy, which undoes what was declared for it.
        touched = dict.fromkeys(server.status.provisioned_queues or (), QueuePolicy())
        owned, undone = set(server.status.owned_queues or ()), dict(touched)
        creates_queues = DRIVERS[server.spec.backend].capabilities.offers(QueueCreator)
        named = self.named()
        subjects = dict.fromkeys(named) | {name: settings_digest(queue) for name, queue in entries.items()}
        used = {*declared, *touched}.union(
            *(self._named[uid] for uid in self._named.keys() - self._only_counted)
        )
        only_counts = bool(named) and not used
        self._names_are_urgent = creates_queues or only_counts or server.spec.deletion_policy == "Delete"
        problems: list[QueueProblem] = []
        shared, to_mark = server.status.shared_queues, _queues_to_mark(server)
        note_count = server.status.declared_queues
        try:
            if not (only_counts and await self._can_count()):
                await self._context.leaders_backend().prepare(
                    groups=any(policy.groups for policy in declared.values())
                )
            to_mark = await self._mark(server, to_mark)
            if creates_queues:
                self._left_alone = {name for name in named - used if await self._is_there(name)}
                named -= self._left_alone
                declared, undone = declared | dict.fromkeys(sorted(named), QueuePolicy()), {}
            rivals = await self._declarer.declare(dict.fromkeys(undone) | subjects)
            for name, policy in (undone | declared).items():
                if refusal := await _refusal(self._provision(name, policy, subjects.get(name), rivals[name])):
                    message = str(refusal)[:LONGEST_MESSAGE]
                    problems.append(QueueProblem(name=name, reason=refusal.reason, message=message))
                else:
                    touched[name] = policy
            if creates_queues:  # a broker keeps the notes on what has only now been created
                new = touched.keys() - set(server.status.provisioned_queues or ())
                rivals |= await self._declarer.declare({name: subjects[name] for name in new})
            await self._declarer.withdraw(self._declarer.declared - subjects.keys())
        except BackendError as error:
            holds, reason, message, delay = False, error.reason, str(error), _RETRY_DELAY
            problems = []
        else:
            failed, note_count = {problem.name for problem in problems}, len(self._declarer.declared)
            touched = {name: each for name, each in touched.items() if name in declared or name in failed}
            # A queue that could not be set up may well be someone else's.
            owned |= named.union(declared) - failed
            shared = unintended(
                {name: rivals[name] for name in subjects if not (name in entries and entries[name].shared)}
            )
            holds, reason, message = True, "Provisioned", "The backend and its queues are set up as declared"
            if to_mark:
                message += (
                    f", but the queue {to_mark[0]} cannot be marked as Oxherd's: see the scheduler's log"
                )
            if problems:
                holds, reason, message = False, problems[0].reason, problems[0].message
            is_transient = any(problem.reason != QueueConflict.reason for problem in problems)
            delay = _RETRY_DELAY_OF_A_QUEUE if is_transient else _PERIOD
        # A managed Redis needs no list of owned queues, because its whole volume is deleted.
        deletes = server.spec.deletion_policy == "Delete" and server.spec.connection
        status = QueueServerStatus(
            provisioned_queues=sorted(touched) or None,
            unprovisioned_queues=sorted(problems, key=lambda problem: problem.name) or None,
            owned_queues=sorted(owned) if owned and deletes else None,
            declared_queues=(note_count or None) if server.spec.connection else None,
            shared_queues=shared or None,
            queues_to_mark=to_mark,
            conditions=[condition(server, PROVISIONED, holds, reason, message, datetime.now(UTC))],
        )
        await self._writer.write(server, status, self._context.servers)
        return delay

    async def _mark(self, server: QueueServer, names: list[str] | None) -> list[str] | None:
        """Returns those that are still to be marked."""
        left, since = [], to_millis(server.metadata.creation_timestamp) or 0
        for name in names or ():
            creator = self._context.leaders_backend().queue_creator
            if error := await _refusal(creator.mark_released_queue(name, since)):
                log.warning("Cannot mark the queue %s as Oxherd's: %s", name, error)
                left.append(name)
        return None if names is None else left

    async def _can_count(self) -> bool:
        try:
            await self._context.leaders_backend().describe()
            await self._context.leaders_backend().observe([])
        except BackendError:
            return False
        return True

    async def _is_there(self, name: str) -> bool:
        if name in self._left_alone:
            return True
        error = await _refusal(self._context.leaders_backend().observe([name]))
        return not isinstance(error, QueueMissing)  # the sidecar reports any other

    async def _provision(self, name: str, policy: QueuePolicy, settings: str | None, rivals: Rivals) -> None:
        if may_apply(name, settings, rivals):
            await self._context.leaders_backend().provision(name, policy)

    async def _leave(self, server: QueueServer) -> float | None:
        if not (server.status.owned_queues or server.status.declared_queues):
            return None
        doomed = server.status.owned_queues or () if server.spec.deletion_policy == "Delete" else ()
        if doomed and any("applied" in body["status"] for body in self._schedulers.bodies()):
            return _RETRY_DELAY / 10  # removing a schedule writes to its queue
        try:
            # This comes first, so that of two that are deleted together, at least one finds itself alone.
            entries = {queue.name for queue in server.spec.queues or ()}
            await self._declarer.withdraw(self._declarer.declared | self.named() | entries)
            await self._mark(server, _queues_to_mark(server) if doomed else None)
            left = [name for name in doomed if not await self._delete(name)]
        except BackendError as error:
            log.warning("Cannot delete the queues: %s", error)
            return _RETRY_DELAY
        status = server.status.model_copy(update={"owned_queues": left or None, "declared_queues": None})
        return await self._writer.write(server, status, self._context.servers) or (
            _RETRY_DELAY if left else None
        )

    async def _delete(self, name: str) -> bool:
        """Returns False if it is to be tried again."""
        try:
            if reason := await self._declarer.reason_to_keep(name):
                log.warning("Keeping the queue %s: %s", name, reason)
                return True
            async for _ in self._context.leaders_backend().provisioner.delete_queue(name):
                pass
        except QueueKept as error:
            log.warning("%s", error)
        except Unavailable:
            raise
        except BackendError as error:
            log.warning("Cannot delete the queue %s: %s", name, error)
            return False
        return True
