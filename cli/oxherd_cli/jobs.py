"""The commands on jobs that exist."""

import enum
from collections.abc import Awaitable, Callable
from contextlib import aclosing
from datetime import timedelta
from typing import TYPE_CHECKING, Annotated, Any

import typer

from oxherd_cli.common import REPEATABLE, JobId, Queue, Yes, changing, duration, fail, printable, with_backend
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

if TYPE_CHECKING:
    from oxherd_backends.backend import Backend
    from oxherd_backends.contract.jobs import JobRef
    from oxherd_backends.contract.settings import ServerSettings

MOST_JOBS_IN_A_TREE = 1000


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
    server: "ServerSettings",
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

    async def read_page(backend: "Backend") -> bool:
        """Returns whether more jobs follow."""
        window = ((page - 1) * limit, limit + 1)
        listing = (
            backend.dead_letters.each_failed(queue, *window)
            if state is State.FAILED
            else backend.job_admin.each_job(queue, state.value, *window)
        )
        async with aclosing(listing) as found:
            async for job in found:
                if rows.count == limit:
                    return True
                rows.add(fields_of(job))
        return False

    has_more = with_backend(server, read_page)
    rows.finish()
    if has_more and output is Format.TEXT:
        typer.echo(f"More with --page {page + 1}", err=True)


def dead_letters(
    server: "ServerSettings", queue: Queue, limit: Limit = 20, page: Page = 1, output: Output = Format.TEXT
) -> None:
    """List the jobs that have failed for good."""
    jobs(server, queue, State.FAILED, limit, page, output)


def _on_job(
    server: "ServerSettings", queue: str, job_id: str, use: Callable[["Backend", "JobRef"], Awaitable[Any]]
) -> Any:
    from oxherd_backends.contract.jobs import JobRef

    return with_backend(server, lambda opened: use(opened, JobRef(queue, job_id)))


def _change_job(
    server: "ServerSettings",
    queue: str,
    job_id: str,
    use: Callable[["Backend", "JobRef"], Awaitable[Any]],
    advice: str | None = None,
) -> Any:
    from oxherd_backends.contract.jobs import JobRef

    advice = advice or f"`oxherd show {queue} {job_id}` tells how the job stands"
    return changing(server, queue, lambda opened: use(opened, JobRef(queue, job_id)), advice)


async def _tree(backend: "Backend", root: "JobRef") -> list[tuple[int, "JobRef", str]]:
    """Each job's depth, place and summary, parents first."""
    rows: list[tuple[int, JobRef, str]] = []
    pending = [(0, root)]
    while pending and len(rows) < MOST_JOBS_IN_A_TREE:
        depth, job = pending.pop()
        record = await backend.job_admin.job(job)
        rows.append((depth, job, f"{record.name} ({record.state})" if record else "(removed)"))
        pending += [(depth + 1, child) for child in reversed(await backend.job_admin.job_children(job))]
    return rows


async def _everything_about(backend: "Backend", job: "JobRef") -> dict[str, Any]:
    if (record := await backend.job_admin.job(job)) is None:
        fail(f"queue {job.queue!r} has no job {job.id!r}")
    root, above = job, record.parent
    while above and (parent := await backend.job_admin.job(above)):
        root, above = above, parent.parent
    tree = [
        {"depth": depth, **vars(each), "summary": summary}
        for depth, each, summary in await _tree(backend, root)
    ]
    extras = {"logs": await backend.job_admin.job_logs(job), "flow": tree if tree[1:] else None}
    return fields_of(record) | {name: value for name, value in extras.items() if value}


def show(server: "ServerSettings", queue: Queue, job_id: JobId, output: Output = Format.TEXT) -> None:
    """Show a job: its data, result, stack traces, logs and flow."""
    fields = _on_job(server, queue, job_id, _everything_about)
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
    server: "ServerSettings",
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
        _change_job(server, queue, job_id, lambda opened, job: opened.job_admin.retry(job))
        typer.echo(f"job {printable(job_id)} will run again")


