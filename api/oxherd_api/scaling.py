"""A Worker's autoscaling: what people set, what the sidecar measures and what the operator decides."""

from datetime import datetime, timedelta
from typing import Annotated

from pydantic import Field, field_validator

from oxherd_api import limits
from oxherd_api.resource import LONGER_THAN_ZERO, OneLine, Reported
from oxherd_backends.contract.options import Count, PositiveCount
from oxherd_backends.cron import Cron, InvalidSchedule
from oxherd_backends.helpers.durations import Duration
from oxherd_backends.helpers.model import Model, with_rules

_COOLDOWN, _WAKE_AHEAD = timedelta(minutes=1), timedelta(seconds=10)


class ScheduledMinimum(Model):
    pattern: OneLine
    """When it begins: a cron pattern, as in a JobScheduler."""
    time_zone: OneLine = "UTC"
    """The IANA time zone of `pattern`, such as `Europe/Berlin`."""
    duration: Duration = Field(json_schema_extra=LONGER_THAN_ZERO)
    """How long it lasts from each match."""
    min_replicas: Count
    """The fewest pods meanwhile."""

    @field_validator("pattern")
    @classmethod
    def _is_cron(cls, pattern: str) -> str:
        if Cron(pattern).next_after(0) is None:
            raise InvalidSchedule("pattern", "it never matches")
        return pattern

    @field_validator("time_zone")
    @classmethod
    def _is_zone(cls, time_zone: str) -> str:
        return Cron("* * * * *", time_zone).time_zone


class ScaleUp(Model):
    pods: PositiveCount
    """How many pods may be added in any one period."""
    per: Duration = Field(json_schema_extra=LONGER_THAN_ZERO)
    """The length of the period."""


class Autoscaling(Model):
    model_config = with_rules(
        ("self.minReplicas <= self.maxReplicas", "minReplicas must not be above maxReplicas"),
        (
            "!has(self.fallbackReplicas) || "
            "(self.minReplicas <= self.fallbackReplicas && self.fallbackReplicas <= self.maxReplicas)",
            "fallbackReplicas must be between minReplicas and maxReplicas",
        ),
        (
            "!has(self.schedules) || self.schedules.all(s, s.minReplicas <= self.maxReplicas)",
            "schedules[].minReplicas must not be above maxReplicas",
        ),
    )

    min_replicas: Count = 0
    """The fewest pods. With 0, the Worker has no pods while its queue is empty."""
    max_replicas: PositiveCount = 10
    """The most pods."""
    target_wait: Duration | None = Field(default=None, json_schema_extra=LONGER_THAN_ZERO)
    """How long a job may wait before it starts. The number of pods then follows the measured rates.
    Default: enough pods to run every waiting job at once."""
    # With a factory, the CRD has no default, so a stored resource shows whether its author set the field.
    cooldown: Duration = Field(default_factory=lambda: _COOLDOWN)
    """How long a pod stays after it was last needed. Default: 1m. Where nothing tells of running jobs, pods
    are removed only if you set it, and it must be longer than any job."""
    wake_ahead: Duration = Field(default_factory=lambda: _WAKE_AHEAD)
    """Start a pod this long before a delayed or scheduled job is due. Allow time for pulling its image.
    Default: 10s."""
    fallback_replicas: Count | None = None
    """How many pods to run once the queue's counts have been unknown for 15 s. Default: keep the current
    number."""
    verify: bool | None = None
    """Start one pod of each new revision, and be Ready only once that pod has been. Default: false."""
    schedules: Annotated[list[ScheduledMinimum], Field(max_length=limits.MOST_SCHEDULES)] | None = None
    """Times with a higher minimum, such as office hours. Where several overlap, the highest applies."""
    scale_up: ScaleUp | None = None
    """A limit on how fast pods are added. The first pod, and `minReplicas`, never wait for it."""

    @property
    def has_explicit_cooldown(self) -> bool:
        """The API server filled both defaults into the resources that were stored under an earlier CRD."""
        given = self.model_fields_set
        has_both_defaults = "wake_ahead" in given and (self.cooldown, self.wake_ahead) == (
            _COOLDOWN,
            _WAKE_AHEAD,
        )
        return "cooldown" in given and not has_both_defaults


class Load(Reported):
    arrival_rate: float = 0
    """Jobs added per second. It is the median of the last few seconds, so a single burst does not count."""
    completion_rate: float = 0
    """Jobs finished per second, as the mean of the last few seconds."""
    job_seconds: float | None = None
    """How long recent jobs took. While none has finished, how long they have run so far."""
    last_finished_at: datetime | None = None
    """When a job was last seen to finish."""
    concurrency_limit: int | None = None
    """The queue's global concurrency, whoever set it."""
    rate_limit: float | None = None
    """The queue's global rate limit, in jobs a second."""
    pod_limit: int | None = None
    """How many pods the backend can give jobs to: on Kafka, the partitions."""
    lag_seconds: float | None = None
    """How far the backend's counts can lag. The cooldown is at least this long."""
    lead_seconds: float | None = None
    """How long a new worker takes before it looks for due jobs. It is added to `wakeAhead`."""
    uncounted_jobs: int | None = None
    """The jobs that the pods say they run, where the backend counts them as neither waiting nor active."""


class Peak(Reported):
    replicas: int
    """How many pods were needed."""
    last_needed_at: datetime
    """When that many were last needed. The cooldown starts then."""


class Step(Reported):
    pods: int
    """How many pods were added."""
    at: datetime
    """When."""


class BudgetShare(Reported):
    needed: int
    """How many pods it has work for."""
    wanted: int
    """How many it would have with no budget. Those above `needed` are idle."""
    kept: int
    """How many it cannot give up: `minReplicas`, and those whose jobs would be cut short."""
    pods: int
    """How many of the budget it takes up, stopping pods included."""
    since: datetime | None = None
    """Since when it has had pods, or has waited for its first."""


class Scaling(Reported):
    replicas: int
    """How many pods were chosen."""
    reason: str
    """Why, as one word that programs can match."""
    message: str
    """Why, with the figures at the time of the choice."""
    demand: int | None = None
    """How many pods the queue asks for, before the cooldown. While suspended, how many there were."""
    peaks: list[Peak] | None = None
    """Higher demands whose cooldown has not passed, highest first."""
    unknown_since: datetime | None = None
    """Since when the queue's counts have been unknown."""
    steps: list[Step] | None = None
    """The pods added within `scaleUp.per`, oldest first."""
    claim: BudgetShare | None = None
    """What it asks of its QueueServer's `maxPods`."""
    recount_asked_at: datetime | None = None
    """When a scale-down asked the sidecar to count the queue again."""
