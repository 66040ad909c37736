"""Why a Worker is not consuming, as a pure function of what `oxherd doctor` has gathered."""

import difflib
import enum
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property, partial
from typing import NamedTuple

from oxherd_admin.survey import SeenQueue, Survey
from oxherd_api import conditions, pod_status
from oxherd_api.job_pod_states import Reason
from oxherd_api.kinds import Json
from oxherd_api.pod_per_job import JobPod, PodPerJob
from oxherd_api.queue_server import QueueServer
from oxherd_api.resource import AnyResource, QueueStatus, Reported, ServerRef
from oxherd_api.worker import Worker, queue_names
from oxherd_cli.output import age, plural

_TRUE_WHEN_WRONG = (conditions.RECONCILING, conditions.STALLED)  # and they repeat Ready
# A Worker's own conditions cover its queues.
_ABOUT_ANY_QUEUE = (
    conditions.PROVISIONED,
    conditions.CLIENTS_SUPPORTED,
    conditions.EXCLUSIVE,
    conditions.RETENTION_APPLIED,
)
_SECONDS_TO_START = 120
_NEAR = 0.8
_MOST_LISTED = 10


class Level(enum.StrEnum):
    PROBLEM = "PROBLEM"
    WARNING = "warning"
    """Something is at risk, or could not be checked."""
    NOTE = "note"


class Finding(NamedTuple):
    level: Level
    text: str


_problem, _warning, _note = (partial(Finding, level) for level in (Level.PROBLEM, Level.WARNING, Level.NOTE))


class Outline(Reported):
    """The fields of a `WorkerSpec` that matter here. They can be read even if the spec is invalid."""

    server_ref: ServerRef
    queue: str | None = None
    replicas: int | None = None
    suspend: bool | None = None
    handler: Json | None = None
    scale_target_ref: Json | None = None
    autoscaling: Json | None = None
    pod_per_job: Json | None = None

    @classmethod
    def of(cls, worker: Worker) -> "Outline":
        return cls.model_validate(worker.raw_spec)


@dataclass(frozen=True)
class Evidence:
    worker: Worker
    server: QueueServer | None
    pods: Sequence[Json]
    workers: Sequence[Worker]
    """All those of the namespace."""
    survey: Survey | str
    """What the backend says, or why it could not be asked."""
    now: datetime
    unchanged_seconds: float = 0
    """How long the status's counts were seen to stand still, after they had differed from the backend's."""

    @cached_property
    def spec(self) -> Outline:
        return Outline.of(self.worker)

    @property
    def queues(self) -> list[str]:
        return queue_names(self.worker.raw_spec)

    @property
    def shown(self) -> QueueStatus:
        """The counts in the Worker's status."""
        return self.worker.status.queue or QueueStatus()


def counts_differ(evidence: Evidence, survey: Survey) -> bool:
    """Whether the status shows another picture than the backend, beyond a few jobs on a long queue."""
    shown, seen = evidence.shown, _total(evidence, survey)
    pairs = ((shown.waiting or 0, seen.waiting), (shown.active or 0, seen.active))
    return any(abs(ours - theirs) > max(ours, theirs) / 2 for ours, theirs in pairs)


def diagnose(evidence: Evidence) -> list[Finding]:
    findings = [*_conditions(evidence), *_revision(evidence), *_spec_and_queue(evidence)]
    if evidence.spec.pod_per_job is not None:
        findings += [*_job_pods(evidence), *_jobs_with_no_pod(evidence)]
        rules = [_stale_counts, _jobs_without_their_pods, _queues_without_workers]
    else:
        findings += [finding for pod in _live_pods(evidence) for finding in _pod(pod, evidence.now)]
        rules = [_stale_counts, _jobs_without_pods, _queues_without_workers, _unnamed_workers]
    if isinstance(survey := evidence.survey, str):
        findings.append(_warning(f"The status could not be compared with the backend: {survey}"))
    elif survey.error:
        findings.append(_problem(f"The scheduler pod cannot read the backend: {survey.error}"))
    else:
        for rule in rules:
            findings += rule(evidence, survey)
    findings += [*_terminating(evidence), *_figures(evidence)]
    return sorted(findings, key=lambda finding: list(Level).index(finding.level))


