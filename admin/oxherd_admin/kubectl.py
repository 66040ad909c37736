"""Running the user's own kubectl, so that it never outlives this process."""

import asyncio
import contextlib
import os
import shutil
import socket
from collections.abc import AsyncIterator, Iterator
from subprocess import Popen
from typing import Any, NamedTuple

from oxherd_backends.contract.errors import InvalidSettings

# A library can set no signal handler, and none would see SIGKILL. So a shell waits beside the command on a
# pipe that only this process holds. It ends the command if the pipe closes with no line written.
_WATCHED = '(read -r _ <"$0" || kill $$) </dev/null >/dev/null 2>&1 & exec "$@"'


def kubectl_for(namespace: str | None, context: str | None, kubeconfig: str | None) -> list[str]:
    if not shutil.which("kubectl"):
        raise InvalidSettings("kubectl is not on PATH")
    flags = {"namespace": namespace, "context": context, "kubeconfig": kubeconfig}
    return ["kubectl", *(f"--{name}={value}" for name, value in flags.items() if value)]


@contextlib.contextmanager
def watched(command: list[str]) -> Iterator[tuple[list[str], list[int]]]:
    """Yield the command to run, and its `pass_fds`. If the block raises, the command is ended."""
    theirs, ours = os.pipe()
    try:
        yield ["/bin/sh", "-c", _WATCHED, f"/dev/fd/{theirs}", *command], [theirs]
        os.write(ours, b"\n")
    finally:
        os.close(ours)
        os.close(theirs)


class Running(NamedTuple):
    process: Popen[bytes]
    output: asyncio.StreamReader
    errors: asyncio.StreamReader

    async def outcome(self) -> tuple[str, str | None]:
        """Wait for the end. Return the rest of the output, and the cause if the command has failed."""
        output, errors = map(os.fsdecode, await asyncio.gather(self.output.read(), self.errors.read()))
        cause = errors.strip().rpartition("\n")[2].removeprefix("error: ") or "kubectl failed"
        return output, cause if await asyncio.to_thread(self.process.wait) else None


@contextlib.asynccontextmanager
async def stream_to_a_child() -> AsyncIterator[
    tuple[socket.socket, asyncio.StreamReader, asyncio.StreamWriter]
]:
    """Yield the child's end, and this process's streams.

    An application may run on uvloop. Its pipes are closed twice, and its subprocesses leak descriptors to the
    watching shell. Hence `Popen`, with sockets.
    """
    ours, theirs = socket.socketpair()
    with theirs:
        reader, writer = await asyncio.open_connection(sock=ours)
        with contextlib.closing(writer):
            yield theirs, reader, writer


@contextlib.asynccontextmanager
async def running(command: list[str], **options: Any) -> AsyncIterator[Running]:
    async with stream_to_a_child() as (stdout, output, _), stream_to_a_child() as (stderr, errors, _):
        options |= {"stdout": stdout, "stderr": stderr}
        with watched(command) as (words, kept), Popen(words, pass_fds=kept, **options) as process:  # noqa: ASYNC220
            stdout.close()
            stderr.close()
            try:
                yield Running(process, output, errors)
            finally:
                process.kill()


async def outcome_of(kubectl: list[str], *arguments: str) -> tuple[str, str | None]:
    async with running([*kubectl, "--request-timeout=5s", *arguments]) as command:
        return await command.outcome()
