"""oxherd backup and restore

Each has two halves. One talks to the backend, and with --server runs in the scheduler pod, which has no
disk. The other runs around it on the user's machine, and looks after the file.
"""

import contextlib
import functools
import os
import shutil
import sys
import tempfile
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from datetime import timedelta
from pathlib import Path
from typing import IO, TYPE_CHECKING, Annotated, Any, TypeVar

import typer

from oxherd_cli.common import Yes, duration_option, errors_as_one_line, fail, printable
from oxherd_cli.output import confirm, plural, timestamp
from oxherd_cli.queues import counts_of_all
from oxherd_cli.server import reading

if TYPE_CHECKING:
    from oxherd_backends.backend import Backend
    from oxherd_backends.contract.settings import ServerSettings
    from oxherd_cli.backup_file import Summary

T = TypeVar("T")
Command = Callable[..., None]
_STDOUT = 1
_MOST_NAMED = 5


def _with_backend(settings: "ServerSettings", use: Callable[["Backend"], Awaitable[T]]) -> T:
    import asyncio

    from oxherd_admin.service import Admin
    from oxherd_backends.registry import open_backend

    async def run() -> T:
        async with contextlib.aclosing(Admin(backend := open_backend(settings))):
            return await use(backend)

    with errors_as_one_line():
        return asyncio.run(run())


def _contents(summary: "Summary") -> str:
    jobs, queues = plural(sum(summary.jobs.values())), plural(len(summary.jobs), "queue")
    return f"{jobs} in {queues}, as of {timestamp(summary.taken_at)}"


def backup(
    server: "ServerSettings",
    file: Annotated[str, typer.Option(metavar="PATH", help='The file to create. "-" is standard output.')],
    max_pause: Annotated[
        timedelta, duration_option("How long writes to a busy server may be held back.")
    ] = "2s",  # type: ignore[assignment]
) -> None:
    """Save all queues of a Redis as they are at one moment. Producers and workers can keep running."""
    import asyncio

    from oxherd_backends.contract.backups import BackupReport
    from oxherd_backends.helpers.clock import now_ms
    from oxherd_backends.helpers.durations import millis
    from oxherd_cli.backup_file import BackupWriter, Header, Summary

    report = BackupReport()

    async def write(backend: "Backend") -> Summary:
        writer = BackupWriter(output, Header(backend=backend.name))
        async with contextlib.aclosing(backend.backups.back_up(report, millis(max_pause))) as records:
            async for record in records:
                await asyncio.to_thread(writer.write, record)  # the connection must be read meanwhile
        writer.finish(summary := Summary(taken_at=now_ms(), jobs=report.jobs))
        return summary

    # Not sys.stdout, which after a failed write would keep the rest, and print it at the exit.
    with open(_STDOUT, "wb", closefd=False) as output:
        summary = _with_backend(server, write)
    pause = f". Writes waited for {report.paused_ms:,} ms" if report.paused_ms else ""
    typer.echo(f"Read {_contents(summary)}{pause}", err=True)


def restore(
    server: "ServerSettings",
    file: Annotated[
        typer.FileBinaryRead, typer.Option(metavar="PATH", help='The backup. "-" is standard input.')
    ],
    replace: Annotated[
        bool, typer.Option("--replace", help="Remove the jobs and schedules that its queues have now.")
    ] = False,
    check: Annotated[bool, typer.Option("--check", help="Only check the file. Needs no server.")] = False,
    yes: Yes = False,
) -> None:
    """Bring back the queues of a backup. Queues that have jobs or schedules are refused."""
    import asyncio

    from oxherd_backends.contract.backups import RestoreReport
    from oxherd_cli.backup_file import BackupReader

    reader = BackupReader(file)

    async def records() -> AsyncIterator[bytes]:
        unread = reader.records()
        while (record := await asyncio.to_thread(next, unread, None)) is not None:
            yield record

    async def read(backend: "Backend") -> RestoreReport:
        backups = backend.backups
        if reader.header.backend != backend.name:
            fail(f"the backup is of a {reader.header.backend} server, and this one is {backend.name}")
        return await backups.restore(records(), replace=replace)

    report = _with_backend(server, read)
    typer.echo(f"restored {_contents(reader.summary)}")
    if report.interrupted:
        typer.echo(f"{plural(report.interrupted)} that ran at that moment will start again")
    if report.replaced:
        typer.echo(f"removed {plural(report.replaced)} that those queues had")


