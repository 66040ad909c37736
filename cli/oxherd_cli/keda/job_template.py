"""A ScaledJob's pod template, as a Worker's."""

from collections.abc import Collection
from typing import Any

from oxherd_api.names import WORKER_CONTAINER
from oxherd_cli.keda.credentials import Hiding
from oxherd_cli.keda.documents import Unquoted
from oxherd_cli.keda.environment import REFERENCE
from oxherd_cli.keda.fields import Fields, Json
from oxherd_cli.keda.notes import Notes, Unconvertible

_ONLY_TEXT = ("value", "command", "args", "labels", "annotations", "nodeSelector")
_MAX_DEPTH = 30
_PROBES = ("livenessProbe", "readinessProbe", "startupProbe")


class JobTemplate:
    def __init__(self, job: Fields, spec: Fields, notes: Notes) -> None:
        self._path, self._notes = job.at("template"), notes
        self.as_given = Fields(job.whole("template"), self._path).child("spec")
        self._body: Json = _typed(job.whole("template") or {}, self._path)
        self._fields = Fields(self._body, self._path)
        self._pod = self._fields.child("spec")
        containers = self._pod.children("containers")
        if not containers:
            raise Unconvertible(f"{self._pod.at('containers')} is missing")
        for each in containers:
            _check_container(each)
        index = self._choose(containers, spec)
        self._container, self._own = containers[index], self._body["spec"]["containers"][index]

    def _choose(self, containers: list[Fields], spec: Fields) -> int:
        names, named = [each.raw("name") for each in containers], spec.raw("envSourceContainerName")
        if named and named not in names:
            raise Unconvertible(f"{spec.at('envSourceContainerName')} names no container of the template")
        index = next((names.index(name) for name in (WORKER_CONTAINER, named) if name in names), 0)
        if len(names) > 1:
            self._notes.check(
                f"container {names[index]} is taken to do the job. The others are stopped when it exits",
                field=self._pod.at("containers"),
            )
        return index

    def hide_credentials(self, secret: str, known: Collection[str]) -> None:
        Hiding(secret, known, self._notes).hide(self._body, self._path)

    def add_label(self, name: str, value: str) -> None:
        labels = self._fields.child("metadata").child("labels")
        if name not in labels:
            metadata = self._body["metadata"] = self._body.get("metadata") or {}
            metadata["labels"] = (metadata.get("labels") or {}) | {name: value}

    def take_grace_seconds(self) -> int | None:
        self._body["spec"].pop("terminationGracePeriodSeconds", None)
        return self._pod.count("terminationGracePeriodSeconds")

    def take_command(self) -> list[str]:
        """The container runs Oxherd's worker, and that runs this."""
        command, arguments = self._own.pop("command", None), self._own.pop("args", None) or []
        if not command:
            command = ["<the image's command>"]
            self._notes.to_do(
                "begin handler.exec.command with the image's ENTRYPOINT"
                + ("" if arguments else " and CMD")
                + ", which the input does not show"
            )
        words = [*command, *arguments]
        if any(map(REFERENCE.search, words)):
            self._notes.to_do("$(NAME) is not filled in in handler.exec.command. Use sh -c and $NAME")
        return words

    def for_worker(self, has_handler: bool) -> Json:
        pod = self._body["spec"]
        pod.pop("restartPolicy", None)
        for probe in _PROBES if has_handler else _PROBES[:1]:
            if self._own.pop(probe, None):
                self._notes.dropped(
                    self._container.at(probe), "Oxherd sets its own. To end a job, set timeout"
                )
        _rename(pod, self._own["name"])
        self._own["name"] = WORKER_CONTAINER
        for context in (each.get("securityContext") for each in (pod, *pod["containers"])):
            if isinstance(context, dict) and context.get("runAsUser") == 0:
                context.setdefault("runAsNonRoot", False)
        self._notes.check(
            "unless the template says otherwise, the pod now runs as user 65532, with no capabilities, no "
            "API token and no Service variables"
            + ", and can write only to /tmp and its volumes"
            * has_handler,
            field=self._path,
        )
        given = Fields(self._body.get("metadata"), self._fields.at("metadata"))
        metadata = {name: value for name in ("labels", "annotations") if (value := given.whole(name))}
        self._fields.skip("spec", "metadata")
        for path in (*self._fields.unread(), *given.unread()):
            self._notes.dropped(path, "a Worker's template has only labels, annotations and a spec")
        return ({"metadata": metadata} if metadata else {}) | {"spec": pod}


def _check_container(container: Fields) -> None:
    container.object_name("name")
    container.required("image")
    container.children("env")
    for name in ("command", "args"):
        words = container.whole(name) or []
        if (
            not isinstance(words, list)
            or len(words) > 500
            or not all(isinstance(each, str) for each in words)
        ):
            raise Unconvertible(f"{container.at(name)} must be a list of at most 500 strings")


def _typed(value: object, path: str, is_text: bool = False, depth: int = 0) -> Any:
    """A copy with the numbers and booleans that Kubernetes would read, and without nulls."""
    if depth > _MAX_DEPTH:
        raise Unconvertible(f"{path.partition('[')[0]} is nested too deeply")
    if isinstance(value, dict):
        return {
            str(name): _typed(each, f"{path}.{name}", is_text or name in _ONLY_TEXT, depth + 1)
            for name, each in value.items()
            if each is not None
        }
    if isinstance(value, list):
        items = [(f"{path}[{index}]", each) for index, each in enumerate(value) if each is not None]
        return [_typed(each, place, is_text, depth + 1) for place, each in items]
    if isinstance(value, Unquoted):
        return str(value) if is_text else value.typed()
    if not isinstance(value, str | int | float):
        raise Unconvertible(f"{path} has a YAML tag that Kubernetes does not read")
    return value


def _rename(value: object, container: str) -> None:
    """The downward API refers to a container by its name."""
    if isinstance(value, dict):
        if value.get("containerName") == container:
            value["containerName"] = WORKER_CONTAINER
        value = list(value.values())
    for each in value if isinstance(value, list) else ():
        _rename(each, container)
