"""The encoder, with no server."""

import enum
import json
import math
import pickle
import re
from collections import OrderedDict, deque
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, timezone
from decimal import Decimal
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any

import pytest
from hypothesis import given
from pydantic import (
    AfterValidator,
    AliasChoices,
    AliasPath,
    BaseModel,
    ConfigDict,
    Field,
    PlainSerializer,
    PrivateAttr,
    RootModel,
    Secret,
    SecretBytes,
    SecretStr,
    TypeAdapter,
    computed_field,
)

from oxherd import InvalidJob, JobOptions, NewJob, RetryLater, Unrecoverable
from oxherd.handlers.attempt import outcome_of
from oxherd.handlers.base import completed
from oxherd.handlers.output import checked_json, completed_with_output
from oxherd.testing import RecordingSyncClient, run_job_sync
from oxherd_backends.brokers.engine.messages import message_of
from oxherd_backends.brokers.imqueue import packets
from oxherd_backends.bullmq.engine.entries import job_entry
from oxherd_backends.contract import payloads
from oxherd_backends.contract.consuming import Postponed
from oxherd_backends.contract.options import JobDefaults
from oxherd_backends.frameworks.bull.jobs import bull_job
from oxherd_backends.frameworks.celery.tasks import task_message
from oxherd_backends.frameworks.sidekiq.jobs import sidekiq_job
from tests.support.values import VALUES, NoForm, Renamed, json_form, typed

pytestmark = pytest.mark.unit


def form(value, **options):
    return json.loads(payloads.encode(value, "data", **options))


def nested(levels, value=1):
    for _ in range(levels):
        value = [value]
    return value


class Colour(enum.Enum):
    RED = "red"


class Login(BaseModel):
    password: SecretStr


class Birthday(Secret[int]):
    def _display(self):
        return "**/**"


class Base(BaseModel):
    a: int = 1


class Derived(Base):
    b: int = 2


class Holder(BaseModel):
    base: Base = Base()
    anything: Any = None
    hidden: int = Field(0, exclude=True)
    ratio: float = 0
    cents: Annotated[int, AfterValidator(lambda n: 100 * n)] = 0


class Aliased(BaseModel):
    model_config = ConfigDict(extra="forbid")
    first: Renamed = Field(alias="First")
    shown: int = Field(0, serialization_alias="s")
    either: int = Field(0, validation_alias=AliasChoices("x", "y"))
    deep: int = Field(0, validation_alias=AliasPath("in", 1, "z"))
    others: dict[str, list[Renamed]] = {}
    _private: object = PrivateAttr(default_factory=object)

    @computed_field
    def double(self) -> int:
        return 2 * self.shown

    @cached_property
    def cached(self):
        return object()


@dataclass
class Parcel:
    item: Any


@given(VALUES)
def test_a_value_gets_its_form_or_is_refused(value):
    try:
        expected = json_form(value)
    except NoForm:
        with pytest.raises(InvalidJob, match=r"(?s)^data.* cannot be written as JSON"):
            form(value)
    else:
        assert typed(form(value)) == typed(expected)


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ({Colour.RED: Colour.RED, 1.5: 0, False: 0}, {"red": "red", "1.5": 0, "false": 0}),
        (datetime(2027, 1, 2, 3, tzinfo=UTC), "2027-01-02T03:00:00Z"),
        (datetime(1900, 1, 1, tzinfo=timezone(timedelta(seconds=1172))), "1900-01-01T00:00:00+00:19:32"),
        ([timedelta(seconds=90), Decimal("1.10"), Path("a/b")], ["PT1M30S", "1.10", "a/b"]),
        (OrderedDict(a=deque([iter([1])])), {"a": [[1]]}),
        (Parcel(Renamed(n=4)), {"item": {"n": 4}}),
        (RootModel[list[Renamed]]([Renamed(n=4)]), [{"n": 4}]),
        (nested(254), nested(254)),
        ([0.5] * 30 + [math.nan], [0.5] * 30 + [None]),
        ([1e308] * 20, [1e308] * 20),
    ],
    ids=range(10),
)
def test_forms(value, expected):
    assert form(value) == expected


def cycle():
    (items := []).append(items)
    return items


