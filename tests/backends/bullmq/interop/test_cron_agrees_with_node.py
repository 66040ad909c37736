"""Our cron against BullMQ's own, in one long-lived Node process.

Clock changes are taken from past years: Node and the tzdata package each carry their own release of the
zone rules, and releases differ about the future.
"""

import json
import subprocess
from datetime import datetime
from functools import cache
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hack.tools import ROOT, tool
from oxherd_backends.bullmq.engine.schedules import template_of
from oxherd_backends.contract.jobs import NewJob, Schedule
from oxherd_backends.contract.options import JobDefaults
from oxherd_backends.cron import Cron, InvalidSchedule
from oxherd_backends.cron.zones import find_zone
from tests.support.peer import CLIENTS

RUNS = 3
QUARTER_HOUR = 900_000
MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
WEEKDAYS = ["sun", "mon", "tue", "wed", "thu", "fri", "sat", "sun"]
ZONES = {
    "America/New_York": 2021,
    "Europe/Dublin": 2021,  # its winter is the exception, not its summer
    "Australia/Lord_Howe": 2021,  # by half an hour
    "Pacific/Chatham": 2021,  # at a quarter to the hour
    "Antarctica/Troll": 2021,  # by two hours
    "Africa/Casablanca": 2021,  # twice in five weeks
    "America/Havana": 2020,  # two midnights, on the first of a month
    "America/Santiago": 2021,  # no midnight
    "America/Asuncion": 2017,  # no midnight, on the first of a month
    "Africa/Cairo": 2023,
    "Asia/Beirut": 2021,
    "America/Nuuk": 2024,  # no last hour of the day
    "Pacific/Apia": 2011,  # no 30 December
}

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=300)


def asking(client):
    command = [tool("node"), ROOT / "tests/support/node/cron.mjs", CLIENTS[client]]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as node:

        def ask(pattern, zone, after):
            question = {"pattern": pattern, "timeZone": zone, "after": after, "count": RUNS}
            print(json.dumps(question), file=node.stdin, flush=True)
            return json.loads(node.stdout.readline())

        yield ask


@pytest.fixture(scope="module")
def node_runs():
    yield from asking("v6")


@pytest.fixture(scope="module")
def v5_runs():
    yield from asking("v5")


def our_runs(pattern, zone, after):
    try:
        cron = Cron(pattern, zone)
    except InvalidSchedule:
        return None
    runs = []
    while len(runs) < RUNS and after is not None:
        after = cron.next_after(after)
        runs.append(after)
    return runs


def ms(text):
    return int(datetime.fromisoformat(text).timestamp() * 1000)


@cache
def clock_changes(zone):
    rules = find_zone(zone)[1]
    moments = range(ms(f"{ZONES[zone]}-01-01T00:00Z"), ms(f"{ZONES[zone] + 1}-01-01T00:00Z"), QUARTER_HOUR)
    offsets = [(at, datetime.fromtimestamp(at / 1000, rules).utcoffset()) for at in moments]
    return [at for (_, before), (at, after) in pairwise(offsets) if before != after]


def fields(low, high, names=(), special=()):
    numbers = st.integers(low, high).map(str)
    spellings = [spell(name) for name in names for spell in (str.lower, str.upper, str.title)]
    value = numbers | st.sampled_from(spellings) if names else numbers
    span = st.lists(st.integers(low, high), min_size=2, max_size=2).map(
        lambda ends: "{}-{}".format(*sorted(ends))
    )
    stepped = st.builds("{}/{}".format, st.just("*") | value | span, st.integers(1, high + 1))
    item = st.one_of(value, span, stepped, *(value.map(form.format) for form in special))
    return st.sampled_from("*?") | item | st.lists(item, min_size=2, max_size=3).map(",".join)


patterns = st.builds(
    lambda count, *six: " ".join(six[-count:]),
    st.sampled_from([5, 6, 5, 6, 4, 3, 2, 1]),
    fields(0, 59),
    fields(0, 59),
    fields(0, 23),
    fields(1, 31, special=["L"]),
    fields(1, 12, MONTHS),
    fields(0, 7, WEEKDAYS, special=["{}L", "{}#1", "{}#5"]),
)
moments = st.integers(0, ms("2110-01-01T00:00Z"))


@st.composite
def cases_at_a_clock_change(draw):
    zone = draw(st.sampled_from(list(ZONES)))
    change = draw(st.sampled_from(clock_changes(zone)))
    wall = datetime.fromtimestamp(change / 1000, find_zone(zone)[1])
    nearby_hours = st.sets(st.integers(-2, 2).map(lambda by: str((wall.hour + by) % 24)), min_size=1)
    hour = draw(nearby_hours.map(sorted).map(",".join) | st.sampled_from(["*", "9", "*/2"]))
    time = draw(st.sampled_from(["0", "30", "50", "*/15", "*", "*/20 59"]))
    day = draw(st.sampled_from(["* * *", f"{wall.day} * *", f"* {wall.month} *", f"* * {wall.isoweekday()}"]))
    quarters = draw(st.integers(-8, 8) | st.integers(-200, 0) | st.integers(-4000, 0))
    nudge = draw(st.sampled_from([0, -1, 1, -1000, 1000]))
    return f"{time} {hour} {day}", zone, change + quarters * QUARTER_HOUR + nudge


