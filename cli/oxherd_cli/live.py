"""oxherd events and top"""

import json
import sys
import time
from collections import deque
from collections.abc import Sequence
from contextlib import aclosing
from typing import TYPE_CHECKING, Annotated

import typer

from oxherd_cli.common import Queue
from oxherd_cli.output import Format, Output, age, cell, print_data, timestamp
from oxherd_cli.server import Server

if TYPE_CHECKING:
    from rich.table import Table

    from oxherd_admin.service import Admin
    from oxherd_backends.contract.counts import QueueCounts
    from oxherd_backends.contract.records import QueueEvent

_BARS = "▁▂▃▄▅▆▇█"
_HISTORY = 20
_REST_PER_SECOND_OF_LISTING = 30  # on Redis, listing queues reads every key


def events(server: Server, queue: Queue, output: Output = Format.TEXT) -> None:
    """Follow a queue's events, until interrupted."""

    async def follow(admin: "Admin") -> None:
        async with aclosing(admin.events(queue)) as pages:
            await anext(pages)
            typer.echo("Waiting for events", err=True)
            async for page in pages:
                for event in page:
                    _print_event(event, output)

    server.ask(follow)


def _print_event(event: "QueueEvent", output: Format) -> None:
    fields = {"time": timestamp(event.at), "event": event.event, **event.details}
    if output is Format.JSON:
        typer.echo(json.dumps(fields))
    elif not print_data([fields], output):
        details = (f"{cell(name)}={cell(value, 200)}" for name, value in event.details.items())
        typer.echo(f"{fields['time']}  {cell(event.event):10} {' '.join(details)}")


def sparkline(values: Sequence[float]) -> str:
    highest = max(values, default=0) or 1
    return "".join(_BARS[round((len(_BARS) - 1) * value / highest)] for value in values)


class _Trend:
    def __init__(self) -> None:
        self._samples: deque[tuple[float, QueueCounts]] = deque(maxlen=_HISTORY)

    def row(self, counts: "QueueCounts", workers: set[str]) -> list[str]:
        self._samples.append((now := time.time(), counts))
        then, before = self._samples[max(0, len(self._samples) - 4)]
        rates = [f"{jobs / (now - then):,.1f}" if now > then else "" for jobs in counts.flow_since(before)]
        oldest = counts.oldest_waiting_since
        numbers = (
            counts.waiting,
            counts.active,
            counts.delayed,
            counts.dead_lettered if counts.failed is None else counts.failed,
        )
        return [
            *("" if number is None else f"{number:,}" for number in numbers),
            *rates,
            age(now - oldest / 1000) if oldest else "",
            str(len(workers | counts.hints.busy.keys())),
            sparkline([each.waiting or 0 for _, each in self._samples]),
        ]


async def _table(admin: "Admin", trends: dict[str, _Trend]) -> "Table":
    from rich.table import Column, Table
    from rich.text import Text

    figures = ("WAITING", "ACTIVE", "DELAYED", "FAILED", "IN/S", "OUT/S", "OLDEST", "PODS")
    columns = [Column(name, justify="right", min_width=len(name), no_wrap=True) for name in figures]
    table = Table("QUEUE", *columns, "TREND", box=None, pad_edge=False, padding=(0, 1))
    observed = await admin.counts(list(trends))
    workers = await admin.workers(list(trends))
    for name, counts in sorted(observed.items(), key=lambda item: -(item[1].waiting or 0)):
        title = Text(
            cell(name, 40) + " (paused)" * bool(counts.paused), style="yellow" if counts.paused else ""
        )
        table.add_row(title, *trends[name].row(counts, workers.get(name, set())))
    return table


def top(
    server: Server,
    queues: Annotated[list[str] | None, typer.Argument(metavar="[QUEUE]...", help="Default: all.")] = None,
) -> None:
    """Show a live table of queues, the deepest first, until you press q. With no terminal, print it once."""
    import asyncio

    from rich.console import Console
    from rich.live import Live

    from oxherd_cli.keys import on_key

    async def watch(admin: "Admin") -> None:
        trends: dict[str, _Trend] = {}
        list_at = 0.0

        async def sample() -> "Table":
            nonlocal trends, list_at
            if (began := time.monotonic()) >= list_at:
                trends = {name: trends.get(name) or _Trend() for name in queues or await admin.queues()}
                list_at = began + (time.monotonic() - began) * _REST_PER_SECOND_OF_LISTING
            return await _table(admin, trends)

        table = await sample()
        if not sys.stdout.isatty():
            await asyncio.sleep(1)  # rates need two samples
            Console(width=200).print(await sample())
            return

        async def refresh(live: Live) -> None:
            while True:
                live.refresh()
                await asyncio.sleep(1)
                live.update(await sample())

        with Live(table, auto_refresh=False) as live:
            refreshing = asyncio.create_task(refresh(live))
            with on_key("q", refreshing.cancel):
                await asyncio.wait([refreshing])
            if not refreshing.cancelled():
                refreshing.result()

    server.ask(watch)
