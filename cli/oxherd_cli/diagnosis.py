"""Why a Worker is not consuming, as a pure function of what `oxherd doctor` has gathered."""

import difflib
import enum
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple

from oxherd_cli.output import age, plural
from oxherd_cli.survey import SeenQueue, Survey

Json = dict[str, Any]

_TRUE_WHEN_WRONG = ("Reconciling", "Stalled")  # and they repeat Ready
# A Worker's own conditions cover its queues.
_ABOUT_ANY_QUEUE = ("Provisioned", "ClientsSupported", "Exclusive", "RetentionApplied")
_SECONDS_TO_START = 120
_STARTING = ("ContainerCreating", "PodInitializing")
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


@dataclass(frozen=True)
class Evidence:
    worker: Json
    server: Json | None
    pods: Sequence[Json]
    workers: Sequence[Json]
    """All those of the namespace."""
    survey: Survey | str
    """What the backend says, or why it could not be asked."""
    now: datetime
    unchanged_seconds: float = 0
    """How long the status's counts were seen to stand still, after they had differed from the backend's."""


def queue_names(worker: Json) -> list[str]:
    spec = worker["spec"]
    return [spec["queue"]] if "queue" in spec else [queue["name"] for queue in spec["queues"]]


def status_of(resource: Json) -> Json:
    return resource.get("status") or {}


def counts_differ(worker: Json, survey: Survey) -> bool:
    """Whether the status shows another picture than the backend, beyond a few jobs on a long queue."""
    shown, seen = status_of(worker).get("queue", {}), _total(worker, survey)
    pairs = ((shown.get("waiting", 0), seen.waiting), (shown.get("active", 0), seen.active))
    return any(abs(ours - theirs) > max(ours, theirs) / 2 for ours, theirs in pairs)


def diagnose(evidence: Evidence) -> list[Finding]:
    findings = [*_conditions(evidence), *_revision(evidence), *_spec_and_queue(evidence.worker)]
    if "podPerJob" in evidence.worker["spec"]:
        findings += [*_job_pods(evidence), *_jobs_with_no_pod(evidence)]
        rules = [_stale_counts, _jobs_without_their_pods, _queues_without_workers]
    else:
        findings += [finding for pod in _live_pods(evidence) for finding in _pod(pod, evidence.now)]
        rules = [_stale_counts, _jobs_without_pods, _queues_without_workers, _unnamed_workers]
    if isinstance(survey := evidence.survey, str):
        findings.append(
            Finding(Level.WARNING, f"The status could not be compared with the backend: {survey}")
        )
    elif survey.error:
        findings.append(Finding(Level.PROBLEM, f"The scheduler pod cannot read the backend: {survey.error}"))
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


def _total(worker: Json, survey: Survey) -> SeenQueue:
    own = [survey.queues.get(name, SeenQueue()) for name in queue_names(worker)]
    figures = ("waiting", "active", "delayed", "startable")
    waiting, active, delayed, startable = (sum(getattr(queue, name) for queue in own) for name in figures)
    return SeenQueue(waiting, active, delayed, startable)


def _unended_pods(evidence: Evidence) -> list[Json]:
    return [pod for pod in evidence.pods if status_of(pod).get("phase") not in ("Failed", "Succeeded")]


def _live_pods(evidence: Evidence) -> list[Json]:
    return [pod for pod in _unended_pods(evidence) if "deletionTimestamp" not in pod["metadata"]]


def _terminating_pods(evidence: Evidence) -> list[Json]:
    return [pod for pod in _unended_pods(evidence) if "deletionTimestamp" in pod["metadata"]]


def _condition(resource: Json, type_: str) -> Json:
    return next((each for each in status_of(resource).get("conditions", []) if each["type"] == type_), {})


def is_ready(pod: Json) -> bool:
    return _condition(pod, "Ready").get("status") == "True"


