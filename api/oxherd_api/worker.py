"""The Worker resource."""

from datetime import datetime, timedelta
from typing import Annotated, Any, Literal, cast

from pydantic import Field

from oxherd_api import limits
from oxherd_api.handler import Batch, Handler
from oxherd_api.kinds import Json
from oxherd_api.names import WORKER
from oxherd_api.pod_per_job import ClaimedJob, JobPod, PodPerJob
from oxherd_api.resource import (
    LONGER_THAN_ZERO,
    ByName,
    Column,
    ObjectName,
    PodTemplate,
    QueueName,
    QueueStatus,
    Reported,
    Resource,
    ServerRef,
    Status,
)
from oxherd_api.scaling import Autoscaling, Load, Scaling
from oxherd_api.worker_pods import BusyPod, PodFindings, WatchedPod
from oxherd_backends.helpers.durations import Duration
from oxherd_backends.helpers.model import Model, rules, with_rules

LONGEST_START = timedelta(seconds=110)
"""How long a Worker may want pods and have no ready one before its conditions say so."""


class WeightedQueue(Model):
    name: QueueName
    """The queue's name."""
    weight: Annotated[int, Field(ge=1, le=limits.HIGHEST_WEIGHT)] = 1
    """The queue's relative share of `concurrency` while the other queues have jobs too."""


class ScaleTargetRef(Model):
    api_version: Annotated[str, Field(max_length=317, pattern=r"^([a-z0-9][-.a-z0-9]*/)?[a-z0-9]+$")] = (
        "apps/v1"
    )
    """The target's group and version."""
    kind: Annotated[str, Field(max_length=63, pattern=r"^[A-Za-z][A-Za-z0-9]*$")] = "Deployment"
    """`Deployment`, `StatefulSet`, or a kind that the chart's `scaleTargets` allows."""
    name: ObjectName
    """Its name, in the Worker's namespace."""

    def __str__(self) -> str:
        return f"{self.kind} {self.name}"


_PODS_OR_PERCENT = rules(
    (
        "type(self) == int ? self >= 0 : self.matches('^[0-9]{1,3}%$')",
        "must be a number of pods, or a percentage such as 25%",
    )
)


class Strategy(Model):
    model_config = with_rules(
        (
            "!has(self.maxSurge) || !has(self.maxUnavailable) || "
            "!(string(self.maxSurge) in ['0', '0%'] && string(self.maxUnavailable) in ['0', '0%'])",
            "maxSurge and maxUnavailable cannot both be 0",
        )
    )

    max_surge: int | str | None = Field(default=None, json_schema_extra=_PODS_OR_PERCENT)
    """How many pods a rollout may add, as a number or a percentage. Default: 25%."""
    max_unavailable: int | str | None = Field(default=None, json_schema_extra=_PODS_OR_PERCENT)
    """How many pods it may stop before their successors are ready. Default: 0, or 1 if `maxSurge` is 0."""


class OnFailure(Model):
    queue: QueueName
    """The queue, on the same QueueServer."""


