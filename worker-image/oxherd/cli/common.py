"""Arguments that several commands share, and how a command ends when something is wrong."""

from collections.abc import Awaitable, Callable
from datetime import timedelta
from typing import TYPE_CHECKING, Annotated, NoReturn, TypeVar

import typer

if TYPE_CHECKING:
    from oxherd_backends.seam import Backend
    from oxherd_backends.settings import ServerSettings

T = TypeVar("T")

Queue = Annotated[str, typer.Argument(metavar="QUEUE", help="The queue's name.")]
JobId = Annotated[str, typer.Argument(metavar="JOB_ID", help="The job's id.")]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")]


def printable(text: str) -> str:
    """Text that cannot steer a terminal."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def fail(message: str) -> NoReturn:
    typer.echo(f"error: {printable(message)}", err=True)
    raise typer.Exit(1)


def duration(text: str) -> timedelta:
    from oxherd_backends.durations import parse_duration

    try:
        return parse_duration(text)
    except ValueError as error:
        raise typer.BadParameter(str(error)) from None


def with_backend(settings: "ServerSettings", use: Callable[["Backend"], Awaitable[T]]) -> T:
    import asyncio
    import contextlib

    from oxherd_backends.errors import BackendError
    from oxherd_backends.registry import open_backend

    async def run() -> T:
        backend = open_backend(settings)
        try:
            return await use(backend)
        finally:
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(backend.close(), 0.5)

    try:
        return asyncio.run(run())
    except BackendError as error:
        fail(str(error))
    except UnicodeEncodeError as error:
        fail(f"{error.object[:100]} is not UTF-8")
