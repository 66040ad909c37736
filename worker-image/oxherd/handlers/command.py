"""A command for each job, with no shell, in a process group of its own."""

import asyncio
import contextlib
import errno
import logging
import os
import shutil
import signal
from collections.abc import Sequence
from typing import cast

from oxherd.handlers.attempt import Attempt
from oxherd.handlers.base import BadHandler, Handler, body_of, metadata_of
from oxherd.handlers.checkpoints import CheckpointFile, CommandFiles
from oxherd.handlers.output import as_reason, completed_with_output
from oxherd.tracing import current_trace
from oxherd_backends.contract.consuming import Completed, Failed, HandedBack, Outcome
from oxherd_backends.contract.payloads import MAX_PAYLOAD_BYTES
from oxherd_backends.helpers.tasks import wait_at_most

log = logging.getLogger(__name__)

CHECKPOINT_SECONDS = 1
ERROR_TAIL_BYTES = 4000
GRACE_SECONDS = 1
SPARE_DESCRIPTORS = 16  # a start needs ten, and the worker may have to reconnect
UNRECOVERABLE_CODE = 65  # EX_DATAERR
HAND_BACK_CODE = 75  # EX_TEMPFAIL
_UNFIT_METADATA = "the job's id, name and group cannot be put in the command's environment"


def describe_exit(code: int) -> str:
    return (
        f"was ended by signal {-code} ({signal.strsignal(-code)})" if code < 0 else f"exited with code {code}"
    )


def require_spare_descriptors() -> None:
    """Raises OSError. Call it before a start, because uvloop leaks descriptors if it runs out midway."""
    with contextlib.ExitStack() as opened:
        for _ in range(SPARE_DESCRIPTORS):
            opened.callback(os.close, os.open(os.devnull, os.O_RDONLY))


class _Run(asyncio.SubprocessProtocol):
    def __init__(self) -> None:
        self.output = bytearray()
        self.error_tail = b""
        self.exited = asyncio.Event()
        self.all_read = asyncio.Event()
        self._open_outputs = {1, 2}

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.process = cast(asyncio.SubprocessTransport, transport)

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        if fd == 2:
            self.error_tail = (self.error_tail + data)[-ERROR_TAIL_BYTES:]
        elif len(self.output) <= MAX_PAYLOAD_BYTES:
            self.output += data
        else:
            self.signal_group(signal.SIGKILL)

    def pipe_connection_lost(self, fd: int, exc: Exception | None) -> None:
        self._open_outputs.discard(fd)
        if not self._open_outputs:
            self.all_read.set()

    def process_exited(self) -> None:
        self.exited.set()

    def signal_group(self, number: int) -> None:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.process.get_pid(), number)


async def _spawn(command: Sequence[str], variables: dict[str, str]) -> _Run:
    require_spare_descriptors()
    _, run = await asyncio.get_running_loop().subprocess_exec(
        _Run, *command, env=os.environ | variables, start_new_session=True
    )
    return run


async def _start(command: Sequence[str], variables: dict[str, str]) -> _Run:
    """The spawn is shielded, because cancelling it kills the command but not the rest of its group."""
    spawning = asyncio.create_task(_spawn(command, variables))
    try:
        return await asyncio.shield(spawning)
    except asyncio.CancelledError:
        spawning.add_done_callback(_abandon)
        raise


def _abandon(spawning: asyncio.Task[_Run]) -> None:
    if not (spawning.cancelled() or spawning.exception()):
        run = spawning.result()
        run.signal_group(signal.SIGKILL)
        run.process.close()


async def _until_exit(run: _Run, checkpoint: CheckpointFile | None) -> None:
    while not run.exited.is_set():
        await wait_at_most(CHECKPOINT_SECONDS, run.exited)
        if checkpoint and not run.exited.is_set():
            await checkpoint.store_if_changed()


class CommandHandler(Handler):
    def __init__(self, command: Sequence[str]) -> None:
        self._command = command
        self._files: CommandFiles | None = None

    async def open(self) -> None:
        if not shutil.which(self._command[0]):
            raise BadHandler(f"command {self._command[0]!r} is not an executable file, nor one on PATH")
        try:
            self._files = CommandFiles()
        except OSError as error:
            log.warning("the command gets no OXHERD_STOPPING_FILE or OXHERD_CHECKPOINT_FILE: %s", error)

    def announce_drain(self) -> None:
        if self._files:
            self._files.announce_drain()

    async def close(self) -> None:
        if self._files:
            self._files.remove()

    async def run(self, attempt: Attempt) -> Outcome:
        if not self._files:
            return await self._run(attempt, {}, None)
        checkpoint, outcome = self._files.checkpoint_for(attempt), None
        paths = {
            "OXHERD_STOPPING_FILE": str(self._files.stopping),
            "OXHERD_CHECKPOINT_FILE": str(checkpoint.path),
        }
        try:
            outcome = await self._run(attempt, paths, checkpoint)
            return outcome
        finally:
            with contextlib.closing(checkpoint):
                if not isinstance(outcome, Completed):
                    await checkpoint.store_if_changed()

    async def _run(
        self, attempt: Attempt, paths: dict[str, str], checkpoint: CheckpointFile | None
    ) -> Outcome:
        metadata = {
            f"OXHERD_JOB_{name.upper()}": text for name, text in metadata_of(attempt.delivery).items()
        }
        metadata |= {name.upper(): text for name, text in current_trace.get().items()}
        if any("\0" in text for text in metadata.values()):
            return Failed(f"{_UNFIT_METADATA}: one has a NUL character", retry=False)
        try:
            run = await _start(self._command, metadata | paths)
        except OSError as error:
            if error.errno == errno.E2BIG:
                return Failed(f"{_UNFIT_METADATA}: they are too long", retry=False)
            self.breaker.trip(f"cannot start {self._command[0]}: {error.strerror or error}")
            return HandedBack()
        self.breaker.reset()
        try:
            stdin = cast(asyncio.WriteTransport, run.process.get_pipe_transport(0))
            if not stdin.is_closing():
                stdin.write(body_of(attempt.delivery))
                stdin.write_eof()
            await _until_exit(run, checkpoint)
        except asyncio.CancelledError:
            run.signal_group(signal.SIGTERM)
            await wait_at_most(GRACE_SECONDS, run.exited)
            raise
        finally:
            run.signal_group(signal.SIGKILL)  # its background processes would hold the pipes open
            with contextlib.closing(run.process):
                await wait_at_most(GRACE_SECONDS, run.all_read)
        if len(run.output) > MAX_PAYLOAD_BYTES:
            return Failed("the command wrote more than 16 MiB to standard output", retry=False)
        if not (code := run.process.get_returncode()):
            return completed_with_output(bytes(run.output))
        if code == HAND_BACK_CODE and attempt.services.stopping:
            return HandedBack()
        said = as_reason(run.error_tail)
        reason = f"the command {describe_exit(code)}{f': {said}' if said else ''}"
        return Failed(reason, retry=code != UNRECOVERABLE_CODE, may_discard=code == UNRECOVERABLE_CODE)
