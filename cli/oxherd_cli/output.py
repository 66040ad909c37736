"""Tables, JSON and YAML, questions and progress. All of users' text passes through `printable`."""

import dataclasses
import enum
import sys
from collections.abc import AsyncIterator, Iterable, Sequence
from datetime import UTC, datetime
from typing import Annotated, Any

import typer

from oxherd_backends.contract.errors import BackendError, Unreachable
from oxherd_cli.common import fail, printable

_WIDTH = 60  # of a cell in a list
_LAST_SECOND = 253_402_300_799  # of the year 9999: a producer may ask for any delay


class Format(enum.StrEnum):
    TEXT = "text"
    JSON = "json"
    YAML = "yaml"


Output = Annotated[Format, typer.Option("--output", "-o", case_sensitive=False, help="The format.")]


def timestamp(ms: int) -> str:
    return datetime.fromtimestamp(min(ms // 1000, _LAST_SECOND), UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def age(seconds: float) -> str:
    for unit, size in (("d", 86_400), ("h", 3600), ("m", 60)):
        if seconds >= 2 * size:
            return f"{int(seconds // size)}{unit}"
    return f"{max(0, int(seconds))}s"


def plural(count: int, noun: str = "job") -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def camel(name: str) -> str:
    from pydantic.alias_generators import to_camel

    return to_camel(name)


def fields_of(record: Any) -> dict[str, Any]:
    """A dataclass's fields for output: camelCase names, readable times and no None values."""
    return {
        camel(name): timestamp(value)
        if name.endswith("_at")
        else vars(value)
        if dataclasses.is_dataclass(value)
        else value
        for name, value in vars(record).items()
        if value is not None
    }


def json_of(value: Any, indent: int | None = None, *, ensure_ascii: bool = False) -> str:
    from oxherd_backends.contract import json_text

    return json_text.write(value, indent=indent, ensure_ascii=ensure_ascii)


def cell(value: Any, width: int = 1000) -> str:
    text = "" if value is None else value if isinstance(value, str) else json_of(value)
    shown = printable(text[: width + 1])
    return shown if len(shown) <= width else shown[: width - 1] + "…"


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    from rich.cells import cell_len

    lines = [header, *rows]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        typer.echo(
            "   ".join(
                text + " " * (width - cell_len(text)) for text, width in zip(line, widths, strict=True)
            ).rstrip()
        )


def print_data(value: Any, output: Format) -> bool:
    """Print JSON or YAML, with non-ASCII escaped. For text output, print nothing and return False."""
    if output is Format.JSON:
        typer.echo(json_of(value, 2, ensure_ascii=True))
    elif output is Format.YAML:
        from oxherd_cli import yaml_text

        typer.echo(yaml_text.write(value), nl=False)
    return output is not Format.TEXT


def print_rows(rows: list[dict[str, Any]], output: Format, columns: dict[str, str], none: str) -> None:
    if print_data(rows, output):
        return
    if rows:
        print_table(
            list(columns), ([cell(row.get(name), _WIDTH) for name in columns.values()] for row in rows)
        )
    else:
        typer.echo(printable(none), err=True)


class RowPrinter:
    """`print_rows` for rows that come one at a time, and may be too large to keep."""

    def __init__(self, output: Format, columns: dict[str, str], none: str) -> None:
        self.count = 0
        self._output = output
        self._columns = columns
        self._none = none
        self._cells: list[dict[str, Any]] = []

    def add(self, row: dict[str, Any]) -> None:
        if self._output is Format.JSON:
            typer.echo(",\n" if self.count else "[\n", nl=False)
            typer.echo(json_of([row], 2, ensure_ascii=True)[2:-2], nl=False)
        elif not print_data([row], self._output):
            self._cells.append({name: cell(row.get(name), _WIDTH) for name in self._columns.values()})
        self.count += 1

    def finish(self) -> None:
        if self._output is Format.TEXT or not self.count:
            print_rows(self._cells, self._output, self._columns, self._none)
        elif self._output is Format.JSON:
            typer.echo("\n]")


def confirm(action: str, yes: bool) -> None:
    typer.echo(f"This will {printable(action)}.", err=True)
    if not yes:
        typer.echo("Go on? [y/N] ", err=True, nl=False)
        if sys.stdin.readline().strip().lower() not in ("y", "yes"):
            fail("nothing was changed: answer y, or pass --yes")


async def with_progress(steps: AsyncIterator[int], total: int | None, verb: str) -> int:
    """Show a progress bar and return the sum of the steps.

    If a step fails, the error says how many jobs were done.
    """
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    done, columns = 0, (*Progress.get_default_columns(), MofNCompleteColumn())
    try:
        with Progress(
            *columns, console=Console(stderr=True), transient=True, disable=not sys.stderr.isatty()
        ) as bar:
            task = bar.add_task(verb, total=total)
            async for count in steps:
                done += count
                bar.update(task, completed=done)
    except BackendError as error:
        doubt = ", and the outcome of the next step is unknown: run the command again to go on"
        fail(f"{error}. Stopped after {plural(done)}{doubt if isinstance(error, Unreachable) else ''}")
    return done
