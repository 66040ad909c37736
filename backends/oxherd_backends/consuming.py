"""The part of the seam that a worker uses: taking a job, and saying how it went."""

import enum
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

JSON = "application/json"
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
    """If set, the job must fail for good with this reason, without being run."""

    @property
    def group(self) -> str | None:
        return None

    @property
    def headers(self) -> Mapping[str, str]:
        return {}

    @property
    def content_type(self) -> str:
        """Empty if its producer gave none."""
        return JSON

    @property
    def ready_at(self) -> int:
        """When its first attempt could have started."""
        return self.added_at

    def data(self) -> Any:
        """What its content type says. With none, it is JSON if it can be, and else text, and else bytes.

        Raises ValueError or RecursionError for a body that claims to be JSON and is not.
        """
        body, content_type = self.body, self.content_type.lower()
        if isinstance(body, str) or "json" in content_type:
            return _decode(body if isinstance(body, str) else body.decode())
        try:
            if content_type and not content_type.startswith("text/"):
                return body
            text = body.decode()
            return text if content_type else _decode(text)
        except UnicodeDecodeError:
            return body
        except (ValueError, RecursionError):
            return text


@dataclass(slots=True)
class Completed:
    result: bytes


@dataclass(slots=True)
class Failed:
    reason: str
    trace: str | None = None
    retry: bool = True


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


Outcome = Completed | Failed | HandedBack | WaitsForChildren | Postponed
CANCELLED = Failed("cancelled", retry=False)


class Hold(enum.Enum):
    KEPT = 0
    LOST = 1
    CANCELLED = 2
    """Still held, and someone has asked for it to be cancelled."""


@dataclass(frozen=True)
class Children:
    """Results and failures by the child's key, as Node's `getChildrenValues` has them."""

    values: dict[str, Any]
    ignored_failures: dict[str, str]
    pending: int


class Consumer(Protocol):
    """One worker's view of one queue. `wait` and `settle` wait out an absent server."""

    @property
    def connected(self) -> bool:
        """Whether the server answered when it was last asked."""

    async def wait(self) -> None:
        """Return when `poll` is worth a try, or once stopped. One task calls the two in turn."""

    async def poll(self) -> Delivery | None:
        """Take a job if one is ready."""

    async def decline(self) -> None:
        """This worker has been woken and has no room, so another should look."""

    async def settle(self, delivery: Delivery, outcome: Outcome, *, take_next: bool) -> Delivery | None:
        """Record an outcome, or raise `JobLost`. With `take_next`, return another job if one is ready."""

    async def maintain(self) -> None:
        """Do what goes on beside the jobs, such as recovering those of dead workers, until cancelled."""

    def stop(self) -> None:
        """Make `wait` return."""

    async def close(self) -> None: ...

    async def report_progress(self, delivery: Delivery, progress: bytes) -> None: ...

    async def append_log(self, delivery: Delivery, line: str) -> None: ...

    async def replace_data(self, delivery: Delivery, data: bytes) -> None: ...

    async def children(self, delivery: Delivery) -> Children: ...


class Source(Protocol):
    def consumer(self, queue: str, worker_name: str, prefetch: int = 1) -> Consumer:
        """`prefetch` is how many jobs the worker can run at once."""

    async def hold(self, deliveries: Sequence[Delivery]) -> list[Hold]:
        """Keep running jobs of one queue from passing to another worker. Call it every few seconds.

        The deliveries may come from another instance of the backend, in another thread.
        """
