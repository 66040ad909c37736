"""The Kubernetes Job for one attempt at a job.

With a handler, the container `worker` takes the job over and settles it. Without one, a sidecar holds the
job and the credentials, and the scheduler pod settles it by the exit code. On a broker, the pod takes a job
itself.
"""

from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property
from typing import Self

from oxherd_api.errors import TerminalError
from oxherd_api.kinds import JOB, Json
from oxherd_api.names import GROUP, JOB_COMPONENT, WORKER_CONTAINER, digest
from oxherd_api.pod_per_job import ClaimedJob, PodPerJob
from oxherd_api.queue_server import QueueServer
from oxherd_api.resource import Reported
from oxherd_api.worker import Worker
from oxherd_backends.helpers.durations import Duration, format_duration
from oxherd_operator.manifests import protection, worker_pods
from oxherd_operator.manifests.metadata import child
from oxherd_operator.manifests.pods import Images, container, container_in, literal, merge

COMPONENT = JOB_COMPONENT
HOLDER = "oxherd-holder"
ANCHOR = "oxherd-anchor"
HOLDERS_LEEWAY = timedelta(seconds=5)
"""The operator ends a container that has timed out. The holder does so only if the operator is away."""
_TERMS = f"{GROUP}/terms"
_JOB_FOLDER = "/var/run/oxherd/job"
_JOB_FILE = f"{_JOB_FOLDER}/data"
_API_SERVER = "--witness=$(KUBERNETES_SERVICE_HOST):$(KUBERNETES_SERVICE_PORT)"
_SECONDS_ON_A_LOST_NODE = 30
# The kubelet starts the next container when this hook ends, up to a second sooner than after a probe.
_UNTIL_THE_FILE_EXISTS = f"""import os, time
for _ in range(3000):
    if os.path.exists("{_JOB_FILE}"): raise SystemExit
    time.sleep(0.01)
raise SystemExit("the job could not be taken over")"""
_UNTIL_SIGTERM = "import os, signal; signal.signal(signal.SIGTERM, lambda *_: os._exit(0)); signal.pause()"


class Terms(Reported):
    """What the spec said when a Job was made, so that an edit applies only to later ones."""

    has_handler: bool
    is_claimed: bool
    start_timeout: Duration
    keep_finished: Duration
    timeout: Duration | None = None
    finishes_after_sigterm: bool = False
    revision: str | None = None

    @classmethod
    def of(cls, job_or_pod: Json) -> Self | None:
        stored = job_or_pod["metadata"].get("annotations", {}).get(_TERMS)
        return cls.model_validate_json(stored) if stored else None


@dataclass(frozen=True)
class Blueprint:
    """All that a Worker's Jobs are made from."""

    worker: Worker
    server: QueueServer
    images: Images
    code_digest: str | None = None
    is_anchored: bool = False
    """Whether the pods get a container that keeps them up until the operator deletes them.

    Otherwise the kubelet gives their sidecars the whole grace period, and nothing can shorten that later.
    """

    @cached_property
    def revision(self) -> str:
        """It changes with whatever makes the pods different."""
        sizes = self.worker.raw_spec["podPerJob"].get("sizes")
        return digest([_template(self, None, is_anchored=False), sizes, self.code_digest])


def job_name(worker: str, suffix: str) -> str:
    """It leaves room for the six characters that a pod's name adds, within a host name's 63."""
    room = 56 - len(suffix)
    stem = worker if len(worker) <= room else f"{worker[: room - 7]}-{digest(worker)[:6]}"
    return f"{stem.replace('.', '-')}-{suffix}"


def check_templates(worker: Worker, policy: PodPerJob) -> None:
    """Without a handler, the liveness probe is what ends a container whose job has passed to another pod."""
    templates = {
        f"podPerJob.sizes[{index}].template": each.template for index, each in enumerate(policy.sizes or ())
    }
    for field, template in ({"template": worker.spec.template or {}} | templates).items():
        if not worker.spec.handler and "livenessProbe" in container_in(template, WORKER_CONTAINER):
            message = (
                f"spec.{field}: Oxherd needs the livenessProbe of the container worker; use timeout instead"
            )
            raise TerminalError("InvalidSpec", message)


def job(blueprint: Blueprint, name: str, claim: ClaimedJob | None, crash_log: str | None = None) -> Json:
    worker, policy = blueprint.worker, blueprint.worker.spec.pod_per_job
    assert policy
    terms = Terms(
        has_handler=worker.spec.handler is not None,
        is_claimed=claim is not None,
        start_timeout=policy.start_timeout,
        keep_finished=policy.keep_finished,
        timeout=worker.spec.timeout,
        finishes_after_sigterm=bool(policy.finishes_after_sigterm),
        revision=blueprint.revision,
    )
    # The pod has them too, since it outlasts a Job that is deleted.
    annotations = {_TERMS: terms.model_dump_json(exclude_none=True)}
    template = merge(
        _template(blueprint, claim, blueprint.is_anchored), {"metadata": {"annotations": annotations}}
    )
    if crash_log:
        template = merge(template, {"metadata": {"annotations": {worker_pods.CRASHES: crash_log}}})
    # Kueue reads its label from the Job.
    labels = template["metadata"]["labels"]
    if worker.spec.protect_busy_pods:
        template = merge({"metadata": protection.marks(is_busy=True)}, template)
    # Only the queue retries.
    spec = {"backoffLimit": 0, "podReplacementPolicy": "Failed", "template": template}
    made = child(worker, JOB, name, COMPONENT, spec=spec)
    return merge(made, {"metadata": {"labels": labels, "annotations": annotations}})


