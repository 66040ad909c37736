"""The commands on whole queues."""

import enum
from datetime import timedelta
from typing import TYPE_CHECKING, Annotated, Any

import typer

from oxherd_cli.common import REPEATABLE, Queue, Yes, changing, duration, printable, with_backend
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

if TYPE_CHECKING:
    from oxherd_backends.backend import Backend
    from oxherd_backends.contract.counts import QueueCounts
    from oxherd_backends.contract.settings import ServerSettings

Group = Annotated[str | None, typer.Option(help="Only this group of the queue.")]


class Finished(enum.StrEnum):
    COMPLETED = "completed"
    FAILED = "failed"


def _fields(counts: "QueueCounts") -> dict[str, Any]:
    return {camel(name): value for name, value in counts.shown(timestamp).items()}


def _counts(server: "ServerSettings", queue: str) -> "QueueCounts":
    return with_backend(server, lambda opened: opened.observe([queue]))[queue]


def queue_rows(server: "ServerSettings") -> list[dict[str, Any]]:
    async def observe(backend: "Backend") -> dict[str, "QueueCounts"]:
        return await backend.observe(await backend.discovery.queues())

    return [{"name": name, **_fields(counts)} for name, counts in with_backend(server, observe).items()]


def queues(server: "ServerSettings", output: Output = Format.TEXT) -> None:
    """List the server's queues."""
    rows = queue_rows(server)
    names = ("name", "waiting", "active", "delayed", "completed", "failed", "paused")
    print_rows(rows, output, {name.upper(): name for name in names}, "No queues.")


def counts(server: "ServerSettings", queue: Queue, output: Output = Format.TEXT) -> None:
    """Show how many jobs a queue has in each state."""
    if not print_data(fields := _fields(_counts(server, queue)), output):
        for name, value in fields.items():
            typer.echo(f"{name:20}{cell(value)}")


def _set_paused(server: "ServerSettings", queue: str, group: str | None, paused: bool) -> None:
    overruled = changing(
        server, queue, lambda opened: opened.controls.set_paused(queue, paused, group), REPEATABLE
    )
    what = f"queue {queue}" if group is None else f"group {group} of queue {queue}"
    typer.echo(printable(f"{'paused' if paused else 'resumed'} {what}"))
    if overruled:
        typer.echo(
            "warning: the QueueServer's spec.queues says otherwise, and will win within 30 s", err=True
        )


def pause(server: "ServerSettings", queue: Queue, group: Group = None) -> None:
    """Hold back waiting jobs. Running ones finish."""
    _set_paused(server, queue, group, True)


def resume(server: "ServerSettings", queue: Queue, group: Group = None) -> None:
    """Undo a pause."""
    _set_paused(server, queue, group, False)


def clean(
    server: "ServerSettings",
    queue: Queue,
    state: Annotated[Finished, typer.Option(case_sensitive=False)] = Finished.COMPLETED,
    older_than: Annotated[
        timedelta, typer.Option(parser=duration, metavar="DURATION", help="Keep those that finished since.")
    ] = "0s",  # type: ignore[assignment]
    yes: Yes = False,
) -> None:
    """Remove finished jobs."""
    from oxherd_backends.helpers.clock import now_ms
    from oxherd_backends.helpers.durations import millis

    which = (queue, state.value, now_ms() - millis(older_than))
    may_keep, removed = state is Finished.FAILED, 0

    def count() -> int:
        return with_backend(server, lambda opened: opened.cleanup.count_finished(*which))

    if total := count():
        confirm(f"remove {'up to ' * may_keep}{plural(total, f'{state} job')} from {queue}", yes)
        removed = with_backend(
            server, lambda opened: with_progress(opened.cleanup.clean(*which), total, "Removing")
        )
    typer.echo(f"removed {plural(removed)}")
    if may_keep and removed < total and (kept := count()):
        typer.echo(
            f"kept {plural(kept)}: a failed child stays while its parent waits for it, or has failed because "
            "of it. Retry the child, or remove the parent"
        )


def drain(
    server: "ServerSettings",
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
        total = with_backend(
            server, lambda opened: with_progress(opened.cleanup.drain(queue, delayed), total, "Removing")
        )
    typer.echo(f"removed {plural(total)}")


def obliterate(server: "ServerSettings", queue: Queue, yes: Yes = False) -> None:
    """Remove a queue with all its jobs, running ones too, and its schedules."""
    found = _counts(server, queue)
    states = (
        found.waiting,
        found.active,
        found.delayed,
        found.waiting_children,
        found.completed,
        found.failed,
    )
    total = sum(count or 0 for count in (*states, found.dead_lettered))
    confirm(f"remove {queue} with {plural(total)}, {found.active or 0} of them running", yes)
    with_backend(
        server, lambda opened: with_progress(opened.provisioner.delete_queue(queue), total, "Removing")
    )
    typer.echo(
        printable(f"removed queue {queue}. The settings and schedules that manifests declare will return")
    )


def prepare(
    server: "ServerSettings",
    queues: Annotated[
        list[str] | None, typer.Argument(metavar="[QUEUE]...", help="A broker's queues.")
    ] = None,
    groups: Annotated[bool, typer.Option("--groups", help="Also what queues with groups need.")] = False,
    mark_released: Annotated[
        bool, typer.Option("--mark-released", help="Mark these queues as made by an earlier release.")
    ] = False,
) -> None:
    """Create PostgreSQL's schema, or a broker's queues, as the scheduler pod does. Safe to repeat."""
    from oxherd_backends.contract.parts import QueueCreator
    from oxherd_backends.contract.policies import QueuePolicy

    async def set_up(backend: "Backend") -> None:
        await backend.prepare(groups=groups)
        for queue in queues or () if backend.offers(QueueCreator) else ():
            if mark_released:
                await backend.queue_creator.mark_released_queue(queue)
            await backend.provision(queue, QueuePolicy())

    with_backend(server, set_up)
    typer.echo("the server is ready")
