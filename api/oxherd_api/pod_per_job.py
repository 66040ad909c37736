"""A Worker's `podPerJob`, and how the scheduler pod and the operator tell each other of its jobs."""

from datetime import datetime, timedelta
from typing import Annotated

from pydantic import Field, model_validator

from oxherd_api import limits
from oxherd_api.job_pod_states import TABLE, UNENDED, USUAL_REASON, Reason, Row, State
from oxherd_api.resource import LONGER_THAN_ZERO, OneLine, PodTemplate, Reported
from oxherd_backends.helpers.durations import Duration
from oxherd_backends.helpers.model import Model


class Size(Model):
    job_names: Annotated[list[OneLine], Field(min_length=1, max_length=100)]
    """The names of the jobs that get it."""
    template: PodTemplate
    """A pod template, merged over the Worker's."""


class PodPerJob(Model):
    max_pods: Annotated[int, Field(ge=1, le=limits.MOST_JOB_PODS)] = 10
    """The most pods at once, pending ones included."""
    start_timeout: Duration = Field(default=timedelta(minutes=15), json_schema_extra=LONGER_THAN_ZERO)
    """How long a pod may stay pending before its job goes back to the queue, with no attempt spent. Allow
    for a new node and the image's pull."""
    finishes_after_sigterm: bool | None = None
    """With no handler: the image exits with 0 only if its work is done, even after SIGTERM. Default: false,
    so the job of a pod that was evicted or deleted runs again whatever the exit code."""
    keep_finished: Duration = timedelta(hours=1)
    """How long a finished Job stays, with its pod and its log."""
    sizes: Annotated[list[Size], Field(max_length=50)] | None = None
    """Resources and placement by the job's name. A job that none names gets the Worker's `template`."""

    @model_validator(mode="after")
    def _each_name_has_one_size(self) -> "PodPerJob":
        seen: set[str] = set()
        for index, size in enumerate(self.sizes or ()):
            if twice := seen.intersection(size.job_names):
                raise ValueError(f"sizes[{index}].jobNames: {min(twice)} is in an earlier size too")
            seen.update(size.job_names)
        return self

    def size_of(self, job_name: str) -> int | None:
        """The index in `sizes`. None stands for the Worker's own template."""
        return next(
            (index for index, size in enumerate(self.sizes or ()) if job_name in size.job_names), None
        )


class ClaimedJob(Reported):
    name: str
    """The name of the Kubernetes Job for this attempt."""
    queue: str
    """The job's queue."""
    job_id: str
    """The job's id."""
    job_name: str
    """The job's name."""
    attempt: int
    """1 on the first try."""
    ticket: str
    """What its pod takes the job over with. It is of no use without the backend's credentials."""
    released_at: datetime | None = None
    """When the job was found to be finished, cancelled or another worker's. Its pod must then end."""


class JobPod(Reported):
    name: str
    """The name of the Kubernetes Job."""
    state: State
    """`Exited` is a handler's pod that has ended well. It reports the job's outcome itself."""
    reason: Reason | None = None
    """Why it is in that state, as one word that programs can match."""
    since: datetime | None = None
    """When the operator first saw that reason."""
    started_at: datetime | None = None
    """When the operator first saw the pod at work."""
    lingers: bool | None = None
    """Its work has ended and its sidecars have not, so it still counts towards `maxPods`."""
    pod: str | None = None
    """The pod's name."""
    message: str | None = None
    """Why it is pending, is being stopped or has failed."""

    @property
    def has_ended(self) -> bool:
        return self.state not in UNENDED

    @property
    def takes_a_place(self) -> bool:
        return not self.has_ended or bool(self.lingers)

    @property
    def row(self) -> Row:
        return TABLE[self.reason or USUAL_REASON[self.state]]

    @property
    def is_blocked(self) -> bool:
        return self.row.is_blocked and not self.has_ended
