"""Workers that scale a user's own workload, and the policies that limit them."""

import json
import secrets

import pytest
import yaml

from tests.support.cluster.busy_pods import HOLDER, held_by
from tests.support.cluster.resources import (
    all_ready,
    define,
    node_on,
    pod_names,
    replicas,
    scale_ups,
    settles,
    status,
)
from tests.support.cluster.waiting import wait_until
from tests.support.manifests import code, queue_server, worker

ASLEEP = {"maxReplicas": 3, "cooldown": "1s"}


def application(cluster, kind="Deployment", name="billing", pods=1, command=None):
    """A workload as a team's own chart has it, which Oxherd knows nothing of."""
    run = "exec oxherd worker emails --function app:handle"
    container = {
        "name": "app",
        "image": cluster.images.worker,
        "command": ["sh", "-c", command or run],
        "workingDir": "/code",
        "env": [{"name": "OXHERD_URL", "valueFrom": {"secretKeyRef": {"name": "jobs-redis", "key": "url"}}}],
        "volumeMounts": [{"name": "code", "mountPath": "/code"}],
        "securityContext": {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}},
    }
    pod = {
        "containers": [container],
        "shareProcessNamespace": True,
        "volumes": [{"name": "code", "configMap": {"name": "code"}}],
        "securityContext": {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}},
    }
    spec = {
        "replicas": pods,
        "selector": {"matchLabels": {"app": name}},
        "template": {"metadata": {"labels": {"app": name}}, "spec": pod},
    }
    spec |= {"podManagementPolicy": "Parallel"} if kind == "StatefulSet" else {}
    return {"apiVersion": "apps/v1", "kind": kind, "metadata": {"name": name}, "spec": spec}


def scaler(name="mailer", target="billing", autoscaling=ASLEEP, **reference):
    return worker(name, handler=None, scaleTargetRef={"name": target, **reference}, autoscaling=autoscaling)


def size(namespace, kind="deployment", name="billing"):
    return namespace.get(kind, name)["spec"]["replicas"]


def test_a_charts_deployment_wakes_spares_its_busy_pod_upgrades_and_is_left_running(
    cluster, namespace, tmp_path
):
    def helm_upgrade(label):
        deployment = application(cluster)
        deployment["metadata"]["labels"] = {"release": label}
        (tmp_path / "templates").mkdir(exist_ok=True)
        (tmp_path / "templates/app.yaml").write_text(yaml.safe_dump(deployment))
        (tmp_path / "Chart.yaml").write_text("{apiVersion: v2, name: billing, version: 1.0.0}")
        cluster.helm("upgrade", "--install", "billing", tmp_path, f"--namespace={namespace.name}")

    namespace.apply(queue_server(), code(HOLDER), scaler())
    settles(namespace, "worker/mailer", "TargetNotFound", state="Reconciling", saying="Deployment billing")
    helm_upgrade("one")
    installed = namespace.get("deployment", "billing")
    settles(namespace, "worker/mailer", "ScaledToZero")
    assert namespace.get("deployment", "billing")["spec"] == installed["spec"] | {"replicas": 0}

    helm_upgrade("two")  # its chart says one replica
    wait_until(lambda: size(namespace) == 0 and namespace.get("pods", selector="app=billing") == [])

    with node_on(namespace) as node:
        jobs = [node.add("emails", {"hold": True}) for _ in range(3)]
        pods = held_by(namespace, 3)
        for pod in pods[::2]:
            namespace.exec(pod, "touch", "/tmp/release")
        wait_until(lambda: pod_names(namespace, "app=billing") == {pods[1]})
        assert status(namespace, "worker/mailer")["selector"] == "app=billing"
        namespace.exec(pods[1], "touch", "/tmp/release")
        wait_until(lambda: size(namespace) == 0)
        assert [node.job("emails", job)["attemptsStarted"] for job in jobs] == [1, 1, 1]

    namespace("delete", "worker", "mailer")
    assert size(namespace) == 1
    helm_upgrade("three")


def test_a_stateful_set_keeps_the_pods_up_to_its_last_busy_one(cluster, namespace):
    namespace.apply(
        queue_server(), code(HOLDER), application(cluster, "StatefulSet", pods=0), scaler(kind="StatefulSet")
    )
    all_ready(namespace)
    with node_on(namespace) as node:
        for _ in range(3):
            node.add("emails", {"hold": True})
        held_by(namespace, 3)
        for pod in ("billing-0", "billing-2"):
            namespace.exec(pod, "touch", "/tmp/release")
        wait_until(lambda: status(namespace, "worker/mailer")["scaling"].get("demand") == 1)
        wait_until(lambda: size(namespace, "statefulset") == 2)
        wait_until(lambda: status(namespace, "worker/mailer")["scaling"]["reason"] == "BusyPods")
        namespace.exec("billing-1", "touch", "/tmp/release")
        wait_until(lambda: size(namespace, "statefulset") == 0)


def custom_kind(group, kind, **subresources):
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    version = {"name": "v1alpha1", "served": True, "storage": True, "schema": schema}
    plural = f"{kind.lower()}es" if kind.endswith("x") else f"{kind.lower()}s"
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.{group}"},
        "spec": {
            "group": group,
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural},
            "versions": [version | {"subresources": subresources}],
        },
    }


