"""Reading the state of a Kubernetes pod."""

from oxherd_api.kinds import Json

STARTING_REASONS = {"ContainerCreating", "PodInitializing"}
"""Those of a container that waits in an ordinary start."""


def status_of(pod: Json) -> Json:
    return pod.get("status") or {}


def pod_condition(pod: Json, type_: str) -> Json:
    return next((each for each in status_of(pod).get("conditions", []) if each["type"] == type_), {})


def containers_of(pod: Json) -> list[Json]:
    """The statuses of all its containers."""
    return [*status_of(pod).get("initContainerStatuses", ()), *status_of(pod).get("containerStatuses", ())]


def is_deleted(body: Json) -> bool:
    return "deletionTimestamp" in body["metadata"]


def is_ready(pod: Json) -> bool:
    return pod_condition(pod, "Ready").get("status") == "True"


def has_ended(pod: Json) -> bool:
    return status_of(pod).get("phase") in ("Succeeded", "Failed")


def is_alive(pod: Json) -> bool:
    # A pod that was evicted, or whose node shut down, has been replaced, yet stays listed.
    return not (is_deleted(pod) or has_ended(pod))
