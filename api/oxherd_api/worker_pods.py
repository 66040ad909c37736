"""What the operator and the sidecar tell each other of a Worker's single pods."""

from datetime import datetime

from oxherd_api.resource import Reported

MOST_BUSY_PODS = 500
_LONGEST_HOST_NAME = 63


def host_of(pod: str) -> str:
    """A framework knows a pod by its host name, which can be shorter than the pod's name."""
    return pod[:_LONGEST_HOST_NAME].rstrip("-.")


class BusyPod(Reported):
    name: str
    """The pod's name, or the worker name that is recorded on an active job."""
    since: datetime
    """When the oldest of its jobs started."""


class WatchedPod(Reported):
    name: str
    """The pod's name."""
    address: str | None = None
    """Where a pod that runs a handler tells what it is doing."""
    retiring: bool | None = None
    """Whether it has been told to take no more jobs, ahead of a scale-down."""
    stopping: bool | None = None
    """Whether Kubernetes has told it to stop."""


class RetiredPod(Reported):
    name: str
    """The pod's name."""
    mark: str
    """The value of its annotation `oxherd.dev/retiring`, as the pod has read it."""


class PodFindings(Reported):
    retired: list[RetiredPod] | None = None
    """The pods that run no job and will take none."""
    unreachable: list[str] | None = None
    """The pods that run a handler, and have never answered the sidecar."""
    waiting_includes_running: bool | None = None
    """With `unreachable`: whether the backend counts those pods' running jobs as waiting."""
    heard: list[str] | None = None
    """The host name of each worker that was heard from. It is present only for Celery and Sidekiq, whose
    running jobs are known from the workers alone."""
    waiting_are_prefetched: bool | None = None
    """Whether busy pods hold all of the waiting jobs, so that an idle pod will get none of them."""
    consuming_after_stop: list[str] | None = None
    """The Terminating pods that went on taking jobs."""
    recounted_for: datetime | None = None
    """The `scaling.recountAskedAt` after which the counts were read."""
