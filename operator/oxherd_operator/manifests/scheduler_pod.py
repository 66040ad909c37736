"""A QueueServer's scheduler pod, with its status sidecar, its Lease and its RBAC objects."""

from collections.abc import Sequence

from oxherd_admin.access import PROVEN_LEVELS, key_lease, role
from oxherd_admin.calls import Level
from oxherd_api.job_scheduler import JobScheduler
from oxherd_api.kinds import DEPLOYMENT, LEASE, ROLE, ROLE_BINDING, SERVICE_ACCOUNT, Json
from oxherd_api.names import GROUP, SCHEDULER_COMPONENT, SCHEDULER_CONTAINER, SIDECAR_CONTAINER, child_name
from oxherd_api.queue_server import QueueServer
from oxherd_api.worker import Worker
from oxherd_operator.manifests.connection import CREDENTIALS_MOUNT, credentials_volume, settings_variable
from oxherd_operator.manifests.metadata import child, selector
from oxherd_operator.manifests.pods import (
    Images,
    container,
    from_field,
    metrics_port,
    pod_template,
    probes,
    stoppable_at_once,
)

COMPONENT = SCHEDULER_COMPONENT
SCHEDULER_PROBE_PORT = 9751
SIDECAR_PROBE_PORT = 9752
SERVER_VARIABLE = "OXHERD_QUEUE_SERVER"
NAMESPACE_VARIABLE = "OXHERD_NAMESPACE"
LEASE_VARIABLE = "OXHERD_LEASE"
POD_VARIABLE = "OXHERD_POD_NAME"
SUPPORT_VARIABLE = "OXHERD_SUPPORT_ROLE"
_RBAC = "rbac.authorization.k8s.io"


def name(server: QueueServer) -> str:
    return child_name(server.name, COMPONENT)


def _lease_rule(verbs: list[str], *names: str) -> Json:
    return {
        "apiGroups": ["coordination.k8s.io"],
        "resources": [LEASE.plural],
        "verbs": verbs,
        "resourceNames": [*names],
    }


def access(server: QueueServer) -> list[Json]:
    """It reads Oxherd's resources in its namespace and writes their status: no spec, and no Secret."""

    def rule(resources: list[str], verbs: list[str], **only: list[str]) -> Json:
        return {"apiGroups": [GROUP], "resources": resources, "verbs": verbs, **only}

    own = name(server)
    dependents = [Worker.KIND.plural, JobScheduler.KIND.plural]
    rules = [
        rule([server.KIND.plural], ["list", "watch"], resourceNames=[server.name]),
        rule([f"{server.KIND.plural}/status"], ["patch"], resourceNames=[server.name]),
        rule(dependents, ["list", "watch"]),
        rule([f"{plural}/status" for plural in dependents], ["patch"]),
        _lease_rule(["get", "patch"], own, *(key_lease(server.name, level) for level in PROVEN_LEVELS)),
    ]
    account = (server.spec.scheduler_template or {}).get("spec", {}).get("serviceAccountName") or own
    subjects = [{"kind": SERVICE_ACCOUNT.name, "name": account, "namespace": server.metadata.namespace}]
    role_ref = {"apiGroup": _RBAC, "kind": ROLE.name, "name": own}
    return [
        child(server, SERVICE_ACCOUNT, own, COMPONENT),
        child(server, ROLE, own, COMPONENT, rules=rules),
        child(server, ROLE_BINDING, own, COMPONENT, roleRef=role_ref, subjects=subjects),
        child(server, LEASE, own, COMPONENT),  # made here, as a right to create cannot be limited to a name
    ]


def key_leases(server: QueueServer) -> list[Json]:
    """Nobody holds them. The right to patch one gives a level of access to the server's jobs."""
    return [child(server, LEASE, key_lease(server.name, level), COMPONENT) for level in PROVEN_LEVELS]


def support_roles(server: QueueServer, pods: Sequence[Json]) -> list[Json]:
    """They name the pods, since another pod's port, such as a handler's application, can change things."""
    rules = [_lease_rule(["get"], name(server))]
    # With no names, a rule would cover every pod.
    if names := sorted(pod["metadata"]["name"] for pod in pods):
        named = {"apiGroups": [""], "resourceNames": names}
        rules += [
            named | {"resources": ["pods"], "verbs": ["get"]},
            named | {"resources": ["pods/portforward"], "verbs": ["get", "create"]},
        ]
    # kubectl reads an object before it patches it.
    mending = _lease_rule(["get", "patch"], key_lease(server.name, Level.MEND))
    return [
        child(server, ROLE, role(server.name, Level.READ), COMPONENT, rules=rules),
        child(server, ROLE, role(server.name, Level.MEND), COMPONENT, rules=[*rules, mending]),
    ]


def deployment(server: QueueServer, images: Images, rolls_with: str) -> Json:
    def process(container_name: str, module: str, probe_port: int) -> Json:
        return container(
            container_name,
            images.operator,
            command=["python", "-m", f"oxherd_operator.{module}"],
            env=[
                {"name": SERVER_VARIABLE, "value": server.name},
                from_field(NAMESPACE_VARIABLE, "metadata.namespace"),
                {"name": LEASE_VARIABLE, "value": name(server)},
                from_field(POD_VARIABLE, "metadata.name"),
                settings_variable(server),
            ],
            volumeMounts=[CREDENTIALS_MOUNT],
            resources={"requests": {"cpu": "10m", "memory": "64Mi"}},
            **probes(probe_port),
        )

    pod: Json = {
        "serviceAccountName": name(server),
        "automountServiceAccountToken": True,
        "containers": [
            process(SCHEDULER_CONTAINER, "scheduler", SCHEDULER_PROBE_PORT),
            process(SIDECAR_CONTAINER, "sidecar", SIDECAR_PROBE_PORT) | metrics_port(SIDECAR_PROBE_PORT),
        ],
        "volumes": [credentials_volume(server)],
        **images.pulling(),
    }
    if images.support_roles:
        pod["containers"][1]["env"].append({"name": SUPPORT_VARIABLE, "value": "true"})
    pod |= stoppable_at_once(pod["containers"], server.spec.scheduler_template)
    replicas, own_pods = server.spec.scheduler_replicas or 1, {"matchLabels": selector(server, COMPONENT)}
    if replicas > 1:
        apart = {
            "weight": 100,
            "podAffinityTerm": {"topologyKey": "kubernetes.io/hostname", "labelSelector": own_pods},
        }
        pod["affinity"] = {"podAntiAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [apart]}}
    template = pod_template(
        server,
        COMPONENT,
        pod,
        images,
        override=server.spec.scheduler_template,
        field="spec.schedulerTemplate",
        rolls_with=rolls_with,
    )
    # The Lease keeps old and new pods apart, so a rollout need not wait for a pod on a lost node to end.
    strategy: Json = {"type": "RollingUpdate", "rollingUpdate": {"maxSurge": 0, "maxUnavailable": "100%"}}
    spec = {
        "replicas": replicas,
        "strategy": strategy,
        "revisionHistoryLimit": 2,
        "selector": own_pods,
        "template": template,
    }
    return child(server, DEPLOYMENT, name(server), COMPONENT, spec=spec)
