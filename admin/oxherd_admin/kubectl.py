"""Running the user's own kubectl, so that it never outlives this process."""

import contextlib
import os
import shutil
from collections.abc import Iterator
from subprocess import Popen
from typing import Any

from oxherd_backends.contract.errors import InvalidSettings

# A library can set no signal handler, and none would see SIGKILL. So a shell waits beside the command on a
# pipe that only this process holds. It ends the command if the pipe closes with no line written.
_WATCHED = '(read -r _ <"$0" || kill $$) </dev/null >/dev/null 2>&1 & exec "$@"'


def kubectl_for(namespace: str | None, context: str | None, kubeconfig: str | None) -> list[str]:
    if not shutil.which("kubectl"):
        raise InvalidSettings("kubectl is not on PATH")
    flags = {"namespace": namespace, "context": context, "kubeconfig": kubeconfig}
    return ["kubectl", *(f"--{name}={value}" for name, value in flags.items() if value)]


def timeout_flags(seconds: int = 5) -> list[str]:
    """Given this flag, kubectl in a pod ignores the pod's service account, and dials localhost."""
    return [] if "KUBERNETES_SERVICE_HOST" in os.environ else [f"--request-timeout={seconds}s"]


@contextlib.contextmanager
def started(command: list[str], **options: Any) -> Iterator[Popen[Any]]:
    """As `Popen`, but the command ends with the block, or with this process."""
    theirs, ours = os.pipe()
    watched = ["/bin/sh", "-c", _WATCHED, f"/dev/fd/{theirs}", *command]
    with (
        os.fdopen(theirs, "rb"),
        os.fdopen(ours, "wb", buffering=0) as lifeline,
        Popen(watched, pass_fds=[theirs], **options) as process,
    ):
        try:
            yield process
        finally:
            process.kill()
            lifeline.write(b"\n")


def last_line(errors: str) -> str:
    """The cause that a failed kubectl gives."""
    return errors.strip().rpartition("\n")[2].removeprefix("error: ") or "kubectl failed"
