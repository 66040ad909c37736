"""What a worker uses: a consumer, the jobs that it delivers, and their outcomes."""

import contextlib
import enum
import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, Protocol

from oxherd_backends.contract.crashes import ReadCrashes

JSON, BINARY = "application/json", "application/octet-stream"
DEFAULT_MAX_STALLS = 1
_decode = json.JSONDecoder().decode


@dataclass(slots=True, eq=False)
class Delivery:
    """A job that this worker holds. Drivers extend it with what they need to settle it."""

    queue: str
    id: str
    name: str
    body: bytes | str
    attempt: int
    """1 on the first try."""
    added_at: int
    refusal: str | None
    """If set, the job is failed permanently with this reason, without being run."""

    @property
    def group(self) -> str | None:
        return None

    @property
    def headers(self) -> Mapping[str, str]:
        return {}

    @property
    def content_type(self) -> str:
        """The body's content type, or an empty string if the producer gave none."""
        return JSON

    @property
    def ready_at(self) -> int:
        """When its first attempt could have started."""
        return self.added_at

    @property
    def redelivered(self) -> bool:
        """Whether a worker has had it before, and so may still be running it."""
        return self.attempt > 1

    @property
    def must_run_alone(self) -> bool:
        """Whether the job is suspected of crashing workers.

        Running it alone shows whether it is the cause.
        """
        return False

    @property
    def times_passed_on(self) -> int:
        """How often a worker has postponed it because it was `Unhandled`."""
        return 0

    def note_worker_stopping(self) -> None:
        """Do not count this worker's death against the job. The next `hold` stores that, if it can."""

    def data(self) -> Any:
        """Decode the body by its content type. Without one, try JSON, then text, and else return bytes.

        Raises ValueError or RecursionError for a body that claims to be JSON and is not.
        """
        body, content_type = self.body, self.content_type.lower()
        if isinstance(body, str) or "json" in content_type:
            return _decode(body if isinstance(body, str) else body.decode())
        if not content_type:
            return _guess(body)[1]
        with contextlib.suppress(UnicodeDecodeError):
            if content_type.startswith("text/"):
                return body.decode()
        return body

    def body_type(self) -> str:
        """The producer's content type, or without one, the type that `data` takes the body for."""
        return self.content_type or (JSON if isinstance(self.body, str) else _guess(self.body)[0])


def _guess(body: bytes) -> tuple[str, Any]:
    """The type and the value of a body that came with no type."""
    try:
        return JSON, _decode(text := body.decode())
    except UnicodeDecodeError:
        return BINARY, body
    except (ValueError, RecursionError):
        return "text/plain", text


@dataclass(slots=True)
class Completed:
    result: bytes


@dataclass(slots=True)
class Failed:
    reason: str
    trace: str | None = None
    retry: bool = True
    may_discard: bool = False
    """Whether the handler itself gave the job up. No other job is dropped for lack of a dead-letter queue."""


@dataclass(slots=True)
class HandedBack:
    """Another worker should run it. No attempt is spent."""


@dataclass(slots=True)
class WaitsForChildren:
    """It should run again when its children have finished. No attempt is spent."""


@dataclass(slots=True)
class Postponed:
    """It should run again after a while. No attempt is spent."""

    delay_ms: int
    is_optional: bool = False
    """True if the delay only lets other jobs go first. It is skipped if it would use the last delivery."""
    passes_on: bool = False
    """True if it counts towards the job's `times_passed_on`."""


@dataclass(slots=True)
class Unhandled:
    """This worker cannot run the job now. The worker turns this into one of the other outcomes."""

    reason: str
    is_outage: bool = False
    """Whether the handler needs a backend that is away. If not, the worker has no code for the job."""


Outcome = Completed | Failed | HandedBack | WaitsForChildren | Postponed | Unhandled
CANCELLED = Failed("cancelled", retry=False)
ATTEMPT_CANCELLED = Failed("the attempt was cancelled")


class Hold(enum.Enum):
    KEPT = 0
    LOST = 1
    CANCELLED = 2
    """Still held, and someone has asked for it to be cancelled."""
    REMOVED = 3
    ATTEMPT_CANCELLED = 4
    """As `CANCELLED`, but the job keeps its other attempts."""

    @property
    def cancellation(self) -> Failed | None:
        """How the attempt must end, if someone has asked for that."""
        if self is Hold.CANCELLED:
            return CANCELLED
        return ATTEMPT_CANCELLED if self is Hold.ATTEMPT_CANCELLED else None

    @property
    def loss(self) -> str | None:
        """Why the job is no longer this worker's."""
        if self is Hold.LOST:
            return "its lock expired, and it was moved or passed to another worker"
        return "it is no longer on the server" if self is Hold.REMOVED else None


@dataclass(frozen=True)
class Children:
    """Results and failures by the child's key, as Node's `getChildrenValues` has them."""

    values: dict[str, Any]
    ignored_failures: dict[str, str]
    pending: int


@dataclass(frozen=True)
class Surroundings:
    """What a consumer knows of the pod that it runs in."""

    drain_timeout: timedelta = timedelta(minutes=5)
    read_crashes: ReadCrashes = lambda: None


class JobCalls(Protocol):
    """What a running job can ask of its backend."""

    async def report_progress(self, delivery: Delivery, progress: bytes) -> None: ...

    async def append_log(self, delivery: Delivery, line: str) -> None: ...

    async def replace_data(self, delivery: Delivery, data: bytes) -> None: ...

    async def children(self, delivery: Delivery) -> Children: ...


class Consumer(JobCalls, Protocol):
    """One worker's view of one queue. `wait` and `settle` keep retrying during an outage."""

    on_lost: Callable[[Delivery, str], None]
    """The worker's callback for a job that it no longer holds. It is given the server's reason.

    The worker still settles that job, which may then raise `JobLost`.
    """
    on_cancelled: Callable[[Delivery, Failed], None]
    """The worker's callback for a job that must end now, with the outcome to record."""

    @property
    def connected(self) -> bool:
        """Whether the server has answered, and no call to it is failing."""

    def note_renewal(self) -> None:
        """Locks have just been renewed over another connection. Any thread may call this."""

    async def wait(self) -> None:
        """Return when `poll` may find a job, or after `stop`. One task alternates `wait` and `poll`."""

    async def poll(self) -> Delivery | None:
        """Take a job if one is ready."""

    async def decline(self) -> None:
        """Pass a wake-up on to another worker, because this one has no free slot."""

    def set_capacity(self, jobs: int) -> None:
        """Hold at most this many jobs. Extra ones that were not polled go back without using an attempt.

        At 0, also give up anything assigned to this worker, such as partitions. The capacity starts at
        `prefetch`.
        """

    async def begin_alone(self, delivery: Delivery) -> None:
        """A job that must run alone is about to start, and no other is running."""

    async def settle(self, delivery: Delivery, outcome: Outcome, *, take_next: bool) -> Delivery | None:
        """Record an outcome, or raise `JobLost`. With `take_next`, return another job if one is ready."""

    async def maintain(self) -> None:
        """Run background work, such as recovering the jobs of dead workers, until cancelled."""

    def stop(self) -> None:
        """Make `wait` return."""

    async def close(self) -> None: ...
