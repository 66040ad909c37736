"""The parts that a driver can offer. Every driver is an `Observer`, and the other parts are optional.

A driver inherits from the parts that it offers, and lists them in its `Capabilities`. For a part that is not
listed, `Backend` raises "<backend> cannot <action>".

Times are milliseconds since the epoch. Every method may raise a `BackendError`, and fails within seconds when
the server is down; only a `Consumer` waits for it to come back. An operation that does not apply to a job in
its present state raises `InvalidJob`. A method that yields numbers works in steps, and each number is how
many jobs that step touched.
"""

from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Iterable, Mapping, Sequence
from typing import ClassVar

from oxherd_backends.contract.backups import BackupReport, RestoreReport
from oxherd_backends.contract.consuming import Consumer, Delivery, Hold, Surroundings
from oxherd_backends.contract.counts import QueueCounts, ServerInfo
from oxherd_backends.contract.failures import Tally
from oxherd_backends.contract.jobs import Flow, JobRef, NewJob, Schedule, ScheduleState, Statement
from oxherd_backends.contract.policies import QueuePolicy
from oxherd_backends.contract.records import Ending, JobRecord, QueueEvent, ScheduleRecord
from oxherd_backends.contract.storage import Footprint


class Observer(ABC):
    @abstractmethod
    async def describe(self) -> ServerInfo: ...

    @abstractmethod
    async def observe(self, queues: Sequence[str]) -> dict[str, QueueCounts]: ...

    @abstractmethod
    async def close(self) -> None: ...


class Watcher(ABC):
    """Push notification of changes. A driver needs it if its capabilities have no `poll_seconds`."""

    @abstractmethod
    async def watch(self, queues: Sequence[str], on_change: Callable[[Iterable[str]], None]) -> None:
        """Call `on_change` with queues that may have new jobs, until cancelled or the connection fails.

        Every queue is reported once as soon as it is watched. Nothing is consumed, and the number of
        connections does not depend on the number of queues.
        """


class Scheduler(ABC):
    """Keeps schedules: either in the backend (`NativeSchedules`), or by publishing each tick as a job."""

    @abstractmethod
    async def keep_schedule(self, queue: str, schedule: Schedule, known: ScheduleState) -> ScheduleState:
        """Create, update or repair a schedule, and write nothing if it already is as asked.

        `known` is the last state returned for it. That carries the count of runs, and so `limit`
        and `immediately`, across a suspension or a server that lost its data.
        Raises `InvalidSchedule` for a bad pattern or zone.
        """

    @abstractmethod
    async def remove_schedule(self, queue: str, schedule_id: str) -> None:
        """Remove a schedule and the job of its next run. An absent schedule is no error."""


class Part:
    action: ClassVar[str]
    """What a backend with this part can do. It appears in errors and in docs/backends/index.md."""
    advice: ClassVar[str | None] = None
    """What a user can do instead, when a backend lacks this part."""


class Publisher(Part, ABC):
    action = "add jobs"

    @abstractmethod
    async def publish(self, queue: str, jobs: Sequence[NewJob]) -> list[str]:
        """Add jobs, with the server's defaults under their options, and return their ids."""

    def check_job(self, queue: str, job: NewJob) -> None:
        """Raise `InvalidJob` if `publish` would. A bad schedule then fails before its first run is due."""
        return


class FlowPublisher(Part, ABC):
    action = "take flows"

    @abstractmethod
    async def publish_flow(self, flow: Flow, parent: JobRef | None = None) -> str:
        """Add a tree of jobs in one step, optionally as a child of an existing job. Returns the root's id."""

    @abstractmethod
    async def publish_flows(self, flows: Sequence[Flow]) -> list[str]:
        """Add several trees in one step, and return the ids of their roots."""


class TransactionalPublisher(Part, ABC):
    action = "add a job inside your transaction"
    advice = "add it after the commit"

    @abstractmethod
    def statement(self, flows: Sequence[Flow]) -> Statement:
        """Nothing is sent. A plain job is a flow with no children."""