def verdict(findings: Sequence[Finding]) -> str | None:
    """The last line, where no problem was found."""
    levels = {finding.level for finding in findings}
    if Level.PROBLEM in levels:
        return None
    return (
        "No problem was found, but see the warnings."
        if Level.WARNING in levels
        else "Nothing keeps it from consuming."
    )


def _total(evidence: Evidence, survey: Survey) -> SeenQueue:
    own = [survey.queues.get(name, SeenQueue()) for name in evidence.queues]
    figures = ("waiting", "active", "delayed", "startable")
    waiting, active, delayed, startable = (sum(getattr(queue, name) for queue in own) for name in figures)
    return SeenQueue(waiting, active, delayed, startable)


def _live_pods(evidence: Evidence) -> list[Json]:
    return list(filter(pod_status.is_alive, evidence.pods))


def _terminating_pods(evidence: Evidence) -> list[Json]:
    return [pod for pod in evidence.pods if pod_status.is_deleted(pod) and not pod_status.has_ended(pod)]


def _why_unscheduled(pod: Json) -> str | None:
    scheduled = pod_status.pod_condition(pod, "PodScheduled")
    return scheduled.get("message") or scheduled.get("reason") if scheduled.get("status") == "False" else None


def _conditions(evidence: Evidence) -> Iterator[Finding]:
    worker, server, said = evidence.worker, evidence.server, set()
    if worker.status.observed_generation != worker.metadata.generation:
        yield _problem(
            "The operator has not acted on this spec: see that it runs, and watches this namespace"
        )
    resources: list[AnyResource] = [worker, server] if server else [worker]
    for resource in resources:
        title = f"{resource.KIND.name} {resource.name}"
        for each in resource.status.conditions:
            cause = (each.type, each.reason, each.message)
            if each.holds or each.type in _TRUE_WHEN_WRONG or cause in said:
                continue
            said.add(cause)
            finding = _note if resource is server and each.type in _ABOUT_ANY_QUEUE else _problem
            yield finding(f"{title} has {each.type}={each.status} ({each.reason}): {each.message}")


def _revision(evidence: Evidence) -> Iterator[Finding]:
    revision = evidence.worker.status.revision
    if revision and revision.state == "Failed":
        cause = f": {revision.message}" if revision.message else ""
        yield _problem(f"The pods of this revision failed to start{cause}")
    elif revision and revision.state == "NeverRun":
        advice = "" if evidence.spec.autoscaling is None else ": set autoscaling.verify"
        yield _warning(
            f"No pod of this revision has run, so a missing image or Secret would not show yet{advice}"
        )


def _spec_and_queue(evidence: Evidence) -> Iterator[Finding]:
    spec, scaling = evidence.spec, evidence.worker.status.scaling
    if spec.suspend:
        yield _problem("The Worker is suspended: remove spec.suspend")
    elif spec.replicas == 0:
        yield _problem("spec.replicas is 0: scale it up, or use autoscaling")
    if evidence.shown.paused:
        yield _problem("The queue is paused: run `oxherd resume`, or edit the QueueServer's spec.queues")
    if scaling and scaling.reason == "MaxReplicas":
        yield _problem(
            "It is at autoscaling.maxReplicas and the queue asks for more: raise that, or concurrency"
        )


def _pod(pod: Json, now: datetime) -> Iterator[Finding]:
    name = pod["metadata"]["name"]
    if cause := _why_unscheduled(pod):
        yield _problem(f"Pod {name} has no node: {cause}")
    for container in pod_status.containers_of(pod):
        title, state = f"Container {container['name']} of pod {name}", container["state"]
        if state.get("waiting"):
            yield _waiting_container(name, container)
        elif "running" in state and not container["ready"]:
            unready_at = pod_status.pod_condition(pod, "Ready").get("lastTransitionTime")
            since = unready_at or pod["metadata"]["creationTimestamp"]
            seconds = (now - datetime.fromisoformat(since)).total_seconds()
            yield Finding(
                Level.PROBLEM if seconds > _SECONDS_TO_START else Level.WARNING,
                f"{title} runs, but has not been ready for {age(seconds)}: read its log, and check that an "
                "HTTP handler's application listens",
            )
        if ended := container.get("lastState", {}).get("terminated"):
            cause = ended.get("message") or ended.get("reason")
            level = Level.NOTE if container["ready"] else Level.PROBLEM
            yield Finding(level, f"Pod {name} has restarted {container['restartCount']} times: {cause}")


