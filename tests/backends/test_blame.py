"""Who is blamed for a worker's death, as BullMQ's notes and Kafka's checkpoints store it."""

from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from oxherd_backends.brokers.kafka.checkpoint import Checkpoint
from oxherd_backends.bullmq.engine.stalls import Run, StallNote, StallNotes
from oxherd_backends.contract.crashes import MOST_CRASHES, CrashLog
from oxherd_backends.helpers.clock import now_ms
from oxherd_backends.reliability.blame import Suspicion, crashes_among

pytestmark = pytest.mark.unit


def starts_until_refused(fates, concurrency, max_stalls):
    """A job's starts, each on a pod of its own, and each ended by a death."""
    crashes, note, alone = [], None, 0
    for stalls, fate in enumerate(fates):
        notes = StallNotes(f"pod-{stalls}", concurrency, max_stalls, lambda: CrashLog(tuple(crashes)))
        if stalls or note:
            note, refusal = notes.at_start(note, stalls, stalls + 1, 0, None)
            if refusal:
                return stalls, alone
        if fate == "preempted":
            note = replace(note or StallNote(start=stalls + 1), run=Run.STOPPING)
        elif note and note.suspicion.must_run_alone:
            note, alone = replace(note, run=Run.ALONE), alone + (fate == "crash")
        if fate == "crash":
            crashes.append((now_ms(), f"pod-{stalls}", None))
        note = note and StallNote.read(str(note))
    return None, alone


@given(
    st.lists(st.sampled_from(["preempted", "lost node", "crash"]), max_size=30),
    st.sampled_from([1, 50]),
    st.integers(1, 4),
)
def test_a_job_fails_after_two_shared_crashes_and_its_own_however_often_its_pod_is_taken_away(
    fates, concurrency, max_stalls
):
    refused_at, alone = starts_until_refused([*fates, "preempted"], concurrency, max_stalls)
    if fates.count("crash") < 2 + max_stalls + 1:
        assert refused_at is None
    else:
        assert (fates[:refused_at].count("crash"), alone) == (2 + max_stalls + 1, max_stalls + 1)


def test_a_note_of_the_release_is_read_whole():
    assert StallNote.read("3 2 1 4 alone") == StallNote(3, Suspicion(2, 1), 4, Run.ALONE)


@pytest.mark.parametrize(
    ("log", "expected"),
    [
        (None, 3),
        (CrashLog(), 0),
        (CrashLog(((10_000, "ours", None), (50_000, "ours", None), (50_000, "another", None))), 1),
        (CrashLog(((50_000, "another", None),) * MOST_CRASHES), 3),
    ],
    ids=["outside Kubernetes", "no crash", "one of three", "more than it holds"],
)
def test_a_death_counts_unless_the_log_shows_that_it_was_no_crash(log, expected):
    assert crashes_among(3, log, since=40_000, where="ours") == expected


@pytest.mark.parametrize("text", ["{", "[1]", '[["soon", "pod", null]]'])
def test_a_log_that_cannot_be_read_excuses_nothing(tmp_path, text):
    (path := tmp_path / "crashes").write_text(text)
    assert CrashLog.read(str(path)) is None


@pytest.mark.parametrize(("crashed", "shared"), [("owner", 1), ("another", 0)])
def test_a_partitions_last_owner_counts_only_if_it_crashed(crashed, shared):
    stored = Checkpoint().write(5, [(5, 6)], None, 6, (1000, "owner"))
    assert (
        Checkpoint.take_over(5, stored, CrashLog(((2000, crashed, None),))).history_of(5).shared_deaths
        == shared
    )
