"""The queues that a delay goes through."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from oxherd_backends.brokers.rabbitmq.delays import SHORTEST_STEP_MS, steps_of

pytestmark = pytest.mark.unit


@given(st.integers(1, 40 * 86_400_000))
def test_a_delay_is_never_short_and_hardly_longer(delay_ms):
    steps = steps_of(delay_ms)
    assert 0 <= sum(steps) - delay_ms < SHORTEST_STEP_MS
    assert {*steps} <= {SHORTEST_STEP_MS << bit for bit in range(25)}
    assert steps == sorted({*steps})
