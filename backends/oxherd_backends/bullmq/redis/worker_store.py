"""A worker's calls on Redis."""

import asyncio
import contextlib
import math
import time
from base64 import b64encode
from functools import lru_cache
from typing import Any

from hiredis import ReplyError

from oxherd_backends.bullmq.engine.consumer import LONGEST_WAIT
from oxherd_backends.bullmq.engine.jobs import BullJob, Keep
from oxherd_backends.bullmq.engine.store import (
    CANCEL_PREFIX,
    LOCK_MS,
    METRICS_MINUTES,
    Failure,
    NoJob,
    refused_move,
)
from oxherd_backends.bullmq.engine.tickets import Ticket
from oxherd_backends.bullmq.redis.encoding import packb, read_job, read_taken
from oxherd_backends.bullmq.redis.finishing import (
    FETCH_KEYS,
    GROUPED,
    Finisher,
    exchange_call,
    finish_call,
    with_finishing,
)
from oxherd_backends.bullmq.redis.fullness import Fullness
from oxherd_backends.bullmq.redis.older_clients import OlderClientMonitor
from oxherd_backends.bullmq.redis.scripts import script
from oxherd_backends.connections.redis.keyspace import Keyspace
from oxherd_backends.connections.redis.script import Script
from oxherd_backends.connections.redis.wire import SILENT_SECONDS, Wire, pack
from oxherd_backends.contract.errors import BackendError, OutOfMemory, Unavailable
from oxherd_backends.helpers.clock import now_ms

_NOTHING = NoJob()
_BULLMQ_REPLY_LENGTH = 4


