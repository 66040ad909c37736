import pytest
from hypothesis import given
from hypothesis import strategies as st

from oxherd_backends.bullmq.engine.jobs import LONGEST_BACKOFF_MS, Rules
from oxherd_backends.bullmq.engine.schedules import following

pytestmark = pytest.mark.unit

times = st.integers(0, 10**13)
json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=3),
    lambda inner: st.lists(inner) | st.dictionaries(st.sampled_from(["count", "age", "limit"]), inner),
    max_leaves=4,
)


@given(times, times, st.integers(1, 10**9))
def test_an_interval_keeps_its_phase_and_collapses_missed_ticks(previous, now, every):
    tick = following({"every": every}, previous, now)
    assert tick > previous
    assert tick >= now
    assert (tick - previous) % every == 0
    assert tick - every <= max(previous, now - 1)


@given(st.integers(0, 10**9), st.integers(1, 10**6), st.floats(0, 1))
def test_a_backoff_stays_within_its_jitter_and_is_bounded(delay, attempt, jitter):
    rules = Rules.read({"backoff": {"type": "exponential", "delay": delay, "jitter": jitter}})
    longest = min(delay * 2 ** min(attempt - 1, 100), LONGEST_BACKOFF_MS)
    assert longest * (1 - jitter) - 1 <= rules.backoff_ms(attempt) <= longest


@given(st.dictionaries(st.sampled_from(["attempts", "removeOnComplete", "removeOnFail"]), json_values))
def test_any_options_give_whole_numbers_or_a_stated_problem(options):
    rules = Rules.read(options)
    bounds = [n for keep in (rules.keep_completed, rules.keep_failed) for n in (keep.count, keep.age_s)]
    assert rules.problem or all(n is None or (type(n) is int and n >= 0) for n in bounds)
