"""A worker's calls on PostgreSQL. Each is one statement, so a blocked loop leaves no lock held."""

import asyncio
import contextlib
import time
from dataclasses import dataclass
from functools import cache
from typing import Any, cast

from asyncpg import Record
from pydantic_core import to_json

from oxherd_backends.bullmq.engine.jobs import BullJob, Keep, refusal
from oxherd_backends.bullmq.engine.stalls import StallNote
from oxherd_backends.bullmq.engine.store import CANCEL_PREFIX, LOCK_MS, STALL_NOTE, Failure, NoJob
from oxherd_backends.bullmq.engine.tickets import Ticket
from oxherd_backends.bullmq.postgres.batching import Batcher
from oxherd_backends.bullmq.postgres.encoding import jsonb, read_rules
from oxherd_backends.bullmq.postgres.failures import as_a_lost_reply
from oxherd_backends.bullmq.postgres.metrics import Metrics
from oxherd_backends.bullmq.postgres.round_robin import GroupRoundRobin
from oxherd_backends.bullmq.postgres.sessions import SchemaPool
from oxherd_backends.bullmq.postgres.set_path import SetPath
from oxherd_backends.bullmq.postgres.statements import impatient, sql
from oxherd_backends.bullmq.postgres.trimming import BackgroundTrimmer
from oxherd_backends.connections.postgres.listener import Listener
from oxherd_backends.contract.errors import BackendError, JobLost
from oxherd_backends.helpers.backoff import ExponentialBackoff
from oxherd_backends.helpers.clock import now_ms
from oxherd_backends.helpers.tasks import wait_at_most

LANES = 2
SET_TRIES = 2
# PostgreSQL writes a reply before it commits. This much fits in the socket buffers, so a blocked loop cannot
# delay the commit.
REPLY_BYTES = 128_000
LISTEN_AGAIN_SECONDS = 5
LARGE_RESULT_BYTES = 64_000
# Node's workers send no notification when they free a global concurrency slot, so we poll.
LOOK_AGAIN = ExponentialBackoff(0.05, 1)
GROUPS_LOOK_AGAIN_SECONDS = 5
LARGEST_INT = 2**31 - 1
_NOTHING = NoJob()
_Record = dict[str, Any]


@dataclass(slots=True, eq=False)
class PostgresJob(BullJob):
    shared_locks: str | None
    """Its parent and deduplication id. Batches that mixed these could lock them in opposite orders."""


@dataclass(slots=True)
class _Call:
    fields: dict[str, Any]
    """A record of sql/exchange.sql."""
    state: str | None = None
    keep: Keep | None = None
    set_tries: int = 0
    """How often it may still be sent in sql/exchange_plain.sql."""