def _conditions(evidence: Evidence) -> Iterator[Finding]:
    worker, server, said = evidence.worker, evidence.server, set()
    if status_of(worker).get("observedGeneration") != worker["metadata"]["generation"]:
        yield Finding(
            Level.PROBLEM,
            "The operator has not acted on this spec: see that it runs, and watches this namespace",
        )
    for resource in filter(None, (worker, server)):
        title = f"{resource['kind']} {resource['metadata']['name']}"
        for each in status_of(resource).get("conditions", []):
            cause = (each["type"], each["reason"], each["message"])
            if each["status"] == "True" or each["type"] in _TRUE_WHEN_WRONG or cause in said:
                continue
            said.add(cause)
            level = Level.NOTE if resource is server and each["type"] in _ABOUT_ANY_QUEUE else Level.PROBLEM
            yield Finding(
                level, f"{title} has {each['type']}={each['status']} ({each['reason']}): {each['message']}"
            )


def _revision(evidence: Evidence) -> Iterator[Finding]:
    revision = status_of(evidence.worker).get("revision", {})
    state = revision.get("state")
    if state == "Failed":
        cause = f": {revision['message']}" if revision.get("message") else ""
        yield Finding(Level.PROBLEM, f"The pods of this revision failed to start{cause}")
    elif state == "NeverRun" or not (state or evidence.pods or "podPerJob" in evidence.worker["spec"]):
        # An older operator reports no revision.
        fact = "No pod of this revision has run" if state else "It has no pod to examine"
        advice = ": set autoscaling.verify" if "autoscaling" in evidence.worker["spec"] else ""
        yield Finding(Level.WARNING, f"{fact}, so a missing image or Secret would not show yet{advice}")


def _spec_and_queue(worker: Json) -> Iterator[Finding]:
    spec, status = worker["spec"], status_of(worker)
    if spec.get("suspend"):
        yield Finding(Level.PROBLEM, "The Worker is suspended: remove spec.suspend")
    elif spec.get("replicas") == 0:
        yield Finding(Level.PROBLEM, "spec.replicas is 0: scale it up, or use autoscaling")
    if status.get("queue", {}).get("paused"):
        yield Finding(
            Level.PROBLEM, "The queue is paused: run `oxherd resume`, or edit the QueueServer's spec.queues"
        )
    if status.get("scaling", {}).get("reason") == "MaxReplicas":
        yield Finding(
            Level.PROBLEM,
            "It is at autoscaling.maxReplicas and the queue asks for more: raise that, or concurrency",
        )


def _pod(pod: Json, now: datetime) -> Iterator[Finding]:
    name, status = pod["metadata"]["name"], status_of(pod)
    if (scheduled := _condition(pod, "PodScheduled")).get("status") == "False":
        yield Finding(
            Level.PROBLEM, f"Pod {name} has no node: {scheduled.get('message') or scheduled.get('reason')}"
        )
    for container in status.get("initContainerStatuses", []) + status.get("containerStatuses", []):
        title, state = f"Container {container['name']} of pod {name}", container["state"]
        if state.get("waiting"):
            yield _waiting_container(name, container)
        elif "running" in state and not container["ready"]:
            since = _condition(pod, "Ready").get("lastTransitionTime") or pod["metadata"]["creationTimestamp"]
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
    return Finding(Level.PROBLEM, f"Container {container['name']} of pod {pod} waits: {cause}")


def _job_pods(evidence: Evidence) -> Iterator[Finding]:
    """A job's pod may wait for a node until `startTimeout`, and the Worker's conditions report that."""
    status, pods = status_of(evidence.worker), _live_pods(evidence)
    for pod in pods:
        name, seen = pod["metadata"]["name"], status_of(pod)
        if (scheduled := _condition(pod, "PodScheduled")).get("status") == "False":
            cause = scheduled.get("message") or scheduled.get("reason")
            yield Finding(Level.NOTE, f"Pod {name} waits for a node: {cause}")
        for container in seen.get("initContainerStatuses", []) + seen.get("containerStatuses", []):
            if (waiting := container["state"].get("waiting")) and waiting.get("reason") not in _STARTING:
                yield _waiting_container(name, container)
    if lingering := [each["pod"] for each in status.get("jobPods", []) if each.get("lingers")]:
        yield Finding(
            Level.WARNING,
            f"The work of pod {_listed(lingering)} has ended, and a sidecar has not stopped. The pod counts "
            "towards maxPods until then: make the sidecar exit on SIGTERM",
        )
    running = sum(status_of(pod).get("phase") == "Running" for pod in pods)
    figures = f"{running} running, {len(pods) - running} pending{_and_terminating(evidence)}"
    yield Finding(Level.NOTE, f"Of at most {plural(_max_pods(evidence), 'pod')}: {figures}")


