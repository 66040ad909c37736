"""The Redis of a QueueServer that has no `connection`."""

from importlib.resources import files

from oxherd_api.kinds import CONFIG_MAP, SECRET, SERVICE, STATEFUL_SET, Json
from oxherd_api.names import GROUP, child_name, host_name
from oxherd_api.queue_server import Managed, QueueServer
from oxherd_operator.manifests.metadata import child, selector
from oxherd_operator.manifests.pods import Images, container, container_in, literal, pod_template

COMPONENT = "redis"
PORT = 6379
SECRET_UID = f"{GROUP}/secret-uid"
IMAGE_WITHOUT_SHELL = f"{GROUP}/image-without-shell"
START_SCRIPT = files(__package__).joinpath("start_redis.sh").read_text()
TAIL_DROPPED = 75
"""The exit code with which the script reports a repair."""
# During a rewrite the volume holds the old file, which has grown by half, and the new one: 2.5 times the
# data. The rest is for what is written meanwhile, and for workers, which go on past maxmemory.
_VOLUME_PER_MEMORY = 4
_CONFIG_DIRECTORY = "/etc/oxherd"
_CONFIG_FILE = "redis.conf"


def name(server: QueueServer) -> str:
    return host_name(server.name, COMPONENT)


def secret_name(server: QueueServer) -> str:
    return child_name(server.name, COMPONENT)


def claim_name(server: QueueServer) -> str:
    return f"data-{name(server)}-0"


def host(server: QueueServer) -> str:
    return f"{name(server)}.{server.metadata.namespace}.svc"


def url(server: QueueServer, credentials: str = "") -> str:
    return f"redis://{credentials}{host(server)}:{PORT}"


def secret(server: QueueServer, password: str) -> Json:
    """`password` must be safe in a URL and in Redis's configuration as it is."""
    body = child(server, SECRET, secret_name(server), COMPONENT)
    body["stringData"] = {
        "url": url(server, f"default:{password}@"),
        "host": host(server),
        "port": str(PORT),
        "password": password,
        _CONFIG_FILE: f"requirepass {password}\n",
    }
    return body


def secret_marker(server: QueueServer, secret_uid: str) -> Json:
    """A ConfigMap that the Secret owns, and that therefore disappears with it."""
    data = {
        "about": f"Oxherd may not read Secrets. While this exists, it knows that {secret_name(server)} does.",
        "serverUid": server.metadata.uid,
        "secretUid": secret_uid,
    }
    marker_name = child_name(server.name, f"{COMPONENT}-{secret_uid[:8]}")
    marker = child(server, CONFIG_MAP, marker_name, COMPONENT, data=data, immutable=True)
    owner = {"apiVersion": "v1", "kind": SECRET.name, "name": secret_name(server), "uid": secret_uid}
    marker["metadata"]["ownerReferences"] = [owner]
    return marker


def service(server: QueueServer) -> Json:
    spec = {"selector": selector(server, COMPONENT), "ports": [{"name": "redis", "port": PORT}]}
    return child(server, SERVICE, name(server), COMPONENT, spec=spec)


def image(server: QueueServer, images: Images) -> str:
    template = (server.spec.managed or Managed()).template
    return container_in(template, COMPONENT).get("image") or images.redis


def redis_settings(volume_bytes: int) -> dict[str, str]:
    return {
        "dir": "/data",
        "appendonly": "yes",
        "appendfsync": "always",
        "auto-aof-rewrite-percentage": "50",
        "auto-aof-rewrite-min-size": str(min(64 * 2**20, volume_bytes // 16)),
        "save": "",
        "maxmemory-policy": "noeviction",
    }


def script_variables(volume_bytes: int) -> dict[str, str]:
    return {"OXHERD_VOLUME_BYTES": str(volume_bytes), "OXHERD_VOLUME_PER_MEMORY": str(_VOLUME_PER_MEMORY)}


def stateful_set(
    server: QueueServer,
    images: Images,
    secret_uid: str,
    volume_bytes: int,
    *,
    storage_class: str | None = None,
    has_shell: bool = True,
) -> Json:
    managed = server.spec.managed or Managed()
    settings = redis_settings(volume_bytes)
    if not has_shell:
        settings["maxmemory"] = str(volume_bytes // _VOLUME_PER_MEMORY)
    program = ["sh", "-c", literal(START_SCRIPT), "start-redis"] if has_shell else ["redis-server"]
    options = [word for setting, value in settings.items() for word in (f"--{setting}", value)]
    redis = container(
        COMPONENT,
        images.redis,
        command=[*program, f"{_CONFIG_DIRECTORY}/{_CONFIG_FILE}", *options],  # `args` is left to the template
        env=[{"name": name, "value": value} for name, value in script_variables(volume_bytes).items()],
        ports=[{"name": "redis", "containerPort": PORT}],
        readinessProbe={"tcpSocket": {"port": PORT}, "periodSeconds": 2},
        resources=managed.resources or {"requests": {"cpu": "10m", "memory": "64Mi"}},
        volumeMounts=[
            {"name": "data", "mountPath": "/data"},
            {"name": "config", "mountPath": _CONFIG_DIRECTORY, "readOnly": True},
        ],
    )
    config = {"secretName": secret_name(server), "items": [{"key": _CONFIG_FILE, "path": _CONFIG_FILE}]}
    pod = {
        "containers": [redis],
        "volumes": [{"name": "config", "secret": config}],
        "securityContext": {**images.user("fsGroup"), "fsGroupChangePolicy": "OnRootMismatch"},
        **images.pulling(),
    }
    claim: Json = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": managed.storage}}}
    if storage_class:
        claim["storageClassName"] = storage_class
    annotations = {SECRET_UID: secret_uid}  # Redis reads its password once, so a new Secret needs a new pod
    if not has_shell:
        annotations[IMAGE_WITHOUT_SHELL] = image(server, images)
    template = pod_template(
        server,
        COMPONENT,
        pod,
        images,
        annotations=annotations,
        override=managed.template,
        field="spec.managed.template",
    )
    spec = {
        "replicas": 1,
        "serviceName": name(server),
        # With OrderedReady, a pod that cannot start would block the update that fixes it.
        "podManagementPolicy": "Parallel",
        "selector": {"matchLabels": selector(server, COMPONENT)},
        "template": template,
        "persistentVolumeClaimRetentionPolicy": {"whenDeleted": server.spec.deletion_policy},
        "volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": claim}],
    }
    return child(server, STATEFUL_SET, name(server), COMPONENT, spec=spec)
