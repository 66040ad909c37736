"""A Worker's Deployment."""

import itertools
import math
import shlex
from collections.abc import Mapping

from oxherd_api.handler import Handler
from oxherd_api.kinds import DEPLOYMENT, Json
from oxherd_api.names import GROUP, WORKER_CONTAINER, child_name
from oxherd_api.queue_server import QueueServer
from oxherd_api.worker import (
    Strategy,
    Worker,
    WorkerSpec,
    config_map_name,
    failure_queue,
    queue_names,
)
from oxherd_backends.contract.crashes import CRASHES_FILE_VARIABLE
from oxherd_backends.helpers.durations import format_duration
from oxherd_backends.helpers.pod_report import RETIRING_FILE_VARIABLE
from oxherd_operator.manifests import own_image, protection
from oxherd_operator.manifests.connection import CREDENTIALS_MOUNT, credentials_volume, settings_variable
from oxherd_operator.manifests.early_stop import signal_guard
from oxherd_operator.manifests.metadata import child, selector
from oxherd_operator.manifests.pods import (
    Images,
    container,
    container_in,
    from_field,
    literal,
    merge,
    metrics_port,
    pod_template,
    probes,
    stoppable_at_once,
)

COMPONENT = "worker"
CRASHES = f"{GROUP}/crashes"
"""The annotation by which the operator tells a Worker's pods which containers crashed."""
RETIRING = f"{GROUP}/retiring"
_BULLMQ_BACKENDS = ("redis", "postgres")
_FIRST_PROBE_PORT = 9750
_CODE_DIRECTORY = "/var/run/oxherd/handler"
_SECONDS_TO_CLOSE = 15  # after its drain, the runtime hands jobs back and closes its connections
_POD_NAME = from_field("OXHERD_POD_NAME", "metadata.name")
_RESOURCES = {"requests": {"cpu": "10m", "memory": "64Mi"}}
# Istio's classic sidecar exits 5 s after the stop signal, and takes the backend from the running jobs. A
# native sidecar is stopped last. An Istio that is too old to offer it waits for the connections to close.
_ISTIO_OUTLASTS_THE_DRAIN = {
    "sidecar.istio.io/nativeSidecar": "true",
    "proxy.istio.io/config": '{"proxyMetadata": {"EXIT_ON_ZERO_ACTIVE_CONNECTIONS": "true"}}',
}
# The cluster autoscaler removes no node for a pod with an emptyDir that this does not name.
_SCRATCH_MAY_GO = {"cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes": "oxherd-tmp"}


def name(worker: Worker) -> str:
    return child_name(worker.name, COMPONENT)


def deployment(
    worker: Worker, server: QueueServer, images: Images, replicas: int, code_digest: str | None
) -> Json:
    handler = worker.spec.handler
    if handler:
        pod = with_crash_log(runtime_pod(worker, server, images))
        pod = _with_annotation_file(pod, "retiring", RETIRING, RETIRING_FILE_VARIABLE)
    else:
        pod = _own_image_pod(worker, server)
    if worker.spec.protect_busy_pods:
        pod = _with_annotation_file(pod, "pause", protection.CORDONED, "OXHERD_PAUSE_FILE")
    theirs = with_sidecars(worker.spec.template) if handler and handler.http else worker.spec.template
    rolls_with = code_digest if handler else _rotation(server)
    spec = {
        "replicas": replicas,
        "strategy": {"type": "RollingUpdate", "rollingUpdate": _rolling_update(worker.spec.strategy)},
        "revisionHistoryLimit": 2,
        "selector": {"matchLabels": selector(worker, COMPONENT)},
        "template": draining_template(worker, COMPONENT, pod, images, theirs, rolls_with),
    }
    return child(worker, DEPLOYMENT, name(worker), COMPONENT, spec=spec)


def with_crash_log(pod: Json) -> Json:
    return _with_annotation_file(pod, "crashes", CRASHES, CRASHES_FILE_VARIABLE)


