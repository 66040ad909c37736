"""Saying what cannot be seen of a Worker's jobs, and which of its pods do not stop."""

from datetime import datetime, timedelta

from oxherd_api.conditions import JOBS_VISIBLE
from oxherd_api.errors import NotReady, TransientError
from oxherd_api.worker import Worker
from oxherd_api.worker_pods import PodFindings
from oxherd_operator.controller.plan import Caveat, some
from oxherd_operator.scaling.evidence import Evidence, Hold
from oxherd_operator.scaling.pods import Pods

TIME_TO_BE_HEARD = timedelta(seconds=45)


def blind_spot(worker: Worker, pods: Pods, now: datetime) -> tuple[Caveat | None, datetime | None]:
    """Also when to look again, since a pod that has just started is given time to answer."""
    evidence = Evidence(worker.spec, worker.status, pods, now, counts_known=True)
    unreachable = set((worker.status.pod_findings or PodFindings()).unreachable or ())
    due = {
        pod.name: pod.runs_since + TIME_TO_BE_HEARD
        for pod in pods.alive
        if pod.runs_since
        and (evidence.is_unheard(pod) or (pod.name in unreachable and not pod.retiring_since))
    }
    silent = sorted(name for name, at in due.items() if at <= now)
    if not silent:
        return _missing_count(worker, pods), min(due.values(), default=None)
    if pods.can_retire:
        message = (
            f"The scheduler pod cannot ask pod {some(silent)} whether it is busy, so a scale-down waits "
            "until the queue is idle. Let the scheduler pod reach the port oxherd-metrics"
        )
        return Caveat(JOBS_VISIBLE, "PodsUnreachable", message), None
    message = (
        f"No worker of this queue is heard from in pod {some(silent)}, so its jobs are not counted and it "
        "is not scaled away. Check its queue, its broker's URL and the QueueServer's settings"
    )
    return Caveat(JOBS_VISIBLE, Hold.UNHEARD.reason, message), None


def _missing_count(worker: Worker, pods: Pods) -> Caveat | None:
    queue, policy, longest = worker.status.queue, worker.spec.autoscaling, worker.spec.longest_job
    if not (queue and queue.waiting is not None and queue.active is None):
        return None
    if pods.can_retire or (worker.status.pod_findings or PodFindings()).heard is not None:
        return None
    if not policy or policy.has_explicit_cooldown or policy.min_replicas == policy.max_replicas:
        return None
    if longest and (longest <= pods.grace or not pods.alive):
        return None
    other = " (1m does not count)" if "cooldown" in policy.model_fields_set else ""
    message = (
        "The backend does not count running jobs, so no pod is scaled away. "
        f"Set spec.autoscaling.cooldown to more than your longest job{other}"
    )
    return Caveat(JOBS_VISIBLE, Hold.UNSEEN.reason, message)


def consumes_after_stop(worker: Worker, pods: Pods) -> NotReady | None:
    findings = worker.status.pod_findings or PodFindings()
    if not (names := [name for name in findings.consuming_after_stop or () if name in pods.stopping]):
        return None
    message = (
        f"Pod {some(names)} went on taking jobs while Terminating, and is killed with them when its grace "
        "period ends. It missed SIGTERM as it started, or a shell did not pass that on: run the worker under "
        "an init such as tini, or set shareProcessNamespace"
    )
    return TransientError("TerminatingPodConsumes", message)
