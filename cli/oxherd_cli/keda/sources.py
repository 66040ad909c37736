"""Where objects come from: files, folders, standard input or a cluster. No Secret's value is kept."""

import json
import os
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path

from oxherd_admin.kubectl import last_line
from oxherd_cli.cluster import Cluster
from oxherd_cli.common import fail
from oxherd_cli.keda.documents import MAX_BYTES, Unreadable, read_objects
from oxherd_cli.keda.fields import Json

AUTHENTICATION_KINDS = ("TriggerAuthentication", "ClusterTriggerAuthentication")
_SCALED_KINDS = ("ScaledObject", "ScaledJob")
_SUFFIXES = (".yaml", ".yml", ".json")
_KEDA_KIND = re.compile(rb"""kind["']?\s*:\s*["']?(Scaled(Object|Job)|(Cluster)?TriggerAuthentication)\b""")
_NOT_INSTALLED = "doesn't have a resource type"


@dataclass(frozen=True)
class Found:
    body: Json
    file: str = ""

    @property
    def kind(self) -> str:
        kind = self.body.get("kind")
        return kind if isinstance(kind, str) else "Object"

    @property
    def needs_converting(self) -> bool:
        """KEDA's other kinds and misspelt ones count too, so that they are reported."""
        is_kedas = re.match(r"([a-z]+\.)?keda\.", str(self.body.get("apiVersion"))) is not None
        return self.kind in _SCALED_KINDS or (is_kedas and self.kind not in AUTHENTICATION_KINDS)

    @property
    def name(self) -> str:
        return self._metadata("name")

    @property
    def namespace(self) -> str:
        return self._metadata("namespace")

    def _metadata(self, name: str) -> str:
        metadata = self.body.get("metadata")
        value = metadata.get(name) if isinstance(metadata, dict) else None
        return value.strip() if isinstance(value, str) else ""


class NotFound(str):
    """Why an object is missing. It completes a sentence that begins with the object's name."""


class InCluster:
    def __init__(self, kubectl: list[str]) -> None:
        self._cluster = Cluster(kubectl, timeout_seconds=30)
        self._answers: dict[tuple[str, ...], list[Found] | str] = {}

    def scaled(self, all_namespaces: bool) -> list[Found]:
        found = []
        for resource in ("scaledobjects.keda.sh", "scaledjobs.keda.sh"):
            answer = self._get(resource, *["--all-namespaces"] * all_namespaces)
            if isinstance(answer, list):
                found += answer
            elif _NOT_INSTALLED not in answer:
                fail(answer)
            elif resource.startswith("scaledobjects"):
                fail("the cluster has no ScaledObjects, since KEDA is not installed there")
        return found

    def find(self, kind: str, group: str, name: str, namespace: str) -> Found | NotFound:
        scope = [f"--namespace={namespace}"] if namespace else []
        if group:  # one list serves all of a namespace's ScaledObjects
            answer = self._get(f"{kind.lower()}.{group}", *scope)
        elif kind == "ConfigMap":
            answer = self._get(f"configmaps/{name}", "--ignore-not-found", *scope)
        else:  # Secrets are in the core group
            answer = []
        if isinstance(answer, str):
            return NotFound(f"could not be read ({answer})")
        return next((found for found in answer if found.name == name), NotFound("was not found"))

    def _get(self, *arguments: str) -> list[Found] | str:
        """The objects, or kubectl's error."""
        if arguments not in self._answers:
            done = self._cluster.run("get", "--output=json", *arguments)
            if done.returncode:
                self._answers[arguments] = last_line(done.stderr)
            else:
                body = json.loads(done.stdout or '{"items": []}')
                self._answers[arguments] = [Found(item) for item in body.get("items", [body])]
        return self._answers[arguments]


class Catalog:
    """The objects that were given, and behind them the cluster's."""

    def __init__(self, cluster: InCluster | None) -> None:
        self.scaled: list[Found] = []
        self.unreadable: list[str] = []
        self._others: dict[tuple[str, str], list[Found]] = {}
        self._cluster = cluster

    def read(self, path: str) -> None:
        if path == "-":
            self._add("standard input", sys.stdin.buffer.read(MAX_BYTES + 1))
            return
        is_folder = Path(path).is_dir()
        for file in _files_under(Path(path)) if is_folder else [Path(path)]:
            try:
                with file.open("rb") as opened:
                    self._add(str(file), opened.read(MAX_BYTES + 1), is_named=not is_folder)
            except OSError as error:
                self.unreadable.append(f"{file}: {error.strerror}")

    def _add(self, file: str, data: bytes, is_named: bool = True) -> None:
        try:
            objects = read_objects(data)
        except Unreadable as error:
            # A repository has many files that are not manifests.
            if is_named or _KEDA_KIND.search(data):
                self.unreadable.append(f"{file}: {error}")
            return
        for body in objects:
            found = Found(_without_values(body) if body.get("kind") == "Secret" else body, file)
            if found.needs_converting:
                self.scaled.append(found)
            else:
                self._others.setdefault((found.kind, found.name), []).append(found)

    def find(self, kind: str, group: str, name: str, namespace: str, near: str) -> Found | NotFound:
        """Of several objects with one name, as in overlays, take the one nearest to the file `near`."""
        candidates = [
            found
            for found in self._others.get((kind, name), ())
            if not namespace or found.namespace in (namespace, "")
        ]
        if candidates:
            return max(candidates, key=lambda found: _nearness(found.file, near))
        return (
            self._cluster.find(kind, group, name, namespace)
            if self._cluster
            else NotFound("is not in the input")
        )


def _nearness(file: str, other: str) -> int:
    pairs = zip(Path(file).parts, Path(other).parts, strict=False)
    return len(list(takewhile(lambda pair: pair[0] == pair[1], pairs)))


def _files_under(folder: Path) -> Iterator[Path]:
    for parent, folders, files in os.walk(folder):
        folders[:] = sorted(name for name in folders if not name.startswith(".") and name != "node_modules")
        paths = (Path(parent, name) for name in sorted(files) if name.lower().endswith(_SUFFIXES))
        yield from (path for path in paths if path.is_file())


def _without_values(secret: Json) -> Json:
    parts = [secret.get("data"), secret.get("stringData")]
    keys = [key for part in parts if isinstance(part, dict) for key in part]
    return {"kind": "Secret", "metadata": secret.get("metadata"), "data": dict.fromkeys(keys, "hidden")}