class ConsumerFactory(Part, ABC):
    action = "run Oxherd's handlers"
    advice = "give the Worker your own image, or a scaleTargetRef"

    @abstractmethod
    def consumer(
        self,
        queue: str,
        worker_name: str,
        prefetch: int = 1,
        max_stalls: int | None = None,
        surroundings: Surroundings | None = None,
    ) -> Consumer:
        """`prefetch` is how many jobs the worker can run at once.

        `max_stalls` is how many crashes of its own a job survives. None is the backend's default.

        Without `Handover`, the consumer keeps its own claims, also while the caller's loop is blocked.
        """


class Handover(Part, ABC):
    """One process takes a job, and another runs it. Both can hold it, and either can settle it."""

    action = "hand a job to a pod that is made for it"

    @abstractmethod
    async def hold(self, queue: str, deliveries: Sequence[Delivery]) -> list[Hold]:
        """Keep running jobs from passing to another worker. Call it every few seconds.

        With no jobs, it opens and checks the connection that it would need.
        The deliveries may come from another instance of the driver, in another thread.
        """

    @abstractmethod
    def ticket(self, delivery: Delivery) -> str:
        """The claim on a job, as URL-safe text. It has the job's id, and none of its data."""

    @abstractmethod
    async def take_over(self, consumer: Consumer, ticket: str, run: str, pod: str | None = None) -> Delivery:
        """Hold a ticket's job, for `consumer` to settle. Raises `JobLost` if the claim has ended.

        `run` names this attempt, and is recorded as the job's worker until a `pod` is. A pod's name begins
        with `run` and a hyphen. Only one pod can take a run over: any other gets `JobLost`.
        """


class Provisioner(Part, ABC):
    action = "delete queues"

    @abstractmethod
    async def prepare(self, *, groups: bool = False) -> None:
        """Set up what all queues need, and delete expired data. Call it at start and every 30 s.

        `groups` adds what queues with groups need.
        """

    @abstractmethod
    def delete_queue(self, queue: str) -> AsyncIterator[int]:
        """Remove a queue, if it exists, with all its jobs and schedules."""


class QueueCreator(Part, ABC):
    """The scheduler pod calls it for every queue that a resource names."""

    action = "create queues"

    @abstractmethod
    async def create_queue(self, queue: str) -> None:
        """Create a queue, or check the one that exists against its settings."""

    @abstractmethod
    async def mark_released_queue(self, queue: str, since: int = 0) -> None:
        """Mark what an earlier release created for a queue that it provisioned. Call it once.

        Whatever was created before `since`, or has settings that no release gave it, stays unmarked.
        """


class QueueControls(Part, ABC):
    action = "pause a queue, limit it or serve its groups"
    advice = "to take no jobs for a while, set the Worker's suspend"

    @abstractmethod
    async def apply_policy(self, queue: str, policy: QueuePolicy) -> None:
        """Bring a queue in line with its policy, and write nothing if it already is."""

    @abstractmethod
    async def set_paused(self, queue: str, paused: bool, group: str | None = None) -> bool:
        """Pause or resume. Returns True if a manifest declares the opposite, and so will undo this."""


class NativeSchedules(Part, Scheduler):
    action = "hold schedules"
    advice = "list the JobSchedulers with kubectl"

    @abstractmethod
    async def schedules(self, queue: str) -> list[ScheduleRecord]: ...

    @abstractmethod
    async def run_schedule(self, queue: str, schedule_id: str) -> str:
        """Add one extra job of a schedule, and return its id."""


class DeadLetters(Part, ABC):
    """The jobs that have failed for good."""

    action = "list and replay dead letters"

    @abstractmethod
    def each_failed(self, queue: str, offset: int, limit: int) -> AsyncGenerator[JobRecord, None]: ...

    @abstractmethod
    def retry_failed(self, queue: str) -> AsyncIterator[int]:
        """Retry the jobs that had already failed when this call began."""


