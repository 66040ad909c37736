"""The pods that KEDA scales: a ScaledObject's target, or a ScaledJob's template."""

import contextlib
import re
from collections.abc import Iterator
from functools import cached_property

from oxherd_api.worker import ScaleTargetRef
from oxherd_cli.keda.addresses import Address, parse_address
from oxherd_cli.keda.environment import USUAL_VARIABLE, Environment, Neighbours
from oxherd_cli.keda.fields import Fields, Json, refused_fields, without_none
from oxherd_cli.keda.notes import Notes, Unconvertible
from oxherd_cli.keda.sources import NotFound
from oxherd_cli.keda.values import Unknown, Value

_BUILT_IN = {kind.lower(): kind for kind in ("Deployment", "StatefulSet")}
_DEFAULT_GRACE_SECONDS = 30


class Workload:
    def __init__(
        self, kind: str, name: str, pod: Fields | NotFound, container_name: str | None, neighbours: Neighbours
    ) -> None:
        """`container_name` is the container whose variables the `...FromEnv` parameters name."""
        self.kind, self.name = kind, name
        self.neighbours = neighbours
        self.pod = pod
        self._container_name = container_name

    def __str__(self) -> str:
        return f"{self.kind} {self.name}"

    @cached_property
    def environments(self) -> list[Environment]:
        """One for each container."""
        containers = [] if isinstance(self.pod, NotFound) else self.pod.children("containers")
        return [Environment(each, self.neighbours, str(self)) for each in containers]

    def grace_seconds(self) -> int | None:
        if not isinstance(self.pod, NotFound):
            with contextlib.suppress(Unconvertible):
                given = self.pod.count("terminationGracePeriodSeconds")
                return _DEFAULT_GRACE_SECONDS if given is None else given
        return None

    def mentions(self, word: str) -> bool:
        """Whether the workload's name, or a container's image or command, has this word."""
        texts = [self.name]
        for container in (each.container for each in self.environments):
            texts += [container.raw("image") or "", *container.words("command"), *container.words("args")]
        return any(re.search(rf"(?<![a-z]){word}", text) for text in texts)

    def variable(self, name: str, notes: Notes, container_name: str | None = None) -> Value:
        # People write the value itself where a variable's name belongs.
        shown = f"variable {name}" if USUAL_VARIABLE.fullmatch(name) else "a variable"
        if isinstance(self.pod, NotFound):
            notes.to_do(f"{self} {self.pod}, so its variables are unknown. Run again with it")
            return Unknown(f"{shown} of {self}")
        wanted, value = container_name or self._container_name, None
        for environment in self.environments:
            if wanted in (None, environment.container.raw("name")):
                value = environment.get(name)
                value = environment.guess(name, notes) if value is None else value
                break
        return Unknown(f"{shown}, which {self} does not set") if value is None else value

    def address_of(self, host: str, *schemes: str) -> Address | None:
        """The URL by which the pod itself reaches a host, if a variable has it in plain text."""
        for url in self._urls(schemes):
            names = sorted((host, url.hosts[0].partition(":")[0]), key=len)
            if f"{names[1]}.".startswith(f"{names[0]}."):  # a Service has a short name and longer ones
                return url
        return None

    def _urls(self, schemes: tuple[str, ...]) -> Iterator[Address]:
        with contextlib.suppress(Unconvertible):
            for value in (each.get(name) for each in self.environments for name in each.names()):
                if isinstance(value, str) and value.partition("://")[0] in schemes:
                    with contextlib.suppress(Unconvertible):
                        yield parse_address("", value)


def scale_target(reference: Fields, neighbours: Neighbours, notes: Notes) -> tuple[Workload, Json]:
    """The workload that a ScaledObject names, and a Worker's reference to it."""
    name, kind = reference.object_name("name"), reference.text("kind")
    given = {"apiVersion": reference.text("apiVersion"), "kind": kind and _BUILT_IN.get(kind.lower(), kind)}
    refused = refused_fields(ScaleTargetRef, **(given := without_none(given) | {"name": name}))
    if "kind" in refused:
        raise Unconvertible(f"{reference.at('kind')} is not the name of a kind")
    if refused:
        raise Unconvertible(f"{reference.at('apiVersion')} must be like apps/v1")
    target = ScaleTargetRef.model_validate(given)  # its defaults are KEDA's too
    kind, group = target.kind, target.api_version.rpartition("/")[0]
    if group != "apps" or kind not in _BUILT_IN.values():
        notes.to_do(
            f"allow the kind in the value scaleTargets of Oxherd's chart, with apiGroup {group!r} "
            f"and the resource of {kind}",
            field=reference.path,
        )
    try:
        pod = neighbours.find(kind, group, name, "spec", "template", "spec")
    except Unconvertible as error:
        pod = NotFound(f"could not be read ({error})")
    workload = Workload(kind, name, pod, reference.raw("envSourceContainerName"), neighbours)
    return workload, target.model_dump(exclude_defaults=True)