def _jobs_with_no_pod(evidence: Evidence) -> Iterator[Finding]:
    status = status_of(evidence.worker)
    reported = {each["name"] for each in status.get("jobPods", [])}
    if unserved := [each for each in status.get("claimedJobs", []) if each["name"] not in reported]:
        yield Finding(
            Level.WARNING,
            f"No Kubernetes Job exists yet for {plural(len(unserved), 'claimed job')}: "
            "if that lasts, see that the operator runs",
        )
    by_reason: dict[str | None, list[Json]] = {}
    for each in status.get("jobPods", []):
        if each["state"] == "Pending" and "pod" not in each:
            by_reason.setdefault(each.get("reason"), []).append(each)
    for reason, reports in by_reason.items():
        names = _listed([each["name"] for each in reports])
        cause = reports[0].get("message")
        level = Level.NOTE if reason == "Suspended" else Level.PROBLEM if cause else Level.WARNING
        yield Finding(level, f"Job {names} has no pod: {cause or 'if that lasts, see kubectl describe job'}")


def _terminating(evidence: Evidence) -> Iterator[Finding]:
    if pods := _terminating_pods(evidence):
        names = _listed([pod["metadata"]["name"] for pod in pods])
        last = max(pod["metadata"]["deletionTimestamp"] for pod in pods)
        yield Finding(Level.NOTE, f"Pod {names} is Terminating, and may be running jobs until {last}")


def _and_terminating(evidence: Evidence) -> str:
    return f", and {count} Terminating" if (count := len(_terminating_pods(evidence))) else ""


def _max_pods(evidence: Evidence) -> int:
    return int(evidence.worker["spec"]["podPerJob"]["maxPods"])


def _jobs_without_their_pods(evidence: Evidence, survey: Survey) -> Iterator[Finding]:
    if (jobs := _total(evidence.worker, survey).startable) <= 0:
        return
    status = status_of(evidence.worker)
    taken = max(len(status.get("claimedJobs", [])), status.get("replicas", 0), len(_live_pods(evidence)))
    if taken >= _max_pods(evidence):
        yield Finding(Level.NOTE, f"It is at podPerJob.maxPods, so {plural(jobs)} must wait for a pod to end")
    elif not taken:
        yield Finding(Level.PROBLEM, f"{plural(jobs)} could start now, and there is no pod")


def _stale_counts(evidence: Evidence, survey: Survey) -> Iterator[Finding]:
    if evidence.unchanged_seconds and counts_differ(evidence.worker, survey):
        shown, seen = status_of(evidence.worker).get("queue", {}), _total(evidence.worker, survey)
        yield Finding(
            Level.PROBLEM,
            f"The status is stale: for {evidence.unchanged_seconds:.0f} s it has shown "
            f"{shown.get('waiting', 0):,} waiting and {shown.get('active', 0):,} active, but the backend has "
            f"{seen.waiting:,} and {seen.active:,}. Read the log of the scheduler pod's status-sidecar, and "
            "check that it reaches the Kubernetes API",
        )


def _jobs_without_pods(evidence: Evidence, survey: Survey) -> Iterator[Finding]:
    if (jobs := _total(evidence.worker, survey).startable) > 0 and not any(
        map(is_ready, _live_pods(evidence))
    ):
        yield Finding(Level.PROBLEM, f"{plural(jobs)} could start now, and no pod is ready")


