"""What a worker pod tells the status sidecar of itself, on its probe port."""

from typing import Annotated

from pydantic import ConfigDict, Field

from oxherd_backends.helpers.model import Model

PATH = "/jobs"
RETIRING_FILE_VARIABLE = "OXHERD_RETIRING_FILE"
LONGEST_MARK = 64


class PodReport(Model):
    model_config = ConfigDict(extra="ignore")  # the pod and the sidecar can be of different releases

    name: str
    jobs: Annotated[int, Field(ge=0, le=1_000_000)]
    oldest_job_seconds: Annotated[float, Field(ge=0, le=1e9)] = 0
    retired: Annotated[str, Field(max_length=LONGEST_MARK)] | None = None
    """The content of the retiring file, once the worker runs no job and will take none."""
