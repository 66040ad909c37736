import pytest
from hypothesis import given
from hypothesis import strategies as st

from oxherd_backends.contract.counts import Usage
from oxherd_backends.contract.storage import Footprint, Stored
from oxherd_operator.scheduler.retention import shares_to_keep

pytestmark = pytest.mark.unit

NOTHING = Stored(0, 0)


@given(st.lists(st.integers(0, 1000), max_size=8), st.integers(0, 3000), st.integers(1, 3000))
def test_history_gets_at_most_half_of_the_room_and_the_largest_queue_gives_way_first(sizes, other, limit):
    footprints = {
        str(at): Footprint(NOTHING, Stored(1, size), NOTHING, NOTHING) for at, size in enumerate(sizes)
    }
    shares = shares_to_keep(footprints, Usage(other + sum(sizes), limit))
    kept = {queue: each.history * shares.get(queue, 1) for queue, each in footprints.items()}
    room = max(0, limit - other)
    assert sum(kept.values()) <= room / 2 + 1e-6
    assert bool(shares) == (sum(sizes) > room / 2)
    assert all(kept[trimmed] >= max(kept.values()) - 1e-6 for trimmed in shares)
