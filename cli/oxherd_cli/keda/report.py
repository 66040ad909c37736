"""The output: manifests with their notes as comments, and the same notes for standard error."""

import re
import textwrap
from collections.abc import Iterable

import yaml

from oxherd_api.kinds import Json, Kind
from oxherd_api.names import QUEUE_SERVER, WORKER
from oxherd_cli.common import printable
from oxherd_cli.keda.conversion import Conversion
from oxherd_cli.keda.notes import Notes
from oxherd_cli.output import plural

_WIDTH = 110


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: object) -> bool:
        return True

    def represent_str(self, data: str) -> yaml.ScalarNode:
        # Kubernetes reads more words as booleans and numbers than PyYAML does.
        is_ambiguous = re.fullmatch(r"[yYnN]|[-+.]?[0-9][-+.\w]*", data) and not re.search("[hms]$", data)
        style = "|" if "\n" in data else '"' if is_ambiguous or "*" in data else None
        return self.represent_scalar("tag:yaml.org,2002:str", data, style)


_Dumper.add_representer(str, _Dumper.represent_str)


class Report:
    def __init__(self) -> None:
        self.workers = 0
        self.messages: list[str] = []
        self._objects = 0
        self._documents: list[str] = []
        self._omissions: list[str] = []
        self._servers: set[tuple[str, str]] = set()
        self._converted: dict[tuple[str, str], Conversion] = {}
        self._targets: dict[tuple[str, str], str] = {}

    def add_unreadable(self, problem: str) -> None:
        self._omissions.append(_comment([f"not read: {problem}"]))
        self.messages.append(f"error: {problem}")

    def add(self, conversion: Conversion) -> None:
        source, namespace = conversion.source, conversion.namespace
        title = f"{source.kind} {namespace}{'/' * bool(namespace)}{source.name or 'with no name'}"
        notes, server = conversion.notes, conversion.server
        if server and (earlier := self._converted.get((namespace, source.name))):
            if earlier.source.body == source.body:
                return
            notes, server = Notes(), None
            if earlier.source.kind == source.kind:
                notes.dropped("", f"{earlier.source.file} has another of this name. Convert them separately")
            else:
                notes.dropped("", f"a {earlier.source.kind} has the same name. Rename one in the input")
        self._objects += 1
        if server is None:
            place = f" in {source.file}" if source.file else ""
            self._omissions.append(self._announce(f"{title}{place} gets no Worker", notes))
            return
        self._converted[namespace, source.name] = conversion
        target = conversion.worker.get("scaleTargetRef")
        if (
            target
            and (other := self._targets.setdefault((namespace, str(target)), source.name)) != source.name
        ):
            notes.to_do(
                f"Worker {other} has the same target. Keep one of the two", field="spec.scaleTargetRef"
            )
        if (namespace, name := server.name()) not in self._servers:
            self._servers.add((namespace, name))
            spec = server.spec(name, server_notes := Notes())
            comment = self._announce(f"QueueServer {name}", server_notes) if any(server_notes.lines()) else ""
            self._documents.append(comment + _manifest(QUEUE_SERVER, name, namespace, spec))
        comment = self._announce(f"From {title}", notes)
        self._documents.append(comment + _manifest(WORKER, source.name, namespace, conversion.worker))
        self.workers += 1

    def text(self) -> str:
        return "\n".join(filter(None, ("".join(self._omissions), "---\n".join(self._documents))))

    def summary(self) -> str:
        return (
            f"Converted {self.workers:,} of {plural(self._objects, 'object')}, "
            f"into {plural(self.workers, 'Worker')} and {plural(len(self._servers), 'QueueServer')}."
        )

    def _announce(self, title: str, notes: Notes) -> str:
        lines = [f"  {line}" for line in notes.lines()]
        if lines:
            self.messages += [title, *lines]
        return _comment([title, *lines])


def _comment(lines: Iterable[str]) -> str:
    wrapper = textwrap.TextWrapper(_WIDTH, "# ", "#     ", break_long_words=False, break_on_hyphens=False)
    return "".join(f"{wrapper.fill(printable(line))}\n" for line in lines)


def _manifest(kind: Kind, name: str, namespace: str, spec: Json) -> str:
    metadata = {"name": name} | ({"namespace": namespace} if namespace else {})
    body = {"apiVersion": kind.api_version, "kind": kind.name, "metadata": metadata, "spec": spec}
    return yaml.dump(body, Dumper=_Dumper, sort_keys=False, width=2**20)