def test_another_scaler_of_the_target_is_reported_and_not_fought(cluster, namespace):
    def rival(api_version, kind, **spec):
        reference = {"apiVersion": "apps/v1", "kind": "Deployment", "name": "billing"}
        spec = {"scaleTargetRef": reference} | spec
        return {"apiVersion": api_version, "kind": kind, "metadata": {"name": "old"}, "spec": spec}

    define(cluster, custom_kind("keda.sh", "ScaledObject"))
    namespace.apply(
        queue_server(),
        code(),
        application(cluster, pods=2, command="exec sleep 3600"),
        application(cluster, name="other", command="exec sleep 3600"),
        rival("keda.sh/v1alpha1", "ScaledObject", scaleTargetRef={"name": "billing"}),
        scaler(),
        scaler("meddler", "jobs-scheduler"),
    )
    settles(namespace, "worker/meddler", "TargetConflict", state="Stalled", saying="QueueServer jobs")
    settles(namespace, "worker/mailer", "TargetConflict", state="Stalled", saying="ScaledObject old")
    namespace.apply(rival("autoscaling/v2", "HorizontalPodAutoscaler", maxReplicas=5))
    namespace("delete", "scaledobjects.keda.sh", "old")
    settles(namespace, "worker/mailer", "TargetConflict", state="Stalled", saying="HorizontalPodAutoscaler")
    assert namespace.get("deployment", "billing")["metadata"]["generation"] == 1

    namespace("delete", "hpa", "old")
    settles(namespace, "worker/mailer", "ScaledToZero")
    namespace.apply(scaler("an-intruder", autoscaling={"minReplicas": 3}))
    settles(namespace, "worker/an-intruder", "TargetConflict", state="Stalled", saying="Worker mailer")
    namespace("delete", "worker", "an-intruder")
    assert namespace.get("deployment", "billing")["metadata"]["generation"] == 2

    namespace.apply(scaler(target="other"))
    wait_until(lambda: (size(namespace), size(namespace, name="other")) == (1, 0))


def test_a_worker_moves_from_its_own_pods_to_a_target_and_shows_that_ones_failure(cluster, namespace):
    broken = application(cluster, pods=0, command="echo no database >/dev/termination-log; exit 3")
    # With no probe, a container is ready for the instant that it runs.
    broken["spec"]["template"]["spec"]["containers"][0]["readinessProbe"] = {"tcpSocket": {"port": 8000}}
    namespace.apply(queue_server(), code(), broken, worker(replicas=0))
    all_ready(namespace)
    namespace.apply(scaler(autoscaling={"verify": True}))
    settles(namespace, "worker/mailer", "ContainerFailed", state="Reconciling", saying="no database")
    wait_until(lambda: namespace.get("deployments", selector="oxherd.dev/worker") == [])


@pytest.mark.disruptive
def test_a_custom_kind_is_scaled_once_the_chart_allows_it(cluster, namespace):
    group = f"g{secrets.token_hex(3)}.example.com"
    scale = {"specReplicasPath": ".spec.size", "statusReplicasPath": ".status.size"}
    define(cluster, definition := custom_kind(group, "Box", scale=scale))
    box = {"apiVersion": f"{group}/v1alpha1", "kind": "Box"}
    try:
        namespace.apply(
            queue_server(),
            box | {"metadata": {"name": "billing"}, "spec": {"size": 1}},
            scaler(autoscaling={"minReplicas": 2}, **box),
            scaler("unscalable", "code", apiVersion="v1", kind="ConfigMap"),
        )
        settles(namespace, "worker/unscalable", "TargetNotScalable", state="Stalled")
        settles(namespace, "worker/mailer", "TargetNotAllowed", state="Stalled", saying="resource: boxes")
        allowed = json.dumps([{"apiGroup": group, "resource": "boxes"}])
        cluster.install_chart(f"--set-json=scaleTargets={allowed}")
        wait_until(lambda: namespace.get(f"boxes.{group}", "billing")["spec"] == {"size": 2})
        namespace.patch(f"boxes.{group}", "billing", {"status": {"size": 2}})
        settles(namespace, "worker/mailer", "Running")
    finally:
        cluster.kubectl.delete(definition)


def test_workers_share_max_pods_and_no_busy_pod_makes_room(namespace):
    always = {"pattern": "* * * * *", "timeZone": "Asia/Tokyo", "duration": "2m", "minReplicas": 1}
    ramped = {"cooldown": "10m", "scaleUp": {"pods": 1, "per": "2s"}}
    namespace.apply(queue_server(maxPods=2), code(HOLDER), worker(autoscaling=ramped))
    all_ready(namespace)
    with node_on(namespace) as node:
        jobs = [node.add("emails", {"hold": True}) for _ in range(2)]
        first, second = held_by(namespace, 2)
        wait_until(lambda: any(each.startswith("From 1 to 2") for each in scale_ups(namespace, "mailer")))

        namespace.apply(worker("reports", queue="reports", autoscaling={"schedules": [always]}))
        wait_until(lambda: status(namespace, "worker/reports").get("scaling", {}).get("reason") == "MaxPods")
        assert (replicas(namespace), replicas(namespace, "reports")) == (2, 0)

        namespace.exec(first, "touch", "/tmp/release", container="worker")
        wait_until(lambda: replicas(namespace, "reports") == 1)
        pods = namespace.get("pods", selector="oxherd.dev/worker=mailer")
        assert [pod["metadata"]["name"] for pod in pods] == [second]
        wait_until(lambda: status(namespace, "worker/reports")["scaling"]["reason"] == "Schedule")
        assert [node.job("emails", job)["attemptsStarted"] for job in jobs] == [1, 1]
