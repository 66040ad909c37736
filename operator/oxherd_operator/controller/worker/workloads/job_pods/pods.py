"""Reading the status of a job's pod."""

from datetime import datetime, timedelta

from oxherd_api.kinds import Json
from oxherd_api.names import WORKER_CONTAINER
from oxherd_api.pod_status import STARTING_REASONS, containers_of, has_ended, is_deleted, pod_condition
from oxherd_backends.contract.job_pods import NO_JOB_YET
from oxherd_operator.controller.last_words import printable
from oxherd_operator.controller.rollout import disruption_of
from oxherd_operator.controller.spare_pods import cut_off_since

_FOR_A_KUBELET_TO_REPORT = timedelta(seconds=45)
# Kubernetes gives whole seconds, and a node's clock differs a little from the API server's.
_CLOCK_SLACK = timedelta(seconds=2)


def _time(text: str | None) -> datetime | None:
    return datetime.fromisoformat(text) if text else None


def container_status(pod: Json, name: str = WORKER_CONTAINER) -> Json:
    return next((each for each in containers_of(pod) if each["name"] == name), {"state": {}})


def ending(pod: Json) -> Json:
    ended: Json = container_status(pod)["state"].get("terminated", {})
    return ended


def started_at(pod: Json, name: str = WORKER_CONTAINER) -> datetime | None:
    state = container_status(pod, name)["state"]
    return _time((state.get("running") or state.get("terminated") or {}).get("startedAt"))


def finished_at(pod: Json) -> datetime | None:
    return _time(ending(pod).get("finishedAt"))


def work_has_ended(pod: Json) -> bool:
    return has_ended(pod) or bool(ending(pod))


def is_working(pod: Json, has_handler: bool) -> bool:
    """A handler is ready once it has loaded and has taken its job."""
    status = container_status(pod)
    return "running" in status["state"] and (status.get("ready", False) or not has_handler)


def is_being_set_up(pod: Json) -> bool:
    """Whether its node has yet to start any container. Only Events tell why, such as a missing volume."""
    reasons = {each["state"].get("waiting", {}).get("reason") for each in containers_of(pod)}
    return bool(reasons) and reasons <= STARTING_REASONS


def companions(pod: Json) -> set[str]:
    """The other ordinary containers that have not ended. The kubelet stops no sidecar until they have."""
    return {
        each["name"]
        for each in pod["status"].get("containerStatuses", [])
        if each["name"] != WORKER_CONTAINER and "terminated" not in each["state"]
    }


def log_tail(ended: Json) -> str:
    """The kubelet puts the end of a failed container's log into its status."""
    said = "" if ended.get("message") == NO_JOB_YET else ended.get("message", "")
    text = "\n".join(map(printable, said.split("\n"))).strip()
    return f"\n{text[-2000:]}" if text else ""


def grace(pod: Json) -> timedelta:
    return timedelta(seconds=pod["spec"].get("terminationGracePeriodSeconds") or 0)


def _deleted_at(pod: Json) -> datetime:
    metadata = pod["metadata"]
    given = timedelta(seconds=metadata.get("deletionGracePeriodSeconds", 0))
    return datetime.fromisoformat(metadata["deletionTimestamp"]) - given


def was_disrupted_at_work(pod: Json) -> bool:
    """False only if it was not disrupted, or if its work is known to have ended before that."""
    if not disruption_of(pod):
        return False
    moments: list[datetime | None] = []
    if (target := pod_condition(pod, "DisruptionTarget")).get("status") == "True":
        # The kubelet sets the condition only after it has stopped the containers.
        is_timely = target.get("reason") != "TerminationByKubelet"
        moments.append(_time(target.get("lastTransitionTime")) if is_timely else None)
    if is_deleted(pod):
        # The kubelet's own, final deletion has no grace, and moves the timestamp.
        is_first = pod["metadata"].get("deletionGracePeriodSeconds", 0) > 1
        moments.append(_deleted_at(pod) if is_first else None)
    ended_at = finished_at(pod)
    return not all(ended_at and moment and ended_at + _CLOCK_SLACK < moment for moment in moments)


def lost_at(pod: Json) -> datetime | None:
    """When a pod that should be ending, and that its node has not reported on, can no longer be running.

    A pod that is cut off stops by itself. One that was already draining may go on for its grace period.
    """
    ended_at = finished_at(pod)
    if ended_at and not companions(pod):
        return ended_at + grace(pod) + _FOR_A_KUBELET_TO_REPORT
    if not is_deleted(pod):
        return None
    deleted_at = _deleted_at(pod)
    if (silent_at := cut_off_since(pod)) and silent_at <= deleted_at:
        return deleted_at
    is_tainted = pod_condition(pod, "DisruptionTarget").get("reason") == "DeletionByTaintManager"
    is_unready = pod_condition(pod, "Ready").get("status") == "False"
    has_begun = started_at(pod) or any(
        "running" in each["state"] for each in pod["status"].get("initContainerStatuses", [])
    )
    if not has_begun or (is_tainted and is_unready):
        return deleted_at + _FOR_A_KUBELET_TO_REPORT
    return datetime.fromisoformat(pod["metadata"]["deletionTimestamp"]) + _FOR_A_KUBELET_TO_REPORT


def killed_sidecars(pod: Json) -> list[str]:
    """Those that ignored SIGTERM for the whole grace period, after the work had ended by itself."""
    ended_at, allowed = finished_at(pod), grace(pod)
    if not (ended_at and allowed > 2 * _CLOCK_SLACK):
        return []
    return [
        each["name"]
        for each in pod["status"].get("initContainerStatuses", [])
        if (moment := _time(each["state"].get("terminated", {}).get("finishedAt")))
        and each["state"]["terminated"].get("exitCode")
        and moment >= ended_at + allowed - _CLOCK_SLACK
    ]