@pytest.mark.parametrize(
    ("value", "place", "cause"),
    [
        ({"a": [0, math.inf]}, "data.a.1", "no infinity"),
        ([0.5] * 30 + [-math.inf], "data.30", "no infinity"),
        ([0] * 30 + [10**5000], "data.30", "4,300 digits"),
        ({"a": {1: 0, "1": 0}}, "data.a.1", "two keys"),
        (Holder(anything={math.inf}), "data.anything", "no infinity"),
        (Holder(anything=[Birthday(1)]), "data.anything.0", "secret field"),
        ({"a": "\ud800"}, "data.a", "surrogate"),
        ({"\ud800": 1}, "data.\\ud800", "surrogate"),
        ({"a": b"\xff"}, "data.a", "not UTF-8"),
        ({"a": {SecretBytes(b"x")}}, "data.a.0", "secret field"),
        ([Login(password="x")], "data.0.password", "secret field"),
        (Parcel(Login(password="x")), "data.item.password", "secret field"),
        (Holder(base=Derived()), "data.base.b", "leaves it out"),
        ([Holder(ratio=math.inf)], "data.0.ratio", "no infinity"),
        (Holder(ratio=math.inf), "data.ratio", "no infinity"),
        (Holder(anything=[math.inf]), "data.anything.0", "no infinity"),
        (Holder(anything={1: 0, "1": 2}), "data.anything.1", "two keys"),
        (Holder(anything=[object()]), "data.anything.0", "no form for the type object"),
        (Holder(anything="\ud800"), "data.anything", "surrogate"),
        (nested(255), "data.0.0", "255 levels"),
        (cycle(), "data.0.0", "contains itself"),
        (map(math.sqrt, [-1, -1]), "data", "ValueError"),
    ],
    ids=range(22),
)
def test_a_refusal_has_the_path_of_the_field(value, place, cause):
    with pytest.raises(InvalidJob, match=rf"^{re.escape(place)}[.0…]* cannot be written as JSON: .*{cause}"):
        form(value)
    outcome = completed(value)
    assert (outcome.retry, outcome.reason.startswith(f"the handler's result{place[4:]}")) == (False, True)


@pytest.mark.parametrize("is_report", [False, True])
def test_a_model_is_read_back_whatever_its_aliases(is_report):
    given = {"First": {"n": 1}, "shown": 2, "y": 3, "in": [0, {"z": 4}], "others": {"a": [{"n": 5}]}}
    model = Aliased.model_validate(given)
    assert model.cached
    [read] = TypeAdapter(list[Aliased]).validate_python(form([model], is_report=is_report))
    assert read.model_dump() == model.model_dump()


def test_a_model_that_would_be_read_as_another_is_refused():
    with pytest.raises(InvalidJob, match=r"data\.cents .* another value"):
        form(Holder(cents=5))


def test_a_result_keeps_its_usual_keys_and_may_have_a_model_that_only_writes():
    class Receipt(BaseModel):
        user_id: int = Field(serialization_alias="userId")

    class Price(BaseModel):
        cents: Annotated[int, PlainSerializer(lambda cents: f"{cents} ct")]
        ratio: float = math.nan

    assert form(Receipt(user_id=1), is_report=True) == {"userId": 1, "user_id": 1}
    assert form(Price(cents=5), is_report=True) == {"cents": "5 ct", "ratio": None}
    with pytest.raises(InvalidJob, match=r"data\.cents .* could not read it back"):
        form(Price(cents=5))


SENDERS = {
    "bullmq": lambda job: json.loads(job_entry("q", job, JobDefaults()).data)["args"],
    "broker": lambda job: json.loads(message_of(job).body)["args"],
    "imqueue": lambda job: json.loads(
        packets.unpack(packets.pack(message_of(job), gzipped=False)[1])[0].body
    )["args"],
    "bull": lambda job: json.loads(bull_job(job, 0)[2])["args"],
    "celery": lambda job: json.loads(task_message(job, "json", 0).body.content)[0],
    "sidekiq": lambda job: json.loads(sidekiq_job("q", NewJob(job.name, job.data["args"]), 0).json)["args"],
}


