"""The options that say which server is meant, and how commands end when something is wrong."""

import os
from collections.abc import Awaitable, Callable
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, Annotated, NoReturn, TypeVar

import typer

if TYPE_CHECKING:
    from oxherd_backends.seam import Backend
    from oxherd_backends.settings import ServerSettings

T = TypeVar("T")

Queue = Annotated[str, typer.Argument(metavar="QUEUE", help="The queue's name.")]
Url = Annotated[
    str | None,
    typer.Option(
        envvar="OXHERD_URL", help="The server, such as redis://localhost:6379. Not needed in a pod."
    ),
]
BackendName = Annotated[str | None, typer.Option("--backend", help="Default: what the URL's scheme implies.")]
Settings = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="NAME=VALUE", help="A setting of the backend, such as prefix=jobs."),
]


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


def timestamp(ms: int) -> str:
    return datetime.fromtimestamp(ms // 1000, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def server_settings(url: str | None, backend: str | None, assignments: list[str] | None) -> "ServerSettings":
    from pydantic import ValidationError

    from oxherd_backends.model import explain
    from oxherd_backends.registry import backend_for_url
    from oxherd_backends.settings import SETTINGS_VARIABLE, ServerSettings

    if url:
        name = backend.strip().lower() if backend else backend_for_url(url)
        if name is None:
            fail("--url has no scheme that names a backend, such as redis://")
        settings = ServerSettings(backend=name, url=url)
    elif SETTINGS_VARIABLE in os.environ:
        try:
            settings = ServerSettings.model_validate_json(os.environ[SETTINGS_VARIABLE])
        except ValidationError as error:
            fail(explain(error, SETTINGS_VARIABLE))
    else:
        fail("say which server with --url, such as --url redis://localhost:6379")
    options = dict(settings.options)
    for assignment in assignments or ():
        name, equals, value = assignment.partition("=")
        if not equals:
            fail(f"--set {name}: write it as NAME=VALUE")
        options[name.strip()] = value
    return settings.model_copy(update={"options": options})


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
