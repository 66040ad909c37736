"""What all of Oxherd's pods share, and how a user's template is merged over one."""

from dataclasses import dataclass
from typing import Any

from oxherd_api.errors import TerminalError
from oxherd_api.kinds import DISRUPTION_BUDGET, Json
from oxherd_api.names import MANAGED_BY, digest
from oxherd_api.resource import AnyResource
from oxherd_operator.manifests.metadata import REVISION, child, selector

_UNPRIVILEGED = 65532
_ITEM_KEYS = {
    "containers": "name",
    "env": "name",
    "volumes": "name",
    "volumeMounts": "mountPath",
    "ports": "containerPort",
    "imagePullSecrets": "name",
}
_PROBE_ACTIONS = {"exec", "grpc", "httpGet", "tcpSocket"}


@dataclass(frozen=True)
class Images:
    operator: str
    worker: str
    redis: str
    pull_secrets: tuple[str, ...] = ()
    platform_assigns_user: bool = False
    """As on OpenShift, which refuses a pod that names a user or a group outside its namespace's range."""
    support_roles: bool = False
    """Whether each QueueServer gets a Role that can only look at its jobs."""
    bullmq_worker: str | None = None
    """A worker image with neither the brokers' clients nor OpenTelemetry."""

    def user(self, *fields: str) -> Json:
        """Those fields of a `securityContext`, set to the user that runs these images."""
        return {} if self.platform_assigns_user else dict.fromkeys(fields, _UNPRIVILEGED)

    def pulling(self) -> Json:
        """The `imagePullSecrets` of a pod that runs one of these images."""
        return (
            {"imagePullSecrets": [{"name": name} for name in self.pull_secrets]} if self.pull_secrets else {}
        )


def literal(text: str) -> str:
    """In arguments and variables, Kubernetes expands `$(NAME)` and reads `$$` as `$`."""
    return text.replace("$", "$$")


def from_field(name: str, path: str) -> Json:
    return {"name": name, "valueFrom": {"fieldRef": {"fieldPath": path}}}


def container(name: str, image: str, **fields: Any) -> Json:
    security = {
        "allowPrivilegeEscalation": False,
        "readOnlyRootFilesystem": True,
        "capabilities": {"drop": ["ALL"]},
    }
    last_words = {"terminationMessagePolicy": "FallbackToLogsOnError"}
    return {"name": name, "image": image, "securityContext": security, **last_words, **fields}


def metrics_port(port: int) -> Json:
    return {"ports": [{"name": "oxherd-metrics", "containerPort": port}]}


def probes(port: int) -> Json:
    def probe(path: str, period: int, failures: int) -> Json:
        action = {"path": path, "port": port}
        return {"httpGet": action, "periodSeconds": period, "timeoutSeconds": 5, "failureThreshold": failures}

    return {
        "startupProbe": probe("/livez", 1, 300),
        "readinessProbe": probe("/readyz", 2, 3),
        "livenessProbe": probe("/livez", 10, 6),
    }


def container_in(template: Json | None, name: str) -> Json:
    """The container is empty if the template has none of that name."""
    containers = (template or {}).get("spec", {}).get("containers", ())
    return next((each for each in containers if each["name"] == name), {})


def stoppable_at_once(own_containers: list[Json], template: Json | None) -> Json:
    """A container's first process ignores SIGTERM until it has set a handler, so a pod that is deleted as it
    starts would run on until its grace period ends. In a shared namespace it is not the first process.

    A pod with other containers is left as it is: they could read ours, and some insist on being the first.
    """
    spec, own = (template or {}).get("spec", {}), {each["name"] for each in own_containers}
    sidecars = [each for each in spec.get("initContainers", []) if "restartPolicy" in each]
    is_alone = all(each["name"] in own for each in spec.get("containers", []) + sidecars)
    return {"shareProcessNamespace": True} if is_alone and not spec.get("hostPID") else {}


def pod_template(
    owner: AnyResource,
    component: str,
    spec: Json,
    images: Images,
    *,
    annotations: dict[str, str] | None = None,
    override: Json | None = None,
    field: str = "",
    rolls_with: str | None = None,
) -> Json:
    """`override` is the user's template, found at `field`. A change of `rolls_with` replaces the pods."""
    security = {
        "runAsNonRoot": True,
        **images.user("runAsUser", "runAsGroup"),
        "seccompProfile": {"type": "RuntimeDefault"},
    }
    defaults = {
        "securityContext": security,
        "automountServiceAccountToken": False,
        "enableServiceLinks": False,
    }
    own = merge(defaults, spec)
    _refuse_clashes(own, (override or {}).get("spec", {}), field)
    template = merge({"metadata": {"annotations": annotations or {}}, "spec": own}, override or {})
    # These labels are how pods are found, so they win over the template's.
    template = merge(template, {"metadata": {"labels": MANAGED_BY | selector(owner, component)}})
    return merge(template, {"metadata": {"annotations": {REVISION: digest([template, rolls_with])}}})


def disruption_budget(owner: AnyResource, name: str, component: str) -> Json:
    """It never blocks a node's drain: one pod may always go, and so may any that is not ready."""
    spec = {
        "maxUnavailable": "25%",  # rounded up
        "unhealthyPodEvictionPolicy": "AlwaysAllow",
        "selector": {"matchLabels": selector(owner, component)},
    }
    return child(owner, DISRUPTION_BUDGET, name, component, spec=spec)


def _refuse_clashes(own: Json, theirs: Json, field: str) -> None:
    taken = {volume["name"] for volume in own["volumes"]}
    for index, volume in enumerate(theirs.get("volumes", [])):
        if volume["name"] in taken:
            message = f"{field}.spec.volumes[{index}].name: Oxherd uses {volume['name']}; choose another name"
            raise TerminalError("InvalidSpec", message)


def merge(base: Json, over: Json) -> Json:
    """Objects merge field by field, and containers by name. Other keyed items are replaced whole."""
    merged = dict(base)
    for name, value in over.items():
        if name in _ITEM_KEYS and name in base:
            items = {item[_ITEM_KEYS[name]]: item for item in base[name]}
            for item in value:
                key = item.get(_ITEM_KEYS[name])
                items[key] = merge(items.get(key, {}), item) if name == "containers" else item
            merged[name] = list(items.values())
        elif isinstance(value, dict) and name in base and not _replaces(name, value):
            merged[name] = merge(base[name], value)
        else:
            merged[name] = value
    return merged


def _replaces(name: str, value: Json) -> bool:
    # These are replaced whole: a probe may have only one action, and Oxherd's requests could exceed the
    # user's limits.
    return name == "resources" or bool(_PROBE_ACTIONS & value.keys())
