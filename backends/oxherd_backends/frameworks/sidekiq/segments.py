"""A copy of the scores in one of Sidekiq's sorted sets, by queue.

The set mixes all queues, and only a job's JSON names its queue. So the copy is divided into ranges of scores.
Redis counts a range without reading it, and only a range whose count has changed is read again.
"""

import math
import time
from array import array
from bisect import bisect_left, bisect_right
from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

from oxherd_backends.connections.redis.keyspace import Keyspace
from oxherd_backends.frameworks.engine.scripts import load_script

PAGE_JOBS, PAGE_BYTES = 2000, 2**20
_RANGES_AT_ONCE = 1000
_SECONDS_BETWEEN_COUNTS = 5
_LEAST_SECONDS_BETWEEN_AUDITS, _AUDITED_JOBS_A_SECOND = 2, 1000
_PAGE, _SIZES = (load_script(__file__, name) for name in ("page", "sizes"))

Scores: TypeAlias = "dict[bytes, array[float]]"
"""By queue. As text, names that are not UTF-8 could merge, and their scores would be out of order."""


class Share(NamedTuple):
    """One queue's part of a set."""

    jobs: int
    due: int
    first_score: float


def _size(scores: Scores) -> int:
    return sum(map(len, scores.values()))


def _extend(scores: Scores, later: Scores) -> None:
    for queue, own in later.items():
        scores.setdefault(queue, array("d")).extend(own)


def _divided(scores: Scores, cut: float) -> tuple[Scores, Scores]:
    """Those below `cut`, and the rest."""
    places = [(queue, own, bisect_left(own, cut)) for queue, own in scores.items()]
    return (
        {queue: own[:place] for queue, own, place in places if place},
        {queue: own[place:] for queue, own, place in places if place < len(own)},
    )


@dataclass(eq=False)
class _Segment:
    """The scores from `low` up to the next segment's."""

    low: float
    scores: Scores = field(default_factory=dict)
    size: int = 0
    is_stale: bool = True
    read_at: float | None = None
    earlier_pages: Scores = field(default_factory=dict)
    """Jobs with one score cannot be divided, so their segment may take many pages to read."""


class SegmentedSet:
    def __init__(self, redis: Keyspace, key: str) -> None:
        self.key = key
        self.revisions: Counter[bytes] = Counter()
        """A number for each queue, which grows whenever its share changes."""
        self._redis = redis
        self._segments = [_Segment(-math.inf)]
        self._head = (-1, math.inf)
        self._count_at = self._audit_at = 0.0
        self._pages_read = 0
        self._swept_to = -math.inf

    @property
    def is_complete(self) -> bool:
        """Whether every range has been read at least once."""
        return all(segment.read_at is not None for segment in self._segments)

    @property
    def is_stale(self) -> bool:
        return any(segment.is_stale for segment in self._segments)

    def queues(self) -> set[bytes]:
        return {queue for segment in self._segments for queue in segment.scores}

    def share(self, queue: str, now: float) -> Share:
        name = queue.encode()
        runs = [own for segment in self._segments if (own := segment.scores.get(name))]
        due = sum(bisect_right(own, now) for own in runs if own[0] <= now)
        return Share(sum(map(len, runs)), due, runs[0][0] if runs else math.inf)

    async def find_changes(self, size: int, lowest_score: float) -> None:
        """Mark the ranges to read again, given the set's present size and lowest score."""
        now = time.monotonic()
        if (size, lowest_score) != self._head or now >= self._count_at:
            sizes = [size] if len(self._segments) == 1 else await self._count_ranges()
            # Sidekiq removes jobs from the front, where one that was added may have made up the count.
            has_new_front = lowest_score != self._head[1]
            for segment, present in zip(self._segments, sizes, strict=True):
                if not present:
                    self._store(segment, {})
                elif present != segment.size or (has_new_front and segment.low <= lowest_score):
                    segment.is_stale = True
            self._join_small_segments()
            self._head, self._count_at = (size, lowest_score), now + _SECONDS_BETWEEN_COUNTS
        if size and now >= self._audit_at:
            # No count shows a job that was replaced by another in the same range.
            oldest = min(self._segments, key=lambda segment: segment.read_at or 0)
            oldest.is_stale = True
            self._audit_at = now + _LEAST_SECONDS_BETWEEN_AUDITS + oldest.size / _AUDITED_JOBS_A_SECOND

    async def _count_ranges(self) -> list[int]:
        bounds = [*(repr(segment.low) for segment in self._segments), "inf"]
        sizes: list[int] = []
        for start in range(0, len(self._segments), _RANGES_AT_ONCE):
            sizes += await self._redis.run(_SIZES, [self.key], *bounds[start : start + _RANGES_AT_ONCE + 1])
        return sizes

    def _join_small_segments(self) -> None:
        joined = self._segments[:1]
        for segment in self._segments[1:]:
            last = joined[-1]
            is_small = last.size + segment.size <= PAGE_JOBS // 2
            if is_small and not (last.is_stale or segment.is_stale):
                _extend(last.scores, segment.scores)
                last.size += segment.size
                last.read_at = min(last.read_at or 0, segment.read_at or 0)
            else:
                joined.append(segment)
        self._segments = joined

    def _next_to_read(self) -> int:
        """Every other page goes to the jobs that are due first, and the rest go round, so none starves."""
        stale = [index for index, segment in enumerate(self._segments) if segment.is_stale]
        self._pages_read += 1
        if self._pages_read % 2:
            return stale[0]
        index = next((each for each in stale if self._segments[each].low > self._swept_to), stale[0])
        self._swept_to = self._segments[index].low
        return index

    async def read_page(self) -> float:
        """Read from a stale range. Returns the work that this took, where 1 is a full page."""
        index = self._next_to_read()
        segment, following = self._segments[index], self._segments[index + 1 : index + 2]
        high = following[0].low if following else math.inf
        bounds = (repr(segment.low), repr(high), _size(segment.earlier_pages))
        has_ended, size, queues = await self._redis.run(_PAGE, [self.key], *bounds, PAGE_JOBS, PAGE_BYTES)
        page: Scores = {name: array("d", map(float, scores.split())) for name, scores in queues}
        work = max(_size(page) / PAGE_JOBS, size / PAGE_BYTES)
        if has_ended:
            _extend(segment.earlier_pages, page)
            self._store(segment, segment.earlier_pages)
        elif (last := max(own[-1] for own in page.values())) > segment.low:
            self._split(index, last)
            self._store(segment, _divided(page, last)[0])
        else:
            if (above := math.nextafter(last, math.inf)) < high:
                self._split(index, above)
            _extend(segment.earlier_pages, page)
        return work

    def _split(self, index: int, cut: float) -> None:
        segment = self._segments[index]
        segment.scores, rest = _divided(segment.scores, cut)
        segment.size = _size(segment.scores)
        self._segments.insert(index + 1, _Segment(cut, rest, _size(rest), read_at=segment.read_at))

    def _store(self, segment: _Segment, scores: Scores) -> None:
        before = segment.scores
        self.revisions.update(queue for queue in before | scores if before.get(queue) != scores.get(queue))
        segment.scores, segment.size, segment.earlier_pages = scores, _size(scores), {}
        segment.is_stale, segment.read_at = False, time.monotonic()
