"""`podPerJob`, as a `Workload`."""

from dataclasses import dataclass
from datetime import datetime
from typing import Self

from oxherd_api.conditions import READY, SIDECARS_STOP, STALLED
from oxherd_api.errors import NotReady, TerminalError, TransientError
from oxherd_api.job_pod_states import PROBLEMS, Phase, Reason
from oxherd_api.kinds import DEPLOYMENT, DISRUPTION_BUDGET
from oxherd_api.names import selector_text
from oxherd_api.pod_per_job import ClaimedJob, PodPerJob
from oxherd_api.queue_server import QueueServer
from oxherd_api.scaling import Scaling
from oxherd_api.worker import Crash, Worker, queue_names
from oxherd_backends.contract.errors import Unsupported
from oxherd_backends.contract.parts import Handover
from oxherd_backends.registry import DRIVERS
from oxherd_operator.controller.plan import Caveat, Changes, some
from oxherd_operator.controller.worker.readiness import require_code
from oxherd_operator.controller.worker.workloads.base import (
    Circumstances,
    ScaleStatus,
    Workload,
    WorkloadPlan,
)
from oxherd_operator.controller.worker.workloads.crashes import crash_log, crash_marks, recent_crashes
from oxherd_operator.controller.worker.workloads.job_pods import messages, places, pods, protecting
from oxherd_operator.controller.worker.workloads.job_pods.following import follow, within_the_status
from oxherd_operator.controller.worker.workloads.job_pods.run import Run
from oxherd_operator.controller.worker.workloads.job_pods.verdicts import Verdict, judge
from oxherd_operator.manifests import job_pods
from oxherd_operator.manifests.metadata import selector
from oxherd_operator.manifests.pods import Images

# A short job's pod is never seen at work.
_PROOF_OF_A_START = (
    *(Reason.WORKING, Reason.COMPLETED, Reason.HANDLER_EXITED),
    *(Reason.FAILED, Reason.UNRECOVERABLE),
)