def _likeness(first: str, second: str) -> float:
    first, second = (re.sub(r"[\W_]", "", name.casefold()) or name for name in (first, second))
    return difflib.SequenceMatcher(None, first, second).ratio()


def _queues_without_workers(evidence: Evidence, survey: Survey) -> Iterator[Finding]:
    worker, own = evidence.worker, queue_names(evidence.worker)
    peers = [
        each
        for each in (worker, *evidence.workers)
        if each["spec"]["serverRef"] == worker["spec"]["serverRef"]
    ]
    served = {name for each in peers for name in queue_names(each)}
    # A broker cannot list its queues, but the QueueServer counts those that any manifest names.
    counted = {
        each["name"]: SeenQueue(each.get("waiting", 0), each.get("active", 0), each.get("delayed", 0))
        for each in status_of(evidence.server or {}).get("queues", [])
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
            field = "spec.queue" if "queue" in worker["spec"] else "spec.queues"
            yield Finding(
                Level.PROBLEM,
                f"Nothing waits in {near}, while {name} has {jobs} and no Worker. "
                f"Did you mean {name} in {field}?",
            )
        else:
            others.append(f"{name} ({jobs})")
    if others:
        yield Finding(Level.NOTE, f"These queues have jobs and no Worker: {_listed(others)}")


def _listed(names: Sequence[str]) -> str:
    more = len(names) - _MOST_LISTED
    return ", ".join(names[:_MOST_LISTED]) + (f" and {more:,} more" if more > 0 else "")


def _unnamed_workers(evidence: Evidence, survey: Survey) -> Iterator[Finding]:
    lists = [survey.queues[name].workers for name in queue_names(evidence.worker)]
    pods = [pod["metadata"]["name"] for pod in _live_pods(evidence) if is_ready(pod)]
    if "handler" in evidence.worker["spec"] or not pods or None in lists:
        return
    names = {name for each in lists for name in each or ()}
    # PostgreSQL cuts a connection's name, which begins with the queue's, at 63 bytes.
    room = max(1, 63 - len(":w:") - max(len(name.encode()) for name in queue_names(evidence.worker)))
    if not {name[:room] for name in names}.intersection(pod[:room] for pod in pods):
        found = f"The workers are named {', '.join(sorted(names)[:3])}" if names else "No worker has a name"
        has_target = "scaleTargetRef" in evidence.worker["spec"]
        pod_name = "os.hostname()" if has_target else "process.env.OXHERD_POD_NAME"
        yield Finding(
            Level.WARNING,
            f"{found}, so Oxherd cannot tell which pods are busy, and removes none while a job runs. "
            f"In the image, give BullMQ's Worker the option `name: {pod_name}`",
        )


def _figures(evidence: Evidence) -> Iterator[Finding]:
    spec, status = evidence.worker["spec"], status_of(evidence.worker)
    queue, scaling = status.get("queue", {}), status.get("scaling", {})
    if held := queue.get("heldBack"):
        yield Finding(
            Level.NOTE, f"{held} jobs are held back by the pause or the limits of their group or queue"
        )
    if failed := queue.get("failed") or queue.get("deadLettered"):
        command = f"oxherd dead-letters {spec.get('queue', 'QUEUE')} --server {spec['serverRef']['name']}"
        yield Finding(Level.NOTE, f"{failed} jobs have failed for good: see `{command}`")
    if scaling and "podPerJob" not in spec:
        ready = status.get("readyReplicas", 0)
        figures = f"{ready} of {scaling['replicas']} pods are ready ({scaling['message']})"
        yield Finding(Level.NOTE, f"{figures}{_and_terminating(evidence)}")
    if queue:
        counts = (f"{queue[name]} {name}" for name in ("waiting", "active", "delayed") if name in queue)
        since = f", the oldest since {queue['oldestWaitingSince']}" if "oldestWaitingSince" in queue else ""
        yield Finding(Level.NOTE, f"The status shows {', '.join(counts)}{since}")