class WorkerSpec(Model):
    """What to consume, and with what."""

    model_config = with_rules(
        ("!(has(self.replicas) && has(self.autoscaling))", "set at most one of replicas and autoscaling"),
        (
            "has(self.handler) || has(self.scaleTargetRef) || "
            "(has(self.template) && has(self.template.spec) && has(self.template.spec.containers) && "
            "self.template.spec.containers.exists(c, c.name == 'worker' && has(c.image)))",
            "set handler, or give the container named worker an image in template, or set scaleTargetRef",
        ),
        (
            "!has(self.scaleTargetRef) || !(has(self.handler) || has(self.template))",
            "scaleTargetRef excludes handler and template: the target has its own pods",
        ),
        (
            "has(self.handler) || has(self.podPerJob) || !has(self.timeout)",
            "timeout needs a handler: your own image times its jobs",
        ),
        (
            "!has(self.longestJob) || !(has(self.handler) || has(self.podPerJob))",
            "longestJob excludes handler and podPerJob: their pods tell when they are busy",
        ),
        (
            "has(self.handler) || !has(self.maxStalls)",
            "maxStalls needs a handler: your own image recovers its jobs",
        ),
        *(
            (f"!has(self.podPerJob) || !has(self.{other})", f"podPerJob excludes {other}")
            for other in ("replicas", "autoscaling", "scaleTargetRef", "batch", "maxStalls", "strategy")
        ),
        (
            "!has(self.podPerJob) || !has(self.concurrency) || self.concurrency == 1",
            "podPerJob excludes concurrency: set podPerJob.maxPods",
        ),
        (
            "!has(self.scaleTargetRef) || "
            "!(has(self.strategy) || (has(self.protectBusyPods) && self.protectBusyPods))",
            "scaleTargetRef excludes strategy and protectBusyPods: its pods are yours",
        ),
        ("has(self.queue) != has(self.queues)", "set exactly one of queue and queues"),
        (
            "!has(self.onFailure) || !((has(self.queue) && self.queue == self.onFailure.queue) || "
            "(has(self.queues) && self.queues.exists(q, q.name == self.onFailure.queue)))",
            "onFailure.queue must not be one of the Worker's own queues",
        ),
        (
            "!has(self.batch) || (has(self.handler) && (has(self.handler.python) || "
            "(has(self.handler.http) && self.handler.http.ack == 'auto')))",
            "batch needs a python handler, or an http handler with ack: auto",
        ),
        (
            "!has(self.batch) || !has(self.concurrency) || self.concurrency >= self.batch.size",
            "concurrency counts jobs, so it must be at least batch.size",
        ),
    )

    server_ref: ServerRef
    """The QueueServer that holds the queue."""
    queue: QueueName | None = None
    """The queue to take jobs from."""
    queues: Annotated[ByName[WeightedQueue], Field(min_length=1, max_length=limits.MOST_QUEUES)] | None = None
    """Several queues, in place of `queue`."""
    handler: Handler | None = None
    """What runs each job. Without it, the image that `template` gives the container `worker` is the
    consumer, and finds its connection in variables such as `OXHERD_URL`."""
    scale_target_ref: ScaleTargetRef | None = None
    """A workload of yours to scale, in place of `handler` and `template`. Oxherd then creates no pods."""
    concurrency: Annotated[int, Field(ge=1, le=limits.MOST_CONCURRENCY)] | None = None
    """How many jobs one pod runs at once. Default: 1, or `batch.size`."""
    batch: Batch | None = None
    """Hand several jobs to each call."""
    timeout: Duration | None = Field(default=None, json_schema_extra=LONGER_THAN_ZERO)
    """How long one attempt at a job may take before it fails. Default: no limit."""
    drain_timeout: Duration = Field(default=cast(Any, limits.DRAIN_TIMEOUT), validate_default=True)
    """How long a stopping pod may finish its jobs before it hands them back. Sets the grace period,
    except with `scaleTargetRef`."""
    longest_job: Duration | None = Field(default=None, json_schema_extra=LONGER_THAN_ZERO)
    """The longest that a job takes, for your own image or a `scaleTargetRef`. A scale-down may stop a busy
    pod whose grace period is at least this long. Default: it stops only pods that are known to be idle."""
    max_stalls: Annotated[int, Field(ge=0, le=limits.MOST_STALLS)] | None = None
    """How many times a job may crash its pod and still be run again. A crash counts only if the job was
    running alone, which it does after two. Default: 1."""
    on_failure: OnFailure | None = None
    """Add a job to another queue for each job that fails for good, with its id, name, data and reason."""
    replicas: Annotated[int, Field(ge=0, le=2**31 - 1)] | None = None
    """How many pods to run. `kubectl scale` sets it. Default: 1, or as many as a `scaleTargetRef` has."""
    autoscaling: Autoscaling | None = None
    """Scale with the queue's backlog, in place of a fixed `replicas`."""
    pod_per_job: PodPerJob | None = None
    """Run each job in a Kubernetes Job of its own, in place of `replicas` and `autoscaling`."""
    strategy: Strategy | None = None
    """How a rollout replaces the pods, as in a Deployment. `maxSurge: 0` frees a GPU for the new pod."""
    protect_busy_pods: bool | None = None
    """Refuse the eviction of a pod while it runs a job. A pod on a cordoned node takes no new jobs.
    Default: false."""
    suspend: bool = False
    """Drain to zero pods, and stay there. With `podPerJob`, take no more jobs."""
    template: PodTemplate | None = None
    """A pod template, merged over Oxherd's. The container `worker` is the consumer."""

    @property
    def slots(self) -> int:
        return self.concurrency or (self.batch.size if self.batch else 1)