@dataclass(frozen=True)
class JobPods(Workload):
    verdicts: list[Verdict]
    blueprint: job_pods.Blueprint | None = None
    """None without `podPerJob` or a QueueServer."""
    ignored_sigterm: Caveat | None = None
    keeps_pods = False

    @classmethod
    def of(
        cls,
        worker: Worker,
        server: QueueServer | None,
        runs: list[Run],
        images: Images,
        code_digest: str | None,
        now: datetime,
    ) -> Self:
        caveat, blueprint, verdicts = _ignored_sigterm(worker, runs), None, None
        if server and "podPerJob" in worker.raw_spec:
            blueprint = job_pods.Blueprint(worker, server, images, code_digest, is_anchored=bool(caveat))
            try:
                verdicts = places.judge_all(worker, _policy(worker), blueprint.revision, runs, now)
            except NotReady:
                verdicts = None  # the plan reports it, and the Jobs that exist are seen to their end
        judged = within_the_status(verdicts or (judge(run, now) for run in runs))
        return cls(judged, blueprint, caveat)

    def exists(self) -> bool:
        return bool(self.verdicts)

    def pods(self, worker: Worker) -> ScaleStatus:
        reports = [each.report for each in self.verdicts]
        return ScaleStatus(
            replicas=sum(each.takes_a_place for each in reports),
            ready_replicas=sum(each.reason is Reason.WORKING and not each.has_ended for each in reports),
            selector=selector_text(selector(worker, job_pods.COMPONENT)),
        )

    def upkeep(self, worker: Worker, now: datetime) -> Changes:
        own = Changes(
            patches=protecting.marks(worker, self.verdicts),
            children=protecting.budgets(worker, self.verdicts),
            caveats=list(filter(None, [self.ignored_sigterm])),
        )
        return follow(worker, self.verdicts, now).plus(self._tell_of_crashes(worker, now)).plus(own)

    def _crashes(self, worker: Worker, now: datetime) -> list[Crash]:
        """A broker shows only that a message came back. A claimed job's pod is judged by its own report."""
        failed = [
            each.run.pod
            for each in self.verdicts
            if each.run.pod and not each.run.terms.is_claimed and each.report.reason is Reason.FAILED
        ]
        return recent_crashes(worker.status.recent_crashes or [], failed, now)

    def _tell_of_crashes(self, worker: Worker, now: datetime) -> Changes:
        """A pod that already has its message has no use for later news."""
        if "podPerJob" not in worker.raw_spec:
            return Changes()
        crashes = self._crashes(worker, now)
        waiting = [
            each.run.pod
            for each in self.verdicts
            if each.run.pod and not each.run.terms.is_claimed and each.report.row.phase is Phase.WAITING
        ]
        return Changes(status={"recent_crashes": crashes or None}, patches=crash_marks(crashes, waiting))

    def plan(self, worker: Worker, given: Circumstances, now: datetime) -> WorkloadPlan:
        assert self.blueprint
        policy, asked_at, recheck_at = _policy(worker), None, None
        room = max(0, places.room(policy, self.verdicts))
        jobs: list[tuple[str, ClaimedJob | None]] = []  # the name of each Job to create, and its claim
        if DRIVERS[given.server.spec.backend].capabilities.offers(Handover):
            jobs += [(claim.name, claim) for claim in places.unserved(worker, self.verdicts)[:room]]
        else:
            _refuse_what_a_broker_cannot_do(worker, policy, given.server.spec.backend)
            asked_at, recheck_at = messages.recount(worker, self.verdicts, now)
            if not (worker.spec.suspend or given.why_counts_are_unknown):
                jobs += [(name, None) for name in messages.to_start(worker, self.verdicts, room, now)]
        # A job that could not start wants a pod, also between two tries.
        wanted = max(self.pods(worker).replicas + len(jobs), self._earlier_problem(worker) is not None)
        scaling = Scaling(
            replicas=int(wanted), reason="PodPerJob", message="each job gets a pod", recount_asked_at=asked_at
        )
        require_code(worker, self.blueprint.code_digest)
        job_pods.check_templates(worker, policy)
        revision, crashes = self.blueprint.revision, crash_log(self._crashes(worker, now))
        return WorkloadPlan(
            scaling=scaling,
            recheck_at=recheck_at,
            not_ready=self._problem() or self._earlier_problem(worker),
            changes_pods=False,
            revision=revision,
            has_started=any(
                each.report.reason in _PROOF_OF_A_START and each.run.terms.revision == revision
                for each in self.verdicts
            ),
            children=protecting.budgets(worker, self.verdicts, len(jobs)),
            creations=[job_pods.job(self.blueprint, name, claim, crashes) for name, claim in jobs],
            unwanted=[DEPLOYMENT, DISRUPTION_BUDGET],
        )

    def _problem(self) -> NotReady | None:
        """That of a pod of this revision. One that a person must mend comes first."""
        problems = [
            problem.error(problem.reason, each.report.message or "")
            for each in self.verdicts
            if (problem := each.report.row.problem) and not (each.run.report and each.run.report.has_ended)
        ]
        return max(problems, key=lambda each: isinstance(each, TerminalError), default=None)

    def _earlier_problem(self, worker: Worker) -> NotReady | None:
        """A failure to start outlasts its pod while jobs wait, until one starts or the pods change."""
        ready, known, queue = worker.current(READY), worker.status.revision, worker.status.queue
        if not (ready and ready.reason in PROBLEMS and known and self.blueprint):
            return None
        has_started = any(
            each.report.reason in _PROOF_OF_A_START and not (each.run.report and each.run.report.started_at)
            for each in self.verdicts
            if not (each.run.report and each.run.report.reason is each.report.reason)
        )
        if has_started or known.hash != self.blueprint.revision:
            return None
        unfinished = queue and sum(filter(None, (queue.waiting, queue.due, queue.delayed, queue.active)))
        is_pending = any(each.report.state == "Pending" for each in self.verdicts)
        if queue and (unfinished or 0) <= self.pods(worker).ready_replicas and not is_pending:
            return None
        return (TerminalError if worker.current(STALLED) else TransientError)(ready.reason, ready.message)


def _policy(worker: Worker) -> PodPerJob:
    assert worker.spec.pod_per_job
    return worker.spec.pod_per_job


def _refuse_what_a_broker_cannot_do(worker: Worker, policy: PodPerJob, backend: str) -> None:
    for is_refused, field, cause in (
        (not DRIVERS[backend].capabilities.suits_short_lived_workers, "podPerJob", "give each job a pod"),
        (policy.sizes, "podPerJob.sizes", "tell a job's name before its pod has taken it"),
        (len(queue_names(worker.raw_spec)) > 1, "queues", "give a pod one job from several queues"),
        (not worker.spec.handler, "handler", "settle a job by a container's exit code: use handler.exec"),
    ):
        if is_refused:
            raise TerminalError(Unsupported.reason, f"spec.{field}: {backend} cannot {cause}")


def _ignored_sigterm(worker: Worker, runs: list[Run]) -> Caveat | None:
    """The condition is the memory of it, so an edit of the Worker gives its sidecars another chance."""
    if known := worker.current(SIDECARS_STOP):
        return Caveat(known.type, known.reason, known.message)
    names = sorted({name for run in runs for pod in run.pods for name in pods.killed_sidecars(pod)})
    if not names or "podPerJob" not in worker.raw_spec:
        return None
    message = (
        f"Container {some(names)} ignored SIGTERM until the grace period ended. So each pod is now deleted "
        "as soon as its work has ended, and keepFinished does not apply. Make the container exit on SIGTERM"
    )
    return Caveat(SIDECARS_STOP, "SigtermIgnored", message)
