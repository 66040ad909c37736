"""Everyday models, which the encoder's checks must let through, and their harmful twins."""

import itertools
import json
import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Annotated, Any
from uuid import UUID, uuid4

import pytest
from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    HttpUrl,
    Json,
    PlainSerializer,
    SecretStr,
    computed_field,
)

from oxherd import InvalidJob, Job
from oxherd.testing import RecordingSyncClient, run_job_sync

pytestmark = pytest.mark.unit

NOW = datetime(2027, 1, 2, 3, 4, 5, 678, tzinfo=UTC)


def added(data):
    client = RecordingSyncClient()
    client.add("q", data)
    return client.added[0].data


def returned(result):
    return json.loads(json.dumps(run_job_sync(lambda job: result, None).result))


def model(annotation, default=..., **config):
    fields = {"__annotations__": {"x": annotation}, "model_config": ConfigDict(**config)}
    return type("Model", (BaseModel,), fields | ({} if default is ... else {"x": default}))


Email = model(Annotated[str, AfterValidator(str.lower)])
Seconds = model(Annotated[datetime, PlainSerializer(lambda at: at.isoformat(timespec="seconds"))])


@dataclass
class Row:
    name: str
    price: float = 0


@dataclass
class Stamped:
    id: str = field(init=False, default_factory=lambda: uuid4().hex)


class Total(BaseModel):
    model_config = ConfigDict(extra="forbid")
    net: int

    @computed_field
    def gross(self) -> int:
        return 2 * self.net


@pytest.mark.parametrize("send", [added, returned])
@pytest.mark.parametrize(
    ("make", "expected"),
    [
        (lambda: Email(x="a").model_copy(update={"x": "A@B"}), {"x": "A@B"}),
        (model(HttpUrl, "http://example.com"), {"x": "http://example.com"}),
        (lambda: Seconds(x=NOW), {"x": "2027-01-02T03:04:05+00:00"}),
        (model(UUID, Field(default_factory=uuid4, exclude=True)), {}),
        (lambda: model(float | None)(x=math.nan), {"x": None}),
        (lambda: model(Any)(x=(n for n in range(3))), {"x": [0, 1, 2]}),
        (lambda: model(Iterable[int])(x=[1, 2]), {"x": [1, 2]}),
        (lambda: model(Any)(x={"at": NOW.date(), "s": {1}}), {"x": {"at": "2027-01-02", "s": [1]}}),
        (lambda: [model(str, None)(), Row(None)], [{"x": None}, {"name": None, "price": 0}]),
        (lambda: [model(int, Field(serialization_alias="X"))(x=1)], [{"X": 1, "x": 1}]),
        (lambda: model(str)(x="**********"), {"x": "**********"}),
    ],
    ids=range(11),
)
def test_a_harmless_value_is_sent(send, make, expected):
    assert send(make()) == expected


@pytest.mark.parametrize(
    ("value", "cause", "as_a_result"),
    [
        (model(int, Field(0, exclude=True))(x=1), "leaves it out", {}),
        (model(Annotated[str, PlainSerializer(lambda _: "****")])(x="4111"), "another value", {"x": "****"}),
        (model(Annotated[str, AfterValidator("/srv/{}".format)])(x="a"), "another value", {"x": "/srv/a"}),
        (model(float)(x=math.nan), "could not read it back", {"x": None}),
        (Counter([None, ("a", "b")]), "a key cannot be None", {"None": 1, "a,b": 1}),
    ],
    ids=range(5),
)
def test_what_a_handler_would_misread_is_refused_as_data_and_fails_no_job(value, cause, as_a_result):
    with pytest.raises(InvalidJob, match=cause):
        added(value)
    assert returned(value) == as_a_result


def test_a_result_has_all_that_its_class_usually_writes():
    stamped = Stamped()
    assert returned(stamped) == {"id": stamped.id}
    assert returned(Total(net=1)) == {"net": 1, "gross": 2}
    assert returned(model(Json[dict])(x='{"a": 1}')) == {"x": {"a": 1}}


def test_a_model_may_stamp_the_time_of_each_reading():
    class Touched(BaseModel):
        touched: Annotated[datetime, AfterValidator(lambda _: next(clock))]
        created: datetime = Field(NOW, validation_alias="createdAt")

    def handle(job: Job[Touched]):
        job.update_data(job.data)

    clock = (NOW + timedelta(seconds=n) for n in itertools.count())
    data = Touched(touched=NOW, createdAt="2020-01-01T00:00:00")
    assert run_job_sync(handle, data).data["createdAt"] == "2020-01-01T00:00:00"


def test_a_result_may_exclude_its_secret():
    assert returned(model(SecretStr, Field(exclude=True))(x="hunter2")) == {}


@pytest.mark.parametrize("unknown", [{}, {"new": 0}])
def test_a_checkpoint_takes_a_value_that_its_model_normalises(unknown):
    def handle(job: Job[Email]):
        job.data.x = "C@D"
        job.update_data(job.data)

    assert run_job_sync(handle, {"x": "a@b"} | unknown).data == {"x": "C@D"} | unknown