def _waiting_container(pod: str, container: Json) -> Finding:
    waiting = container["state"]["waiting"]
    cause = ": ".join(filter(None, (waiting.get("reason"), waiting.get("message"))))
    return _problem(f"Container {container['name']} of pod {pod} waits: {cause}")


def _job_pods(evidence: Evidence) -> Iterator[Finding]:
    """A job's pod may wait for a node until `startTimeout`, and the Worker's conditions report that."""
    status, pods = evidence.worker.status, _live_pods(evidence)
    for pod in pods:
        name = pod["metadata"]["name"]
        if cause := _why_unscheduled(pod):
            yield _note(f"Pod {name} waits for a node: {cause}")
        for container in pod_status.containers_of(pod):
            waiting = container["state"].get("waiting")
            if waiting and waiting.get("reason") not in pod_status.STARTING_REASONS:
                yield _waiting_container(name, container)
    if lingering := [each.pod or each.name for each in status.job_pods or () if each.lingers]:
        yield _warning(
            f"The work of pod {_listed(lingering)} has ended, and a sidecar has not stopped. The pod counts "
            "towards maxPods until then: make the sidecar exit on SIGTERM"
        )
    running = sum(pod_status.status_of(pod).get("phase") == "Running" for pod in pods)
    figures = f"{running} running, {len(pods) - running} pending{_and_terminating(evidence)}"
    yield _note(f"Of at most {plural(_max_pods(evidence), 'pod')}: {figures}")


def _jobs_with_no_pod(evidence: Evidence) -> Iterator[Finding]:
    status = evidence.worker.status
    reported = {each.name for each in status.job_pods or ()}
    if unserved := [each for each in status.claimed_jobs or () if each.name not in reported]:
        yield _warning(
            f"No Kubernetes Job exists yet for {plural(len(unserved), 'claimed job')}: "
            "if that lasts, see that the operator runs"
        )
    by_reason: dict[Reason | None, list[JobPod]] = {}
    for each in status.job_pods or ():
        if each.state == "Pending" and not each.pod:
            by_reason.setdefault(each.reason, []).append(each)
    for reason, reports in by_reason.items():
        names = _listed([each.name for each in reports])
        cause = reports[0].message
        level = Level.NOTE if reason is Reason.SUSPENDED else Level.PROBLEM if cause else Level.WARNING
        yield Finding(level, f"Job {names} has no pod: {cause or 'if that lasts, see kubectl describe job'}")


def _terminating(evidence: Evidence) -> Iterator[Finding]:
    if pods := _terminating_pods(evidence):
        names = _listed([pod["metadata"]["name"] for pod in pods])
        last = max(pod["metadata"]["deletionTimestamp"] for pod in pods)
        yield _note(f"Pod {names} is Terminating, and may be running jobs until {last}")


def _and_terminating(evidence: Evidence) -> str:
    return f", and {count} Terminating" if (count := len(_terminating_pods(evidence))) else ""


def _max_pods(evidence: Evidence) -> int:
    return int((evidence.spec.pod_per_job or {}).get("maxPods") or PodPerJob().max_pods)


def _jobs_without_their_pods(evidence: Evidence, survey: Survey) -> Iterator[Finding]:
    if (jobs := _total(evidence, survey).startable) <= 0:
        return
    status = evidence.worker.status
    taken = max(len(status.claimed_jobs or ()), status.replicas or 0, len(_live_pods(evidence)))
    if taken >= _max_pods(evidence):
        yield _note(f"It is at podPerJob.maxPods, so {plural(jobs)} must wait for a pod to end")
    elif not taken:
        yield _problem(f"{plural(jobs)} could start now, and there is no pod")


def _stale_counts(evidence: Evidence, survey: Survey) -> Iterator[Finding]:
    if evidence.unchanged_seconds and counts_differ(evidence, survey):
        shown, seen = evidence.shown, _total(evidence, survey)
        yield _problem(
            f"The status is stale: for {evidence.unchanged_seconds:.0f} s it has shown "
            f"{shown.waiting or 0:,} waiting and {shown.active or 0:,} active, but the backend has "
            f"{seen.waiting:,} and {seen.active:,}. Read the log of the scheduler pod's status-sidecar, and "
            "check that it reaches the Kubernetes API"
        )


