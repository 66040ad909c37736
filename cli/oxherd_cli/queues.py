"""The commands on whole queues."""

import enum
from datetime import timedelta
from typing import TYPE_CHECKING, Annotated, Any

import typer

from oxherd_cli.common import REPEATABLE, Queue, Yes, duration_option, printable
from oxherd_cli.output import (
    Format,
    Output,
    camel,
    cell,
    confirm,
    plural,
    print_data,
    print_rows,
    timestamp,
    with_progress,
)
from oxherd_cli.server import Server

if TYPE_CHECKING:
    from oxherd_admin.service import Admin
    from oxherd_backends.contract.counts import QueueCounts

Group = Annotated[str | None, typer.Option(help="Only this group of the queue.")]


class Finished(enum.StrEnum):
    COMPLETED = "completed"
    FAILED = "failed"


def _fields(counts: "QueueCounts") -> dict[str, Any]:
    return {camel(name): value for name, value in counts.shown(timestamp).items()}


def _counts(server: Server, queue: str) -> "QueueCounts":
    return server.ask(lambda admin: admin.counts([queue]))[queue]


async def counts_of_all(admin: "Admin") -> dict[str, "QueueCounts"]:
    return await admin.counts(await admin.queues())


def queues(server: Server, output: Output = Format.TEXT) -> None:
    """List the server's queues."""
    rows = [{"name": name, **_fields(counts)} for name, counts in server.ask(counts_of_all).items()]
    names = ("name", "waiting", "active", "delayed", "completed", "failed", "paused")
    print_rows(rows, output, {name.upper(): name for name in names}, "No queues.")


def counts(server: Server, queue: Queue, output: Output = Format.TEXT) -> None:
    """Show how many jobs a queue has in each state."""
    if not print_data(fields := _fields(_counts(server, queue)), output):
        for name, value in fields.items():
            typer.echo(f"{name:20}{cell(value)}")


def _set_paused(server: Server, queue: str, group: str | None, paused: bool) -> None:
    overruled = server.change(queue, lambda admin: admin.set_paused(queue, paused, group), REPEATABLE)
    what = f"queue {queue}" if group is None else f"group {group} of queue {queue}"
    typer.echo(printable(f"{'paused' if paused else 'resumed'} {what}"))
    if overruled:
        typer.echo(
            "warning: the QueueServer's spec.queues says otherwise, and will win within 30 s", err=True
        )


def pause(server: Server, queue: Queue, group: Group = None) -> None:
    """Hold back waiting jobs. Running ones finish."""
    _set_paused(server, queue, group, True)


def resume(server: Server, queue: Queue, group: Group = None) -> None:
    """Undo a pause."""
    _set_paused(server, queue, group, False)


def clean(
    server: Server,
    queue: Queue,
    state: Annotated[Finished, typer.Option(case_sensitive=False)] = Finished.COMPLETED,
    older_than: Annotated[timedelta, duration_option("Keep those that finished since.")] = "0s",  # type: ignore[assignment]
    yes: Yes = False,
) -> None:
    """Remove finished jobs."""
    from oxherd_backends.helpers.durations import millis

    before = server.ask(lambda admin: admin.now()) - millis(older_than)
    may_keep, removed = state is Finished.FAILED, 0

    def count() -> int:
        return server.ask(lambda admin: admin.count_finished(queue, state.value, before))

    if total := count():
        confirm(f"remove {'up to ' * may_keep}{plural(total, f'{state} job')} from {queue}", yes)
        removed = server.ask(
            lambda admin: with_progress(admin.clean(queue, state.value, before), total, "Removing")
        )
    typer.echo(f"removed {plural(removed)}")
    if may_keep and removed < total and (kept := count()):
        typer.echo(
            f"kept {plural(kept)}: a failed child stays while its parent waits for it, or has failed because "
            "of it. Retry the child, or remove the parent"
        )


def drain(
    server: Server,
    queue: Queue,
    delayed: Annotated[bool, typer.Option("--delayed", help="Delayed jobs too.")] = False,
    yes: Yes = False,
) -> None:
    """Remove the jobs that wait. The next run of each schedule stays."""
    found = _counts(server, queue)
    if total := (found.waiting or 0) + (found.delayed or 0) * delayed:
        confirm(
            f"remove up to {plural(total)} that {'has' if total == 1 else 'have'} not run from {queue}", yes
        )
        total = server.ask(lambda admin: with_progress(admin.drain(queue, delayed), total, "Removing"))
    typer.echo(f"removed {plural(total)}")


def obliterate(server: Server, queue: Queue, yes: Yes = False) -> None:
    """Remove a queue with all its jobs, running ones too, and its schedules."""
    found = _counts(server, queue)
    total = found.unfinished() + sum(
        count or 0 for count in (found.completed, found.failed, found.dead_lettered)
    )
    confirm(f"remove {queue} with {plural(total)}, {found.active or 0} of them running", yes)
    server.ask(lambda admin: with_progress(admin.obliterate(queue), total, "Removing"))
    typer.echo(
        printable(f"removed queue {queue}. The settings and schedules that manifests declare will return")
    )


def prepare(
    server: Server,
    queues: Annotated[
        list[str] | None, typer.Argument(metavar="[QUEUE]...", help="A broker's queues.")
    ] = None,
    groups: Annotated[bool, typer.Option("--groups", help="Also what queues with groups need.")] = False,
    mark_released: Annotated[
        bool, typer.Option("--mark-released", help="Mark these queues as made by an earlier release.")
    ] = False,
) -> None:
    """Create PostgreSQL's schema, or a broker's queues, as the scheduler pod does. Safe to repeat."""
    server.ask(lambda admin: admin.prepare(queues or [], groups, mark_released))
    typer.echo("the server is ready")
