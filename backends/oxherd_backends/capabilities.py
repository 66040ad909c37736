"""What a backend can do, as data. It drives the refusals, the CRD's rules and docs/backends.md."""

import re
from dataclasses import dataclass
from datetime import timedelta

from oxherd_backends.durations import format_duration
from oxherd_backends.errors import InvalidJob
from oxherd_backends.options import JobOptions

NO_DELAY = timedelta()


@dataclass(frozen=True, kw_only=True)
class Capabilities:
    is_broker: bool = True
    """Oxherd provisions its queues, and fires its schedules. It has none of BullMQ's job controls."""
    options: tuple[str, ...]
    """The job options that it takes, by their Python names."""
    longest_delay: timedelta = NO_DELAY
    largest_message: int
    queue_names: str
    """A regular expression."""
    counts: tuple[str, ...]
    """The fields of `QueueCounts` that it can tell."""
    counts_lag: timedelta = NO_DELAY
    """How late they can be. No pod is stopped sooner than that after it was needed."""
    poll_seconds: float | None = None
    """None if it wakes a sleeping Worker by push."""
    creates_queues: bool = True
    """False where a queue is only a key, which exists while it has jobs."""
    has_envelope: bool = False
    """Whether a job's data sits in the backend's own envelope, as JSON."""
    deduplication: str | None = None
    """For how long a second job with the same id is dropped."""
    tested_against: str

    def takes_queue(self, queue: str) -> bool:
        return re.fullmatch(self.queue_names, queue) is not None

    def check_queue(self, backend: str, queue: str) -> str:
        if not self.takes_queue(queue):
            raise InvalidJob(
                f"{backend} cannot have a queue named {queue!r}: it must match {self.queue_names}"
            )
        return queue

    def check_options(self, backend: str, options: JobOptions) -> None:
        for name, value in options:
            if value is not None and name not in self.options:
                raise InvalidJob(
                    f"{backend} cannot take the job option {JobOptions.model_fields[name].alias}"
                )
        if options.delay and options.delay > self.longest_delay:
            raise InvalidJob(f"{backend} cannot delay more than {format_duration(self.longest_delay)}")
