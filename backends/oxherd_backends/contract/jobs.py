"""Jobs, flows and schedules that are to be added."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from oxherd_backends.contract import payloads
from oxherd_backends.contract.errors import InvalidJob, Unreachable
from oxherd_backends.contract.field_paths import half_a_pair
from oxherd_backends.contract.options import JobOptions

MAX_NAME_LENGTH = 1024
MAX_HEADERS_LENGTH = 2**16


def check_text(text: object, field: str, longest: int = MAX_NAME_LENGTH) -> None:
    if not isinstance(text, str):
        raise InvalidJob(f"{field} must be text, and not of the type {type(text).__name__}")
    if len(text) > longest:
        raise InvalidJob(f"{field} has {len(text):,} characters, and the limit is {longest:,}")
    if not text.isascii() and (cause := half_a_pair(text)):
        raise InvalidJob(f"{field}: {cause}")


@dataclass(frozen=True)
class JobRef:
    queue: str
    id: str


class FlowInDoubt(Unreachable):
    """The connection failed while a flow was being added. If the flow was stored, `root` is its root."""

    def __init__(self, message: str, root: JobRef) -> None:
        super().__init__(message)
        self.root = root

    def __reduce__(self) -> tuple[type["FlowInDoubt"], tuple[str, JobRef]]:
        return type(self), (str(self), self.root)  # a handler in a child process gets it pickled


@dataclass(frozen=True)
class NewJob:
    name: str = "default"
    data: Any = field(default_factory=dict)
    options: JobOptions = field(default_factory=cache(JobOptions))
    headers: Mapping[str, str] = field(default_factory=dict)
    """The trace context of the code that adds the job."""

    def check_texts(self, place: str = "") -> None:
        """`place` comes before each field's name in a refusal, as in `children.0.`."""
        check_text(self.name, place + "name")
        if self.headers:
            for text in (texts := [*self.headers, *self.headers.values()]):
                check_text(text, f"{place}headers", MAX_HEADERS_LENGTH)
            check_text("".join(texts), f"{place}headers", MAX_HEADERS_LENGTH)

    def payload(self, place: str = "") -> bytes:
        """Check the job, and return its data as JSON. Raises `InvalidJob`."""
        self.check_texts(place)
        return payloads.encode(self.data, place + "data")

    def encoded(self, place: str = "") -> "NewJob":
        """Check the job, and return it with its data as it is now. Raises `InvalidJob`."""
        self.check_texts(place)
        return NewJob(self.name, payloads.frozen(self.data, place + "data"), self.options, self.headers)


@dataclass(frozen=True)
class Flow:
    """A job that runs once all its children have finished."""

    queue: str
    job: NewJob
    children: Sequence["Flow"] = ()


@dataclass(frozen=True)
class Statement:
    """SQL that adds jobs, for someone else's connection. It needs no setting of the session."""

    before: str
    argument: str
    after: str
    """The SQL has one placeholder, for `argument`, between `before` and `after`."""
    read_ids: Callable[[Sequence[str]], list[str]]
    """Turns the first column of its rows into the ids of the roots, or raises `InvalidJob`."""


@dataclass(frozen=True)
class Schedule:
    id: str
    job: NewJob
    pattern: str | None = None
    time_zone: str = "UTC"
    every_ms: int | None = None
    limit: int | None = None
    start_at: int | None = None
    end_at: int | None = None
    immediately: bool = False


@dataclass(frozen=True)
class ScheduleState:
    runs: int = 0
    """How many of its jobs have started."""
    last_run_at: int | None = None
    next_run_at: int | None = None
    """None once the limit or the end date is reached."""
    timing: str | None = None
    """A digest of the fields that determine `next_run_at`. Only backends without schedules set it.

    The caller must then store the state at once, and call again at `next_run_at`.
    """
