"""What a PostgreSQL worker skips in the index of waiting jobs."""

from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from oxherd_backends.bullmq.postgres.bookmarks import SETTLING_SECONDS, Bookmarks, Front, Sighting
from oxherd_backends.bullmq.postgres.gaps import EVERYWHERE, MOST_GAPS_OF_A_PRIORITY, Gaps

pytestmark = pytest.mark.unit


def is_scanned(place, spans):
    return any(a <= place[0] <= b and c <= place[1] <= d for a, b, c, d in spans)


STEPS = st.tuples(st.sampled_from(["add", "lifo", "delay", "promote", "take", "take"]), st.integers(0, 3))


@given(st.lists(STEPS, min_size=30, max_size=150))
def test_no_waiting_job_is_ever_in_a_gap_and_the_spans_are_in_order(steps):
    gaps, waiting, delayed, newest = Gaps(), set(), [], 0
    for priority in (0, 1, 3):
        gaps.start_over(priority, None, 0)
    for step, priority in steps:
        if step == "take":
            waiting.discard(place := min(waiting, default=None))
            gaps.cover_up_to(place, newest)
            assert place is None or place[0] == 2 or not is_scanned(place, gaps.spans())
        elif step == "promote":
            due, delayed = delayed[priority:], delayed[:priority]
            waiting.update(due)
            gaps.open_at(due)
        else:
            newest += 1
            (delayed.append if step == "delay" else waiting.add)(
                (priority, -newest if step == "lifo" else newest)
            )
        spans = gaps.spans()
        assert all(is_scanned(place, spans) for place in waiting)
        edges = [edge for a, b, c, d in spans for edge in ((a, c), (b, d))]
        assert edges == sorted(edges)


def test_many_promoted_jobs_leave_only_the_widest_gaps():
    gaps = Gaps()
    assert gaps.spans() == [EVERYWHERE]
    gaps.start_over(0, None, 10_000)
    gaps.open_at((0, seq) for seq in range(2, 2000, 2))
    assert len(gaps.spans()) == MOST_GAPS_OF_A_PRIORITY + 3
    assert is_scanned((0, 1998), gaps.spans())
    assert not is_scanned((0, 5000), gaps.spans())


class Worker:
    """Bookmarks that each step shows an empty queue."""

    def __init__(self):
        self.time = SimpleNamespace(now=0)
        self.bookmarks = Bookmarks(10**6, lambda: self.time.now)
        self.bookmarks.note_survey(self.bookmarks.start(), self.seen(0), [Front(0, None, 10**6)], 0, 0)

    def seen(self, last_seq, *still_open):
        return Sighting(last_seq, (0, 0, still_open), None, None)

    def step(self, last_seq, *still_open):
        self.time.now += 2 * SETTLING_SECONDS
        self.bookmarks.note_taken(self.bookmarks.start(), self.seen(last_seq, *still_open), [], True, 0)

    def scans(self, seq):
        return is_scanned((0, seq), self.bookmarks.start().spans)


def test_the_end_of_a_transaction_opens_only_what_it_could_have_numbered():
    worker = Worker()
    for last_seq, *still_open in [(100,), (200,), (300, 7), (400, 7), (500, 7)]:
        worker.step(last_seq, *still_open)
    assert not worker.scans(250)
    worker.step(600)
    assert [worker.scans(seq) for seq in (50, 250, -250)] == [False, True, True]


def test_gaps_grow_although_some_transaction_is_always_open():
    worker = Worker()
    for n in range(1, 20):
        worker.step(100 * n, n)
    assert not worker.scans(1500)


def test_a_restored_database_numbers_its_jobs_anew():
    worker = Worker()
    for last_seq in (1000, 1000, 10):
        worker.step(last_seq)
    assert worker.scans(11)


def test_what_a_statement_saw_before_a_promotion_does_not_hide_the_job():
    worker = Worker()
    worker.step(100)
    worker.step(100)
    start = worker.bookmarks.start()
    worker.bookmarks.note_promoted([(0, 50)])
    worker.bookmarks.note_taken(start, worker.seen(100), [], True, 0)
    assert worker.scans(50)