def _with_annotation_file(pod: Json, volume: str, annotation: str, variable: str) -> Json:
    """The kubelet copies an annotation into a file, so the pod needs no API token."""
    folder, file = f"/var/run/oxherd/{volume}", annotation.rpartition("/")[2]
    item = {"path": file, "fieldRef": {"fieldPath": f"metadata.annotations['{annotation}']"}}
    own = {
        "name": WORKER_CONTAINER,
        "env": [{"name": variable, "value": f"{folder}/{file}"}],
        "volumeMounts": [{"name": f"oxherd-{volume}", "mountPath": folder, "readOnly": True}],
    }
    volumes = [{"name": f"oxherd-{volume}", "downwardAPI": {"items": [item]}}]
    return merge(pod, {"containers": [own], "volumes": volumes})


def _rolling_update(strategy: Strategy | None) -> Json:
    """By default an old pod goes once its successor is ready, so code that fails to import stops no work."""
    given = strategy.model_dump(exclude_none=True) if strategy else {}
    return {"maxSurge": "25%", "maxUnavailable": int(given.get("maxSurge") in (0, "0%"))} | given


def draining_template(
    worker: Worker, component: str, pod: Json, images: Images, theirs: Json | None, rolls_with: str | None
) -> Json:
    """`pod`, under the user's template, with the time to finish its jobs."""
    grace = math.ceil(worker.spec.drain_timeout.total_seconds()) + _SECONDS_TO_CLOSE
    # A template that was copied from a Deployment says 30 s, which would kill jobs in mid-drain.
    grace = max(grace, (theirs or {}).get("spec", {}).get("terminationGracePeriodSeconds", 0))
    return pod_template(
        worker,
        component,
        pod,
        images,
        annotations=_ISTIO_OUTLASTS_THE_DRAIN | (_SCRATCH_MAY_GO if worker.spec.handler else {}),
        override=merge(theirs or {}, {"spec": {"terminationGracePeriodSeconds": grace}}),
        field="spec.template",
        rolls_with=rolls_with,
    )


def _rotation(server: QueueServer) -> str:
    """A user's own image reads its credentials once, so new ones need new pods.

    A recreated QueueServer has no `rotatedAt` but a new managed password, so its UID is used instead.
    """
    rotated_at = server.status.credentials and server.status.credentials.rotated_at
    return rotated_at.isoformat() if rotated_at else server.metadata.uid


def _own_image_pod(worker: Worker, server: QueueServer) -> Json:
    """The template supplies the image. An existing one may need to write to its file system."""
    variables = [*own_image.environment(worker, server), _POD_NAME]
    consumer = container(
        WORKER_CONTAINER, "", env=variables, volumeMounts=[CREDENTIALS_MOUNT], resources=_RESOURCES
    )
    del consumer["securityContext"]["readOnlyRootFilesystem"]
    del consumer["terminationMessagePolicy"]  # we cannot know that its log is fit for a status
    return {"containers": [consumer], "volumes": [credentials_volume(server)]}


def with_sidecars(template: Json | None) -> Json | None:
    """As sidecars, the other containers start before the worker and are stopped only after its drain."""
    if not template or "spec" not in template:
        return template
    spec = template["spec"]
    containers = spec.get("containers", [])
    sidecars = [each | {"restartPolicy": "Always"} for each in containers if each["name"] != WORKER_CONTAINER]
    moved = {
        "containers": [each for each in containers if each["name"] == WORKER_CONTAINER],
        "initContainers": spec.get("initContainers", []) + sidecars,
    }
    return template | {"spec": spec | moved}


def _handler_flags(handler: Handler) -> list[tuple[str, object]]:
    if handler.http:
        return [("http", handler.http.url), ("ack", handler.http.ack)]
    if handler.exec:
        return [("exec", shlex.join(handler.exec.command))]
    python = handler.python
    assert python
    return [
        ("function", python.function),
        *(("function", f"{name}={each}") for name, each in sorted((python.functions or {}).items())),
        ("lifespan", python.lifespan),
        ("isolation", python.isolation if python.isolation != "none" else None),
    ]


