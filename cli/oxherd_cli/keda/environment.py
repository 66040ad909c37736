"""A container's variables, and the objects that they come from."""

import re
from dataclasses import dataclass
from functools import cached_property, reduce

from oxherd_cli.keda.fields import Fields
from oxherd_cli.keda.notes import Notes
from oxherd_cli.keda.sources import Catalog, NotFound
from oxherd_cli.keda.values import InSecret, Unknown, Value

REFERENCE = re.compile(r"\$\(([A-Za-z_][-.\w]*)\)")
USUAL_VARIABLE = re.compile(r"[A-Z_][A-Z0-9_]*")
LONGEST_VALUE = 65_536


@dataclass(frozen=True)
class Neighbours:
    """The objects that one of KEDA's can refer to."""

    catalog: Catalog
    namespace: str
    file: str

    def find(self, kind: str, group: str, name: str, *path: str) -> Fields | NotFound:
        """The part of an object at this path."""
        found = self.catalog.find(kind, group, name, self.namespace, self.file)
        if isinstance(found, NotFound):
            return found
        return reduce(Fields.child, path, Fields(found.body, f"{kind} {name}'s "))

    def config_value(self, reference: Fields) -> Value:
        name, key = reference.object_name("name"), reference.required("key")
        place = f"key {key} of ConfigMap {name}"
        if isinstance(data := self.find("ConfigMap", "", name, "data"), NotFound):
            return Unknown(f"{place}, which {data}")
        return data.raw(key) or Unknown(f"{place}, which is empty")


@dataclass(frozen=True)
class _Source:
    """An item of `envFrom`."""

    kind: str
    name: str
    prefix: str
    data: Fields | NotFound


class Environment:
    """Variables are looked up in Kubernetes' order of precedence."""

    def __init__(self, container: Fields, neighbours: Neighbours, owner: str) -> None:
        self.container = container
        self._neighbours = neighbours
        self._owner = owner

    def names(self) -> list[str]:
        """The variables that the input shows."""
        imported = (
            each.prefix + key for each in self._sources if isinstance(each.data, Fields) for key in each.data
        )
        return [*self._variables, *imported]

    def unseen(self) -> list[str]:
        """The objects in `envFrom` that are not in the input. They may set any variable."""
        return [f"{each.kind} {each.name}" for each in self._sources if isinstance(each.data, NotFound)]

    def get(self, name: str) -> Value | None:
        """None if nothing in the input sets it."""
        if name not in self._variables:
            return self._imported(name)
        position, variable = self._variables[name]
        if text := variable.raw("value"):
            return self._expanded(name, text, position)
        source = variable.child("valueFrom")
        if "secretKeyRef" in source:
            return InSecret.named_by(source.child("secretKeyRef"))
        if "configMapKeyRef" in source:
            return self._neighbours.config_value(source.child("configMapKeyRef"))
        return Unknown(f"variable {name} of {self._owner}") if "valueFrom" in variable else ""

    def guess(self, name: str, notes: Notes) -> Value | None:
        """Where a variable must come from, if it is known to be set and `get` does not find it."""
        places: list[Value] = []
        for each in self._sources:
            if isinstance(each.data, NotFound) and name.startswith(each.prefix):
                key = name.removeprefix(each.prefix)
                in_map = Unknown(f"key {key} of ConfigMap {each.name}, which {each.data}")
                places.append(InSecret(each.name, key) if each.kind == "Secret" else in_map)
        if not (places and USUAL_VARIABLE.fullmatch(name)):
            return None
        if len(places) > 1:
            return Unknown(f"variable {name} of {self._owner}, from {' or '.join(map(str, places))}")
        if isinstance(places[0], InSecret):
            notes.check(f"{name} is taken to be {places[0]}, which {self._owner} has in envFrom")
        return places[0]

    @cached_property
    def _variables(self) -> dict[str, tuple[int, Fields]]:
        listed = enumerate(self.container.children("env"))
        return {each.raw("name") or "": (position, each) for position, each in listed}

    @cached_property
    def _sources(self) -> list[_Source]:
        """The last comes first, since it wins."""
        sources = []
        for each in reversed(self.container.children("envFrom")):
            kind, field = ("Secret", "secretRef") if "secretRef" in each else ("ConfigMap", "configMapRef")
            name = each.child(field).object_name("name")
            data = self._neighbours.find(kind, "", name, "data")
            sources.append(_Source(kind, name, each.raw("prefix") or "", data))
        return sources

    def _expanded(self, name: str, text: str, position: int) -> Value:
        """Fill in each $(NAME) that names plain text. The result is unknown if any other is left."""

        def plain(reference: re.Match[str]) -> str:
            place, variable = self._variables.get(reference[1], (position, Fields({})))
            if place >= position:
                value = self._imported(reference[1])
            elif "configMapKeyRef" in (source := variable.child("valueFrom")):
                value = self._neighbours.config_value(source.child("configMapKeyRef"))
            else:
                value = variable.raw("value")
            return value if isinstance(value, str) else reference[0]

        if len(text) > LONGEST_VALUE or REFERENCE.search(text := REFERENCE.sub(plain, text, count=20)):
            return Unknown(f"variable {name} of {self._owner}, which is built from other variables")
        return text

    def _imported(self, name: str) -> Value | None:
        for each in self._sources:
            key = name.removeprefix(each.prefix)
            if name.startswith(each.prefix) and isinstance(each.data, Fields) and key in each.data:
                return InSecret(each.name, key) if each.kind == "Secret" else each.data.raw(key) or ""
        return None
