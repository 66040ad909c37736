import heapq
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from oxherd.runtime.shares import FairShares
from oxherd_backends.contract.counts import QueueCounts, ScalingHints
from oxherd_operator.sidecar.combining import combine
from oxherd_operator.sidecar.meter import RateMeter

pytestmark = pytest.mark.unit

QUEUES = st.lists(st.tuples(st.integers(1, 10), st.floats(0.05, 1)), min_size=2, max_size=4)


@settings(max_examples=25)
@given(QUEUES, st.integers(1, 8))
def test_busy_queues_hold_slots_by_their_weights_whatever_their_jobs_take(queues, slots):
    now, running, held = 0, [], Counter()
    weights = {n: weight for n, (weight, _) in enumerate(queues)}
    shares = FairShares(weights, lambda: now)
    for queue in weights:
        shares.has_work(queue)
    while now < 400:
        while len(running) < slots:
            shares.started(queue := next(filter(shares.is_next, weights)))
            heapq.heappush(running, (now + queues[queue][1], queue))
        now, queue = heapq.heappop(running)
        shares.ended(queue, queues[queue][1])
        held[queue] += queues[queue][1]
    for queue, weight in weights.items():
        assert held[queue] / held.total() == pytest.approx(weight / sum(weights.values()), rel=0.1)


def test_scaling_counts_every_queue_up_to_its_own_pause_and_limit():
    counts = [
        QueueCounts(waiting=5, active=1),
        QueueCounts(waiting=100, active=0, paused=True),
        QueueCounts(waiting=50, active=1, hints=ScalingHints(concurrency=3)),
    ]
    total = combine([RateMeter(each, 0) for each in counts]).counts
    assert (total.waiting, total.active, total.waiting - total.held_back, total.paused) == (155, 2, 7, False)


def test_one_queue_with_no_count_keeps_the_sum_from_reading_as_zero():
    def active(*counts):
        return combine([RateMeter(QueueCounts(waiting=0, active=each), 0) for each in counts]).counts.active

    assert (active(0, 0), active(0, None), active(2, None)) == (0, None, 2)
