"""The reference of the resources, from the schemas that the API server enforces, so the two cannot differ."""

import json
from collections.abc import Iterator

from hack.generate.crd import RESOURCES, resource_schema
from oxherd_api.kinds import Json
from oxherd_api.names import GROUP, VERSION

_INTRODUCTION = f"""\
# Resources

<!-- Generated from api/oxherd_api by `make crds`. -->

All three are namespaced, in `{GROUP}/{VERSION}`, and refer only to objects in their own namespace. They
can be applied in any order. `kubectl get oxherd` lists them, and `kubectl explain worker.spec` prints
the text below. The folder `examples/` has whole manifests, and
[Troubleshooting](../operations/troubleshooting.md) lists the conditions and their reasons.

A duration is written like `500ms`, `30s` or `1h30m`, and a time like `2027-01-01T09:00:00Z`.
"""
# Kubernetes documents these itself, or the page on Kubernetes objects does.
_NOT_EXPANDED = {"template", "schedulerTemplate", "resources", "conditions"}


def reference() -> str:
    lines = [_INTRODUCTION]
    for resource in RESOURCES:
        schema = resource_schema(resource)
        lines += [f"## {resource.KIND.name}", "", schema["description"], ""]
        for part in ("spec", "status"):
            lines += [f"| `{part}` field | Type | Meaning |", "|---|---|---|"]
            lines += [*_rows(schema["properties"][part]), ""]
            if refusals := list(_rules(schema["properties"][part], part)):
                lines += ["Refused when applied:", "", *refusals, ""]
    return "\n".join(lines)


def _fields(node: Json) -> Iterator[tuple[str, Json, Json]]:
    """Each field's name, its schema, and the schema of what is inside it."""
    for name, field in node.get("properties", {}).items():
        inside = {} if name in _NOT_EXPANDED else field.get("items", field)
        yield name + "[]" * ("items" in field), field, inside


def _rows(node: Json, prefix: str = "") -> Iterator[str]:
    for name, field, inside in _fields(node):
        meaning = field["description"]
        if name in node.get("required", ()):
            meaning += " **Required.**"
        if "default" in field:
            meaning += f" Default: `{json.dumps(field['default']).strip(chr(34))}`."
        yield f"| `{prefix}{name}` | {_type(field)} | {meaning} |"
        yield from _rows(inside, f"{prefix}{name}.")


def _rules(node: Json, path: str) -> Iterator[str]:
    for rule in node.get("x-kubernetes-validations", ()):
        yield f"- `{path}`: {rule['message']}."
    for name, _, inside in _fields(node):
        yield from _rules(inside, f"{path}.{name}")


def _type(field: Json) -> str:
    if "enum" in field:
        return " or ".join(f"`{value}`" for value in field["enum"])
    if field.get("format") == "date-time":
        return "time"
    return "duration" if "ms|s" in field.get("pattern", "") else str(field.get("type", "any"))