def _jobs_without_pods(evidence: Evidence, survey: Survey) -> Iterator[Finding]:
    jobs = _total(evidence, survey).startable
    if jobs > 0 and not any(map(pod_status.is_ready, _live_pods(evidence))):
        yield _problem(f"{plural(jobs)} could start now, and no pod is ready")


def _likeness(first: str, second: str) -> float:
    first, second = (re.sub(r"[\W_]", "", name.casefold()) or name for name in (first, second))
    return difflib.SequenceMatcher(None, first, second).ratio()


def _queues_without_workers(evidence: Evidence, survey: Survey) -> Iterator[Finding]:
    own = evidence.queues
    peers = [each for each in evidence.workers if Outline.of(each).server_ref == evidence.spec.server_ref]
    served = {*own, *(name for each in peers for name in queue_names(each.raw_spec))}
    # A broker cannot list its queues, but the QueueServer counts those that any manifest names.
    counted = {
        each.name: SeenQueue(each.waiting or 0, each.active or 0, each.delayed or 0)
        for each in (evidence.server and evidence.server.status.queues) or ()
    }
    unserved = {
        name: queue
        for name, queue in (counted | survey.queues).items()
        if name not in served and queue.waiting + queue.delayed
    }
    idle = [name for name in own if not ((queue := survey.queues[name]).waiting or queue.active)]
    others = []
    for name, queue in sorted(unserved.items(), key=lambda item: -item[1].waiting):
        jobs = plural(queue.waiting + queue.delayed)
        near = max(idle, key=lambda ours: _likeness(ours, name), default=None)
        if queue.active or queue.workers:
            others.append(f"{name} ({jobs}, and another consumer)")
        elif near is not None and _likeness(near, name) >= _NEAR:
            field = "spec.queue" if evidence.spec.queue else "spec.queues"
            yield _problem(
                f"Nothing waits in {near}, while {name} has {jobs} and no Worker. "
                f"Did you mean {name} in {field}?"
            )
        else:
            others.append(f"{name} ({jobs})")
    if others:
        yield _note(f"These queues have jobs and no Worker: {_listed(others)}")


def _listed(names: Sequence[str]) -> str:
    more = len(names) - _MOST_LISTED
    return ", ".join(names[:_MOST_LISTED]) + (f" and {more:,} more" if more > 0 else "")


def _unnamed_workers(evidence: Evidence, survey: Survey) -> Iterator[Finding]:
    lists = [survey.queues[name].workers for name in evidence.queues]
    pods = [pod["metadata"]["name"] for pod in _live_pods(evidence) if pod_status.is_ready(pod)]
    if evidence.spec.handler or not pods or None in lists:
        return
    names = {name for each in lists for name in each or ()}
    # PostgreSQL cuts a connection's name, which begins with the queue's, at 63 bytes.
    room = max(1, 63 - len(":w:") - max(len(name.encode()) for name in evidence.queues))
    if not {name[:room] for name in names}.intersection(pod[:room] for pod in pods):
        found = f"The workers are named {', '.join(sorted(names)[:3])}" if names else "No worker has a name"
        pod_name = "os.hostname()" if evidence.spec.scale_target_ref else "process.env.OXHERD_POD_NAME"
        yield _warning(
            f"{found}, so Oxherd cannot tell which pods are busy, and removes none while a job runs. "
            f"In the image, give BullMQ's Worker the option `name: {pod_name}`"
        )


def _figures(evidence: Evidence) -> Iterator[Finding]:
    spec, status, queue = evidence.spec, evidence.worker.status, evidence.shown
    if held := queue.held_back:
        yield _note(f"{held} jobs are held back by the pause or the limits of their group or queue")
    if failed := queue.failed or queue.dead_lettered:
        command = f"oxherd dead-letters {spec.queue or 'QUEUE'} --server {spec.server_ref.name}"
        yield _note(f"{failed} jobs have failed for good: see `{command}`")
    if (scaling := status.scaling) and spec.pod_per_job is None:
        figures = f"{status.ready_replicas or 0} of {scaling.replicas} pods are ready ({scaling.message})"
        yield _note(f"{figures}{_and_terminating(evidence)}")
    if shown := queue.to_json():
        counts = (f"{shown[name]} {name}" for name in ("waiting", "active", "delayed") if name in shown)
        since = f", the oldest since {shown['oldestWaitingSince']}" if queue.oldest_waiting_since else ""
        yield _note(f"The status shows {', '.join(counts)}{since}")