def replay(server: "ServerSettings", queue: Queue, yes: Yes = False) -> None:
    """Put the jobs that have failed for good back into their queue."""
    counts = with_backend(server, lambda opened: opened.observe([queue]))[queue]
    total = (
        (counts.dead_lettered or None) if counts.failed is None else counts.failed
    )  # a broker's count can lag, so its 0 is treated as unknown
    if total != 0:
        confirm(f"run {plural(total, 'failed job') if total else 'the failed jobs'} of {queue} again", yes)
        total = with_backend(
            server, lambda opened: with_progress(opened.dead_letters.retry_failed(queue), total, "Retrying")
        )
    typer.echo(f"retried {plural(total or 0)}")


def promote(server: "ServerSettings", queue: Queue, job_id: JobId) -> None:
    """Run a delayed job now."""
    _change_job(server, queue, job_id, lambda opened, job: opened.job_admin.promote(job))
    typer.echo(f"promoted job {printable(job_id)}")


def change(
    server: "ServerSettings",
    queue: Queue,
    job_id: JobId,
    priority: Annotated[
        int | None, typer.Option(min=0, max=2**21 - 1, help="0 is none, and runs first.")
    ] = None,
    delay: Annotated[
        timedelta | None,
        typer.Option(parser=duration, metavar="DURATION", help="From now, for a delayed job."),
    ] = None,
) -> None:
    """Change a job's priority or delay."""
    from oxherd_backends.helpers.durations import millis

    if priority is None and delay is None:
        fail("give --priority or --delay")
    if delay is not None:
        _change_job(server, queue, job_id, lambda opened, job: opened.job_admin.set_delay(job, millis(delay)))
    if priority is not None:
        _change_job(server, queue, job_id, lambda opened, job: opened.job_admin.set_priority(job, priority))
    typer.echo(f"changed job {printable(job_id)}")


def remove(server: "ServerSettings", queue: Queue, job_id: JobId, yes: Yes = False) -> None:
    """Remove a job that is not running, with its children."""

    async def count(backend: "Backend", job: "JobRef") -> int:
        return len(await _tree(backend, job)) if await backend.job_admin.job(job) else 0

    if total := _on_job(server, queue, job_id, count):
        confirm(f"remove {plural(total)}{' or more' if total == MOST_JOBS_IN_A_TREE else ''}", yes)
    _change_job(server, queue, job_id, lambda opened, job: opened.job_admin.remove(job), REPEATABLE)
    typer.echo(f"removed job {printable(job_id)}")


def cancel(
    server: "ServerSettings",
    queue: Queue,
    job_id: Annotated[str | None, typer.Argument(metavar="[JOB_ID]", help="The job's id.")] = None,
    every: Annotated[bool, typer.Option("--all", help="Every job that is running.")] = False,
    retry: Annotated[
        bool, typer.Option("--retry", help="Fail only this attempt: a job with attempts left runs again.")
    ] = False,
    yes: Yes = False,
) -> None:
    """Stop a job that an Oxherd worker is running. It fails, with no retry unless --retry."""
    from oxherd_backends.contract.jobs import JobRef

    if every == (job_id is not None):
        fail("give either a JOB_ID or --all")
    what = "the attempt of " if retry else ""
    if job_id is not None:
        if not _change_job(
            server, queue, job_id, lambda opened, job: opened.job_admin.cancel(job, retry=retry)
        ):
            fail(f"no Oxherd worker is running job {job_id!r} of queue {queue!r}")
        typer.echo(f"asked the worker to cancel {what}job {printable(job_id)}")
        return

    async def cancel_each(backend: "Backend") -> int:
        return sum([await backend.job_admin.cancel(JobRef(queue, each), retry=retry) for each in running])

    if running := with_backend(server, lambda opened: opened.job_admin.cancellable(queue)):
        confirm(f"cancel {what}{plural(len(running), 'running job')} of {queue}", yes)
    count = changing(
        server, queue, cancel_each, f"`oxherd jobs {queue} --state active` shows what still runs"
    )
    typer.echo(f"asked the workers to cancel {what}{plural(count)}")
