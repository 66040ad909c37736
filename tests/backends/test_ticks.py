import pytest
from hypothesis import given
from hypothesis import strategies as st

from oxherd import InvalidJob, JobOptions, NewJob
from oxherd_backends.contract.jobs import Schedule, ScheduleState
from oxherd_backends.contract.settings import ServerSettings
from oxherd_backends.ticks import after_firing, planned
from tests.support.queues import opened

pytestmark = pytest.mark.unit

START = 1_800_000_000_000
TIMINGS = st.sampled_from(
    [{"every_ms": 1000, "start_at": START}, {"pattern": "* * * * * *", "immediately": True}]
)


def fired(schedule, looks):
    state, ticks = ScheduleState(), []
    for now in looks:
        state = planned(schedule, state, now)
        if state.next_run_at is not None and state.next_run_at <= now:
            ticks.append(state.next_run_at)
            state = after_firing(schedule, state, now)
    return ticks


@given(TIMINGS, st.lists(st.integers(0, 20_000)), st.none() | st.integers(1, 5))
def test_whenever_it_looks_no_tick_is_repeated_early_off_the_beat_or_past_the_limit(timing, offsets, limit):
    looks = [START, *sorted(START + each for each in offsets)]
    ticks = fired(Schedule("s", NewJob(), limit=limit, **timing), looks)
    assert ticks == sorted(set(ticks))
    assert all(tick % 1000 == 0 and tick <= looks[-1] for tick in ticks)
    # One for each second in which it looked: missed ticks collapse.
    assert len(ticks) == min(len({look // 1000 for look in looks}), limit or len(looks))


def test_an_edit_of_the_timing_moves_the_next_tick_and_an_end_date_stops_it():
    hourly = planned(Schedule("s", NewJob(), pattern="0 * * * *"), ScheduleState(), START + 1)
    assert hourly.next_run_at == START + 3_600_000
    assert (
        planned(Schedule("s", NewJob(), pattern="* * * * *"), hourly, START + 1).next_run_at == START + 60_000
    )
    assert (
        planned(Schedule("s", NewJob(), pattern="0 * * * *", end_at=START + 5), hourly, START + 1).next_run_at
        is None
    )


def test_an_edit_of_the_timing_keeps_a_tick_that_is_due():
    due = planned(Schedule("s", NewJob(), pattern="0 * * * *"), ScheduleState(), START - 1)
    edited, now = Schedule("s", NewJob(), pattern="30 * * * *"), START + 60_000
    assert (state := planned(edited, due, now)).next_run_at == START
    assert after_firing(edited, state, now).next_run_at == START + 1_800_000
    postponed = Schedule("s", NewJob(), every_ms=1000, start_at=now + 5000)
    assert planned(postponed, due, now).next_run_at == now + 5000


@pytest.mark.parametrize(
    ("backend", "scheme", "job", "cause"),
    [
        ("celery", "redis", NewJob("shop.ship", {"to": "ann"}), "only args and kwargs"),
        ("celery", "redis", NewJob("shop.ship", options=JobOptions(priority=10)), "from 0 to 9"),
        ("celery", "amqp", NewJob("shop.ship", {"args": 1}), "an array in data.args"),
        ("servicebus", "servicebus", NewJob(data="x" * 300_000), "data takes"),
    ],
)
async def test_a_job_that_cannot_be_sent_is_refused_before_its_first_tick(backend, scheme, job, cause):
    schedule = Schedule("yearly", job, pattern="0 0 1 1 *")
    async with opened(ServerSettings(backend=backend, url=f"{scheme}://127.0.0.1:1")) as unconnected:
        with pytest.raises(InvalidJob, match=cause):
            await unconnected.scheduler.keep_schedule("mail", schedule, ScheduleState())
