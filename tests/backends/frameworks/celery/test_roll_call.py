"""What is concluded from the answers of Celery's workers, and from their silence."""

import os
import pickle
import sys
from collections import Counter, OrderedDict, deque
from datetime import date
from decimal import Decimal
from types import SimpleNamespace
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from oxherd_backends.contract.errors import BackendError
from oxherd_backends.frameworks.celery import roll_call
from oxherd_backends.frameworks.celery.arrivals import UnseenArrivals
from oxherd_backends.frameworks.celery.etas import Etas, PendingTasks
from oxherd_backends.frameworks.celery.mailbox import Answers
from oxherd_backends.frameworks.celery.roll_call import RollCall
from oxherd_backends.frameworks.celery.routes import matches
from oxherd_backends.frameworks.celery.serializers import Body, deserialize

pytestmark = pytest.mark.unit


class Fleet:
    """A mailbox whose workers each consume the queue of their own name."""

    def __init__(self):
        self.answering, self.silent, self.running = [], 0, []

    async def tell(self, name, method):
        raise AssertionError(f"{name} was told to {method}")

    async def ask(self, method, names=None, expected=0):
        by_name = {}
        for name in self.answering:
            answer = {"active": self.running, "active_queues": [{"name": name}], "stats": {}}[method]
            by_name.setdefault(f"celery@{name}", []).append(answer)
        return Answers(by_name, len(self.answering) + self.silent)


@pytest.fixture
def call(monkeypatch):
    monkeypatch.setattr(roll_call, "INTERVAL_SECONDS", -1)
    fleet = Fleet()
    roll = RollCall(fleet)

    async def call(answering, silent=0, running=()):
        fleet.answering, fleet.silent, fleet.running = answering, silent, list(running)
        await roll.refresh()
        return roll

    return call


async def test_a_worker_that_leaves_is_told_from_one_that_is_silent(call):
    await call("abc")
    assert (await call("bc", silent=1)).of("a").silent == 0, "it may only be stopping"
    roll = await call("c", silent=1)
    assert ([roll.of(queue).silent for queue in "abc"], roll.has_strangers) == ([1, 0, 0], False)


async def test_a_new_worker_may_miss_one_call(call):
    await call("a")
    assert not (await call("a", silent=1)).has_strangers
    assert (await call("a", silent=1)).has_strangers
    assert not (await call("ab")).has_strangers


async def test_nothing_is_assumed_when_one_of_two_has_left_and_one_is_silent(call):
    await call("ab")
    await call("", silent=1)
    roll = await call("", silent=1)
    assert ([roll.of(queue).silent for queue in "ab"], roll.has_strangers) == ([0, 0], True)


async def test_workers_that_share_a_name_are_all_heard(call):
    roll = await call("aa", running=[{"time_start": 5.0}])
    assert (roll.of("a").running, roll.of("a").busy, roll.has_strangers) == (2, {"a": 5000}, False)
    assert [each.host for each in roll.of("a").heard] == ["a", "a"]
    with pytest.raises(BackendError, match="one cannot be stopped alone"):
        await roll.dismiss("a")


async def test_a_worker_is_heard_at_its_first_call_and_may_be_busy_at_its_first_miss(call):
    seen = (await call("a")).of("a")
    assert ([each.host for each in seen.heard], seen.busy) == (["a"], {})
    seen = (await call("", silent=1)).of("a")
    assert (seen.heard, seen.busy.keys()) == ((), {"a"})


async def test_a_malformed_task_still_counts_as_running(call):
    tasks = [{"time_start": float("nan")}, {"time_start": "x", "delivery_info": 3}, {"time_start": 1e300}]
    assert (await call("a", running=tasks)).of("a").running == 3


def test_only_tasks_that_were_never_counted_are_unseen_arrivals():
    arrivals = UnseenArrivals(started=0, pending=100)
    draining = [(0, 60), (40, 20), (80, 0), (100, 0)]
    assert [arrivals.record(*look) for look in draining] == [0, 0, 0, 0]
    assert arrivals.record(103, 0) == 3
    purged = [(103, 500), (103, 0), (104, 0), (106, 0)]
    assert [arrivals.record(*look) for look in purged] == [3, 3, 3, 5]


def unpickled(content):
    return deserialize(Body(content, "application/x-python-serialize"))


@pytest.mark.parametrize("protocol", [2, 4, 5])
def test_a_pickled_reply_keeps_its_plain_values_and_can_call_nothing(tmp_path, protocol):
    class Calling:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "called"),)

    objects = [Calling(), deque([1]), {date.max}, Decimal(1), SimpleNamespace(a=1), ZoneInfo("Asia/Tokyo")]
    plain = {"a": [1.5, None], "total": Counter(note=3), "ordered": OrderedDict(b=2)}
    read = unpickled(pickle.dumps(plain | {"args": objects}, protocol))
    assert (len(read.pop("args")), read) == (len(objects), plain)
    assert list(tmp_path.iterdir()) == []


def test_a_pickled_reply_imports_nothing():
    assert unpickled(b"cthis\ns\n.") is not None
    assert "this" not in sys.modules


@pytest.mark.parametrize(
    ("pattern", "key", "expected"),
    [
        ("a.b", "a.b", True),
        ("a", "a.b", False),
        ("a.*", "a.b", True),
        ("a.*", "a.b.c", False),
        ("a.#", "a", True),
        ("#.c.#.e", "a.c.c.d.e", True),
        ("#.c", "c.d", False),
    ],
)
def test_a_binding_matches_as_in_a_topic_exchange(pattern, key, expected):
    assert matches(pattern, key) is expected


@given(st.lists(st.lists(st.none() | st.integers(1, 50))), st.integers(0, 51))
def test_a_tally_does_not_depend_on_how_the_etas_arrived(pages, now):
    etas = Etas([51] * 1998)  # so that the pages cross into a second run
    for page in pages:
        etas.extend(page)
    every = [51] * 1998 + [eta for page in pages for eta in page]
    times = [eta for eta in every if eta]
    coming = [eta for eta in times if eta > now]
    due = len(times) - len(coming)
    assert etas.pending(now) == PendingTasks(every.count(None), len(times), due, min(coming, default=None))
