"""Jobs as messages, with no envelope: the body is the data, and the rest is in headers."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote, unquote

from oxherd_backends.brokers.engine.broker import ID_HEADER, Message, Received
from oxherd_backends.brokers.engine.history import SPENT_HEADER, History, due_at_in
from oxherd_backends.contract import payloads
from oxherd_backends.contract.consuming import BINARY, JSON, Delivery, Failed
from oxherd_backends.contract.errors import BackendError
from oxherd_backends.contract.jobs import NewJob
from oxherd_backends.helpers.clock import now_ms
from oxherd_backends.helpers.durations import millis

NAME_HEADER = "oxherd-job-name"


def message_of(job: NewJob) -> Message:
    options = job.options
    job.check_texts()
    body = job.data if isinstance(job.data, bytes) else payloads.encode(job.data, "data")
    headers = {"content-type": BINARY if body is job.data else JSON, **job.headers}
    if job.name != "default":
        headers[NAME_HEADER] = quote(job.name)
    if options.job_id:
        headers[ID_HEADER] = quote(options.job_id)
    group = options.group.id if options.group else None
    return Message(body, headers, options.job_id, group, millis(options.delay) if options.delay else 0)


def copy_of(message: Message, history: History, delay_ms: int) -> Message:
    """Build a copy with this history. Its id moves to a header, so that it is not dropped as a duplicate."""
    headers = {ID_HEADER: quote(message.id or ""), **history.written_over(message.headers)}
    return Message(message.body, headers, None, message.group, delay_ms, message.properties)


@dataclass(frozen=True, slots=True)
class Comeback:
    """How a job that has not finished is to run again."""

    history: History
    due_at: int
    failure: Failed | None = None
    is_asked_for: bool = False
    """Whether the job itself needs the delay."""
    needs_release: bool = False
    """True for a job that has failed for good, and could not be dead-lettered."""

    @property
    def delay_ms(self) -> int:
        return max(0, self.due_at - now_ms())


@dataclass(slots=True, eq=False)
class BrokerJob(Delivery):
    received: Received
    history: History
    is_suspect: bool = False
    needs_copy: bool = False
    """Its history must be stored before it runs."""
    is_early: bool = False
    """Whether it arrived before `due_at`, and must be put off until then."""
    is_started: bool = False
    is_settling: bool = False
    fate: Comeback | Failed | None = None
    """What its last outcome asks for: another run, or a dead letter."""
    copy_refusal: BackendError | None = None
    is_copy_blocked: bool = False
    """Whether that refusal may pass, as an alarm does."""
    lost: str | None = None
    """Why it is no longer this worker's."""

    @classmethod
    def of(cls, queue: str, received: Received, now: int) -> "BrokerJob":
        message, headers = received.message, received.message.headers
        history = received.history or History.read(headers)
        return cls(
            queue,
            unquote(headers[ID_HEADER]) if ID_HEADER in headers else message.id or "",
            unquote(headers[NAME_HEADER]) if NAME_HEADER in headers else "default",
            message.body,
            history.attempts + 1,
            received.sent_at or now,
            received.refusal,
            received,
            history,
        )

    def come_back(self, comeback: Comeback) -> None:
        """Make it ready for another run in the same worker."""
        self.history, self.is_suspect = comeback.history, comeback.history.is_suspect
        self.attempt += comeback.failure is not None
        self.is_settling = self.is_early = False

    def data_as_json(self) -> Any:
        """Its data as a JSON value, even if the body is malformed."""
        try:
            return payloads.data_to_pass_on(self)
        except (ValueError, RecursionError):
            return payloads.as_json_value(self.body)

    @property
    def due_at(self) -> int:
        return due_at_in(self.headers)

    @property
    def message_key(self) -> str:
        return self.received.key or f"{self.id} {self.headers.get(SPENT_HEADER)}"

    @property
    def must_run_alone(self) -> bool:
        return self.is_suspect

    @property
    def times_passed_on(self) -> int:
        return self.history.passed_on

    @property
    def redelivered(self) -> bool:
        is_copy = SPENT_HEADER in self.headers or self.received.was_parked
        return is_copy or self.attempt > 1 or self.received.deliveries > 1 or self.history.shared_deaths > 0

    @property
    def group(self) -> str | None:
        return self.received.message.group

    @property
    def headers(self) -> Mapping[str, str]:
        return self.received.message.headers

    @property
    def content_type(self) -> str:
        return self.headers.get("content-type", "")
