"""Whether a job's pod has ended, and whose fault that was."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from oxherd_operator.api.pod_per_job import State
from oxherd_operator.controller.rollout import UNKNOWN_ENDINGS, disruption_of, pod_condition
from oxherd_operator.controller.spare_pods import cut_off_since
from oxherd_operator.kube.kinds import Json
from oxherd_operator.manifests.job_pods import HOLDER, Terms
from oxherd_operator.manifests.worker_pods import CONTAINER

# As in sysexits.h. `oxherd worker` ends with the last two.
_UNRECOVERABLE_CODE, _FENCED_CODE, _BAD_HANDLER_CODE = 65, 75, 78
_SIGNALLED_CODES = (137, 143)
_FOR_SIDECARS_TO_STOP = timedelta(seconds=30)
_FOR_A_KUBELET_TO_REPORT = timedelta(seconds=45)
_AFTER_A_REJECTION = timedelta(seconds=10)
BAD_HANDLER = "The handler could not start"


@dataclass(frozen=True)
class Ending:
    state: State
    message: str | None = None
    at: datetime | None = None
    """When it counts, if that is not at once."""


def status_of(pod: Json, name: str) -> Json:
    containers = pod["status"].get("initContainerStatuses", []) + pod["status"].get("containerStatuses", [])
    return next((each for each in containers if each["name"] == name), {"state": {}})


def has_started(pod: Json) -> bool:
    state = status_of(pod, CONTAINER)["state"]
    return "running" in state or bool(state.get("terminated", {}).get("startedAt"))


def finished_at(pod: Json) -> datetime | None:
    moment = status_of(pod, CONTAINER)["state"].get("terminated", {}).get("finishedAt")
    if not moment and pod["status"].get("phase") == "Failed":  # it never ran
        return _created_at(pod)
    return datetime.fromisoformat(moment) if moment else None


def _created_at(pod: Json) -> datetime:
    return datetime.fromisoformat(pod["metadata"]["creationTimestamp"])


def log_tail(ended: Json) -> str:
    """The kubelet puts the end of a failed container's log into its status."""
    text = "".join(each if each.isprintable() or each == "\n" else " " for each in ended.get("message", ""))
    return f"\n{text.strip()[-2000:]}" if text.strip() else ""


def ending_of(pod: Json, terms: Terms) -> Ending | None:
    """None while nothing says that it will end."""
    if pod["status"].get("phase") in ("Succeeded", "Failed"):
        return _outcome(pod, terms)
    if ended_at := finished_at(pod):
        outcome = _outcome(pod, terms)
        return Ending(outcome.state, outcome.message, ended_at + _FOR_SIDECARS_TO_STOP)
    if "deletionTimestamp" in pod["metadata"]:
        return Ending("Lost", "Its node does not answer", _lost_at(pod))
    return None


def _lost_at(pod: Json) -> datetime:
    """When a deleted pod that its node has not reported on can no longer be running its job.

    A pod that is cut off stops by itself. One that was already draining may go on for its grace period.
    """
    metadata = pod["metadata"]
    killed_at = datetime.fromisoformat(metadata["deletionTimestamp"])
    deleted_at = killed_at - timedelta(seconds=metadata.get("deletionGracePeriodSeconds", 0))
    if (silent_at := cut_off_since(pod)) and silent_at <= deleted_at:
        return deleted_at
    is_tainted = pod_condition(pod, "DisruptionTarget").get("reason") == "DeletionByTaintManager"
    if not has_started(pod) or (is_tainted and pod_condition(pod, "Ready").get("status") == "False"):
        return deleted_at + _FOR_A_KUBELET_TO_REPORT
    return killed_at + _FOR_A_KUBELET_TO_REPORT


def _outcome(pod: Json, terms: Terms) -> Ending:
    ended, status = status_of(pod, CONTAINER)["state"].get("terminated", {}), pod["status"]
    code = ended.get("exitCode")
    if code == 0:
        return Ending("Exited" if terms.has_handler else "Succeeded")
    if cause := disruption_of(pod):
        return Ending("Disrupted", cause)
    name = pod["metadata"]["name"]
    if status.get("reason") in ("Evicted", "DeadlineExceeded"):
        # Such as a pod over its own limit of storage, which another try would be too.
        return Ending("Failed", f"Pod {name}: {status['reason']}: {status.get('message')}")
    for each in status.get("initContainerStatuses", []) if not has_started(pod) else ():
        if each["name"] != HOLDER and (failure := each["state"].get("terminated", {})).get("exitCode"):
            return Ending("Failed", _exit(f"Container {each['name']} of pod {name}", failure))
    if code is None or ended.get("reason") in UNKNOWN_ENDINGS:
        # A node that rejects every pod would otherwise be sent several a second.
        cause = f"Its node did not run it to the end: {status.get('message', 'no cause given')}"
        return Ending("Disrupted", cause, _created_at(pod) + _AFTER_A_REJECTION)
    if terms.has_handler and code == _BAD_HANDLER_CODE:
        return Ending("Disrupted", f"{BAD_HANDLER}:{log_tail(ended)}")
    if _was_fenced(pod, terms, ended):
        return Ending("Disrupted", "It could not keep its claim on the job")
    is_final = code == _UNRECOVERABLE_CODE and not terms.has_handler
    return Ending("Unrecoverable" if is_final else "Failed", _exit(f"Pod {name}", ended))


def _exit(title: str, ended: Json) -> str:
    reason = "" if ended.get("reason") in (None, "Error") else f" ({ended['reason']})"
    return f"{title} exited with code {ended['exitCode']}{reason}{log_tail(ended)}"


def _was_fenced(pod: Json, terms: Terms, ended: Json) -> bool:
    if terms.has_handler:
        return bool(ended["exitCode"] == _FENCED_CODE)
    holder = status_of(pod, HOLDER)
    was_killed = ended["exitCode"] in _SIGNALLED_CODES and ended.get("reason") != "OOMKilled"
    return holder["state"].get("terminated", {}).get("exitCode") == _FENCED_CODE or (
        was_killed and holder.get("restartCount", 0) > 0
    )
