"""Arguments that several commands share, and how a command ends when something is wrong."""

from collections.abc import Awaitable, Callable
from datetime import timedelta
from typing import TYPE_CHECKING, Annotated, NoReturn, TypeVar

import typer

if TYPE_CHECKING:
    from oxherd_backends.backend import Backend
    from oxherd_backends.contract.settings import ServerSettings

T = TypeVar("T")
REPEATABLE = "it is safe to run the command again"

Queue = Annotated[str, typer.Argument(metavar="QUEUE", help="The queue's name.")]
JobId = Annotated[str, typer.Argument(metavar="JOB_ID", help="The job's id.")]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")]


def printable(text: str) -> str:
    """Escape control characters, so that the text cannot send commands to a terminal."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


class Refusal(typer.Exit):
    def __init__(self, cause: str) -> None:
        super().__init__(1)
        self.cause = cause


def fail(message: str) -> NoReturn:
    typer.echo(f"error: {printable(message)}", err=True)
    raise Refusal(message)


def duration(text: str) -> timedelta:
    from oxherd_backends.helpers.durations import parse_duration

    try:
        return parse_duration(text)
    except ValueError as error:
        raise typer.BadParameter(str(error)) from None


def changing(
    settings: "ServerSettings", queue: str, use: Callable[["Backend"], Awaitable[T]], advice: str
) -> T:
    """As `with_backend`, for a change. `advice` is printed if the server's answer is lost."""
    from oxherd_backends.contract.errors import Unreachable
    from oxherd_backends.contract.jobs import FlowInDoubt

    async def change(backend: "Backend") -> T:
        is_connected = await _connect_first(backend, queue)
        try:
            return await use(backend)
        except FlowInDoubt as error:
            fail(
                f"{error}. The outcome is unknown: the flow was added whole or not at all. "
                f"`oxherd show {error.root.queue} {error.root.id}` tells which"
            )
        except Unreachable as error:
            if str(error).startswith("cannot connect") and not is_connected:
                raise
            fail(f"{error}. The outcome is unknown: {advice}")

    return with_backend(settings, change)


async def _connect_first(backend: "Backend", queue: str) -> bool:
    """Connect before the change, so that an unreachable server is not reported as an unknown outcome.

    Returns False if the backend has no safe way to check.
    """
    from oxherd_backends.contract.errors import BackendError, Unreachable
    from oxherd_backends.contract.parts import Cleanup

    if not backend.offers(Cleanup):
        return False  # reading from a broker may take rights, or an address, that sending does not
    try:
        await backend.cleanup.count_finished(queue, "failed", 0)
    except Unreachable:
        raise
    except BackendError:
        pass  # the change may still be allowed, and if not, it reports its own error
    return True


def with_backend(settings: "ServerSettings", use: Callable[["Backend"], Awaitable[T]]) -> T:
    import asyncio
    import contextlib

    from oxherd_backends.contract.errors import BackendError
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