@seeded
@given(patterns, st.sampled_from(["UTC", "UTC+5:45", "UTC-0:30"]), moments)
def test_any_pattern_gives_the_runs_or_the_refusal_that_node_gives(node_runs, pattern, zone, after):
    assert our_runs(pattern, zone, after) == node_runs(pattern, zone, after)


@seeded
@given(patterns, st.integers(0, 30), st.sampled_from("07*?,-/#LlW "), moments)
def test_a_mistyped_pattern_is_taken_as_node_takes_it(node_runs, pattern, place, typo, after):
    place %= len(pattern) + 1
    pattern = pattern[:place] + typo + pattern[place:]
    assert our_runs(pattern, "UTC", after) == node_runs(pattern, "UTC", after)


@settings(seeded, max_examples=600)
@given(cases_at_a_clock_change())
def test_runs_around_a_clock_change_are_nodes(node_runs, case):
    pattern, zone, after = case
    cron = Cron(pattern, zone)
    for run in node_runs(*case):
        if run is not None and run <= after:
            assert cron.next_after(after) > after
        else:
            assert cron.next_after(after) == run
        after = run


@pytest.mark.parametrize(
    "pattern",
    [
        *["@secondly", "@minutely", "@hourly", "@daily", "@weekdays", "@weekends", "@weekly", "@monthly"],
        *["@yearly", "@annually", "@midnight", "@reboot", "@DAILY"],
        *["0 0 29 2 *", "0 0 30 2 *", "0 0 31 2,4 *", "0 0 30 2 1", "0 0 30,L 2 *", "0 0 * 2 1#5"],
        *["0 0 * * 0,7", "0 0 * * 0-7", "0 0 * * 0L,7L", "0 0 * * *#2", "0 0 */15,31 4 *", "0 0 */15,31 5 *"],
    ],
)
def test_macros_rare_dates_and_repeats_are_taken_as_node_takes_them(node_runs, pattern):
    after = ms("2072-03-01T00:00Z")  # the next fifth Monday in February is 40 years off
    assert our_runs(pattern, "UTC", after) == node_runs(pattern, "UTC", after)


@pytest.mark.parametrize(
    ("pattern", "zone", "after"),
    [
        ("0 9 * * *", "Australia/Lord_Howe", "2021-04-03T09:00+11:00"),
        ("50 * * * *", "Pacific/Chatham", "2021-04-04T02:50+13:45"),
    ],
)
def test_there_is_no_next_run_where_nodes_search_goes_in_circles(node_runs, pattern, zone, after):
    assert our_runs(pattern, zone, ms(after)) == node_runs(pattern, zone, ms(after)) == [None]


def test_where_node_names_a_run_in_the_past_we_name_the_coming_one(node_runs):
    case = ("20,50 * * * *", "Pacific/Chatham", ms("2021-04-04T02:50+13:45"))
    assert node_runs(*case)[0] == ms("2021-04-04T02:20+13:45")
    assert our_runs(*case)[0] == ms("2021-04-04T03:20+13:45")


@pytest.mark.parametrize(
    ("pattern", "zone"),
    [(" @daily\r\n", "europe/berlin "), ("\ufeff0\t9 * *\xa0mon", "utc+2"), ("0 9 * * *", "utc")],
)
def test_node_takes_the_cleaned_spellings_with_the_same_meaning(node_runs, pattern, zone):
    cron = Cron(pattern, zone)
    after = ms("2021-06-01T00:00Z")
    assert node_runs(cron.pattern, cron.time_zone, after) == our_runs(pattern, zone, after)


@seeded
@given(patterns | st.sampled_from(["@secondly", "@minutely", "@weekdays", "@weekends", "@annually"]), moments)
def test_v5_can_continue_the_pattern_that_we_store(node_runs, v5_runs, pattern, after):
    if (runs := our_runs(pattern, "UTC", after)) is None:
        return
    stored = template_of(Schedule("s", NewJob(), pattern=pattern), JobDefaults()).repeat["pattern"]
    assert node_runs(stored, "UTC", after) == runs
    if pattern.startswith("@") or len(pattern.split()) >= 5:
        theirs = v5_runs(stored, "UTC", after)
        assert theirs is not None
        assert theirs == runs or "#" in pattern  # v5 applies it to the day of the month too