def _arguments(spec: WorkerSpec, overrides: Mapping[str, object], only_queue: str | None) -> list[str]:
    """An option whose value is None is left out, and one that is True is a bare flag."""
    options = {
        "concurrency": spec.slots,
        "batch-size": spec.batch.size if spec.batch else None,
        "batch-wait": format_duration(spec.batch.wait) if spec.batch else None,
        "timeout": format_duration(spec.timeout) if spec.timeout else None,
        "drain-timeout": format_duration(spec.drain_timeout),
        "max-stalls": spec.max_stalls,
        **overrides,
    }
    given = [*(_handler_flags(spec.handler) if spec.handler else ()), *options.items()]
    flags = [
        f"--{name}" + ("" if value is True else f"={value}") for name, value in given if value is not None
    ]
    queues = [f"{each.name}:{each.weight}" for each in spec.queues or ()]
    if queue := only_queue or spec.queue:
        queues = [f"{queue}:1" if ":" in queue else queue]  # the last colon begins a weight
    return [literal(word) for word in ("worker", *flags, "--", *queues)]


def free_port(template: Json | None) -> int:
    spec = (template or {}).get("spec", {})
    containers = spec.get("containers", []) + spec.get("initContainers", [])
    taken = {port["containerPort"] for each in containers for port in each.get("ports", [])}
    return next(port for port in itertools.count(_FIRST_PROBE_PORT) if port not in taken)


def _runtime_image(images: Images, server: QueueServer, template: Json | None) -> str:
    own = container_in(template, WORKER_CONTAINER)
    may_trace = "envFrom" in own or any(each["name"].startswith("OTEL_") for each in own.get("env", ()))
    annotations = (template or {}).get("metadata", {}).get("annotations", ())
    may_trace |= any(each.startswith("instrumentation.opentelemetry.io/") for each in annotations)
    if images.bullmq_worker and server.spec.backend in _BULLMQ_BACKENDS and not may_trace:
        return images.bullmq_worker
    return images.worker


def runtime_pod(
    worker: Worker,
    server: QueueServer,
    images: Images,
    template: Json | None = None,
    options: Mapping[str, object] | None = None,
    only_queue: str | None = None,
) -> Json:
    """A pod whose container runs `oxherd worker`. `template` is the user's, if it is not just the spec's."""
    spec, handler, template = worker.spec, worker.spec.handler, template or worker.spec.template
    probe_port = free_port(template)
    volumes = [credentials_volume(server), {"name": "oxherd-tmp", "emptyDir": {}}]
    mounts = [CREDENTIALS_MOUNT, {"name": "oxherd-tmp", "mountPath": "/tmp"}]
    if config_map := config_map_name(worker.raw_spec):
        volumes.append({"name": "oxherd-handler", "configMap": {"name": config_map}})
        mounts.append({"name": "oxherd-handler", "mountPath": _CODE_DIRECTORY, "readOnly": True})
    own = {"probe-port": probe_port, "app-dir": _CODE_DIRECTORY if config_map else None}
    queues = [only_queue] if only_queue else queue_names(worker.raw_spec)
    failures = failure_queue(worker.raw_spec)
    consumer = container(
        WORKER_CONTAINER,
        _runtime_image(images, server, template),
        command=["oxherd"],
        args=_arguments(spec, {**own, **(options or {})}, only_queue),
        env=[
            settings_variable(server, [*queues, *filter(None, [failures])], failures),
            _POD_NAME,
            {"name": "OXHERD_TERMINATION_LOG", "value": "/dev/termination-log"},
        ],
        volumeMounts=mounts,
        resources=_RESOURCES,
        **probes(probe_port),
        **metrics_port(probe_port),
    )
    pod = {"containers": [consumer], "volumes": volumes, **images.pulling()}
    if handler and (handler.exec or (handler.python and handler.python.isolation == "process")):
        pod["shareProcessNamespace"] = True  # so that the pod's first process reaps the orphans
    pod |= stoppable_at_once([consumer], template)
    return pod | {"containers": [consumer | signal_guard(pod, WORKER_CONTAINER, template)]}
