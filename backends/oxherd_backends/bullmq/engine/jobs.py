"""A job as BullMQ stores it, and what its options say about retries and retention."""

import json
import random
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from oxherd_backends.bullmq.engine.stalls import Run, StallNote
from oxherd_backends.contract.consuming import Delivery
from oxherd_backends.helpers.backoff import ExponentialBackoff
from oxherd_backends.reliability.blame import MOST_INTERRUPTIONS

MAX_STARTED_ATTEMPTS = MOST_INTERRUPTIONS
LONGEST_BACKOFF_MS = 10 * 365 * 86_400_000
CUSTOM_BACKOFF_MS, LONGEST_CUSTOM_BACKOFF_MS = 1000, 3_600_000


@dataclass(frozen=True, slots=True)
class Keep:
    """Which finished jobs stay. None is no bound."""

    count: int | None = None
    age_s: int | None = None
    limit: int | None = None
    """How many jobs that are too old one call may remove."""

    @classmethod
    def read(cls, option: Any) -> "Keep":
        if isinstance(option, dict):
            count, age, limit = (option.get(name) for name in ("count", "age", "limit"))
            return cls(*(None if n is None or n < 0 else int(n) for n in (count, age, limit)))
        if option is None or isinstance(option, bool):
            return cls(0 if option else None)
        return cls(int(option) if option >= 0 else None)


@dataclass(frozen=True, slots=True, eq=False)
class Rules:
    """A job's parsed options. Drivers cache them, since most jobs of a queue have the same options."""

    options: dict[str, Any]
    """The options, under the long names of BullMQ's API."""
    attempts: int
    keep_completed: Keep
    keep_failed: Keep
    problem: str | None = None
    delay_ms: int = 0
    repeat_key: str | None = None
    """Bull stores the key of a job's repeatable in the options. BullMQ has a job field for it."""

    @classmethod
    def read(cls, options: Any) -> "Rules":
        try:
            completed, failed = (
                Keep.read(options.get(name)) for name in ("removeOnComplete", "removeOnFail")
            )
            repeat = options.get("repeat")
            return cls(
                options,
                int(options.get("attempts") or 0),
                completed,
                failed,
                None,
                int(options.get("delay") or 0),
                str(repeat["key"]) if isinstance(repeat, dict) and repeat.get("key") else None,
            )
        except (AttributeError, TypeError, ValueError, OverflowError):
            return MALFORMED_RULES

    def backoff_ms(self, attempt: int) -> int:
        """The wait after the given attempt has failed. Raises for a malformed backoff."""
        backoff = self.options.get("backoff") or 0
        if not isinstance(backoff, dict):
            backoff = {"type": "fixed", "delay": backoff}
        delay = float(backoff.get("delay") or 0)
        if backoff.get("type") in ("fixed", "exponential"):
            waits = ExponentialBackoff(
                delay, LONGEST_BACKOFF_MS, 2 if backoff["type"] == "exponential" else 1
            )
        else:  # a custom strategy is code in a Node worker, but the job keeps its attempts
            waits = ExponentialBackoff(delay or CUSTOM_BACKOFF_MS, max(delay, LONGEST_CUSTOM_BACKOFF_MS))
        longest = waits.after(attempt)
        return max(0, int(longest * (1 - float(backoff.get("jitter") or 0) * random.random())))


MALFORMED_RULES = Rules({}, 0, Keep(), Keep(), "the job's options are malformed")


@dataclass(slots=True, eq=False)
class BullJob(Delivery):
    token: str
    """The value of its lock. The job that is fetched as this one finishes takes it over."""
    rules: Rules
    starts: int
    """How often a worker has taken it, this time included."""
    traces: bytes | str | None
    """The stack traces of earlier failures, as JSON."""
    schedule_id: str | None
    stalls: int
    """BullMQ's count of stalls, including those that this job did not cause."""
    stall_note: StallNote | None
    """It is stored each time that the lock is renewed."""

    @property
    def redelivered(self) -> bool:
        return self.starts > 1

    @property
    def must_run_alone(self) -> bool:
        return self.stall_note is not None and self.stall_note.suspicion.must_run_alone

    @property
    def times_passed_on(self) -> int:
        return self.stall_note.passed_on if self.stall_note else 0

    def note_worker_stopping(self) -> None:
        self.stall_note = replace(self.stall_note or StallNote(start=self.starts), run=Run.STOPPING)

    @property
    def ready_at(self) -> int:
        return self.added_at + self.rules.delay_ms

    @property
    def headers(self) -> Mapping[str, str]:
        """BullMQ's `telemetry.metadata`, as bullmq-otel writes it."""
        try:
            return {
                name: str(text)
                for name, text in json.loads(self.rules.options["telemetry"]["metadata"]).items()
            }
        except (LookupError, TypeError, ValueError, AttributeError, RecursionError):
            return {}

    @property
    def group(self) -> str | None:
        group = self.rules.options.get("group")
        return str(group["id"]) if isinstance(group, dict) and group.get("id") not in (None, "") else None


def refusal(rules: Rules, unended_starts: int, deferred_failure: str | None) -> str | None:
    """Return why a job must fail without running. The texts match BullMQ's, so users can search for them.

    `unended_starts` leaves out the starts that spent an attempt, since `attempts` alone limits those.
    """
    if unended_starts > MAX_STARTED_ATTEMPTS:
        return deferred_failure or "job started more than allowable limit"
    return deferred_failure or rules.problem
