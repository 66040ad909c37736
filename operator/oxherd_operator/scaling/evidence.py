"""Whether one pod may be running a job. A pod counts as busy until something shows that it is not."""

from datetime import datetime, timedelta
from enum import Enum

from oxherd_api.worker import WorkerSpec, WorkerStatus
from oxherd_api.worker_pods import MOST_BUSY_PODS, PodFindings, host_of
from oxherd_backends.contract.counts import BUSY_JOBS_READ
from oxherd_operator.scaling.pods import Pod, Pods, busy_since, retiring_mark

_TIME_TO_READ_THE_MARK = timedelta(seconds=5)


class Hold(Enum):
    """Why a pod must stay: the reason in the status, and the cause in its message."""

    BUSY = "BusyPods", "some pods are running jobs"
    UNNAMED = "BusyPods", "any pod may be running a job (see spec.longestJob)"
    RETIRING = "Retiring", "the others have yet to confirm that they take no more jobs"
    STARTING = "StartingPods", "a pod that has only just started might ignore SIGTERM"
    UNHEARD = "PodsUnheard", "no worker answers from some pods, so they may be running jobs"
    UNSEEN = "NoActiveCount", "running jobs cannot be seen, and autoscaling.cooldown is not set"
    UNCOUNTED = "Holding", "the queue's counts are unknown, so any pod may be running a job"
    UNORDERED = "BusyPods", "Kubernetes might remove a busy pod, as it can during a rollout"
    UNCONFIRMED = "Recounting", "the counts may not show the latest job yet (see spec.longestJob)"

    def __init__(self, reason: str, cause: str) -> None:
        self.reason, self.cause = reason, cause


class Evidence:
    def __init__(
        self, spec: WorkerSpec, status: WorkerStatus, pods: Pods, now: datetime, *, counts_known: bool
    ) -> None:
        self._spec, self.status, self.pods, self.now = spec, status, pods, now
        self._queue = status.queue if counts_known else None
        self._findings = findings = status.pod_findings or PodFindings()
        self._retired = {each.name: each.mark for each in findings.retired or ()}
        self._unreachable, self._heard = set(findings.unreachable or ()), set(findings.heard or ())
        self.busy = busy_since(status, [*(pod.name for pod in pods.alive), *pods.stopping])
        hosts = {host_of(name) for name in (*(pod.name for pod in pods.alive), *pods.stopping)}
        # Workers can have any names. Only if one of them is a pod's do the others say anything about pods.
        self._names_are_pods = bool(self.busy or self._heard & hosts)

    def hold_on(self, pod: Pod) -> Hold | None:
        """None if the pod can be stopped with no harm to a job."""
        if self._has_retired(pod):
            return None
        if pod.starting_until and self.now < pod.starting_until and not self._is_named(pod):
            return Hold.STARTING
        if not self.rests_on_counts(pod):
            return None
        if pod.name in self.busy:
            return Hold.BUSY
        if self.pods.can_retire and not self._is_retiring_out_of_reach(pod):
            return Hold.RETIRING
        return self._hold_by_counts(pod)

    def rests_on_counts(self, pod: Pod) -> bool:
        """Whether only the backend can show that the pod is idle."""
        return bool(pod.runs_since) and not (self._has_retired(pod) or self._finishes_any_job())

    def is_unheard(self, pod: Pod) -> bool:
        if self._findings.heard is None or self._is_named(pod):
            return False
        running = sum(bool(each.runs_since) for each in self.pods.alive)
        return self._names_are_pods or len(self._findings.heard) < running

    def _is_named(self, pod: Pod) -> bool:
        return pod.name in self.busy or host_of(pod.name) in self._heard

    def _has_retired(self, pod: Pod) -> bool:
        since = pod.retiring_since
        return since is not None and self._retired.get(pod.name) == retiring_mark(since)

    def _finishes_any_job(self) -> bool:
        longest = self._spec.longest_job
        return longest is not None and longest <= self.pods.grace

    def _is_retiring_out_of_reach(self, pod: Pod) -> bool:
        """The mark comes through the kubelet, so it also reaches a pod behind a NetworkPolicy."""
        since = pod.retiring_since
        return bool(since and self.now >= since + _TIME_TO_READ_THE_MARK and pod.name in self._unreachable)

    def _hold_by_counts(self, pod: Pod) -> Hold | None:
        queue, policy = self._queue, self._spec.autoscaling
        if queue is None or queue.waiting is None:
            return Hold.UNCOUNTED
        if self.is_unheard(pod):
            return Hold.UNHEARD
        if self._findings.waiting_includes_running:
            return Hold.UNNAMED if queue.waiting else None
        if queue.active is None and policy:
            if not policy.has_explicit_cooldown:
                return Hold.UNSEEN
            # Here a job "finishes" when it leaves the queue, which may be as it starts.
            taken_at = self.status.load and self.status.load.last_finished_at
            if taken_at and self.now < taken_at + policy.cooldown:
                return Hold.UNNAMED
        if queue.active and not (self._names_are_pods and self._names_every_busy_pod(queue.active)):
            return Hold.UNNAMED
        # An idle pod with a job before it will be busy by the time that it is stopped.
        may_get_one = queue.startable and not (pod.retiring_since or self._findings.waiting_are_prefetched)
        return Hold.UNNAMED if may_get_one else None

    def _names_every_busy_pod(self, active: int) -> bool:
        are_all_read = self._findings.heard is not None or active <= BUSY_JOBS_READ
        return are_all_read and 0 < len(self.status.busy_pods or ()) < MOST_BUSY_PODS
