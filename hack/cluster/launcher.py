"""This checkout's cluster, with today's code installed on it.

Every step checks before it acts, under a lock, so any number of processes may ask for the cluster.
Images are tagged by their content: an edit rolls the operator, and no edit costs nothing.
"""

import json
from dataclasses import dataclass

from hack.bootstrap import install_environment
from hack.cluster.extra_nodes import ExtraNodes
from hack.cluster.kind import Kind
from hack.cluster.kubectl import KUBECONFIG, Kubectl, Namespace
from hack.cluster.node import Node
from hack.commands import CommandFailed, digest, locked, run, step, succeeds
from hack.tools import ROOT, tool
from hack.waiting import wait_until

CHART = ROOT / "charts/oxherd"
RELEASE = "oxherd"
SYSTEM_NAMESPACE = "oxherd-system"
PACKAGES = ["admin", "api", "backends", "cli", "operator", "worker-image"]
SOURCES = [*PACKAGES, ".dockerignore", "pyproject.toml", "constraints.txt"]


@dataclass(frozen=True)
class Images:
    operator: str
    worker: str
    redis: str
    bullmq_worker: str | None = None

    def chart_values(self):
        named = {"operator": self.operator, "worker": self.worker, "redis": self.redis}
        return named | ({"bullmqWorker": self.bullmq_worker} if self.bullmq_worker else {})


class Cluster:
    """After `up`, `kubectl` reaches the whole cluster and `system` the operator's namespace."""

    def __init__(self):
        self.provider = Kind() if Kind.is_available() else Node()
        self.extra_nodes = ExtraNodes(self)

    def up(self):
        self.start()
        self.images = self.build_images(ROOT)
        self.install_chart()
        return self

    def start(self):
        with locked("cluster"):
            self.provider.install()
            install_environment("clients")
            self.kubectl = Kubectl()
            self.system = Namespace(SYSTEM_NAMESPACE)
            probe = [*self.kubectl.command, "get", "--raw", "/readyz/ping", "--request-timeout", "30s"]
            if not (self.provider.is_running() and succeeds(*probe)):
                with step(f"Starting {self.provider.description}"):
                    self.provider.remove()
                    self.provider.start()

    def remove(self):
        with locked("cluster"):
            self.provider.remove()
            KUBECONFIG.unlink(missing_ok=True)

    def build_images(self, checkout):
        with locked("cluster"):
            python, inputs = self.provider.base_image("python"), [checkout / path for path in SOURCES]
            operator = self._build("operator", checkout / "operator", checkout, python, inputs)
            worker = self._build("worker", checkout / "worker-image", checkout, python, inputs)
            small = None
            if "bullmqWorker" in (checkout / CHART.relative_to(ROOT) / "values.yaml").read_text():
                only_bullmq = "--build-arg=PACKAGES=bullmq-worker"
                small = self._build(
                    "bullmq-worker", checkout / "worker-image", checkout, python, inputs, only_bullmq
                )
        return Images(operator, worker, self.base_image("redis"), small)

    def base_image(self, name):
        """The image for "python", "nodejs", "redis", "postgres" or "rabbitmq", ready to use."""
        with locked("cluster"):
            image = self.provider.base_image(name)
            self.provider.load(image)
        return image

    def build_image(self, folder, base=None):
        """Build and load `folder/Containerfile`. Its `ARG BASE` gets `base`, or else the worker image."""
        with locked("cluster"):
            return self._build("custom", folder, folder, base or self.images.worker, [folder])

    def helm(self, *arguments):
        return run(tool("helm"), "--kubeconfig", KUBECONFIG, "--namespace", SYSTEM_NAMESPACE, *arguments)

    def install_chart(self, *options, checkout=ROOT, images=None):
        """Install or upgrade, with further options for helm, unless just that is already running."""
        values = [
            f"--set=images.{name}={image}" for name, image in (images or self.images).chart_values().items()
        ]
        chart = checkout / CHART.relative_to(ROOT)
        version = digest(chart, checkout / "crds", values, options)
        with locked("cluster"):
            release = self._release()
            if release.get("description") == version and self._operator_is_running():
                return
            if release.get("status", "").startswith(("pending", "uninstalling")):
                # A killed helm leaves this record behind, and it blocks every later upgrade.
                self.system.delete("secret", selector=f"owner=helm,name={RELEASE},status={release['status']}")
            with step("Installing the chart"):
                try:
                    self.helm(
                        *("upgrade", "--install", RELEASE, chart, "--create-namespace", *values, *options),
                        *("--wait", "--timeout=2m", "--force-conflicts", "--description", version),
                    )
                except CommandFailed as error:
                    raise CommandFailed(f"{error}\n{self.system.report()}") from None
                # helm does not wait for the pod that it replaces, which may still work with the old values.
                wait_until(lambda: not self._leaving_pod_leads())

    def leading_pod(self):
        """The pod that holds the operator's Lease, or None."""
        lease = self.system.get("lease", RELEASE) or {"spec": {}}
        name = lease["spec"].get("holderIdentity", "").partition("_")[0]
        return self.system.get("pod", name) if name else None

    def _leaving_pod_leads(self):
        pod = self.leading_pod()
        return pod is not None and "deletionTimestamp" in pod["metadata"]

    def operator_logs(self):
        def read():
            return [self.system.logs(pod["metadata"]["name"]) for pod in self.system.get("pods")]

        return "".join(wait_until(read))  # a pod of the last rollout can go between the two calls

    def _build(self, name, folder, context, base, inputs, *options):
        image = f"localhost/oxherd-{name}:{digest(base, *inputs)}"
        if not self.provider.has_image(image):
            with step(f"Building {image}"):
                self.provider.build(image, folder / "Containerfile", context, base, *options)
        self.provider.load(image)
        return image

    def _release(self):
        try:
            return json.loads(self.helm("status", RELEASE, "--output", "json"))["info"]
        except CommandFailed:
            return {}

    def _operator_is_running(self):
        deployments = self.system.get("deployments")
        return bool(deployments) and all(
            each["spec"]["replicas"] and each["status"].get("readyReplicas") for each in deployments
        )
