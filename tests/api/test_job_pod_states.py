"""The table of a job's pod, on its own."""

import itertools
import random
import typing

import pytest

from hack.tools import ROOT
from oxherd_api.job_pod_states import (
    TABLE,
    UNENDED,
    USUAL_REASON,
    Fate,
    Phase,
    Reason,
    State,
    advance,
    state_of,
)

pytestmark = pytest.mark.unit

SPENDS_AN_ATTEMPT = (Fate.COMPLETE, Fate.FAIL_ATTEMPT, Fate.FAIL_FOR_GOOD)
FATE_OF_STATE = {"Succeeded": Fate.COMPLETE, "Failed": Fate.FAIL_ATTEMPT, "Unrecoverable": Fate.FAIL_FOR_GOOD}
UNSTARTED = (Phase.WAITING, Phase.FAILED_START)


def test_each_reason_has_a_row_that_can_be_reached_and_is_in_the_manual():
    manual = (ROOT / "docs/internals/pod-per-job.md").read_text()
    assert [each for each in Reason if advance(Reason.STARTING, each) is not each] == []
    assert [each for each in Reason if f"`{each}`" not in manual] == []


@pytest.mark.parametrize("state", typing.get_args(State))
def test_a_state_that_was_stored_with_no_reason_keeps_its_meaning(state):
    assert state_of(USUAL_REASON[state], has_ended=state not in UNENDED) == state


@pytest.mark.parametrize("reason", Reason)
def test_the_state_alone_tells_whether_an_attempt_is_spent(reason):
    """The scheduler pod is replaced after the operator, and until then knows only the states."""
    row = TABLE[reason]
    assert (row.ends_as in UNENDED, state_of(reason, has_ended=False) in UNENDED) == (False, True)
    assert FATE_OF_STATE.get(row.ends_as) == (row.fate if row.fate in SPENDS_AN_ATTEMPT else None)


@pytest.mark.parametrize("reason", [each for each in Reason if TABLE[each].is_blocked])
def test_a_blocked_pod_can_give_up_its_place_and_makes_the_worker_unready(reason):
    assert advance(reason, Reason.DISPLACED) is Reason.DISPLACED
    assert TABLE[reason].fate is Fate.STEP_ASIDE
    assert TABLE[reason].problem or reason is Reason.SUSPENDED


@pytest.mark.parametrize("seed", range(10))
def test_whatever_is_seen_in_whatever_order(seed):
    chance = random.Random(seed)
    for _ in range(500):
        seen = chance.choices(list(Reason), k=chance.randint(1, 6))
        path = [advance(Reason.STARTING, *seen[:count]) for count in range(len(seen) + 1)]
        phases, fate = [TABLE[each].phase for each in path], TABLE[path[-1]].fate
        # Only a sign that the work ran spends an attempt, and only its own success completes the job.
        has_run = {Reason.COMPLETED, Reason.FAILED, Reason.UNRECOVERABLE, Reason.TIMED_OUT} & set(seen)
        assert has_run or fate not in SPENDS_AN_ATTEMPT, seen
        if fate is Fate.COMPLETE:
            earlier = phases[: path.index(Reason.COMPLETED)]
            assert set(earlier) <= {Phase.WAITING, Phase.WORKING}, seen
        for before, now in itertools.pairwise(path):
            was = TABLE[before].phase
            # A pod at work is never stopped for being late, or to make room.
            if was not in UNSTARTED and now is not before:
                assert now not in (Reason.START_TIMEOUT, Reason.DISPLACED, Reason.OUTDATED), seen
                assert TABLE[now].phase is not Phase.WAITING, seen
            # How a pod exits after Oxherd has stopped it changes nothing, nor does a deletion after its exit.
            assert was is not Phase.STOPPING or now is before, seen
            assert was is not Phase.EXITED or now in (before, Reason.CLAIM_LOST), seen
        assert advance(path[-1], seen[-1]) is path[-1], seen