class RedisWorkerStore:
    def __init__(self, space: Keyspace, worker_name: str) -> None:
        self._space = space
        self._worker = {"name": worker_name, "lockDuration": LOCK_MS}
        self._base = space.base.encode()
        self.grouped = False
        self._completed = [Finisher.of_any_job(space, "completed", grouped) for grouped in (False, True)]
        self._failed = [Finisher.of_any_job(space, "failed", grouped) for grouped in (False, True)]
        self._finish_options = lru_cache(maxsize=4096)(self._pack_finish_options)
        exchanger = lru_cache(maxsize=256)(self._new_exchanger)
        # Rules hash by identity, which is quicker than a Keep's fields.
        self._exchanger_by_rules = lru_cache(maxsize=256)(lambda rules: exchanger(rules.keep_completed))
        self._fetch_keys = space.keys(f"{FETCH_KEYS} marker")
        prefix, queue = space.prefix, b64encode(space.queue.encode()).decode()
        self._name_connection = pack("CLIENT", "SETNAME", f"{prefix}:{queue}:w:{worker_name}")
        self._blocking: Wire | None = None
        self._blocking_beside: Wire | None = None
        self._pop: asyncio.Future[Any] | None = None
        self._listening = False
        self._older_clients = OlderClientMonitor(space)
        self._fullness = Fullness(space)

    def _pack_finish_options(self, token: str, attempts: int, keep: Keep) -> bytes:
        kept = {"count": keep.count, "age": keep.age_s, "limit": keep.limit}
        options = {
            "attempts": attempts,
            "maxMetricsSize": METRICS_MINUTES,
            "keepJobs": {name: value for name, value in kept.items() if value is not None},
            "token": token,
        }
        return packb(self._worker | options)

    def _new_exchanger(self, keep: Keep) -> Finisher:
        # The token comes last, so the script can append each job's own.
        return Finisher.exchanging(
            self._space, self._pack_finish_options("", 0, keep).removesuffix(packb(""))
        )

    async def fetch(self, token: str) -> BullJob | NoJob:
        if not self._older_clients.looked_at:
            await self._older_clients.look()  # before the jobs that would give one away are taken
        arguments = (self._base, now_ms(), packb(self._worker | {"token": token}))
        fetching = with_finishing(f"{GROUPED}group_take") if self.grouped else script("moveToActive-11")
        try:
            reply = await self._space.run(fetching, self._fetch_keys, *arguments)
        except OutOfMemory:
            despite = Script.of(script("despite_memory").source + fetching.source)
            reply = await self._space.run(despite, self._fetch_keys, *arguments)
        return self._fetched(reply, token)

    def _fetched(self, reply: list[Any], token: str) -> BullJob | NoJob:
        fields, job_id, limited_for, due_at = reply
        if job_id:
            return read_job(self._space.queue, job_id, fields, token)
        return NoJob(due_at or None, now_ms() + limited_for if limited_for else None)

    async def take_over(self, ticket: Ticket, run: str, pod: str | None) -> BullJob | None:
        space, claim = self._space, (ticket.job_id, ticket.token, ticket.starts, run, pod or "")
        keys = space.keys("active stalled")
        fields = await space.run(script("take_over"), keys, space.base, LOCK_MS, CANCEL_PREFIX, *claim)
        return read_job(space.queue, ticket.job_id.encode(), fields, ticket.token) if fields else None

    async def complete(self, job: BullJob, result: bytes, fetch: bool) -> BullJob | NoJob:
        rules = job.rules
        if self.grouped or not fetch:
            return await self._finish(
                self._completed[self.grouped], job, rules.keep_completed, result, b"", fetch
            )
        call = exchange_call(job.id.encode(), job.token.encode(), result)
        reply = await self._exchanger_by_rules(rules).finish(call)
        if type(reply) is list and len(reply) > _BULLMQ_REPLY_LENGTH:
            return read_taken(job.queue, reply, job.token)
        return await self._finished(job, reply, fetch)

    async def fail(self, job: BullJob, failure: Failure, fetch: bool) -> BullJob | NoJob:
        reason = failure.reason.encode()
        return await self._finish(
            self._failed[self.grouped], job, job.rules.keep_failed, reason, await self._fields(failure), fetch
        )

    async def _fields(self, failure: Failure) -> bytes:
        """A stack trace can be several times the size of its job, so a full Redis gets only the reason."""
        traces = () if await self._fullness.is_full() else ("stacktrace", failure.traces)
        return packb(["failedReason", failure.reason, *traces])

    async def _finish(
        self, finisher: Finisher, job: BullJob, keep: Keep, result: bytes, fields: bytes, fetch: bool
    ) -> BullJob | NoJob:
        options = self._finish_options(job.token, job.rules.attempts, keep)
        reply = await finisher.finish(finish_call(job.id.encode(), result, fetch, options, fields))
        return await self._finished(job, reply, fetch)

    async def _finished(self, job: BullJob, reply: Any, fetch: bool) -> BullJob | NoJob:
        if type(reply) is list:
            return self._fetched(reply, job.token)
        if type(reply) is ReplyError:
            router = self._space.router
            raise router.failure(await router.route(self._space.slot), reply)
        _check(reply)
        if not fetch:
            await self.wake_others()
        return _NOTHING

    async def retry(self, job: BullJob, failure: Failure, delay_ms: int) -> None:
        space, key = self._space, self._space.base + job.id
        if delay_ms:
            await self._delay(script("moveToDelayed-11"), job, delay_ms, await self._fields(failure))
            return
        keys = [*space.keys("active wait paused"), key, *space.keys("meta events delayed prioritized pc")]
        push = "RPUSH" if job.rules.options.get("lifo") else "LPUSH"
        arguments_now = (space.base, now_ms(), push, job.id, job.token, await self._fields(failure))
        _check(await space.run(script("retryJob-11"), [*keys, *space.keys("marker stalled")], *arguments_now))

    async def postpone(self, job: BullJob, delay_ms: int) -> None:
        await self._delay(script("postpone", around="moveToDelayed-11"), job, delay_ms, b"")

    async def _delay(self, mover: Script, job: BullJob, delay_ms: int, failure: bytes) -> None:
        space, skips_attempt = self._space, int(not failure)
        keys = [*space.keys("marker active prioritized delayed"), space.base + job.id]
        keys += space.keys("events meta stalled wait limiter pc")
        arguments = (space.base, now_ms(), job.id, job.token, delay_ms, skips_attempt, failure, 0)
        _check(await space.run(mover, keys, *arguments))

    async def hand_back(self, job_id: str, token: str, *, counts_as_start: bool = False) -> None:
        space, theirs = self._space, "moveJobFromActiveToWait-9"
        mover = script(theirs) if counts_as_start else script("hand_back", around=theirs)
        keys = space.keys("active wait stalled paused meta limiter prioritized marker events")
        _check(await space.run(mover, keys, job_id, token, space.base + job_id))
        await self.wake_others()

    async def wait_for_children(self, job: BullJob) -> bool:
        space, key = self._space, self._space.base + job.id
        keys = [*space.keys("active waiting-children"), key, f"{key}:dependencies", f"{key}:unsuccessful"]
        keys += space.keys("stalled events")
        mover = script("wait_for_children", around="moveToWaitingChildren-7")
        return _check(await space.run(mover, keys, job.token, "", now_ms(), job.id, space.base)) == 0

    async def wake_others(self) -> None:
        """Add a marker, since BullMQ adds none when a slot under the global concurrency limit is freed."""
        with contextlib.suppress(Unavailable):
            await self._space.command("ZADD", self._space.base + "marker", 0, "0")

    async def wait_for_work(self, timeout: float) -> None:
        # Redis ends a blocking call up to 100 ms late, so the pop stays open and the timer is ours.
        shared = await self._space.router.route(self._space.slot)
        if self._blocking is None or self._blocking.broken or self._blocking_beside is not shared:
            self._stop_blocking()
            self._blocking, self._blocking_beside = await self._space.router.connect(shared.address), shared
            # This name is how Node's getWorkers() finds workers. Hosted servers may refuse it.
            self._blocking.send(self._name_connection)
            self._blocking.patience = math.ceil(LONGEST_WAIT) + SILENT_SECONDS
        if self._pop is None or self._pop.done():
            self._pop = self._blocking.send(pack("BZPOPMIN", self._space.base + "marker", LONGEST_WAIT))
            self._pop.add_done_callback(self._return_marker)
        self._listening = True
        try:
            await self._wait_for_marker(self._pop, timeout)
        finally:
            self._listening = False
        if self._pop.done() and isinstance(reply := self._pop.result(), ReplyError):
            raise self._space.router.failure(self._blocking, reply)

    async def _wait_for_marker(self, pop: asyncio.Future[Any], timeout: float) -> None:
        until = time.monotonic() + timeout
        while (left := until - time.monotonic()) > (period := self._older_clients.period):
            await asyncio.wait([pop], timeout=period)
            if pop.done() or await self._older_clients.may_have_added() or pop.done():
                return
        await asyncio.wait([pop], timeout=max(0, left))

    def _return_marker(self, pop: asyncio.Future[Any]) -> None:
        """Put back a marker that arrives while every slot is busy, so that it wakes another worker."""
        if not self._listening and not pop.exception() and isinstance(marker := pop.result(), list):
            with contextlib.suppress(BackendError):
                if wire := self._space.router.open_route(self._space.slot):
                    wire.send(pack("ZADD", marker[0], marker[2], marker[1]))

    def _stop_blocking(self) -> None:
        if self._blocking:
            self._blocking.abort()

    async def close(self) -> None:
        self._stop_blocking()
        if self._space.router.open_route(self._space.slot):
            await self.wake_others()


def _check(code: int) -> int:
    if code < 0:
        raise refused_move(code)
    return code
