"""From the models to CustomResourceDefinitions, whose schemas must be "structural".

Kubernetes' own types, such as the pod template, come from its client library. Only this module
imports that, so it is a development dependency. They lose their descriptions, which would make a
CRD too large for the annotation that a plain `kubectl apply` keeps.
"""

import inspect
from datetime import timedelta
from typing import Any

from kubernetes import client as kubernetes_models
from pydantic import BaseModel
from pydantic.json_schema import GenerateJsonSchema

from oxherd_api.job_scheduler import JobScheduler
from oxherd_api.kinds import Json
from oxherd_api.names import GROUP, VERSION
from oxherd_api.queue_server import QueueServer
from oxherd_api.resource import AnyResource, Column
from oxherd_api.worker import Worker
from oxherd_backends.helpers.durations import format_duration

RESOURCES: tuple[type[AnyResource], ...] = (QueueServer, Worker, JobScheduler)

_INT_OR_STRING = {"x-kubernetes-int-or-string": True}
# The client library types quantities as strings, yet people write `cpu: 1` and `cpu: 0.5`.
_ANYTHING = {"x-kubernetes-preserve-unknown-fields": True}
_QUANTITIES = {"sizeLimit", "divisor"}
_QUANTITY_MAPS = {"limits", "requests", "overhead"}
_COMMON_COLUMNS = (
    Column("Ready", '.status.conditions[?(@.type=="Ready")].status'),
    Column("Reason", '.status.conditions[?(@.type=="Ready")].reason'),
    Column("Message", '.status.conditions[?(@.type=="Ready")].message', wide=True),
    Column("Age", ".metadata.creationTimestamp", "date"),
)


def definition(resource: type[AnyResource]) -> Json:
    kind, schema = resource.KIND, resource_schema(resource)
    version: Json = {"name": VERSION, "served": True, "storage": True, "subresources": {"status": {}}}
    if resource.SCALES:
        version["subresources"]["scale"] = {
            "specReplicasPath": ".spec.replicas",
            "statusReplicasPath": ".status.replicas",
            "labelSelectorPath": ".status.selector",
        }
    if "serverRef" in schema["properties"]["spec"]["properties"]:
        version["selectableFields"] = [{"jsonPath": ".spec.serverRef.name"}]
    version["additionalPrinterColumns"] = [
        {"name": column.name, "type": column.type, "jsonPath": column.path, "priority": int(column.wide)}
        for column in (*resource.COLUMNS, *_COMMON_COLUMNS)
    ]
    version["schema"] = {"openAPIV3Schema": schema}
    names = {
        "kind": kind.name,
        "plural": kind.plural,
        "singular": kind.name.lower(),
        "categories": ["oxherd"],
    }
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{kind.plural}.{GROUP}"},
        "spec": {"group": GROUP, "scope": "Namespaced", "names": names, "versions": [version]},
    }


def resource_schema(resource: type[AnyResource]) -> Json:
    spec = _own_schema(resource.SPEC)
    status_model: Any = resource.model_fields["status"].annotation
    return {
        "description": inspect.getdoc(resource),
        "type": "object",
        **({"required": ["spec"]} if "required" in spec else {}),
        "properties": {
            "apiVersion": {"type": "string"},
            "kind": {"type": "string"},
            "metadata": {"type": "object"},
            "spec": spec if "required" in spec else spec | {"default": _defaults(spec)},
            # kstatus takes an object that has no status yet for a healthy one.
            "status": _own_schema(status_model) | {"default": {"observedGeneration": -1}},
        },
    }


def _defaults(node: Json) -> Json:
    # The API server checks a default against the rules before it fills in the fields' own defaults.
    return {name: field["default"] for name, field in node["properties"].items() if "default" in field}


class _KubernetesDefaults(GenerateJsonSchema):
    def encode_default(self, dft: Any) -> Any:
        # pydantic would write one hour as PT1H.
        return format_duration(dft) if isinstance(dft, timedelta) else super().encode_default(dft)


def _own_schema(model: type[BaseModel]) -> Json:
    schema = model.model_json_schema(schema_generator=_KubernetesDefaults)
    return _structural(schema, schema.pop("$defs", {}), foreign=False)


def _embedded_schema(name: str) -> Json:
    schema = getattr(kubernetes_models, name).model_json_schema(mode="serialization", by_alias=True)
    return _structural(schema, schema.pop("$defs", {}), foreign=True)


def _structural(node: Json, definitions: Json, *, foreign: bool) -> Json:
    node = _resolved(node, definitions)
    if foreign:
        node.pop("description", None)
    elif "description" in node:
        node["description"] = " ".join(node["description"].split())
    if "x-embedded" in node:
        return {"description": node["description"]} | _embedded_schema(node["x-embedded"])
    if node.get("default") is None:
        node.pop("default", None)
    if "const" in node:
        node["enum"] = [node.pop("const")]
    if isinstance(values := node.pop("additionalProperties", None), dict):
        node["additionalProperties"] = _structural(values, definitions, foreign=foreign)
    if "items" in node:
        node["items"] = _structural(node["items"], definitions, foreign=foreign)
    if "properties" in node:
        fields = node["properties"].items()
        node["properties"] = {name: _structural(sub, definitions, foreign=foreign) for name, sub in fields}
        if foreign:
            _adapt(node)
    if "type" not in node and "x-kubernetes-int-or-string" not in node:
        node |= _ANYTHING
    node.pop("title", None)
    return dict(sorted(node.items(), key=lambda item: (item[0] == "properties", item[0])))


def _resolved(node: Json, definitions: Json) -> Json:
    """Without references and nulls. What a field says of itself wins over what its type says."""
    node = dict(node)
    if "$ref" in node:
        return _resolved(definitions[node.pop("$ref").rpartition("/")[2]], definitions) | node
    if "anyOf" in node:
        choices = [choice for choice in node.pop("anyOf") if choice != {"type": "null"}]
        if choices == [{"type": "integer"}, {"type": "string"}]:
            return _INT_OR_STRING | node
        (choice,) = choices
        return _resolved(choice, definitions) | node
    return node


def _adapt(node: Json) -> None:
    """Make one of Kubernetes' types fit a template that is merged over another."""
    fields = node["properties"]
    if "containers" in fields:
        del node["required"]
    if "managedFields" in fields:
        node["properties"] = {name: fields[name] for name in ("annotations", "labels")}
    for name in fields.keys() & _QUANTITIES:
        fields[name] = dict(_ANYTHING)
    for name in fields.keys() & _QUANTITY_MAPS:
        fields[name]["additionalProperties"] = dict(_ANYTHING)
