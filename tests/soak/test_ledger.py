import pytest

from tests.soak.ledger import audit

pytestmark = pytest.mark.unit


def run(job_id, start, finished=True, added=0):
    entry = {"id": job_id, "added": added, "start": start}
    return [entry, entry | {"end": start + 1}] if finished else [entry]


def test_the_audit_finds_losses_doubled_ticks_and_repeats_that_no_fault_explains():
    entries = [
        *run("fine", 1),
        *run("abandoned", 1, finished=False),
        *run("killed", 100, finished=False) + run("killed", 130),
        *run("repeated", 10) + run("repeated", 100),
        *run("repeat:s:1000", 100) + run("repeat:s:1000", 130, added=5),
        *run("repeat:s:2000", 2),
    ]
    found = audit(["fine", "abandoned", "never", "killed", "repeated"], entries, [(100, 101)])
    assert found.problems() == {
        "lost": ["abandoned", "never"],
        "doubled_ticks": ["repeat:s:1000"],
        "unexcused_repeats": ["repeated"],
    }


def test_only_poison_may_fail_and_it_must_within_five_deaths():
    def deaths(job_id, count):
        return [{"id": job_id, "added": 0, "start": 100 * n} for n in range(count)]

    added, sound = ["poison-1", "poison-2", "poison-3", "a"], {"id": "a", "added": 0, "start": 1, "end": 2}
    entries = [*deaths("poison-1", 5), *deaths("poison-2", 6), *deaths("poison-3", 1), sound]
    assert audit(added, entries, [], dict.fromkeys(["poison-1", "poison-2", "a"], "stalled")).problems() == {
        "wrongly_failed": ["a: stalled"],
        "unstopped_poison": ["poison-2", "poison-3"],
    }
