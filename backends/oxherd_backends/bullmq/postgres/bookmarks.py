"""Where a worker's index scans begin, while dead rows lie in front of a queue's jobs.

Each job leaves index entries behind. While any snapshot is older than they are, no vacuum can remove them,
and a scan from the front checks each against the table. So the worker remembers where it has found nothing.

A job can still turn up there: its transaction commits late, or it is promoted and keeps its old number. The
worker follows the open transactions and its own promotions. A survey from the front finds all the rest, and
the more dead rows it has to pass, the less often it is made.
"""

import time
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from oxherd_backends.bullmq.engine.store import LOCK_MS
from oxherd_backends.bullmq.postgres.gaps import EVERYWHERE, Gaps, Place, Span

# Work is counted in dead rows that a scan checks, at about 0.15 µs each.
WORK_WORTH_AVOIDING, WORK_WORTH_A_GAP = 2000, 30
REST_SECONDS_PER_WORK, SHORTEST_REST_SECONDS = 3e-6, 0.1
# One job at the very front makes a survey cheap by chance, so the work of earlier ones counts too.
FADING = 0.8
# A transaction draws a job's number a moment before snapshots list it as open.
SETTLING_SECONDS = 0.1
CLOCK_MARGIN_MS, SHORT_LOCK_MARGIN_MS = 200, 1000
USUAL_PRIORITIES, MOST_PRIORITIES = range(11), 256


class Start(NamedTuple):
    """What one statement may skip."""

    spans: Sequence[Span] = (EVERYWHERE,)
    due_from: int = -(2**63)
    locked_from: int = 0
    counted_from: int = 0
    settled_seq: int = 0
    revision: int = 0


FRONT = Start()


class Sighting(NamedTuple):
    """What a statement saw, besides the waiting jobs."""

    last_seq: int | None
    """The last number given to a job. None unless the statement has written, as only then will later
    snapshots list every transaction that is open now."""
    snapshot: tuple[int, int, Sequence[int]]
    """The last field lists the open transactions."""
    next_due: int | None
    first_lock: int | None
    """When the first lock ends, or a new one would. None if the statement had no need to look."""
    first_counted_lock: int | None = None
    """The same, for a statement that has kept to a limit. None if it has found no limit."""


class Front(NamedTuple):
    """What a survey found in one priority."""

    priority: int
    first_seq: int | None
    work: int


class Bookmarks:
    def __init__(self, work: int, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._work = float(work)
        self._gaps = Gaps()
        self._due_from, self._locked_from = FRONT.due_from, FRONT.locked_from
        self._counted_from = FRONT.counted_from
        self.priorities = set(USUAL_PRIORITIES)
        """Those that a survey looks at. No query can tell which priorities the dead rows have."""
        self._recent_seqs: deque[tuple[float, int]] = deque()
        self._settled_seq = self._covered_seq = self._settled_at_last_sighting = 0
        self._open: dict[int, int] = {}  # for each transaction, a number below all that it has drawn
        self._revision = 0  # what a statement saw is void if jobs have turned up since it was sent
        self.survey_at = 0.0

    @property
    def are_worth_keeping(self) -> bool:
        return self._work >= WORK_WORTH_AVOIDING / 2

    @property
    def rest_seconds(self) -> float:
        """The pause that keeps scans from the front to about a twentieth of the time."""
        return max(SHORTEST_REST_SECONDS, self._work * REST_SECONDS_PER_WORK)

    def start(self) -> Start:
        while self._recent_seqs and self._recent_seqs[0][0] <= self._clock() - SETTLING_SECONDS:
            self._settled_seq = max(self._settled_seq, self._recent_seqs.popleft()[1])
        times = (self._due_from, self._locked_from, self._counted_from)
        return Start(self._gaps.spans(), *times, self._settled_seq, self._revision)

    def is_current(self, start: Start) -> bool:
        return start.revision == self._revision

    def note_taken(
        self, start: Start, seen: Sighting, places: Sequence[Place], is_empty: bool, now: int
    ) -> None:
        self._follow_transactions(seen)
        if len(self.priorities) < MOST_PRIORITIES:
            self.priorities.update(priority for priority, _ in places)
        if seen.first_counted_lock is not None:
            # A limit must not miss another client's job, however short its lock is.
            self._counted_from = _before(seen.first_counted_lock, now - SHORT_LOCK_MARGIN_MS)
        if not self.is_current(start):
            return
        if places or is_empty:
            self._covered_seq = max(self._covered_seq, min(start.settled_seq, self._settled_seq))
            self._gaps.cover_up_to(None if is_empty else max(places), self._covered_seq)
        self._due_from = _before(seen.next_due, now)
        if seen.first_lock is not None:
            self._locked_from = _before(seen.first_lock, now + LOCK_MS)

    def note_promoted(self, places: Iterable[Place]) -> None:
        self._gaps.open_at(places)
        self._revision += 1

    def note_survey(self, start: Start, seen: Sighting, fronts: Sequence[Front], work: int, now: int) -> None:
        is_current = self.is_current(start)
        self._follow_transactions(seen)
        self._covered_seq = min(start.settled_seq, self._settled_seq) if is_current else 0
        kept = set(self._gaps.priorities)
        for front in fronts:
            if front.priority in kept or front.work >= WORK_WORTH_A_GAP:
                self._gaps.start_over(front.priority, front.first_seq, self._covered_seq)
        self._due_from = _before(seen.next_due, now)
        self._revision += 1
        self._work = max(work + sum(front.work for front in fronts), self._work * FADING)
        self.survey_at = self._clock() + self.rest_seconds

    def forget_gaps(self) -> None:
        self._open_beyond(0)

    def _follow_transactions(self, seen: Sighting) -> None:
        *_, still_open = seen.snapshot
        if ended := self._open.keys() - still_open:
            self._open_beyond(min(self._open[each] for each in ended))
        self._open = {each: self._open.get(each, self._settled_at_last_sighting) for each in still_open}
        self._settled_at_last_sighting = self._settled_seq
        if seen.last_seq is None:
            return
        if seen.last_seq < self._settled_seq:  # the database has been restored from a backup
            self._recent_seqs.clear()
            self._settled_seq = self._settled_at_last_sighting = 0
            self.forget_gaps()
        self._recent_seqs.append((self._clock(), seen.last_seq))

    def _open_beyond(self, seq: int) -> None:
        if seq < self._covered_seq:
            self._gaps.open_beyond(seq)
            self._covered_seq = seq
            self._revision += 1


def _before(first_found: int | None, earliest_to_come: int) -> int:
    """Where the next scan of an index of times begins."""
    bound = earliest_to_come - CLOCK_MARGIN_MS
    return bound if first_found is None else min(first_found, bound)
