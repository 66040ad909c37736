"""The commands on jobs that exist."""

import enum
from contextlib import aclosing
from datetime import timedelta
from typing import TYPE_CHECKING, Annotated, Any

import typer

from oxherd_cli.common import REPEATABLE, JobId, Queue, Yes, duration_option, fail, printable
from oxherd_cli.output import (
    Format,
    Output,
    RowPrinter,
    cell,
    confirm,
    fields_of,
    json_of,
    plural,
    print_data,
    with_progress,
)
from oxherd_cli.server import Server

if TYPE_CHECKING:
    from oxherd_admin.service import Admin


class State(enum.StrEnum):
    WAITING = "waiting"
    ACTIVE = "active"
    DELAYED = "delayed"
    WAITING_CHILDREN = "waiting-children"
    COMPLETED = "completed"
    FAILED = "failed"


Limit = Annotated[int, typer.Option(min=1, max=1000, help="How many jobs a page has.")]
Page = Annotated[int, typer.Option(min=1, max=10**9, help="Which page to show.")]


def jobs(
    server: Server,
    queue: Queue,
    state: Annotated[State, typer.Option(case_sensitive=False)] = State.WAITING,
    limit: Limit = 20,
    page: Page = 1,
    output: Output = Format.TEXT,
) -> None:
    """List jobs by state: finished ones newest first, and others in the order in which they will run."""
    columns = {"ID": "id", "NAME": "name", "ATTEMPTS": "attemptsMade"} | {
        State.FAILED: {"FAILED": "finishedAt", "REASON": "failedReason"},
        State.COMPLETED: {"COMPLETED": "finishedAt", "RESULT": "result"},
        State.ACTIVE: {"STARTED": "startedAt", "WORKER": "worker"},
    }.get(state, {"ADDED": "addedAt", "DATA": "data"})
    rows = RowPrinter(output, columns, f"No {state} jobs in {queue}.")

    async def read_page(admin: "Admin") -> bool:
        """Returns whether more jobs follow."""
        has_more = False
        async with aclosing(admin.jobs(queue, state.value, (page - 1) * limit, limit + 1)) as found:
            async for job in found:
                if not (has_more := rows.count == limit):
                    rows.add(fields_of(job))
        return has_more

    has_more = server.ask(read_page)
    rows.finish()
    if has_more and output is Format.TEXT:
        typer.echo(f"More with --page {page + 1}", err=True)


def dead_letters(
    server: Server, queue: Queue, limit: Limit = 20, page: Page = 1, output: Output = Format.TEXT
) -> None:
    """List the jobs that have failed for good."""
    jobs(server, queue, State.FAILED, limit, page, output)


def _see_the_job(queue: str, job_id: str) -> str:
    return f"`oxherd show {queue} {job_id}` tells how the job stands"


def job_fields(server: Server, queue: str, job_id: str) -> dict[str, Any]:
    record, logs, flow = server.ask(lambda admin: admin.details(queue, job_id))
    extras = {"logs": logs, "flow": [each._asdict() for each in flow]}
    return fields_of(record) | {name: value for name, value in extras.items() if value}


def show(server: Server, queue: Queue, job_id: JobId, output: Output = Format.TEXT) -> None:
    """Show a job: its data, result, stack traces, logs and flow."""
    from oxherd_admin.service import MOST_JOBS_IN_A_TREE

    fields = job_fields(server, queue, job_id)
    if len(fields.get("flow", ())) == MOST_JOBS_IN_A_TREE:
        typer.echo(f"At most the first {plural(MOST_JOBS_IN_A_TREE)} of a flow are shown", err=True)
    if print_data(fields, output):
        return
    traces = fields.pop("stackTraces", None) or []
    sections = {
        "data": json_of(fields.pop("data", None), 2),
        "result": json_of(fields.pop("result"), 2) if "result" in fields else "",
        "stackTraces": "\n".join(map(str, traces if isinstance(traces, list) else [traces])),
        "logs": "\n".join(fields.pop("logs", ())),
        "flow": "\n".join(
            "  " * each["depth"] + printable(f"{each['queue']}/{each['id']} {each['summary']}")
            for each in fields.pop("flow", ())
        ),
    }
    for name, value in fields.items():
        typer.echo(f"{name + ':':15}{cell(value)}")
    for name, text in sections.items():
        if text:
            typer.echo("\n  ".join([f"{name}:", *map(printable, text.rstrip().split("\n"))]))


