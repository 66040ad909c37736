"""The stretches of a queue's index that are known to hold no waiting job.

Jobs are taken in the order of their priority, and then of their `seq`. A job that is added, retried, handed
back or recovered gets a new number from a sequence, negated if it goes to the front. A gap covers only
numbers that have been given out, within one priority, so none of those jobs can land in it.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from heapq import nlargest
from itertools import pairwise

Place = tuple[int, int]
"""A job's priority and seq."""
Span = tuple[int, int, int, int]
"""The first and the last priority, and the first and the last seq. Several priorities have every seq."""

_PRIORITIES, _SEQS = (-(2**31), 2**31 - 1), (-(2**63), 2**63 - 1)
EVERYWHERE: Span = (*_PRIORITIES, *_SEQS)
MOST_GAPS_OF_A_PRIORITY = 16


class Gaps:
    def __init__(self) -> None:
        self._of: dict[int, list[tuple[int, int]]] = {}  # each priority's first and last seqs, in order

    @property
    def priorities(self) -> list[int]:
        return list(self._of)

    def start_over(self, priority: int, first_seq: int | None, newest: int) -> None:
        """Keep gaps in this priority, beginning with the one before its first waiting job."""
        self._of[priority] = []
        self._cover(priority, newest if first_seq is None else first_seq - 1, newest)

    def cover_up_to(self, place: Place | None, newest: int) -> None:
        """No job numbered up to `newest` waits at this place or before it. None is the end of the queue."""
        for priority in self._of:
            if place is None or priority < place[0]:
                self._cover(priority, newest, newest)
            elif priority == place[0]:
                self._cover(priority, place[1], newest)

    def _cover(self, priority: int, last: int, newest: int) -> None:
        if (last := min(last, newest)) < -newest:
            return
        later = [gap for gap in self._of[priority] if gap[1] > last]
        if later and later[0][0] <= last + 1:
            last = later.pop(0)[1]
        self._keep(priority, [(-newest, last), *later])

    def _keep(self, priority: int, gaps: list[tuple[int, int]]) -> None:
        if len(gaps) > MOST_GAPS_OF_A_PRIORITY:
            gaps = sorted(nlargest(MOST_GAPS_OF_A_PRIORITY, gaps, key=lambda gap: gap[1] - gap[0]))
        self._of[priority] = gaps

    def open_at(self, places: Iterable[Place]) -> None:
        """Jobs have begun to wait under their old numbers."""
        arrivals: dict[int, list[int]] = {}
        for priority, seq in sorted(places):
            arrivals.setdefault(priority, []).append(seq)
        for priority in arrivals.keys() & self._of.keys():
            seqs, pieces = arrivals[priority], []
            for first, last in self._of[priority]:
                edges = [first - 1, *seqs[bisect_left(seqs, first) : bisect_right(seqs, last)], last + 1]
                pieces += [(left + 1, right - 1) for left, right in pairwise(edges) if right - left > 1]
            self._keep(priority, pieces)

    def open_beyond(self, newest: int) -> None:
        """Jobs with any number above `newest` may have appeared."""
        for priority, gaps in self._of.items():
            clipped = ((max(first, -newest), min(last, newest)) for first, last in gaps)
            self._of[priority] = [(first, last) for first, last in clipped if first <= last]

    def spans(self) -> list[Span]:
        """All that lies outside the gaps, in the order in which jobs are taken."""
        spans, next_priority = [], _PRIORITIES[0]
        for priority, gaps in sorted(self._of.items()):
            if next_priority < priority:
                spans.append((next_priority, priority - 1, *_SEQS))
            next_seq, next_priority = _SEQS[0], priority + 1
            for first, last in gaps:
                spans.append((priority, priority, next_seq, first - 1))
                next_seq = last + 1
            spans.append((priority, priority, next_seq, _SEQS[1]))
        if next_priority <= _PRIORITIES[1]:
            spans.append((next_priority, _PRIORITIES[1], *_SEQS))
        return spans
