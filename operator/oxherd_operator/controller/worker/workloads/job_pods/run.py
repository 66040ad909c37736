"""All that is known of one attempt at a job."""

from dataclasses import dataclass, field
from datetime import timedelta
from functools import cached_property

from oxherd_api.errors import NotReady
from oxherd_api.kinds import Json
from oxherd_api.pod_per_job import ClaimedJob, JobPod
from oxherd_operator.controller.worker.workloads.job_pods.pods import started_at
from oxherd_operator.manifests.job_pods import Terms


@dataclass(frozen=True)
class Run:
    name: str
    job: Json | None = None
    pods: list[Json] = field(default_factory=list)
    claim: ClaimedJob | None = None
    report: JobPod | None = None
    """What the status says of it."""
    refusal: NotReady | None = None
    """Why Kubernetes did not create the Job."""
    warning: str | None = None
    """Kubernetes' latest Event on a Job with no pod, or on a pod with no container, if it is a warning."""

    @cached_property
    def pod(self) -> Json | None:
        """Kubernetes can start a Job's pod twice. Only one of them gets the job."""
        return max(self.pods, key=lambda pod: started_at(pod) is not None, default=None)

    @cached_property
    def terms(self) -> Terms:
        """With none to be found, those under which no exit code completes the job."""
        stored = (Terms.of(each) for each in filter(None, (self.job, self.pod)))
        return next(filter(None, stored), None) or Terms(
            has_handler=True,
            is_claimed=self.claim is not None,
            start_timeout=timedelta(),
            keep_finished=timedelta(),
        )

    @property
    def finished(self) -> Json | None:
        """The Job's condition `Complete` or `Failed`."""
        conditions = (self.job or {}).get("status", {}).get("conditions", [])
        true = (each for each in conditions if each["status"] == "True")
        return next((each for each in true if each["type"] in ("Complete", "Failed")), None)
