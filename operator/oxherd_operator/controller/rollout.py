"""The progress of a Deployment's or a StatefulSet's rollout, and what blocks it.

Its own status says only that pods are missing. The cause is on the pods, so it is read there.
"""

from dataclasses import dataclass, field

from oxherd_api.errors import NotReady, TerminalError, TransientError
from oxherd_api.kinds import POD, Json, Key
from oxherd_api.names import WORKER_CONTAINER
from oxherd_api.pod_status import containers_of, is_alive, is_deleted, pod_condition
from oxherd_operator.controller.last_words import last_words
from oxherd_operator.controller.plan import Patch, progressing
from oxherd_operator.manifests.metadata import revision

DELETION_COST = "controller.kubernetes.io/pod-deletion-cost"
UNKNOWN_ENDINGS = ("Unknown", "ContainerStatusUnknown")
"""The reasons of a container that ended with its node, as in a reboot."""
_IMAGE_ERRORS = {
    "ErrImagePull": TransientError,
    "ImagePullBackOff": TransientError,
    "RegistryUnavailable": TransientError,
    "ErrImageNeverPull": TerminalError,
    "InvalidImageName": TerminalError,
}
_START_ERRORS = {"CreateContainerConfigError", "CreateContainerError", "RunContainerError"}


@dataclass(frozen=True)
class Rollout:
    """A Deployment or a StatefulSet as it is in the cluster, with its pods."""

    live: Json | None = None
    pods: list[Json] = field(default_factory=list)
    operator_node: str | None = None
    """The one node that is known to be up."""

    def count(self, name: str) -> int:
        return int((self.live or {}).get("status", {}).get(name, 0))

    def pods_of(self, wanted: Json) -> list[Json]:
        """The pods that have the wanted template."""
        return [pod for pod in self.pods if revision(pod) == revision(wanted["spec"]["template"])]


def trim_pod(pod: Json) -> Json:
    """The part of a pod that is cached."""
    kept = ("nodeName", "terminationGracePeriodSeconds", "shareProcessNamespace")
    spec = {field: pod["spec"].get(field) for field in kept}
    spec["hasPreStop"] = any(
        "preStop" in each.get("lifecycle", {}) for each in pod["spec"].get("containers", ())
    )
    return {"metadata": pod["metadata"], "spec": spec, "status": pod.get("status", {})}


def states_of(pod: Json, container: str) -> list[Json]:
    """A container's present state, and the one before its last restart."""
    named = (each for each in containers_of(pod) if each["name"] == container)
    return [each.get(state, {}) for each in named for state in ("state", "lastState")]


def annotate(pod: Json, name: str, value: str | None) -> list[Patch]:
    """Empty if the pod has that value."""
    if pod["metadata"].get("annotations", {}).get(name) == value:
        return []
    return [Patch(POD, Key.of(pod), {"metadata": {"annotations": {name: value}}})]


def disruption_of(pod: Json) -> str | None:
    """Why Kubernetes is ending the pod, if that is not the pod's own doing."""
    if (target := pod_condition(pod, "DisruptionTarget")).get("status") == "True":
        return str(target.get("message") or target.get("reason"))
    return "The pod was deleted" if is_deleted(pod) else None


def is_asleep(live: Json) -> bool:
    """Whether it is a workload that neither wants pods nor has any."""
    return live.get("spec", {}).get("replicas") == 0 and not live.get("status", {}).get("replicas")


def rollout_problem(wanted: Json, rollout: Rollout) -> NotReady | None:
    """None once exactly the wanted pods are there and ready."""
    live, title = rollout.live, f"{wanted['kind']} {wanted['metadata']['name']}"
    if live is None or revision(live) != revision(wanted):
        return progressing(f"Waiting for the pods of {title}")
    if not wanted["spec"]["replicas"] and is_asleep(live):
        return None  # there is nothing to roll out
    if rollout.count("observedGeneration") < live["metadata"]["generation"]:
        return progressing(f"Waiting for the pods of {title}")
    counts = {rollout.count(name) for name in ("replicas", "updatedReplicas", "availableReplicas")}
    if counts == {wanted["spec"]["replicas"]}:
        return None
    return why_pods_lack(title, live, rollout.pods_of(wanted))


def why_pods_lack(title: str, live: Json, pods: list[Json]) -> NotReady:
    conditions = {each["type"]: each for each in live["status"].get("conditions", [])}
    not_ready = next(filter(None, map(problem_of, pods)), None)
    if not not_ready and (refusal := conditions.get("ReplicaFailure", {})).get("status") == "True":
        not_ready = TransientError("PodsRefused", refusal.get("message", f"{title} cannot create pods"))
    if conditions.get("Progressing", {}).get("reason") == "ProgressDeadlineExceeded":
        if not_ready:
            return TerminalError(not_ready.reason, not_ready.message)
        return TerminalError("ProgressDeadlineExceeded", f"The pods of {title} did not become ready")
    if not not_ready and (pod := next(filter(_has_stopped_taking_jobs, pods), None)):
        return progressing(
            f"Pod {pod['metadata']['name']} is no longer ready: its handler or its backend does not answer."
            " Its log says which"
        )
    return not_ready or progressing(f"Waiting for the pods of {title}")


def _has_stopped_taking_jobs(pod: Json) -> bool:
    return not is_deleted(pod) and any(
        each["name"] == WORKER_CONTAINER and not each["ready"] and _has_been_ready(pod, each)
        for each in pod["status"].get("containerStatuses", [])
    )


def problem_of(pod: Json) -> NotReady | None:
    if not is_alive(pod):
        return None
    if (placed := pod_condition(pod, "PodScheduled")).get("reason") == "Unschedulable":
        return TransientError("Unschedulable", f"Pod {pod['metadata']['name']}: {placed.get('message')}")
    problems = (_container_problem(pod, each) for each in containers_of(pod) if not each["ready"])
    return next(filter(None, problems), None)


def _container_problem(pod: Json, container: Json) -> NotReady | None:
    title = f"Container {container['name']} of pod {pod['metadata']['name']}"
    waiting = container["state"].get("waiting", {})
    cause = waiting.get("message") or waiting.get("reason")
    if error := _IMAGE_ERRORS.get(waiting.get("reason")):
        return error("ImagePullFailed", f"Cannot pull the image {container['image']}: {cause}")
    if waiting.get("reason") in _START_ERRORS:
        return TransientError("ContainerFailed", f"{title} cannot start: {cause}")
    ended = container["state"].get("terminated") or container.get("lastState", {}).get("terminated")
    if not ended or ended["exitCode"] == 0 or _has_been_ready(pod, container):
        return None
    said = last_words(ended.get("message", ""))
    if container["name"] == WORKER_CONTAINER and ended["exitCode"] == 1 and said.text and not said.is_log:
        return TerminalError("HandlerFailed", ended["message"].strip())
    reason = ended.get("reason", "see its log")
    cause = f"{reason}. {said.text}" if said.text and reason == "OOMKilled" else said.text or reason
    return TransientError("ContainerFailed", f"{title} exited with code {ended['exitCode']}: {cause}")


def _has_been_ready(pod: Json, container: Json) -> bool:
    """Whether the container has been ready since it last started.

    If so, its previous exit does not explain why it is unready now.
    """
    started_at = container["state"].get("running", {}).get("startedAt")
    changed_at = pod_condition(pod, "ContainersReady").get("lastTransitionTime") or ""
    return bool(started_at) and changed_at > started_at
