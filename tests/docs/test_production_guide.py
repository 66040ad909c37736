"""docs/operations/production.md and its NetworkPolicies agree with the alerts, the models and the pods."""

import re

import pytest
import yaml

from hack.tools import ROOT
from oxherd_api.queue_server import QueueServer, QueueServerSpec
from oxherd_api.worker import Worker, WorkerSpec
from oxherd_operator.manifests import managed_redis, scheduler_pod, worker_pods
from oxherd_operator.manifests.pods import Images

pytestmark = pytest.mark.unit

CHART = ROOT / "charts/oxherd"
GUIDE = (ROOT / "docs/operations/production.md").read_text()
POLICIES = (ROOT / "examples/network-policies/shop.yaml").read_text()
BLOCKS = [*re.findall(r"(?s)```yaml\n(.*?)```", GUIDE), POLICIES]
DOCUMENTS = [each for block in BLOCKS for each in yaml.safe_load_all(block)]
SET_BY_THE_API_SERVER = {
    "uid": "1",
    "generation": 1,
    "resourceVersion": "1",
    "creationTimestamp": "2027-01-01T00:00:00Z",
}


def of_kind(kind):
    return [each for each in DOCUMENTS if each.get("kind") == kind]


def pods():
    """The labels and the container ports of each pod that the guide's resources get."""

    def stored(model):
        [body] = of_kind(model.KIND.name)
        return model.model_validate(body | {"metadata": body["metadata"] | SET_BY_THE_API_SERVER})

    server, worker, images = stored(QueueServer), stored(Worker), Images("operator", "worker", "redis")
    for workload in (
        managed_redis.stateful_set(server, images, "1", 2**30),
        scheduler_pod.deployment(server, images, "1"),
        worker_pods.deployment(worker, server, images, 1, None),
    ):
        template = workload["spec"]["template"]
        ports = [port for each in template["spec"]["containers"] for port in each.get("ports", [])]
        yield template["metadata"]["labels"], ports


def ports_of(selector):
    """The names and numbers of the ports of the selected pods."""
    selected = [ports for labels, ports in pods() if selector["matchLabels"].items() <= labels.items()]
    assert selected, f"{selector} selects no pod"
    return {value for ports in selected for port in ports for value in port.values()}


def test_every_alert_has_its_section():
    groups = yaml.safe_load((CHART / "files/rules.yaml").read_text())["groups"]
    alerts = {rule["alert"]: rule["labels"]["severity"] for group in groups for rule in group["rules"]}
    sections = re.findall(r"(?m)^### (Oxherd\w+)\n\n(\w+)\.", GUIDE)
    assert {name: severity.lower() for name, severity in sections} == alerts


def test_the_manifests_are_valid():
    models = {"QueueServer": QueueServerSpec, "Worker": WorkerSpec}
    manifests = [each for each in DOCUMENTS if each.get("apiVersion", "").startswith("oxherd.dev/")]
    assert {each["kind"] for each in manifests} == set(models)
    for each in manifests:
        models[each["kind"]].model_validate(each["spec"])


def test_the_chart_has_the_values():
    [values] = of_kind(None)
    defaults = yaml.safe_load((CHART / "values.yaml").read_text())
    assert values.keys() <= defaults.keys()
    for block in ("images", "monitoring"):
        assert values[block].keys() <= defaults[block].keys()


def test_the_network_policies_name_real_labels_and_ports():
    policies = [each["spec"] for each in of_kind("NetworkPolicy") if each["metadata"]["namespace"] == "shop"]
    assert policies
    for policy in policies:
        own_ports = ports_of(policy["podSelector"])
        for rule in policy.get("ingress", []):
            assert {each["port"] for each in rule["ports"]} <= own_ports
            for peer in rule["from"]:
                if "oxherd.dev/" in str(peer):
                    ports_of(peer["podSelector"])
        for rule in policy.get("egress", []):
            for peer in rule["to"]:
                if "oxherd.dev/" in str(peer):
                    assert {each["port"] for each in rule["ports"]} <= ports_of(peer["podSelector"])


def test_the_operators_policy_names_the_charts_labels_and_port():
    [policy] = [each["spec"] for each in of_kind("NetworkPolicy") if each["metadata"]["namespace"] != "shop"]
    helpers = (CHART / "templates/_helpers.tpl").read_text().replace("{{ .Release.Name | quote }}", "oxherd")
    for label, value in policy["podSelector"]["matchLabels"].items():
        assert f"{label}: {value}\n" in helpers
    port = policy["ingress"][0]["ports"][0]["port"]
    assert f"name: {port}," in (CHART / "templates/deployment.yaml").read_text()
