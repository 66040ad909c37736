"""`update_data` changes what the handler has changed, and nothing else."""

from dataclasses import dataclass
from datetime import UTC, date, datetime
from uuid import UUID, uuid4

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import BaseModel, ConfigDict, Field, SecretStr, model_validator
from typing_extensions import TypedDict

from oxherd import InvalidJob, Job
from oxherd.checkpoint import untyped_checkpoint
from oxherd.testing import run_job_sync

pytestmark = pytest.mark.unit


class Item(BaseModel):
    n: int


class Order(BaseModel):
    model_config = ConfigDict(validate_by_name=True)
    done: int = Field(0, validation_alias="doneCount")
    token: SecretStr | None = None
    hidden: int = Field(0, exclude=True)
    items: list[Item] = []
    by_day: dict[date, Item] = {}
    current: Item | None = None


def checkpoint(stored, change, kind=Order):
    """The stored data after `change`, which edits the data in place or returns new data."""

    def handle(job: Job[kind]):
        job.update_data(change(job.data) or job.data)

    return run_job_sync(handle, stored).data


def items(*numbers):
    return [{"n": n, "new": f"of {n}"} for n in numbers]


STORED = {
    "doneCount": 42,
    "token": "hunter2",
    "hidden": 7,
    "items": items(1, 2),
    "by_day": {"2027-01-02": items(3)[0]},
    "current": None,
    "new": {"a": [1]},
}


def test_secrets_aliases_and_unknown_fields_outlive_a_checkpoint():
    assert checkpoint(STORED, lambda order: None) == STORED
    changed = STORED | {"doneCount": 43}
    assert checkpoint(STORED, lambda order: setattr(order, "done", 43)) == changed
    assert checkpoint(STORED, lambda order: order.model_copy(update={"done": 43}, deep=True)) == changed


def test_a_checkpoint_with_nothing_to_keep_is_checked_too():
    assert checkpoint({"n": 1}, lambda _: Item(n=2), Item) == {"n": 2}
    with pytest.raises(InvalidJob, match=r"^data\.token cannot"):
        checkpoint({}, lambda order: setattr(order, "token", SecretStr("new")))


def test_a_field_stays_under_the_key_that_it_came_with():
    stored = checkpoint({"done": 1}, lambda order: setattr(order, "done", 2))
    assert (stored["done"], "doneCount" in stored) == (2, False)


@pytest.mark.parametrize(("field", "value"), [("token", SecretStr("new")), ("hidden", 8)])
def test_a_change_that_cannot_be_stored_is_refused(field, value):
    def change(order):
        setattr(order, field, value)

    with pytest.raises(InvalidJob, match=rf"^data\.{field} cannot"):
        checkpoint(STORED, change)


@given(st.permutations(range(4)), st.integers(1, 4), st.integers(0, 2))
def test_unknown_fields_follow_items_that_are_moved_removed_and_changed(order, kept, step):
    def change(data):
        data.items = [data.items[n] for n in order[:kept]]
        for item in data.items:
            item.n += step
        data.items += [Item(n=99)] * 4

    expected = [{"n": n + step, "new": f"of {n}"} for n in order[:kept]]
    assert checkpoint({"items": items(0, 1, 2, 3)}, change)["items"] == expected + [{"n": 99}] * 4


def test_an_item_takes_its_unknown_fields_to_another_field():
    stored = checkpoint(STORED, lambda order: setattr(order, "current", order.items.pop(0)))
    assert [stored["current"], *stored["items"]] == items(1, 2)


def test_copies_are_matched_by_value_or_by_place_and_otherwise_refused():
    def with_items(*numbers):
        return checkpoint(STORED, lambda order: setattr(order, "items", [Item(n=n) for n in numbers]))[
            "items"
        ]

    assert with_items(2) == items(2)
    assert with_items(1, 5) == [*items(1), {"n": 5, "new": "of 2"}]
    with pytest.raises(InvalidJob, match=r"^data\.items cannot .* change the items in place"):
        with_items(5)


def test_other_kinds_of_type_keep_unknown_fields_too():
    @dataclass
    class Plain:
        n: int

    class Fields(TypedDict, total=False):
        n: int
        gone: int

    stored, expected = {"n": 1, "new": 0}, {"n": 2, "new": 0}
    assert checkpoint(stored, lambda _: Plain(2), Plain) == expected
    assert checkpoint(stored | {"gone": 1}, lambda _: {"n": 2}, Fields) == expected
    assert checkpoint(stored, lambda _: {"n": 2}, Item) == expected
    assert checkpoint([stored], lambda _: [Item(n=2)], list[Item]) == [expected]
    assert checkpoint({"a": 1, "b": 2}, lambda _: {"b": 3}, dict[str, int]) == {"b": 3}


def test_an_old_name_that_a_validator_reads_does_not_undo_the_change():
    class Migrating(BaseModel):
        n: int
        run: UUID = Field(default_factory=uuid4)

        @model_validator(mode="before")
        @classmethod
        def rename(cls, fields):
            return fields | {"n": fields["old"]} if "old" in fields else fields

    runs = []

    def change(data):
        data.n = 2
        runs.append(str(data.run))

    assert checkpoint({"old": 1, "new": 0}, change, Migrating) == {"n": 2, "new": 0, "run": runs[0]}


def test_a_new_time_zone_is_a_change():
    class Timed(BaseModel):
        at: datetime

    def in_utc(data):
        data.at = data.at.astimezone(UTC)

    stored = checkpoint({"at": "2027-01-02T03:00:00+02:00", "new": 0}, in_utc, Timed)
    assert stored == {"at": "2027-01-02T01:00:00Z", "new": 0}


def test_a_long_number_keeps_its_digits():
    body = b'{"sum": 12345678901234567.89, "step": 1}'
    stored = untyped_checkpoint(body, {"sums": [12345678901234567.89], "step": 2})
    assert stored == b'{"sums":[12345678901234567.89],"step":2}'
