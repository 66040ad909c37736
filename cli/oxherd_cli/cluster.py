"""Reading a cluster through the user's own kubectl. This is where kubectl's output becomes text."""

import json
import subprocess
import tempfile
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, TypeVar

from oxherd_admin.kubectl import last_line, started, timeout_flags
from oxherd_api.kinds import Json, Kind
from oxherd_cli.common import fail

if TYPE_CHECKING:
    from oxherd_api.resource import AnyResource

ResourceT = TypeVar("ResourceT", bound="AnyResource")
# A pod's log may hold any bytes.
_AS_TEXT: dict[str, Any] = {"encoding": "utf-8", "errors": "replace"}
_LONGEST_LINE = 2**20


class Cluster:
    def __init__(self, base: list[str], timeout_seconds: int = 5) -> None:
        self.base = base
        self._timeout_flags = timeout_flags(timeout_seconds)

    def run(self, *arguments: str) -> subprocess.CompletedProcess[str]:
        command = [*self.base, *self._timeout_flags, *arguments]
        with started(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, **_AS_TEXT) as process:
            output, errors = process.communicate()
        return subprocess.CompletedProcess(command, process.returncode, output, errors)

    def get(self, *arguments: str, required: bool = True) -> Any:
        done = self.run("get", "--output=json", *arguments)
        if done.returncode and required:
            fail(last_line(done.stderr))
        return json.loads(done.stdout or "null")

    def resource(self, model: type[ResourceT], name: str) -> ResourceT:
        return _parsed(model, self.get(f"{_qualified(model.KIND)}/{name}"))

    def find(self, model: type[ResourceT], name: str) -> ResourceT | None:
        body = self.get(f"{_qualified(model.KIND)}/{name}", "--ignore-not-found")
        return _parsed(model, body) if body else None

    def resources(self, model: type[ResourceT]) -> list[ResourceT]:
        """All those of the namespace, or none if the user may not list them."""
        listed = self.get(_qualified(model.KIND), required=False) or {}
        return [_parsed(model, body) for body in listed.get("items", [])]

    def log_lines(self, pod: str, *flags: str) -> Iterator[str]:
        """A carriage return ends a line too, so a progress bar shows as it moves."""
        command = [*self.base, "logs", pod, *flags]
        with (
            tempfile.TemporaryFile("w+", **_AS_TEXT) as errors,
            started(command, stdout=subprocess.PIPE, stderr=errors, **_AS_TEXT) as process,
        ):
            assert process.stdout
            while line := process.stdout.readline(_LONGEST_LINE):
                yield line.removesuffix("\n")
            if process.wait():
                errors.seek(0)
                fail(last_line(errors.read()))


def _qualified(kind: Kind) -> str:
    """Other operators have a kind named Worker too."""
    return f"{kind.plural}.{kind.api_version.partition('/')[0]}"


def _parsed(model: type[ResourceT], body: Json) -> ResourceT:
    from pydantic import ValidationError

    from oxherd_backends.helpers.model import explain

    try:
        return model.model_validate(body)
    except ValidationError as error:
        title = f"{model.KIND.name} {body['metadata']['name']}"
        fail(f"cannot read {title} ({explain(error)}): use the command of the operator's release")
