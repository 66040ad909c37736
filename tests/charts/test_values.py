import pytest
import yaml

from hack import plain_manifest
from hack.commands import CommandFailed, run
from hack.tools import ROOT, tool

pytestmark = [pytest.mark.unit, pytest.mark.tools]

IMAGES = ("images.operator=my/operator:1", "images.worker=my/worker:1")


def render(*values):
    options = [f"--set={value}" for value in values]
    text = run(tool("helm"), "template", "oxherd", ROOT / "charts/oxherd", "--kube-version=1.34.0", *options)
    return list(yaml.safe_load_all(text))


@pytest.mark.parametrize(
    ("values", "advice"),
    [
        ((), r"images\.operator is required.*make images"),
        (IMAGES[:1], r"images\.worker is required"),
        ((*IMAGES, "image.worker=typo"), "'image' not allowed"),
        ((*IMAGES, "logLevel=loud"), "logLevel"),
    ],
)
def test_missing_and_mistaken_values_are_refused_by_name(values, advice):
    with pytest.raises(CommandFailed, match=advice):
        render(*values)


def test_the_chart_installs_the_same_crds_as_the_folder_and_keeps_them_on_uninstall():
    crds = {
        each["metadata"]["name"]: each
        for each in render(*IMAGES)
        if each["kind"] == "CustomResourceDefinition"
    }
    plain = [yaml.safe_load(path.read_text()) for path in (ROOT / "crds").iterdir()]
    assert {name: each["spec"] for name, each in crds.items()} == {
        e["metadata"]["name"]: e["spec"] for e in plain
    }
    assert {each["metadata"]["annotations"]["helm.sh/resource-policy"] for each in crds.values()} == {"keep"}


def test_the_crds_can_be_left_out():
    assert "CustomResourceDefinition" not in {each["kind"] for each in render(*IMAGES, "crds.install=false")}


def test_the_plain_manifest_matches_the_chart():
    assert plain_manifest.PATH.read_text() == plain_manifest.plain_manifest(), "run make crds"


def test_named_namespaces_need_nothing_that_is_cluster_wide():
    rendered = render(*IMAGES, "crds.install=false", "watchNamespaces={a,b}")
    assert {each["metadata"].get("namespace") for each in rendered} == {"a", "b", "default"}


def test_placement_and_pull_secrets_reach_the_pod():
    values = ("nodeSelector.pool=system", "tolerations[0].key=x", "imagePullSecrets[0].name=registry")
    (deployment,) = [each for each in render(*IMAGES, *values) if each["kind"] == "Deployment"]
    pod = deployment["spec"]["template"]["spec"]
    assert (pod["nodeSelector"], pod["tolerations"][0]) == ({"pool": "system"}, {"key": "x"})
    assert pod["imagePullSecrets"] == [{"name": "registry"}]
    assert {"name": "OXHERD_PULL_SECRETS", "value": "registry "} in pod["containers"][0]["env"]


def test_the_alerts_fire_when_they_should_and_reach_the_prometheus_operator():
    assert "SUCCESS" in run(tool("promtool"), "test", "rules", ROOT / "tests/charts/alerts.yaml")
    rendered = render(*IMAGES, "monitoring.rules=true", "monitoring.labels.release=mine")
    (rule,) = [each for each in rendered if each["kind"] == "PrometheusRule"]
    assert rule["spec"] == yaml.safe_load((ROOT / "charts/oxherd/files/rules.yaml").read_text())
    assert rule["metadata"]["labels"]["release"] == "mine"
