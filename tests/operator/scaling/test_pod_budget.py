"""`maxPods`, against simulated Workers whose pods take 2 s to start."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from oxherd_operator.scaling.budget import LONGEST_WAIT, Budget
from tests.support.simulation import scaling
from tests.support.simulation.scaling import POD_START

pytestmark = pytest.mark.unit

ENDLESS = 10**4


class Team(scaling.Team):
    """A Worker, whose `jobs` of `job_seconds` each arrive at the second `at`."""

    def __init__(self, jobs, job_seconds, at=0, sight="handler", **autoscaling):
        super().__init__(sight, autoscaling={"maxReplicas": 20, "cooldown": "10m"} | autoscaling)
        self.arrivals = {at: [job_seconds] * jobs}


def simulate(max_pods, seconds, *teams):
    """Returns the most pods that there were at once."""
    most = 0
    for now in range(seconds):
        for index, team in enumerate(teams):
            team.waiting += team.arrivals.get(now, [])
            team.work(now)
            team.report(now)
            others = {str(n): each.scaling for n, each in enumerate(teams) if each.scaling and n != index}
            team.scale(now, Budget(max_pods, str(index), others))
            most = max(most, sum(len(each.pods) for each in teams))
    assert not any(team.harmed for team in teams)
    return most


def test_a_worker_alone_has_all_of_the_budget():
    team = Team(ENDLESS, 1)
    assert simulate(6, 10, team, Team(0, 1)) == 6
    assert team.scaling.reason == "MaxPods"
    assert "maxPods of 6" in team.scaling.message


def test_pods_are_shared_in_proportion_to_demand_and_then_stay_put():
    large, small = Team(ENDLESS, 3, maxReplicas=30), Team(ENDLESS, 3, at=20, maxReplicas=10)
    assert simulate(12, 120, large, small) == 12
    assert (set(large.history[40:]), set(small.history[40:])) == ({9}, {3})


def test_idle_pods_give_way_at_once_and_otherwise_keep_their_cooldown():
    first, second = Team(4, 1), Team(3, 60, at=20)
    assert simulate(4, 40, first, second) == 4
    assert (first.history[19], first.history[-1], second.history[-1]) == (4, 1, 3)
    assert max(second.starts) <= 25


def test_long_jobs_keep_their_pods_and_the_first_to_be_idle_goes_to_who_waits():
    slow, late = Team(4, 60), Team(1, 1, at=10)
    assert simulate(4, 80, slow, late) == 4
    assert set(slow.history[:62]) == {4}
    assert 62 <= late.starts[0] <= 67


def test_a_worker_behind_an_endless_backlog_of_long_jobs_gets_one_pod_above_the_budget():
    slow, late = Team(ENDLESS, 500), Team(3, 1, at=10)
    assert simulate(4, 200, slow, late) == 5
    assert late.starts[0] == 10 + LONGEST_WAIT.seconds + POD_START
    assert (len(late.starts), late.history[-1]) == (3, 0)


def test_pods_that_cannot_retire_keep_their_share_while_they_have_a_backlog():
    theirs, late = Team(ENDLESS, 1, sight="named"), Team(3, 1, at=40)
    assert simulate(4, 170, theirs, late) == 5
    assert (set(theirs.history), len(late.starts)) == ({4}, 3)


def test_more_workers_than_pods_take_turns():
    teams = [Team(ENDLESS, 1) for _ in range(3)]
    assert simulate(2, 600, *teams) == 2
    assert min(len(team.starts) for team in teams) > 300


def test_min_replicas_is_kept_and_counts_against_the_budget():
    warm, eager = Team(0, 1, minReplicas=2), Team(ENDLESS, 1)
    assert simulate(5, 20, warm, eager) == 5
    assert (warm.history[-1], eager.history[-1]) == (2, 3)


@settings(max_examples=25)
@given(
    st.integers(1, 8),
    st.lists(st.tuples(st.integers(0, 12), st.sampled_from([1, 4, 40]), st.integers(0, 20)), max_size=4),
)
def test_no_job_is_cut_short_nobody_starves_and_only_a_long_wait_exceeds_the_budget(max_pods, loads):
    assert simulate(max_pods, LONGEST_WAIT.seconds, *(Team(*each) for each in loads)) <= max_pods
    teams = [Team(*each) for each in loads]
    simulate(max_pods, 260, *teams)
    assert all(team.starts for team, (jobs, *_) in zip(teams, loads, strict=True) if jobs)