def retry(
    server: Server,
    queue: Queue,
    job_id: Annotated[str | None, typer.Argument(metavar="[JOB_ID]", help="The job's id.")] = None,
    every: Annotated[bool, typer.Option("--all", help="Every failed job.")] = False,
    yes: Yes = False,
) -> None:
    """Run a finished job again, or all failed ones, each with all its attempts."""
    if every == (job_id is not None):
        fail("give either a JOB_ID or --all")
    if job_id is None:
        replay(server, queue, yes)
    else:
        server.change(queue, lambda admin: admin.retry(queue, job_id), _see_the_job(queue, job_id))
        typer.echo(f"job {printable(job_id)} will run again")


def replay(server: Server, queue: Queue, yes: Yes = False) -> None:
    """Put the jobs that have failed for good back into their queue."""
    counts = server.ask(lambda admin: admin.counts([queue]))[queue]
    # A broker's count can lag, so its 0 is treated as unknown.
    total = (counts.dead_lettered or None) if counts.failed is None else counts.failed
    if total != 0:
        confirm(f"run {plural(total, 'failed job') if total else 'the failed jobs'} of {queue} again", yes)
        total = server.ask(lambda admin: with_progress(admin.replay(queue), total, "Retrying"))
    typer.echo(f"retried {plural(total or 0)}")


def promote(server: Server, queue: Queue, job_id: JobId) -> None:
    """Run a delayed job now."""
    server.change(queue, lambda admin: admin.promote(queue, job_id), _see_the_job(queue, job_id))
    typer.echo(f"promoted job {printable(job_id)}")


def change(
    server: Server,
    queue: Queue,
    job_id: JobId,
    priority: Annotated[
        int | None, typer.Option(min=0, max=2**21 - 1, help="0 is none, and runs first.")
    ] = None,
    delay: Annotated[timedelta | None, duration_option("From now, for a delayed job.")] = None,
) -> None:
    """Change a job's priority or delay."""
    from oxherd_backends.helpers.durations import millis

    if priority is None and delay is None:
        fail("give --priority or --delay")
    delay_ms = None if delay is None else millis(delay)
    server.change(
        queue, lambda admin: admin.change(queue, job_id, priority, delay_ms), _see_the_job(queue, job_id)
    )
    typer.echo(f"changed job {printable(job_id)}")


def remove(server: Server, queue: Queue, job_id: JobId, yes: Yes = False) -> None:
    """Remove a job that is not running, with its children."""
    from oxherd_admin.service import MOST_JOBS_IN_A_TREE

    if total := server.ask(lambda admin: admin.tree_size(queue, job_id)):
        confirm(f"remove {plural(total)}{' or more' if total == MOST_JOBS_IN_A_TREE else ''}", yes)
    server.change(queue, lambda admin: admin.remove(queue, job_id), REPEATABLE)
    typer.echo(f"removed job {printable(job_id)}")


def cancel(
    server: Server,
    queue: Queue,
    job_id: Annotated[str | None, typer.Argument(metavar="[JOB_ID]", help="The job's id.")] = None,
    every: Annotated[bool, typer.Option("--all", help="Every job that is running.")] = False,
    retry: Annotated[
        bool, typer.Option("--retry", help="Fail only this attempt: a job with attempts left runs again.")
    ] = False,
    yes: Yes = False,
) -> None:
    """Stop a job that an Oxherd worker is running. It fails, with no retry unless --retry."""
    if every == (job_id is not None):
        fail("give either a JOB_ID or --all")
    what = "the attempt of " if retry else ""
    if job_id is not None:
        if not server.change(
            queue, lambda admin: admin.cancel(queue, job_id, retry), _see_the_job(queue, job_id)
        ):
            fail(f"no Oxherd worker is running job {job_id!r} of queue {queue!r}")
        typer.echo(f"asked the worker to cancel {what}job {printable(job_id)}")
        return

    async def cancel_each(admin: "Admin") -> int:
        return sum([await admin.cancel(queue, each, retry) for each in running])

    if running := server.ask(lambda admin: admin.cancellable(queue)):
        confirm(f"cancel {what}{plural(len(running), 'running job')} of {queue}", yes)
    count = server.change(queue, cancel_each, f"`oxherd jobs {queue} --state active` shows what still runs")
    typer.echo(f"asked the workers to cancel {what}{plural(count)}")