class JobAdmin(Part, ABC):
    action = "list jobs by state, or act on a job by its id"

    @abstractmethod
    def each_job(self, queue: str, state: str, offset: int, limit: int) -> AsyncGenerator[JobRecord, None]:
        """Finished jobs come newest first, and others in the order in which they will run.

        They are read one at a time, since a page of large jobs can take gigabytes.
        """

    @abstractmethod
    async def job(self, job: JobRef) -> JobRecord | None: ...

    @abstractmethod
    async def job_logs(self, job: JobRef) -> list[str]: ...

    @abstractmethod
    async def job_children(self, job: JobRef) -> list[JobRef]:
        """In the order of adding."""

    @abstractmethod
    async def awaited_in_vain(self, job: JobRef) -> list[JobRef]:
        """The jobs that this one waits for, directly or through others, and that have failed or are gone."""

    @abstractmethod
    async def existing_ids(self, queue: str, ids: Sequence[str]) -> set[str]:
        """Those of the ids that the queue has a job for."""

    @abstractmethod
    async def withdraw(self, job: JobRef) -> bool:
        """Make sure that a job never completes: remove it if it has not started, and otherwise have it fail.

        Unless it is running, the same goes for the unfinished jobs below it. False, with nothing changed, if
        it has finished, is gone, is a schedule's next run, has a running job below it, or another client's
        worker is running it.
        """

    @abstractmethod
    async def cancel(self, job: JobRef, *, retry: bool = False) -> bool:
        """Have the Oxherd worker that is running a job fail it, whatever its handler returns.

        False if none is running it. With `retry` only this attempt fails, and only if it has no result yet,
        unless the whole job has been cancelled already.
        """

    @abstractmethod
    async def cancellable(self, queue: str) -> list[str]:
        """The ids of the jobs that Oxherd's workers are running."""

    @abstractmethod
    async def retry(self, job: JobRef) -> None:
        """Run a finished job again, with all its attempts."""

    @abstractmethod
    async def promote(self, job: JobRef) -> None: ...

    @abstractmethod
    async def set_priority(self, job: JobRef, priority: int) -> None: ...

    @abstractmethod
    async def set_delay(self, job: JobRef, delay_ms: int) -> None: ...

    @abstractmethod
    async def remove(self, job: JobRef) -> None:
        """Remove a job and its children, in steps. An interrupted removal can be repeated."""


class Cleanup(Part, ABC):
    action = "clean or drain a queue"

    @abstractmethod
    async def count_finished(self, queue: str, state: str, before: int) -> int: ...

    @abstractmethod
    def clean(self, queue: str, state: str, before: int) -> AsyncIterator[int]: ...

    @abstractmethod
    def drain(self, queue: str, delayed: bool) -> AsyncIterator[int]:
        """Remove waiting jobs, except the next run of each schedule."""


class Trimming(Part, ABC):
    action = "keep finished jobs by a retention"

    @abstractmethod
    def trim(
        self, queue: str, state: str, *, keep: int, before: int, added_since: int = 0
    ) -> AsyncIterator[int]:
        """Remove the jobs of a finished state that ended by `before`, except for the newest `keep`.

        Jobs added before `added_since` stay. So does a failed job that its parent or its notice still needs.
        """


class Storage(Part, ABC):
    action = "tell which queues take its memory"

    @abstractmethod
    async def footprints(self, queues: Sequence[str], added_since: int = 0) -> dict[str, Footprint]:
        """Completed jobs that were added before `added_since` are left out."""

    @abstractmethod
    async def trim_events(self, queue: str, keep: int) -> None: ...

    @abstractmethod
    async def first_seen(self) -> int:
        """The time of the first such call on this server, which the server itself remembers."""


