"""`oxherd from-keda` on a cluster. KEDA's kinds are defined there, and KEDA itself does not run."""

import yaml

from tests.support.cluster.plugin import kubectl_oxherd
from tests.support.cluster.resources import define
from tests.support.keda import (
    Converted,
    config_map,
    converted,
    deployment,
    in_app,
    one_of_each,
    redis_list,
    scaled_job,
    scaled_object,
    trigger,
)


def definition(kind):
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{kind.lower()}s.keda.sh"},
        "spec": {
            "group": "keda.sh",
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": f"{kind.lower()}s"},
            "versions": [{"name": "v1alpha1", "served": True, "storage": True, "schema": schema}],
        },
    }


def test_a_namespace_converts_to_manifests_that_the_api_server_accepts(cluster, namespace, tmp_path):
    definitions = [definition(kind) for kind in ("ScaledObject", "ScaledJob", "TriggerAuthentication")]
    for each in definitions:
        define(cluster, each)
    from_variables = trigger("redis", addressFromEnv="ADDRESS", passwordFromEnv="PASSWORD", listName="a")
    objects = [
        *one_of_each(),
        scaled_object(from_variables),
        scaled_job(redis_list("celery"), name="batch"),
        deployment(
            envFrom=[{"configMapRef": {"name": "settings"}}],
            env=[{"name": "PASSWORD", "valueFrom": {"secretKeyRef": in_app("password")}}],
        ),
        config_map(ADDRESS="cache:6379"),
    ]
    namespace.apply(*objects)

    def from_keda(*arguments):
        done = kubectl_oxherd(namespace)("from-keda", *arguments)
        return Converted(done.returncode, done.stdout, done.stderr)

    result = from_keda()

    assert result.exit_code == 0, result.stderr
    assert result.says("ScaledJob", "batch", "gets no Worker")
    assert "hunter2" not in result.stdout + result.stderr
    from_files = converted(*objects, flags=["-n", namespace.name])
    assert sorted(result.objects, key=str) == sorted(from_files.objects, key=str)
    assert {"url": "redis://cache:6379", "passwordFrom": in_app("password")} in [
        each["spec"]["connection"] for each in result.all("QueueServer")
    ]
    accepted = namespace("apply", "--dry-run=server", "--output=name", "--filename=-", stdin=result.stdout)
    assert len(accepted.split()) == len(result.objects)

    everywhere = from_keda("--all-namespaces").objects
    assert all(each in everywhere for each in result.objects)
    (tmp_path / "scaler.yaml").write_text(yaml.safe_dump(scaled_object(from_variables)))
    assert from_keda(tmp_path, "--cluster").server["connection"]["url"] == "redis://cache:6379"