def queue_names(spec: Json) -> list[str]:
    """The queues that a Worker's or a JobScheduler's spec names, even if the spec is invalid."""
    return [spec["queue"]] if "queue" in spec else [queue["name"] for queue in spec["queues"]]


def failure_queue(spec: Json) -> str | None:
    name: str | None = spec.get("onFailure", {}).get("queue")
    return name


def all_queue_names(spec: Json) -> list[str]:
    """The queues that must exist for a Worker or a JobScheduler."""
    return [*queue_names(spec), *filter(None, [failure_queue(spec)])]


def config_map_name(spec: Json) -> str | None:
    """The name of the ConfigMap with a Worker's code, even if the spec is invalid."""
    name: str | None = spec.get("handler", {}).get("python", {}).get("configMap")
    return name


def scale_target(spec: Json) -> ScaleTargetRef | None:
    """What a Worker scales, even if the rest of the spec is invalid."""
    return ScaleTargetRef.model_validate(spec["scaleTargetRef"]) if "scaleTargetRef" in spec else None


class Revision(Reported):
    hash: str
    """The digest of the pod template and of the handler's code."""
    state: Literal["NeverRun", "Started", "Failed"]
    """`Started` once one of its pods has been ready. `Failed` if, before that, one could not start."""
    reason: str | None = None
    """Why it failed, as one word that programs can match."""
    message: str | None = None
    """Why it failed."""


class Crash(Reported):
    at: datetime
    """When the container ended."""
    pod: str
    """The pod's name."""
    lone_job: str | None = None
    """A digest of the job that the pod was running alone, if any."""


class WorkerStatus(Status):
    """What Oxherd observed."""

    replicas: int | None = None
    """How many pods there are."""
    ready_replicas: int | None = None
    """How many of them have loaded the handler and reach the backend."""
    selector: str | None = None
    """The label selector of the pods."""
    consumes: str | None = None
    """The names of its queues, for `kubectl get`."""
    queue: QueueStatus | None = None
    """The queue's counts, or the sums of several. Absent while the backend cannot be reached."""
    load: Load | None = None
    """The queue's rates and limits, for `autoscaling`."""
    busy_pods: ByName[BusyPod] | None = None
    """The workers that have active jobs. No scale-down stops them."""
    watched_pods: list[WatchedPod] | None = None
    """The pods that the operator wants the sidecar to look at."""
    pod_findings: PodFindings | None = None
    """What the sidecar has found out about single pods."""
    scaling: Scaling | None = None
    """How many pods there should be, and why."""
    claimed_jobs: ByName[ClaimedJob] | None = None
    """With `podPerJob`, the jobs that the scheduler pod has taken from the queue."""
    job_pods: ByName[JobPod] | None = None
    """With `podPerJob`, what has become of each of their pods."""
    scale_target: ScaleTargetRef | None = None
    """The workload that `scaling` applies to. Absent while it is missing, or something else scales it."""
    revision: Revision | None = None
    """Whether the present pod template and code are known to start."""
    no_ready_pods_since: datetime | None = None
    """Since when pods have been wanted and none has been ready."""
    recent_crashes: list[Crash] | None = None
    """The last 20 crashes of a handler's pods, within a day. Evictions and lost nodes are not among them."""


class Worker(Resource[WorkerSpec, WorkerStatus]):
    """Pods that run the jobs of a queue."""

    KIND = WORKER
    SPEC = WorkerSpec
    SCALES = True
    COLUMNS = (
        Column("Server", ".spec.serverRef.name", wide=True),
        Column("Queue", ".status.consumes"),
        Column("Pods", ".status.readyReplicas", "integer"),
        Column("Wanted", ".status.scaling.replicas", "integer", wide=True),
        Column("Because", ".status.scaling.reason", wide=True),
        Column("Waiting", ".status.queue.waiting", "integer"),
        Column("Active", ".status.queue.active", "integer"),
        Column("Delayed", ".status.queue.delayed", "integer", wide=True),
        Column("Completed", ".status.queue.completed", "integer"),
        Column("Failed", ".status.queue['failed','deadLettered']", "integer"),
    )