class Declarations(Part, ABC):
    """Notes in which the QueueServers that use one server tell each other what they declare.

    A subject is a queue's name, or with `NativeSchedules` also `<queue>:<schedule's id>`. Each QueueServer
    has one note on it. A note's key is 12 hex digits, and its text has at most 200 of the characters
    `[a-z0-9 ./-]`.
    """

    action = "tell which QueueServers declare a queue"
    NOTES_LAST_MS = 30 * 86_400_000
    """Notes that nobody has written for so long may be dropped."""

    @abstractmethod
    async def read_notes(self, subjects: Sequence[str]) -> dict[str, dict[str, str]]:
        """The texts by key, for every subject. A queue that is missing, or cannot hold notes, has none."""

    @abstractmethod
    async def write_notes(self, subject: str, changes: Mapping[str, str | None]) -> None:
        """Set notes, and remove those that are None. Do nothing where there is no place for them."""

    async def doubt(self, subject: str) -> str | None:
        """Why a queue must be kept although its last read showed no other note. Ask before deleting it."""
        return None


class Discovery(Part, ABC):
    action = "list its queues"
    advice = "name them"

    @abstractmethod
    async def queues(self) -> list[str]: ...

    @abstractmethod
    async def workers(self, queues: Sequence[str]) -> dict[str, set[str]]:
        """The names of the workers that are connected, as far as the server tells."""


class WorkerControl(Part, ABC):
    action = "stop a worker that has missed its SIGTERM"

    @abstractmethod
    async def dismiss(self, host: str) -> None:
        """Tell the workers on a host to take no more jobs, and to finish those that they run."""


class EventLog(Part, ABC):
    action = "report a job's events or its result"

    @abstractmethod
    async def events(self, queue: str, after: str | None) -> list[QueueEvent]:
        """Return a page of the events after a cursor. Without a cursor, return only the last event."""

    async def newest_cursor(self, queue: str) -> str:
        """The cursor that only later events follow."""
        return next((event.cursor for event in await self.events(queue, None)), "0")

    @abstractmethod
    def follow(self, queue: str) -> AsyncGenerator[list[QueueEvent], None]:
        """Yield an empty page once it listens, and then the queue's events as they come, until `close`."""

    @abstractmethod
    async def ending(self, job: JobRef) -> Ending:
        """Wait until a job has finished, if it has not. Raises `JobNotFound`.

        The number of connections does not depend on the number of callers.
        """


class FailureLog(Part, ABC):
    action = "tell of the jobs that other workers finish"
    advice = "give the Worker a handler, or watch the dead letters"

    @abstractmethod
    async def tally(self, queue: str, after: str | None) -> Tally:
        """Count some of the jobs that have finished since a cursor. Without one, only find the newest."""

    @abstractmethod
    async def relay_failures(self, queue: str, target: str, since: int) -> bool:
        """Add one notice to `target` for each of some failures. Returns whether more may be waiting.

        Where it has got to is kept in the backend. `since` is where a new relay begins.
        """

    @abstractmethod
    async def end_relay(self, queue: str) -> None: ...


class Backups(Part, ABC):
    """All of a server's queues as a series of records, which only the same kind of backend can read."""

    action = "back up or restore its queues"
    advice = "use the server's own tools, such as pg_dump for PostgreSQL"

    @abstractmethod
    def back_up(self, report: BackupReport, longest_pause_ms: int) -> AsyncGenerator[bytes, None]:
        """Yield records that together hold every queue as it was at one moment.

        Each attempt to catch that moment may keep the server's writers waiting for `longest_pause_ms`.
        """

    @abstractmethod
    async def restore(self, records: AsyncIterator[bytes], *, replace: bool) -> RestoreReport:
        """Bring the queues back. If `records` raises an error, no queue has changed.

        A queue that has jobs or schedules raises `QueueConflict`, unless `replace` is set.
        """


PARTS = tuple(Part.__subclasses__())


def refusal(backend: str, part: type[Part]) -> str:
    return f"{backend} cannot {part.action}" + (f": {part.advice}" if part.advice else "")