def _template(blueprint: Blueprint, claim: ClaimedJob | None, is_anchored: bool) -> Json:
    worker, spec = blueprint.worker, blueprint.worker.spec
    # A container that lives on would keep the Job from finishing, so the others become sidecars.
    theirs = worker_pods.with_sidecars(merge(spec.template or {}, _size(spec.pod_per_job, claim))) or {}
    pod = _runner_pod(blueprint, theirs, claim)
    runner = pod["containers"][0]
    containers, holders = [_anchor(runner["image"])] if is_anchored else [], list[Json]()
    if spec.handler:
        # Being ready is how it tells the operator that it has its job.
        probe = runner["readinessProbe"] | {"periodSeconds": 1, "failureThreshold": 30}
        containers.append({"name": WORKER_CONTAINER, "readinessProbe": probe})
    elif claim:
        pod, holders = _beside_a_holder(pod, claim, worker_pods.free_port(theirs))
    template = worker_pods.draining_template(worker, COMPONENT, pod, blueprint.images, theirs, None)
    fixed = _whatever_the_template_says(template["spec"], holders) | {"containers": containers}
    return merge(template, {"spec": fixed})


def _size(policy: PodPerJob | None, claim: ClaimedJob | None) -> Json:
    if not (claim and policy and policy.sizes) or (index := policy.size_of(claim.job_name)) is None:
        return {}
    return policy.sizes[index].template


def _runner_pod(blueprint: Blueprint, theirs: Json, claim: ClaimedJob | None) -> Json:
    worker, server, images = blueprint.worker, blueprint.server, blueprint.images
    if claim is None:
        return worker_pods.with_crash_log(
            worker_pods.runtime_pod(worker, server, images, theirs, {"once": True})
        )
    options: Json = {"ticket": claim.ticket, "run": claim.name}
    if not worker.spec.handler:
        timeout = worker.spec.timeout and format_duration(worker.spec.timeout + HOLDERS_LEEWAY)
        options |= {"job-file": _JOB_FILE, "timeout": timeout}
    pod = worker_pods.runtime_pod(worker, server, images, theirs, options, claim.queue)
    pod["containers"][0]["args"].insert(1, _API_SERVER)
    return pod


def _anchor(image: str) -> Json:
    resources = {"requests": {"cpu": "1m", "memory": "16Mi"}, "limits": {"cpu": "100m", "memory": "64Mi"}}
    return container(ANCHOR, image, command=["python", "-S", "-c", _UNTIL_SIGTERM], resources=resources)


def _beside_a_holder(pod: Json, claim: ClaimedJob, port: int) -> tuple[Json, list[Json]]:
    """The pod with the user's own container, and its runner as a sidecar. They share only the job's file."""
    mount = {"name": "oxherd-job", "mountPath": _JOB_FOLDER}
    runner = {name: value for name, value in pod["containers"][0].items() if not name.endswith("Probe")}
    holder = runner | {
        "name": HOLDER,
        "restartPolicy": "Always",
        "volumeMounts": [*runner["volumeMounts"], mount],
        "lifecycle": {"postStart": {"exec": {"command": ["python", "-S", "-c", _UNTIL_THE_FILE_EXISTS]}}},
        # The template cannot reach this container, and a quota may demand limits.
        "resources": runner["resources"] | {"limits": {"cpu": "1", "memory": "256Mi"}},
    }
    facts = {"FILE": _JOB_FILE, "ID": claim.job_id, "NAME": claim.job_name, "QUEUE": claim.queue}
    variables = facts | {"ATTEMPT": str(claim.attempt)}
    own = container(
        WORKER_CONTAINER,
        "",
        env=[{"name": f"OXHERD_JOB_{name}", "value": literal(text)} for name, text in variables.items()],
        volumeMounts=[mount | {"readOnly": True}],
        # The holder cannot signal another container, so it has the kubelet end one whose job is lost.
        livenessProbe={
            "httpGet": {"path": "/livez", "port": port},
            "periodSeconds": 2,
            "timeoutSeconds": 5,
            "failureThreshold": 5,
            "terminationGracePeriodSeconds": 5,
        },
    )
    del own["securityContext"]["readOnlyRootFilesystem"]
    volumes = [*pod["volumes"], {"name": "oxherd-job", "emptyDir": {}}]
    # In a shared process namespace, it could read the holder's credentials.
    return pod | {"containers": [own], "volumes": volumes, "shareProcessNamespace": False}, [holder]


def _whatever_the_template_says(pod: Json, holders: list[Json]) -> Json:
    tolerations = pod.get("tolerations", [])
    named = {each.get("key") for each in tolerations}
    of_lost_nodes = [
        {
            "key": key,
            "operator": "Exists",
            "effect": "NoExecute",
            "tolerationSeconds": _SECONDS_ON_A_LOST_NODE,
        }
        for key in ("node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable")
        if key not in named
    ]
    # The holder is last, since the user's sidecars may be its way to the backend.
    first = [*pod.get("initContainers", []), *holders]
    return {"restartPolicy": "Never", "tolerations": tolerations + of_lost_nodes, "initContainers": first}
