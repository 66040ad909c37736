"""What the docs promise of cron patterns. Agreement with Node is tested in tests/backends/bullmq/interop."""

from datetime import datetime

import pytest

from oxherd_backends.cron import Cron, InvalidSchedule

pytestmark = pytest.mark.unit


def next_in_new_york(pattern, after):
    start = datetime.fromisoformat(after)
    run = Cron(pattern, "America/New_York").next_after(round(start.timestamp() * 1000))
    return datetime.fromtimestamp(run / 1000, start.tzinfo).isoformat(timespec="minutes")


def test_a_time_that_the_clock_skips_runs_an_hour_later():
    assert next_in_new_york("30 2 * * *", "2021-03-13T12:00-04:00") == "2021-03-14T03:30-04:00"


def test_a_time_that_the_clock_repeats_runs_once():
    assert next_in_new_york("30 1 * * *", "2021-11-06T12:00-04:00") == "2021-11-07T01:30-04:00"
    assert next_in_new_york("30 1 * * *", "2021-11-07T01:30-04:00") == "2021-11-08T02:30-04:00"


def test_a_pattern_for_every_hour_runs_in_both_passes_of_a_repeated_hour():
    assert next_in_new_york("30 * * * *", "2021-11-07T01:30-04:00") == "2021-11-07T02:30-04:00"


@pytest.mark.parametrize(("after", "run"), [(59_999, 60_000), (60_000, 120_000), (60_001, 120_000), (-1, 0)])
def test_the_next_run_is_strictly_after_the_start(after, run):
    assert Cron("* * * * *").next_after(after) == run


@pytest.mark.parametrize("after", [253_402_300_799_000, 10**18, 10**20, 10**30])
def test_there_is_no_run_after_the_year_9999(after):
    assert Cron("@yearly").next_after(after) is None


def test_spaces_and_the_letter_case_of_a_zone_are_cleaned():
    cron = Cron("  0  9 * *\tMon\r\n", " europe/BERLIN\n")
    assert (cron.pattern, cron.time_zone) == ("0 9 * * Mon", "Europe/Berlin")


@pytest.mark.parametrize(
    ("pattern", "cause"),
    [
        (" ", "the pattern is empty"),
        ("61 * * * *", "minute 61 is not in 0-59"),
        ("0 22-2 * * *", "hour range 22-2 runs backwards"),
        ("*/0 * * * *", "minute */0 has a step of 0"),
        ("1,,2 * * * *", "minute '' is not a value"),
        ("\u0663 * * * *", "minute '\u0663' is not a value"),
        ("0 0 15W * *", "day of month '15W' is not a number in 1-31"),
        ("0 0 * * monday", "day of week 'monday' is not a number in 0-7 or a name (sun-sat)"),
        ("0 0 * * 0,7", "day of week 0 is listed more than once"),
        ("0 0 * * L", "needs one day before L"),
        ("0 0 * * 1#6", "must be one day, # and 1-5"),
        ("0 0 30 feb *", "month feb has no day 30, so the pattern never fires"),
        ("H * * * *", "H picks a new random value"),
        ("0 H(1-5)/2 * * *", "H picks a new random value"),
        ("0 0 0 1 1 * 2030", "the pattern has 7 fields"),
        ("@reboot", "'@reboot' is not one of @secondly"),
        pytest.param("0 0 1" + ",31" * 300 + " 4 *", "lists 301 values; the limit is 256", id="many values"),
        pytest.param("1," * 1_000_000, "has 2000000 characters; the limit is 1024", id="long"),
    ],
)
def test_a_bad_pattern_is_refused_with_the_cause(pattern, cause):
    with pytest.raises(InvalidSchedule) as refusal:
        Cron(pattern)
    assert refusal.value.field == "pattern"
    assert cause in str(refusal.value)


@pytest.mark.parametrize(
    "zone", ["Mars/Olympus", "", "Europe", "local", "PST", "Factory", "UTC+24", "../zones"]
)
def test_an_unknown_zone_is_refused_by_name(zone):
    with pytest.raises(InvalidSchedule) as refusal:
        Cron("@daily", zone)
    assert refusal.value.field == "timeZone"
    assert f"unknown time zone {zone!r}" in str(refusal.value)


def test_a_refusal_passes_no_control_character_on_to_a_terminal():
    with pytest.raises(InvalidSchedule) as refusal:
        Cron("\x1b[2J * * * *")
    assert str(refusal.value).isprintable()
