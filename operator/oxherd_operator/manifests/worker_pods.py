"""A Worker's Deployment."""

import itertools
import math

from oxherd_backends.durations import format_duration
from oxherd_operator.api.queue_server import QueueServer
from oxherd_operator.api.worker import Worker
from oxherd_operator.kube.kinds import DEPLOYMENT, Json
from oxherd_operator.manifests.connection import CREDENTIALS_MOUNT, credentials_volume, settings_variable
from oxherd_operator.manifests.metadata import child, child_name, selector
from oxherd_operator.manifests.pods import (
    Images,
    container,
    declared_ports,
    from_field,
    literal,
    pod_template,
    probes,
)

COMPONENT = "worker"
CONTAINER = "worker"
_FIRST_PROBE_PORT = 9750
_CODE_DIRECTORY = "/var/run/oxherd/handler"
_SECONDS_TO_CLOSE = 15  # after its drain, the runtime hands jobs back and closes its connections


def name(worker: Worker) -> str:
    return child_name(worker.name, COMPONENT)


def deployment(
    worker: Worker, server: QueueServer, images: Images, replicas: int, code_digest: str | None
) -> Json:
    template = pod_template(
        worker,
        COMPONENT,
        _pod(worker, server, images),
        override=worker.spec.template,
        field="spec.template",
        rolls_with=code_digest,
    )
    spec = {
        "replicas": replicas,
        # No pod goes before its successor is ready, so code that fails to import stops nothing.
        "strategy": {"type": "RollingUpdate", "rollingUpdate": {"maxSurge": "25%", "maxUnavailable": 0}},
        "revisionHistoryLimit": 2,
        "selector": {"matchLabels": selector(worker, COMPONENT)},
        "template": template,
    }
    return child(worker, DEPLOYMENT, name(worker), COMPONENT, spec=spec)


def _pod(worker: Worker, server: QueueServer, images: Images) -> Json:
    spec, handler = worker.spec, worker.spec.handler.python
    taken = declared_ports(spec.template)
    probe_port = next(port for port in itertools.count(_FIRST_PROBE_PORT) if port not in taken)
    options = {
        "function": handler.function,
        "concurrency": spec.concurrency,
        "timeout": format_duration(spec.timeout) if spec.timeout else None,
        "drain-timeout": format_duration(spec.drain_timeout),
        "probe-port": probe_port,
        "app-dir": _CODE_DIRECTORY if handler.config_map else None,
    }
    flags = [f"--{option}={value}" for option, value in options.items() if value is not None]
    volumes = [credentials_volume(server), {"name": "oxherd-tmp", "emptyDir": {}}]
    mounts = [CREDENTIALS_MOUNT, {"name": "oxherd-tmp", "mountPath": "/tmp"}]
    if handler.config_map:
        volumes.append({"name": "oxherd-handler", "configMap": {"name": handler.config_map}})
        mounts.append({"name": "oxherd-handler", "mountPath": _CODE_DIRECTORY, "readOnly": True})
    consumer = container(
        CONTAINER,
        images.worker,
        command=["oxherd"],
        args=[literal(word) for word in ("worker", *flags, "--", spec.queue)],
        env=[
            settings_variable(server),
            from_field("OXHERD_POD_NAME", "metadata.name"),
            {"name": "OXHERD_TERMINATION_LOG", "value": "/dev/termination-log"},
        ],
        volumeMounts=mounts,
        resources={"requests": {"cpu": "10m", "memory": "64Mi"}},
        **probes(probe_port),
    )
    grace = math.ceil(spec.drain_timeout.total_seconds()) + _SECONDS_TO_CLOSE
    return {"containers": [consumer], "volumes": volumes, "terminationGracePeriodSeconds": grace}
