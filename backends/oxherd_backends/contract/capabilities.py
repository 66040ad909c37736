"""What a backend can do, as data. It drives the refusals, the CRD's rules and docs/backends/index.md."""

import re
from dataclasses import dataclass
from datetime import timedelta

from oxherd_backends.contract.errors import InvalidJob
from oxherd_backends.contract.options import JobOptions
from oxherd_backends.contract.parts import Part
from oxherd_backends.helpers.durations import format_duration

NO_DELAY = timedelta()


@dataclass(frozen=True, kw_only=True)
class Capabilities:
    parts: tuple[type[Part], ...] = ()
    """The driver's parts besides `Observer`. They are listed here so that no client library is needed."""
    adds_batches_atomically: bool = False
    """Whether a `publish` that is refused has added none of its jobs."""
    options: tuple[str, ...] = ()
    """The job options that it takes, by their Python names."""
    longest_delay: timedelta = NO_DELAY
    largest_message: int = 0
    queue_names: str
    """A regular expression that valid queue names match."""
    counts: tuple[str, ...]
    """The fields of `QueueCounts` that the backend can report."""
    counts_lag: timedelta = NO_DELAY
    """How stale the counts can be. A pod is kept at least this long after it was last needed."""
    poll_seconds: float | None = None
    """How often the queues are polled. None if the driver is a `Watcher`."""
    watching: str = "By push"
    """How a `Watcher` learns of new jobs, for the manual."""
    names_busy_workers: bool = False
    """Whether its counts come with `hints.busy`."""
    sees_other_workers_jobs: bool = True
    """False if `active` leaves out the jobs that workers other than Oxherd's are running."""
    suits_short_lived_workers: bool = False
    """Whether a pod may join to take one job: the counts are prompt, and others' jobs are not disturbed."""
    creates_queues: bool = True
    """False where a queue is only a key, which exists while it has jobs."""
    has_envelope: bool = False
    """Whether a job's data sits in the backend's own envelope, as JSON."""
    deduplication: str | None = None
    """When a second job with the same id is dropped, such as "for 5 minutes"."""
    tested_against: str

    def offers(self, part: type[Part]) -> bool:
        return part in self.parts

    def takes_every_option(self) -> bool:
        return set(self.options) == set(JobOptions.model_fields)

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
