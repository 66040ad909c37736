"""A Worker's queue, pods, sidecar and ReplicaSet around the real decision, a second at a time."""

import itertools
import random
from collections import deque
from dataclasses import dataclass, field, replace
from datetime import timedelta

from oxherd_backends.contract.counts import HeardWorker, QueueCounts, ScalingHints, ServerInfo
from oxherd_operator.controller.rollout import DELETION_COST
from oxherd_operator.controller.worker.workloads.leaving import deletion_costs, retiring_marks
from oxherd_operator.controller.worker.workloads.occupancy import occupancy_of
from oxherd_operator.manifests.worker_pods import RETIRING
from oxherd_operator.scaling.decision import decide_replicas
from oxherd_operator.sidecar.findings import PodFacts, with_pods
from oxherd_operator.sidecar.meter import RateMeter
from oxherd_operator.sidecar.pod_poller import PodState
from oxherd_operator.sidecar.statuses import worker_status
from tests.support.manifests import worker
from tests.support.objects import NOW, parsed

POD_START, GRACE = 2, 30
_names = (f"pod-{number}" for number in itertools.count())


def moment(second):
    return NOW + timedelta(seconds=second)


def millis(second):
    return int(moment(second).timestamp() * 1000)


@dataclass(frozen=True)
class Sight:
    """What can be seen of a Worker's running jobs."""

    handler: bool = False
    answers: bool = False
    counts: bool = True
    names: bool = False
    roll_call: bool = False


SIGHTS = {
    "handler": Sight(handler=True, answers=True),
    "handler, no count": Sight(handler=True, answers=True, counts=False),
    "handler out of reach": Sight(handler=True, names=True),
    "named": Sight(names=True),
    "roll call": Sight(names=True, roll_call=True),
    "counted": Sight(),
    "no count": Sight(counts=False),
}


@dataclass
class Pod:
    born: int
    name: str = field(default_factory=lambda: next(_names))
    jobs: list = field(default_factory=list)
    """When each began, and when it will end."""
    annotations: dict = field(default_factory=dict)
    mark: str | None = None
    """The retiring mark, as far as the kubelet has passed it on."""
    is_ready: bool = True
    is_heard: bool = True
    is_stopping: bool = False

    def body(self):
        metadata = {"name": self.name, "namespace": "shop", "annotations": self.annotations}
        metadata["ownerReferences"] = [{"kind": "ReplicaSet", "uid": "1", "controller": True}]
        if self.is_stopping:
            metadata["deletionTimestamp"] = moment(10**6).isoformat()
        status = {
            "phase": "Running",
            "conditions": [{"type": "Ready", "status": str(self.is_ready)}],
            "containerStatuses": [{"state": {"running": {"startedAt": moment(self.born).isoformat()}}}],
        }
        return {"metadata": metadata, "spec": {"nodeName": "node"}, "status": status}


class Team:
    """One Worker. With a `seed`, its pods, its sidecar and its ReplicaSet are slow and unreliable."""

    def __init__(self, sight="handler", seed=None, **spec):
        self.sight, self.chance = SIGHTS[sight], random.Random(seed) if seed is not None else None
        self.worker = parsed(worker(**spec))
        self.waiting, self.pods, self.replicas = deque(), [], 0
        self.meter, self.silent_until = RateMeter(QueueCounts(waiting=0), NOW.timestamp()), 0
        self.starts, self.harmed, self.history = [], [], []

    @property
    def scaling(self):
        return self.worker.status.scaling

    def _happens(self, odds):
        return self.chance is not None and self.chance.random() < odds

    def work(self, now):
        for pod in self.chance.sample(self.pods, len(self.pods)) if self.chance else list(self.pods):
            pod.jobs = [job for job in pod.jobs if job[1] > now]
            if self.sight.handler and not self._happens(0.3 if self.sight.answers else 0):
                pod.mark = pod.annotations.get(RETIRING)
            if pod.is_stopping and not pod.jobs:
                self.pods.remove(pod)
            takes_jobs = now >= pod.born + POD_START and not (pod.mark or pod.is_stopping)
            while takes_jobs and self.waiting and len(pod.jobs) < self.worker.spec.slots:
                pod.jobs.append((now, now + self.waiting.popleft()))
                self.starts.append(now)
        self._run_replica_set(now)
        for pod in self.pods:
            pod.is_ready = self._happens(0.3) if not pod.is_ready else not self._happens(0.01)

    def report(self, now):
        """A sidecar that is slow or silent leaves the old status, and the operator may not know."""
        sight, started = self.sight, [pod for pod in self.pods if now >= pod.born + POD_START]
        seen = [pod for pod in started if pod.is_heard]
        hints = ScalingHints(
            busy={pod.name: millis(pod.jobs[0][0]) for pod in seen if pod.jobs and sight.names},
            heard=tuple(HeardWorker(pod.name, 0) for pod in seen if not pod.is_stopping)
            if sight.roll_call
            else None,
        )
        active = sum(len(pod.jobs) for pod in seen) if sight.counts else None
        self.meter.record(QueueCounts(len(self.waiting), active, hints=hints), moment(now).timestamp())
        if self._happens(0.01):
            self.silent_until = now + self.chance.randrange(40)
        asked_at = self.scaling and self.scaling.recount_asked_at
        if now < self.silent_until or (self._happens(0.6) and not asked_at):
            return
        states = {pod.name: self._state_of(pod) for pod in started if sight.handler and not pod.is_stopping}
        status = worker_status(self.worker, ServerInfo("8"), [self.meter], 0, moment(now))
        status = with_pods(status, hints, PodFacts(states, recounted_for=asked_at))
        self._write(
            **{name: getattr(status, name) for name in ("queue", "load", "busy_pods", "pod_findings")}
        )

    def _state_of(self, pod):
        if not self.sight.answers:
            return PodState(is_unreachable=True)
        return PodState(len(pod.jobs), millis(pod.jobs[0][0])) if pod.jobs else PodState(retired=pod.mark)

    def _write(self, **fields):
        self.worker = self.worker.model_copy(update={"status": self.worker.status.model_copy(update=fields)})

    def scale(self, now, budget=None):
        bodies, at = [pod.body() for pod in self.pods], moment(now)
        pods = occupancy_of(None, self.replicas, bodies, timedelta(seconds=GRACE), at)
        pods = replace(pods, can_retire=self.sight.handler)
        decision = decide_replicas(self.worker.spec, self.worker.status, at, None, pods, budget)
        for patch in retiring_marks(bodies, decision, at) + deletion_costs(self.worker, bodies, decision, at):
            [pod] = [pod for pod in self.pods if pod.name == patch.key.name]
            merged = pod.annotations | patch.body["metadata"]["annotations"]
            pod.annotations = {name: value for name, value in merged.items() if value is not None}
        self._write(scaling=decision.scaling, ready_replicas=len(pods.alive))
        self.replicas = decision.scaling.replicas
        self.history.append(self.replicas)
        if not self.chance:  # otherwise the pods have time to take another job first
            self._run_replica_set(now)

    def _run_replica_set(self, now):
        alive = [pod for pod in self.pods if not pod.is_stopping]
        for _ in range(self.replicas - len(alive)):
            self.pods.append(Pod(now, is_heard=not (self.sight.roll_call and self._happens(0.1))))
        alive.sort(key=lambda pod: (pod.is_ready, int(pod.annotations.get(DELETION_COST, 0)), -pod.born))
        for pod in alive[: max(0, len(alive) - self.replicas)]:
            pod.is_stopping = True
            if pod.jobs or (now < pod.born + POD_START and not self.sight.handler):
                self.harmed.append((now, pod))