def into_a_file(command: Command) -> Command:
    """Make a backup's output the file that --file names. It appears only once it is known to be whole."""

    @functools.wraps(command)
    def run(file: str, **arguments: Any) -> None:
        if file == "-" and sys.stdout.isatty():
            fail("--file -: a backup is binary, so send it to a file or a pipe")
        # Given a `file`, a command that runs in the pod gets --file=- and no terminal.
        with _errors_of(file), Path(os.devnull).open("rb") as nothing:
            if file == "-":
                command(file=nothing, **arguments)
                return
            with _new_file(Path(file)) as output:
                _run_into(output, functools.partial(command, file=nothing, **arguments))
                _checked(output)
        typer.echo(printable(f"wrote {file}"))

    return run


def from_a_whole_file(command: Command) -> Command:
    """Read all of a restore's file before the server is touched."""

    @functools.wraps(command)
    def run(file: IO[bytes], check: bool, **arguments: Any) -> None:
        with _errors_of(getattr(file, "name", "-")), contextlib.ExitStack() as stack:
            is_in_pod, reads_input = "OXHERD_QUEUE_SERVER" in os.environ, file is sys.stdin.buffer
            if not file.seekable() and not is_in_pod:
                shutil.copyfileobj(file, copy := stack.enter_context(tempfile.TemporaryFile()))
                file = copy
            if check:
                typer.echo(f"the backup is whole: {_contents(_checked(file))}")
                return
            # In the pod, a stream that breaks off is noticed at its end, before any queue has changed.
            summary = _checked(file) if file.seekable() else None
            # With --server, the command in the pod was started by one that has asked.
            if arguments["replace"] and not (is_in_pod and arguments["queue_server"]):
                if (reads_input or summary is None) and not arguments["yes"]:
                    fail("--replace needs --yes when the backup comes from standard input or a pipe")
                if summary:
                    _confirm_replacing(summary, arguments)
            command(file=file, check=False, **arguments)

    return run


def _confirm_replacing(summary: "Summary", arguments: dict[str, Any]) -> None:
    """It asks on this machine, because a command in the pod has the file as its standard input."""
    with reading(arguments) as server:
        present = server.ask(counts_of_all)
    held = {
        name: each.unfinished() + (each.completed or 0) + (each.failed or 0) for name, each in present.items()
    }
    if names := sorted(name for name in summary.jobs if held.get(name)):
        jobs = plural(sum(held[name] for name in names))
        listed = ", ".join(names[:_MOST_NAMED]) + (" and more" if names[_MOST_NAMED:] else "")
        confirm(f"remove {jobs} and all schedules from {listed}", arguments["yes"])


@contextlib.contextmanager
def _errors_of(name: str) -> Iterator[None]:
    from oxherd_cli.backup_file import BadBackup

    try:
        yield
    except BadBackup as error:
        fail(f"--file {name}: {error}")
    except OSError as error:
        fail(f"--file {name}: {error.strerror or error}")


def _checked(file: IO[bytes]) -> "Summary":
    """Check a file, and leave it at its start, for a child process too."""
    from oxherd_cli.backup_file import check

    if not file.seekable():
        return check(file)
    file.seek(0)
    # Unbuffered, since a buffered file can seek without moving its descriptor.
    with open(file.fileno(), "rb", buffering=0, closefd=False) as raw:
        summary = check(raw)
        raw.seek(0)
    return summary


@contextlib.contextmanager
def _new_file(path: Path) -> Iterator[IO[bytes]]:
    """A file that only its owner can read, and that gets its name if the block succeeds."""
    if path.exists():
        fail(f"--file {path}: it exists, and a backup overwrites nothing")
    descriptor, partial = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
    try:
        with os.fdopen(descriptor, "w+b", buffering=0) as file:
            yield file
            os.fsync(file)
        Path(partial).rename(path)
    finally:
        Path(partial).unlink(missing_ok=True)


def _run_into(output: IO[bytes], command: Callable[[], None]) -> None:
    """Run a command with `output` as the standard output of this process and of its children."""
    original = os.dup(_STDOUT)
    os.dup2(output.fileno(), _STDOUT)
    try:
        command()
    except typer.Exit as ended:
        if ended.exit_code:
            raise
    finally:
        os.dup2(original, _STDOUT)
        os.close(original)