class PostgresWorkerStore:
    def __init__(self, pool: SchemaPool, listener: Listener, queue: str, worker_name: str) -> None:
        self._pool = pool
        self._listener = listener
        self._queue = queue
        self._worker_name = worker_name
        self._batcher = Batcher(self._exchange, min(LANES, pool.size))
        # A second lane would lock the rows that the first has just taken, and is about to complete.
        self._plain_batcher = Batcher(self._exchange, lanes=1)
        self._set_path = SetPath(pool, queue)
        self.grouped = False
        self._round_robin = Batcher(GroupRoundRobin(pool, queue, worker_name).take, lanes=1)
        self._trimming = BackgroundTrimmer(pool, listener, queue, self._set_path)
        self._metrics = Metrics(pool, queue, self._trimming)
        self._owes_drained = False  # a job has finished behind a decoy, and no fetch has followed yet
        self._woken = asyncio.Event()
        self._look_again: float | None = None
        self._times_held_back = 0
        self._has_listened = False  # since before the last look at the queue
        self._listen_at = 0.0
        listener.name = f"{queue}:w:{worker_name}"  # how Node's getWorkers() finds workers
        listener.subscribe(queue, self._woken.set)

    async def fetch(self, token: str) -> BullJob | NoJob:
        """Fetch a job. This works without the listener, for which the server may have no free connection."""
        self._has_listened = self._listener.is_open
        self._woken.clear()
        try:
            if self.grouped:
                fetched = await self._fetch_in_turn(token)
            else:
                fetched = await self._batcher.alone(_Call({"token": token, "next": True}))
        except BackendError:
            self._woken.set()
            raise
        if not self._has_listened and isinstance(fetched, BullJob) and time.monotonic() > self._listen_at:
            self._listen_at = time.monotonic() + LISTEN_AGAIN_SECONDS
            with contextlib.suppress(BackendError):
                await self._listener.open()  # a worker that is never idle must show in the list of workers
        return fetched

    async def _fetch_in_turn(self, token: str) -> BullJob | NoJob:
        taken = await self._round_robin.call(token, None)
        if isinstance(taken, NoJob):
            # A worker that frees a group's slot refills it itself unless it is stopping, so slow polling is
            # enough.
            self._look_again = GROUPS_LOOK_AGAIN_SECONDS
            await self._announce_drained()
            return taken
        return self._fetched(taken, {}, token, now_ms())

    async def take_over(self, ticket: Ticket, run: str, pod: str | None) -> BullJob | None:
        now, claim = now_ms(), (self._queue, ticket.job_id, ticket.token, CANCEL_PREFIX)
        rows = await self._pool.change_job("take_over", *claim, now + LOCK_MS, run, pod)
        return cast(BullJob, self._fetched(rows[0], {}, ticket.token, now)) if rows else None

    async def _finish(
        self, job: BullJob, call: _Call, fetch: bool, is_large: bool = False
    ) -> BullJob | NoJob:
        in_turn = fetch and self.grouped
        call.fields |= {"id": job.id, "token": job.token, "next": fetch and not in_turn}
        shared_locks = cast(PostgresJob, job).shared_locks
        is_plain = call.state == "completed" and fetch and not (in_turn or shared_locks)
        call.set_tries = SET_TRIES if is_plain else 0
        if is_large:
            reply = await self._batcher.alone(call)
        else:
            reply = await (self._plain_batcher if is_plain else self._batcher).call(call, shared_locks)
        if not in_turn:
            return reply
        with as_a_lost_reply():
            return await self._fetch_in_turn(job.token)

    async def complete(self, job: BullJob, result: bytes, fetch: bool) -> BullJob | NoJob:
        call = _Call({"result": jsonb(result, "the handler's result")}, "completed", job.rules.keep_completed)
        return await self._finish(job, call, fetch, len(result) > LARGE_RESULT_BYTES)

    async def fail(self, job: BullJob, failure: Failure, fetch: bool) -> BullJob | NoJob:
        fields = {"reason": failure.reason, "traces": failure.traces.decode()}
        return await self._finish(job, _Call(fields, "failed", job.rules.keep_failed), fetch)

    async def _exchange(self, calls: list[_Call]) -> list[BullJob | NoJob | None]:
        await self._set_path.mind_dead_rows()
        now, records = now_ms(), _records(calls)
        has_bookmarks = bool(self._set_path.bookmarks)
        if has_bookmarks:
            for call, record in zip(calls, records, strict=True):
                self._trimming.take_over(call.state or "", record, now)
        is_plain = all(call.set_tries or (has_bookmarks and not call.state) for call in calls)
        takes_as_set = is_plain or (has_bookmarks and all(record["next"] for record in records))
        takes_as_set = takes_as_set and self._set_path.is_worth_trying()
        if is_plain and takes_as_set:
            for call in calls:
                call.set_tries = max(call.set_tries - 1, 0)
            rows = await self._as_set(records, now)
            if rows or (rows is not None and len(calls) > 1):
                return await self._replies(calls, rows, now)
            takes_as_set = rows is not None
        if has_bookmarks and takes_as_set:
            return await self._replies(calls, await self._finish_and_then_take(records, now), now)
        return await self._replies(calls, await self._one_by_one(records, now), now)

    def _terms(self, records: list[_Record]) -> tuple[int, str, int]:
        return LOCK_MS, self._worker_name, REPLY_BYTES // len(records)

    async def _as_set(self, records: list[_Record], now: int) -> list[Record] | None:
        if owes_drained := self._owes_drained:
            records, self._owes_drained = [each | {"owes_drained": True} for each in records], False
        rows = await self._set_path.exchange(to_json(records).decode(), now, *self._terms(records))
        self._owes_drained |= owes_drained and not rows
        return rows

    async def _one_by_one(self, records: list[_Record], now: int) -> list[Record]:
        bookmarks, fetches = self._set_path.bookmarks, any(record["next"] for record in records)
        text = impatient("exchange") if "id" in records[0] else sql("exchange")
        if bookmarks and not fetches:
            text = _exchange_behind_decoy()
        arguments = (to_json(records).decode(), now, *self._terms(records), len(records))
        rows = await self._pool.write(text, self._queue, *arguments)
        if bookmarks and fetches:
            bookmarks.forget_gaps()  # BullMQ's fetch does not tell which jobs it has promoted
        elif bookmarks:
            self._owes_drained = True
        if fetches and not any(row["id"] for row in rows):
            await self._announce_drained()
        return rows

    async def _finish_and_then_take(self, records: list[_Record], now: int) -> list[Record]:
        """Two statements, since BullMQ's own fetch would begin at the front of the queue."""
        finished = await self._one_by_one([each | {"next": False} for each in records], now)
        if not (takers := [{"n": n, "token": records[n]["token"], "next": True} for n, *_ in finished]):
            return []
        with as_a_lost_reply():
            return await self._as_set(takers, now) or await self._one_by_one(takers, now)

    async def _announce_drained(self) -> None:
        if self._owes_drained:
            self._owes_drained = False
            with as_a_lost_reply():
                await self._pool.rows("announce_drained", self._queue)

    async def _replies(
        self, calls: list[_Call], rows: list[Record], now: int
    ) -> list[BullJob | NoJob | None]:
        for row in rows:
            if state := calls[row[0]].state:
                self._metrics.count(state, now)
        large = await self._read_large([row["id"] for row in rows if row["id"] and row["data"] is None])
        replies: list[BullJob | NoJob | None] = [None] * len(calls)
        for row in rows:
            fields = calls[row[0]].fields
            if fields["next"]:
                replies[row[0]] = self._fetched(row, large, fields["token"], now)
            else:
                replies[row[0]] = _NOTHING
                self._woken.set()  # nobody has looked, so the queue may well have jobs
        return replies

    async def _read_large(self, ids: list[str]) -> dict[str, Record]:
        if not ids:
            return {}
        with as_a_lost_reply():
            return {row["id"]: row for row in await self._pool.rows("read_large", self._queue, ids)}

    def _fetched(self, row: Record, large: dict[str, Record], token: str, now: int) -> BullJob | NoJob:
        (_, job_id, name, data, options, traces, made, starts, added_at, deferred, schedule, stalls, locks,
         idle, *_) = row  # fmt: skip
        if job_id in large:
            _, data, options, traces = large[job_id]
        if data is None:
            limited_for, due_at, held_back = idle or (0, None, True)
            self._times_held_back = self._times_held_back + 1 if held_back and not limited_for else 0
            pause = LOOK_AGAIN.after(self._times_held_back) if self._times_held_back else None
            self._look_again = min(filter(None, (pause, self._set_path.look_again)), default=None)
            return NoJob(due_at, now + limited_for if limited_for else None)
        rules = read_rules(options)
        refused, note = refusal(rules, starts - made, deferred), rules.options.get(STALL_NOTE)
        return PostgresJob(
            self._queue,
            job_id,
            name,
            data,
            made + 1,
            added_at,
            refused,
            token,
            rules,
            starts,
            traces,
            schedule,
            stalls,
            StallNote.read(note) if note else None,
            locks,
        )

    async def retry(self, job: BullJob, failure: Failure, delay_ms: int) -> None:
        held, why = (self._queue, job.id, job.token), (failure.reason, failure.traces.decode())
        if delay_ms:
            await self._pool.change_job("move_to_delayed", *held, now_ms() + delay_ms, delay_ms, False, *why)
        else:
            await self._pool.change_job("retry_job", *held, bool(job.rules.options.get("lifo")), *why)

    async def postpone(self, job: BullJob, delay_ms: int) -> None:
        await self._pool.change_job("postpone", self._queue, job.id, job.token, now_ms() + delay_ms, delay_ms)

    async def wake_others(self) -> None:
        """Nothing to do: every worker receives every notification."""

    async def hand_back(self, job_id: str, token: str, *, counts_as_start: bool = False) -> None:
        if not await self._pool.change_job(
            "hand_back", self._queue, job_id, token, now_ms(), int(not counts_as_start)
        ):
            raise JobLost("the job's lock was lost")

    async def wait_for_children(self, job: BullJob) -> bool:
        return bool((await self._pool.change_job("wait_for_children", self._queue, job.id, job.token))[0][0])

    async def wait_for_work(self, timeout: float) -> None:
        if not self._has_listened:
            await self._listener.open()
            return
        await wait_at_most(min(timeout, self._look_again or timeout), self._woken)

    async def close(self) -> None:
        self._listener.unsubscribe(self._queue, self._woken.set)
        await self._metrics.close()


@cache
def _exchange_behind_decoy() -> str:
    after_decoy = sql("exchange").replace("recordset($2)", "recordset((SELECT $2::jsonb FROM decoy))")
    return impatient("behind_decoy").format(exchange=after_decoy)


def _records(calls: list[_Call]) -> list[_Record]:
    records = []
    # Removing old jobs is the most expensive part of finishing, so only the last call with each retention
    # does it.
    trimmers: dict[tuple[str | None, int | None, int | None], dict[str, Any]] = {}
    for n, call in enumerate(calls):
        records.append(record := {**call.fields, "n": n})
        if keep := call.keep:
            if keep.count == 0:
                record["remove"] = True
            elif keep.count is not None or keep.age_s is not None:
                trimmers[call.state, keep.count, keep.age_s] = record
    for (_, count, age), record in trimmers.items():
        record |= {"count": count and min(count, LARGEST_INT), "age": age and min(age, LARGEST_INT)}
    return records
