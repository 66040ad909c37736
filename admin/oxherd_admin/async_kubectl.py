"""Running kubectl from an event loop.

An application may run on uvloop, whose pipes are closed twice, and whose subprocesses leak descriptors to the
shell that watches them. So the process comes from `Popen`, and its streams are sockets.
"""

import asyncio
import contextlib
import os
import socket
from collections.abc import AsyncIterator
from subprocess import Popen
from typing import Any, NamedTuple

from oxherd_admin.kubectl import last_line, started, timeout_flags

_Ends = tuple[socket.socket, asyncio.StreamReader, asyncio.StreamWriter]


class Running(NamedTuple):
    process: Popen[bytes]
    output: asyncio.StreamReader
    errors: asyncio.StreamReader

    async def outcome(self) -> tuple[str, str | None]:
        """Wait for the end. Return the rest of the output, and the cause if the command has failed."""
        output, errors = map(os.fsdecode, await asyncio.gather(self.output.read(), self.errors.read()))
        return output, last_line(errors) if await asyncio.to_thread(self.process.wait) else None


@contextlib.asynccontextmanager
async def stream_to_a_child() -> AsyncIterator[_Ends]:
    """Yield the child's end, and this process's streams."""
    ours, theirs = socket.socketpair()
    with theirs:
        reader, writer = await asyncio.open_connection(sock=ours)
        with contextlib.closing(writer):
            yield theirs, reader, writer


@contextlib.asynccontextmanager
async def running(command: list[str], **options: Any) -> AsyncIterator[Running]:
    async with stream_to_a_child() as (stdout, output, _), stream_to_a_child() as (stderr, errors, _):
        with started(command, stdout=stdout, stderr=stderr, **options) as process:
            stdout.close()
            stderr.close()
            yield Running(process, output, errors)


async def outcome_of(kubectl: list[str], *arguments: str) -> tuple[str, str | None]:
    async with running([*kubectl, *timeout_flags(), *arguments]) as command:
        return await command.outcome()
