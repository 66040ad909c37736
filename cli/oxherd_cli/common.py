"""Arguments that several commands share, and how a command ends when something is wrong."""

import contextlib
from collections.abc import Iterator
from datetime import timedelta
from typing import Annotated, Any, NoReturn

import typer

from oxherd_backends.contract.errors import BackendError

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


def _duration(text: str) -> timedelta:
    from oxherd_backends.helpers.durations import parse_duration

    try:
        return parse_duration(text)
    except ValueError as error:
        raise typer.BadParameter(str(error)) from None


def duration_option(help_text: str) -> Any:
    return typer.Option(parser=_duration, metavar="DURATION", help=help_text)


@contextlib.contextmanager
def errors_as_one_line() -> Iterator[None]:
    try:
        yield
    except BackendError as error:
        fail(str(error))
    except UnicodeEncodeError as error:
        fail(f"{error.object[:100]} is not UTF-8")
