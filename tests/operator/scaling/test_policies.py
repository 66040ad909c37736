"""`schedules` and `scaleUp`, in the pure decision."""

from datetime import datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from oxherd_api.errors import TerminalError
from oxherd_api.resource import QueueStatus
from oxherd_api.scaling import Load, Scaling
from oxherd_api.worker import WorkerSpec, WorkerStatus
from oxherd_operator.scaling.decision import decide_replicas
from oxherd_operator.scaling.ramp import MOST_STEPS
from tests.support.manifests import worker
from tests.support.objects import NOW, parsed

pytestmark = pytest.mark.unit

SECOND = timedelta(seconds=1)
OFFICE = {"pattern": "0 9 * * mon-fri", "timeZone": "Europe/Berlin", "duration": "8h", "minReplicas": 3}


def spec(concurrency=1, **autoscaling):
    policy = {"maxReplicas": 100, "cooldown": "0s"} | autoscaling
    return WorkerSpec.model_validate(worker(concurrency=concurrency, autoscaling=policy)["spec"])


def decide(policy, now=NOW, before=None, why_unknown=None, load=None, **counts):
    status = WorkerStatus(
        queue=QueueStatus(**{"waiting": 0, "active": 0} | counts),
        scaling=before,
        load=load,
    )
    return decide_replicas(policy, status, now, why_unknown)


def choice(*arguments, **options):
    scaling = decide(*arguments, **options).scaling
    return scaling.replicas, scaling.reason


def having(replicas):
    return Scaling(replicas=replicas, reason="Backlog", message="", demand=replicas)


def windows(schedule, start, end):
    """When the minimum applies, found only by following the decision's own requests to look again."""
    now, found, was = datetime.fromisoformat(start), [], 0
    while now < datetime.fromisoformat(end):
        decision = decide(spec(schedules=[schedule]), now)
        if decision.scaling.replicas != was:
            found.append(f"{now:%d %H:%M}")
        now, was = min(decision.recheck_at, now + timedelta(minutes=7)), decision.scaling.replicas
    return found


def test_office_hours_follow_the_wall_clock_across_daylight_saving():
    spring = windows(OFFICE, "2027-03-26T00:00Z", "2027-03-30T00:00Z")
    autumn = windows(OFFICE, "2027-10-29T00:00Z", "2027-11-02T00:00Z")
    assert spring == ["26 08:00", "26 16:00", "29 07:00", "29 15:00"]
    assert autumn == ["29 07:00", "29 15:00", "01 08:00", "01 16:00"]


def test_a_start_in_a_skipped_or_a_repeated_hour_opens_one_whole_window():
    night = OFFICE | {"pattern": "30 2 * * *", "duration": "45m"}
    assert windows(night, "2027-03-27T20:00Z", "2027-03-28T20:00Z") == ["28 01:30", "28 02:15"]
    assert windows(night, "2027-10-30T20:00Z", "2027-10-31T20:00Z") == ["31 00:30", "31 01:15"]


def test_matches_that_overlap_make_one_window():
    every_minute = OFFICE | {"pattern": "* 9-10 * * *", "timeZone": " utc", "duration": "1m"}
    assert windows(every_minute, "2027-01-04T08:00Z", "2027-01-04T13:00Z") == ["04 09:00", "04 11:00"]


def test_the_highest_open_schedule_is_a_minimum_also_while_the_counts_are_unknown():
    monday = datetime.fromisoformat("2027-01-04T10:00Z")
    policy = spec(minReplicas=1, schedules=[OFFICE, OFFICE | {"minReplicas": 5}, OFFICE | {"minReplicas": 4}])
    assert choice(policy, monday) == choice(policy, monday, why_unknown="down") == (5, "Schedule")
    assert "schedules[1]" in decide(policy, monday).scaling.message
    assert choice(policy, monday, waiting=9) == (9, "Backlog")
    assert choice(policy, monday - timedelta(days=1)) == (1, "MinReplicas")


@pytest.mark.parametrize(
    ("field", "value"), [("pattern", "9 to 5"), ("pattern", "0 9 31 2 *"), ("timeZone", "Europe/Berlln")]
)
def test_a_bad_schedule_is_refused_by_its_field(field, value):
    with pytest.raises(TerminalError, match=rf"spec\.autoscaling\.schedules\.1\.{field}: "):
        _ = parsed(worker(autoscaling={"schedules": [OFFICE, OFFICE | {field: value}]})).spec


def test_pods_come_in_steps_and_a_demand_that_has_passed_adds_none():
    policy = spec(scaleUp={"pods": 2, "per": "10s"}, cooldown="1m")
    first = decide(policy, waiting=50)
    assert (first.scaling.replicas, first.scaling.reason) == (2, "ScaleUpLimit")
    assert first.recheck_at == NOW + 10 * SECOND
    assert choice(policy, NOW + 9 * SECOND, first.scaling, waiting=50) == (2, "ScaleUpLimit")
    assert choice(policy, first.recheck_at, first.scaling, waiting=50) == (4, "ScaleUpLimit")
    assert choice(policy, first.recheck_at, first.scaling) == (2, "Cooldown")


@given(
    st.integers(1, 30),
    st.lists(st.tuples(st.integers(0, 8), st.integers(0, 40)), max_size=60),
    st.sampled_from(["0s", "7s"]),
)
def test_no_period_has_more_new_pods_than_allowed_but_for_first_pods(limit, changes, cooldown):
    policy = spec(scaleUp={"pods": limit, "per": "60s"}, cooldown=cooldown)
    now, before, added = NOW, having(0), []
    for seconds, waiting in changes:
        now += seconds * SECOND
        after = decide(policy, now, before, waiting=waiting).scaling
        assert after.replicas >= min(1, waiting)
        assert len(after.steps or ()) <= MOST_STEPS
        added.append((now, max(0, after.replicas - before.replicas)))
        if after.replicas > max(1, before.replicas):
            assert sum(pods for at, pods in added if now - at < 60 * SECOND) <= limit
        before = after


def test_a_job_that_a_new_worker_is_slow_to_look_for_wakes_it_earlier():
    due = {"next_due_at": NOW + 25 * SECOND}
    assert choice(spec(), **due) == (0, "Idle")
    assert choice(spec(), load=Load(lead_seconds=15), **due) == (1, "DueSoon")
