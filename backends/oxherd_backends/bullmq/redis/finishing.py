"""Finishing jobs, which is the hot path, and where Redis itself is the bottleneck.

Jobs that end in the same loop iteration share one script call. A batch never waits longer than that to fill.
"""

import asyncio
from dataclasses import dataclass
from functools import cache
from typing import Any

from oxherd_backends.bullmq.engine.store import STALL_NOTE
from oxherd_backends.bullmq.redis.scripts import FINISHING_MAIN, script
from oxherd_backends.connections.redis.keyspace import Keyspace
from oxherd_backends.connections.redis.script import Script
from oxherd_backends.connections.redis.wire import Part, pack_parts
from oxherd_backends.helpers.clock import now_ms

LARGEST_BATCH = 50
BATCHES_IN_FLIGHT = 2  # with one, the worker and Redis would take turns
FETCH_KEYS = "wait active prioritized events stalled limiter delayed paused meta pc"
GROUPED = "group_sort+group_fetch+"
_RESULT_FIELDS = {"completed": "returnvalue", "failed": "failedReason"}


def with_finishing(name: str) -> Script:
    """A script of ours that has BullMQ's moveToFinished, and its helpers, in scope."""
    return script(name, around="moveToFinished-14", main=FINISHING_MAIN)


@cache
def _exchange_script() -> Script:
    helpers = with_finishing("finish_each+exchange_helpers").source
    return Script.of(b"local function defineHelpers()\n%bend\n%b" % (helpers, script("exchange").source))


@dataclass(slots=True)
class _Batch:
    calls: list[bytes]
    replies: asyncio.Future[list[Any]]


def finish_call(job_id: bytes, result: bytes, fetch: bool, options: bytes, fields: bytes) -> bytes:
    """A job's arguments for lua/finish.lua."""
    return b"$%d\r\n%b\r\n$%d\r\n%b\r\n$1\r\n%d\r\n$%d\r\n%b\r\n$%d\r\n%b\r\n" % (
        len(job_id), job_id, len(result), result, fetch, len(options), options, len(fields), fields,
    )  # fmt: skip


def exchange_call(job_id: bytes, token: bytes, result: bytes) -> bytes:
    """A job's arguments for lua/exchange.lua."""
    return b"$%d\r\n%b\r\n$%d\r\n%b\r\n$%d\r\n%b\r\n" % (
        len(job_id), job_id, len(token), token, len(result), result,
    )  # fmt: skip


class Finisher:
    """Batches the calls of one script. Its `shared` arguments come between the time and the jobs."""

    def __init__(self, space: Keyspace, finishing: Script, state: str, per_job: int, *shared: Part) -> None:
        self._space = space
        self._script = finishing
        keys = space.keys(f"{FETCH_KEYS} {state} any-job metrics:{state} marker")
        start: list[Part] = ["EVALSHA", self._script.sha, len(keys), *keys]
        start += [space.base, state, _RESULT_FIELDS[state]]
        self._start = pack_parts(*start)
        self._shared = pack_parts(*shared) if shared else b""
        self._parts, self._per_job = len(start) + 1 + len(shared), per_job
        self._filling: _Batch | None = None
        self._unanswered = 0

    @classmethod
    def of_any_job(cls, space: Keyspace, state: str, grouped: bool) -> "Finisher":
        return cls(space, with_finishing(f"{GROUPED if grouped else ''}finish_each+finish"), state, 5)

    @classmethod
    def exchanging(cls, space: Keyspace, options: bytes) -> "Finisher":
        return cls(space, _exchange_script(), "completed", 3, options, STALL_NOTE)

    async def finish(self, call: bytes) -> Any:
        """The script's reply for this job."""
        self._unanswered += 1
        try:
            if self._unanswered == 1:
                return (await self._send([call]))[0]
            return await self._in_company(call)
        finally:
            self._unanswered -= 1

    async def _in_company(self, call: bytes) -> Any:
        if (batch := self._filling) is None:
            batch = self._filling = _Batch([], asyncio.get_running_loop().create_future())
        place = len(batch.calls)
        batch.calls.append(call)
        is_full = place + 1 >= min(LARGEST_BATCH, self._unanswered / BATCHES_IN_FLIGHT)
        if place == 0 and not is_full:
            await asyncio.sleep(0)
        if self._filling is not batch or (place and not is_full):
            return (await batch.replies)[place]
        self._filling = None
        try:
            replies = await self._send(batch.calls)
        except BaseException as error:
            if len(batch.calls) > 1 and not batch.replies.done():
                batch.replies.set_exception(error)
            raise
        if not batch.replies.done():
            batch.replies.set_result(replies)
        return replies[place]

    async def _send(self, calls: list[bytes]) -> list[Any]:
        parts, jobs = self._parts + self._per_job * len(calls), b"".join(calls)
        command = b"*%d\r\n%b$13\r\n%d\r\n%b%b" % (parts, self._start, now_ms(), self._shared, jobs)
        replies: list[Any] = await self._space.send(command, self._script)
        return replies
