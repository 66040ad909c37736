"""Telling a job that crashes an application from jobs that fail because it is down. It does no I/O.

A fault, such as a dropped connection or a 503, looks the same for both. So a fault counts against a job
only in a fair test: the application has served another job since this one last failed, it was healthy when
the request began, and no other request failed along with it. Fair tests are then judged as the
crashes of a worker are.
"""

from collections import OrderedDict, deque
from dataclasses import dataclass, field

from oxherd.handlers.base import MOST_REMEMBERED, JobKey
from oxherd_backends.reliability.blame import SHARED_CRASHES, Suspicion

FAULTS_FORGIVEN = 1
# After this many faults the job has been postponed twice, so any other job in the queue has had a turn.
FAULTS_WITH_NO_OTHER_JOB = 3
# A job is also tested after this many faults in a row that were all its own. The other failed jobs have
# then gone to other workers, or wait behind it in an ordered queue.
FAULTS_AS_THE_ONLY_PROBE = 10


@dataclass(slots=True, eq=False)
class Suspect:
    answers_before: int = 0
    """How many answers the application had given when this job's last failed request began."""
    faults_in_a_row: int = 0
    """This job's faults since the application last answered any job."""
    is_singled_out: bool = False
    """Whether it has ever failed while the application was serving other jobs."""
    suspicion: Suspicion = field(default_factory=Suspicion)


@dataclass(frozen=True, slots=True)
class Request:
    job: JobKey | None
    """None for a batch of several."""
    answers_before: int
    faults_before: int
    is_test: bool


class SuspectTracker:
    def __init__(self) -> None:
        self.is_healthy = False
        """Whether a request that began after the last fault has been answered."""
        self.lone_jobs: set[JobKey] = set()
        self._suspects: OrderedDict[JobKey, Suspect] = OrderedDict()
        self._answers = self._faults = 0
        self._new_since_answer: set[JobKey] = set()
        self._last_failed: deque[Suspect] = deque(maxlen=FAULTS_AS_THE_ONLY_PROBE)

    def get(self, job: JobKey | None) -> Suspect | None:
        return self._suspects.get(job) if job else None

    def forget(self, job: JobKey | None) -> None:
        if job:
            self._suspects.pop(job, None)
            self.lone_jobs.discard(job)

    def is_due_for_test(self, suspect: Suspect) -> bool:
        if (
            self._answers > suspect.answers_before
            or self._last_failed.count(suspect) == FAULTS_AS_THE_ONLY_PROBE
        ):
            return True
        # No job has succeeded since it failed. Test it anyway, unless several different jobs have failed,
        # which suggests an outage.
        new_jobs = len(self._new_since_answer)
        return suspect.faults_in_a_row >= FAULTS_WITH_NO_OTHER_JOB and new_jobs <= 1

    def begin(self, job: JobKey | None, is_test: bool = False) -> Request:
        return Request(job, self._answers, self._faults, is_test)

    def answered(self, request: Request) -> None:
        self._answers += 1
        self.is_healthy = self.is_healthy or request.faults_before == self._faults
        self._new_since_answer.clear()
        self.forget(request.job)

    def unreachable(self) -> None:
        """A request was never sent, which says nothing of its job."""
        self._faults += 1
        self.is_healthy = False

    def faulted(self, request: Request) -> None:
        self.unreachable()
        if (job := request.job) is None:
            return
        if (suspect := self._suspects.get(job)) is None:
            suspect = self._suspects[job] = Suspect(request.answers_before)
            if len(self._suspects) > MOST_REMEMBERED:
                self.forget(next(iter(self._suspects)))
        self._suspects.move_to_end(job)
        self._last_failed.append(suspect)
        if self._answers > suspect.answers_before:
            suspect.is_singled_out, suspect.faults_in_a_row = True, 0
        suspect.faults_in_a_row += 1
        suspect.answers_before = request.answers_before
        if not suspect.is_singled_out and len(self._new_since_answer) < 2:
            self._new_since_answer.add(job)

    def is_guilty(self, request: Request) -> bool:
        """Call it once after `faulted`, when requests that failed at the same moment have been noted too."""
        if not (request.is_test and request.job and (suspect := self.get(request.job))):
            return False
        is_alone = self._faults == request.faults_before + 1
        # Only a job that has failed before is tested, so one more fault beside others is enough.
        suspect.suspicion = suspect.suspicion.after_crashes(1 if is_alone else SHARED_CRASHES, alone=is_alone)
        if suspect.suspicion.must_run_alone:
            self.lone_jobs.add(request.job)
        return is_alone and suspect.suspicion.is_guilty(FAULTS_FORGIVEN)
