"""Completing and taking jobs as a set, behind bookmarks once dead rows make that worthwhile."""

import time
from collections.abc import Callable
from functools import cache
from typing import Any

from asyncpg import Record
from pydantic_core import from_json, to_json

from oxherd_backends.bullmq.postgres.bookmarks import (
    FRONT,
    WORK_WORTH_AVOIDING,
    Bookmarks,
    Front,
    Sighting,
    Start,
)
from oxherd_backends.bullmq.postgres.sessions import SchemaPool
from oxherd_backends.bullmq.postgres.statements import sql
from oxherd_backends.helpers.clock import now_ms

MOST_BATCHES_BETWEEN_TRIES = 63
PROBE_AFTER_STATEMENTS, PROBE_AFTER_SECONDS = 16, 1
AT_ONCE = 0.001
# This much is sent at once, so a blocked loop cannot leave the locks of a queue's limits held.
LONGEST_LIMITED_CALLS = 30_000


@cache
def _statement(has_bookmarks: bool, is_limited: bool) -> str:
    limits = sql("within_limits" if is_limited else "without_limits")
    return sql("exchange_plain").replace("{limits}", limits).replace("{has_bookmarks}", str(has_bookmarks))


class SetPath:
    def __init__(self, pool: SchemaPool, queue: str, clock: Callable[[], float] = time.monotonic) -> None:
        self._pool = pool
        self._queue = queue
        self._clock = clock
        self._gap = self._skips = 0
        self._statements, self._probe_at = 0, 0.0
        self.bookmarks: Bookmarks | None = None
        self.look_again: float | None = None
        """In how many seconds a worker that has found no job must look again, for one that a gap hides."""
        self._has_just_surveyed = self._is_limited = False

    def is_worth_trying(self) -> bool:
        self._skips -= 1
        return self._skips < 0

    async def mind_dead_rows(self) -> None:
        """Call this before each exchange. Now and then it looks at the front of the queue."""
        self._has_just_surveyed, self.look_again = False, None
        if not self.bookmarks:
            self._statements += 1
            if self._statements < PROBE_AFTER_STATEMENTS or self._clock() < self._probe_at:
                return
            self._statements, self._probe_at = 0, self._clock() + PROBE_AFTER_SECONDS
            [(*_, work)] = await self._pool.rows("survey", self._queue, [], True)
            if work >= WORK_WORTH_AVOIDING and not self.bookmarks:
                self.bookmarks = Bookmarks(work, self._clock)
        if (bookmarks := self.bookmarks) and self._clock() >= bookmarks.survey_at:
            await self._survey(bookmarks)

    async def _survey(self, bookmarks: Bookmarks) -> None:
        bookmarks.survey_at = self._clock() + bookmarks.rest_seconds  # so that no other lane begins one
        start, now = bookmarks.start(), now_ms()
        [(seen, fronts, work)] = await self._pool.rows(
            "survey", self._queue, list(bookmarks.priorities), False
        )
        bookmarks.note_survey(start, Sighting(*seen), [Front(*each) for each in from_json(fronts)], work, now)
        self._has_just_surveyed = True
        if not bookmarks.are_worth_keeping:
            self.bookmarks = None

    async def exchange(self, records: str, now: int, *terms: Any) -> list[Record] | None:
        """The rows of sql/exchange_plain.sql, or None if the queue needs BullMQ's own functions."""
        rows = await self._try(records, now, *terms)
        if rows is None and (bookmarks := self.bookmarks):
            promoted = await self._pool.change_job(
                "promote_due", self._queue, now, bookmarks.start().due_from
            )
            bookmarks.note_promoted((priority, seq) for priority, seq in promoted)
            self._is_limited |= not promoted
            rows = await self._try(records, now, *terms)
        if rows is not None:
            self._gap = 0
            return rows
        # While a queue is limited, each try is a wasted round trip.
        self._skips, self._gap = self._gap, min(2 * self._gap + 1, MOST_BATCHES_BETWEEN_TRIES)
        return None

    async def _try(self, records: str, now: int, *terms: Any) -> list[Record] | None:
        bookmarks = self.bookmarks
        start, is_limited = bookmarks.start() if bookmarks else FRONT, bool(bookmarks and self._is_limited)
        text = _statement(bool(bookmarks), is_limited)
        terms = (now, *terms, to_json(start.spans).decode(), start.due_from, start.locked_from)
        if not is_limited:
            rows = await self._pool.write(text, self._queue, records, *terms)
        elif len(records) > LONGEST_LIMITED_CALLS:
            return []
        else:
            runs = [(self._queue, calls, *terms, start.counted_from) for calls in ("[]", records)]
            rows = await self._pool.use(lambda connection: connection.fetchmany(text, runs), writes=True)
        if not rows:
            return None
        answers = [row for row in rows if row[0] is not None]
        if bookmarks and answers:
            self._learn(bookmarks, start, answers, now)
        return answers

    def _learn(self, bookmarks: Bookmarks, start: Start, answers: list[Record], now: int) -> None:
        seen = Sighting(*next(row["seen"] for row in answers if row["seen"]))
        places = [(row["priority"], row["seq"]) for row in answers if row["id"]]
        idle = next((row["idle"] for row in answers if row["idle"]), None)
        bookmarks.note_taken(start, seen, places, bool(idle and not idle[-1]), now)
        self._is_limited = seen.first_counted_lock is not None
        if not bookmarks.is_current(start):
            self.look_again = AT_ONCE
        elif not self._has_just_surveyed:
            self.look_again = max(AT_ONCE, bookmarks.survey_at - self._clock())