@pytest.mark.parametrize("send", SENDERS.values(), ids=SENDERS)
def test_every_backend_has_the_same_forms_and_limits(send):
    assert typed(send(NewJob("A", {"args": [Renamed(n=2), 1e16]}))) == typed([{"n": 2}, 1e16])
    with pytest.raises(InvalidJob, match=r"^data(\.args)?\.0\.password cannot"):
        send(NewJob("A", {"args": [Login(password="x")]}))
    with pytest.raises(InvalidJob, match=r"^name has 1,025 characters, and the limit is 1,024$"):
        send(NewJob("A" * 1025, {"args": []}))


def test_an_integer_that_msgpack_cannot_hold_is_named():
    with pytest.raises(InvalidJob, match=r"data\.kwargs\.n cannot be written as msgpack"):
        task_message(NewJob("a", {"kwargs": {"n": 2**64}}), "msgpack", 0)


@pytest.mark.parametrize(
    ("job", "saying"),
    [
        (NewJob(7), "jobs.1.name must be text"),
        (NewJob("\ud800"), "jobs.1.name: the text is not valid Unicode"),
        (NewJob(headers={"a": "x" * 40_000, "b": "x" * 40_000}), "jobs.1.headers has 80,002 characters"),
        (NewJob(data={"a": math.inf}), "jobs.1.data.a cannot"),
    ],
)
def test_a_bulk_names_the_job_at_fault_and_adds_none(job, saying):
    client = RecordingSyncClient()
    with pytest.raises(InvalidJob, match=saying):
        client.add_bulk("q", [NewJob(), job])
    with pytest.raises(InvalidJob, match=saying):
        run_job_sync(lambda running: running.producer.add_bulk("q", [NewJob(), job]), None)
    assert client.added == []


def test_a_job_is_sent_as_it_was_when_it_was_added_also_from_a_child_process():
    data = {"n": 1, "rows": iter([1, 2]), "model": type("Local", (Base,), {})()}
    job = NewJob("a", data, JobOptions()).encoded()
    data["n"] = 2
    assert (
        job.payload() == pickle.loads(pickle.dumps(job)).payload() == b'{"n":1,"rows":[1,2],"model":{"a":1}}'
    )


@pytest.mark.parametrize(
    ("output", "stored"),
    [
        (b'{"sum": 12345678901234567.89, "n": NaN}', b'{"sum":12345678901234567.89,"n":null}'),
        (b"[1e400]", b'"[1e400]"'),
        (b"[Infinity]", b'"[Infinity]"'),
        (b'{"a":1,"a":2}', rb'"{\"a\":1,\"a\":2}"'),
        (b"\xff\xfe", b'{"base64":"//4="}'),
    ],
)
def test_nothing_of_another_programs_output_is_lost(output, stored):
    assert completed_with_output(output).result == stored


def test_another_programs_checkpoint_keeps_its_digits_or_is_refused():
    assert checked_json(b"[0.10000000000000001]", "data") == b"[0.10000000000000001]"
    with pytest.raises(InvalidJob, match=r"data\.a .* given twice"):
        checked_json(b'{"a": 1, "a": 2}', "data")


class Declined(Unrecoverable):
    pass


class Mute(Exception):
    def __str__(self):
        raise TypeError


@pytest.mark.parametrize(
    ("error", "reason", "retry"),
    [
        (KeyError("customer"), "KeyError: 'customer'", True),
        (SystemExit(3), "SystemExit: 3", True),
        (TimeoutError(), "TimeoutError", True),
        (Mute(), "Mute", True),
        (Unrecoverable("no recipient"), "no recipient", False),
        (Declined("expired"), "Declined: expired", False),
        (ExceptionGroup("tasks", [Unrecoverable("no")]), "no", False),
        (
            ExceptionGroup("tasks", [KeyError(1), OSError("x")]),
            "ExceptionGroup: KeyError: 1; OSError: x",
            True,
        ),
    ],
    ids=range(8),
)
def test_a_reason_has_the_exceptions_type(error, reason, retry):
    outcome = outcome_of(error)
    assert (outcome.reason, outcome.retry) == (reason, retry)


def test_a_task_group_does_not_hide_what_its_only_error_asks_for():
    assert outcome_of(ExceptionGroup("tasks", [RetryLater("1s")])) == Postponed(1000)
