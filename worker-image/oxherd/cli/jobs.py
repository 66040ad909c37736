"""The commands on jobs that exist."""

import enum
import json
from collections.abc import Awaitable, Callable
from datetime import timedelta
from typing import TYPE_CHECKING, Annotated, Any

import typer

from oxherd.cli.common import JobId, Queue, Yes, duration, fail, printable, with_backend
from oxherd.cli.output import (
    Format,
    Output,
    cell,
    confirm,
    fields_of,
    plural,
    print_data,
    print_rows,
    with_progress,
)

if TYPE_CHECKING:
    from oxherd_backends.seam import Backend, JobRef
    from oxherd_backends.settings import ServerSettings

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
    found = with_backend(
        server, lambda opened: opened.jobs(queue, state.value, (page - 1) * limit, limit + 1)
    )
    columns = {"ID": "id", "NAME": "name", "ATTEMPTS": "attemptsMade"} | {
        State.FAILED: {"FAILED": "finishedAt", "REASON": "failedReason"},
        State.COMPLETED: {"COMPLETED": "finishedAt", "RESULT": "result"},
        State.ACTIVE: {"STARTED": "startedAt", "WORKER": "worker"},
    }.get(state, {"ADDED": "addedAt", "DATA": "data"})
    print_rows([fields_of(job) for job in found[:limit]], output, columns, f"No {state} jobs in {queue}.")
    if found[limit:] and output is Format.TEXT:
        typer.echo(f"More with --page {page + 1}", err=True)


def dead_letters(
    server: "ServerSettings", queue: Queue, limit: Limit = 20, page: Page = 1, output: Output = Format.TEXT
) -> None:
    """List the jobs that have failed for good."""
    jobs(server, queue, State.FAILED, limit, page, output)


def _on_job(
    server: "ServerSettings", queue: str, job_id: str, use: Callable[["Backend", "JobRef"], Awaitable[Any]]
) -> Any:
    from oxherd_backends.seam import JobRef

    return with_backend(server, lambda opened: use(opened, JobRef(queue, job_id)))


async def _tree(backend: "Backend", root: "JobRef") -> list[tuple[int, "JobRef", str]]:
    """Each job's depth, place and summary, parents first."""
    rows: list[tuple[int, JobRef, str]] = []
    pending = [(0, root)]
    while pending and len(rows) < MOST_JOBS_IN_A_TREE:
        depth, job = pending.pop()
        record = await backend.job(job)
        rows.append((depth, job, f"{record.name} ({record.state})" if record else "(removed)"))
        pending += [(depth + 1, child) for child in reversed(await backend.job_children(job))]
    return rows


async def _everything_about(backend: "Backend", job: "JobRef") -> dict[str, Any]:
    if (record := await backend.job(job)) is None:
        fail(f"queue {job.queue!r} has no job {job.id!r}")
    root, above = job, record.parent
    while above and (parent := await backend.job(above)):
        root, above = above, parent.parent
    tree = [
        {"depth": depth, **vars(each), "summary": summary}
        for depth, each, summary in await _tree(backend, root)
    ]
    extras = {"logs": await backend.job_logs(job), "flow": tree if tree[1:] else None}
    return fields_of(record) | {name: value for name, value in extras.items() if value}


def show(server: "ServerSettings", queue: Queue, job_id: JobId, output: Output = Format.TEXT) -> None:
    """Show a job: its data, result, stack traces, logs and flow."""
    fields = _on_job(server, queue, job_id, _everything_about)
    if print_data(fields, output):
        return
    traces = fields.pop("stackTraces", None) or []
    sections = {
        "data": json.dumps(fields.pop("data", None), indent=2, ensure_ascii=False),
        "result": json.dumps(fields.pop("result"), indent=2, ensure_ascii=False)
        if "result" in fields
        else "",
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
        _on_job(server, queue, job_id, lambda opened, job: opened.retry(job))
        typer.echo(f"job {printable(job_id)} will run again")


def replay(server: "ServerSettings", queue: Queue, yes: Yes = False) -> None:
    """Put the jobs that have failed for good back into their queue."""
    counts = with_backend(server, lambda opened: opened.observe([queue]))[queue]
    total = (
        (counts.dead_lettered or None) if counts.failed is None else counts.failed
    )  # a broker's 0 may be late
    if total != 0:
        confirm(f"run {plural(total, 'failed job') if total else 'the failed jobs'} of {queue} again", yes)
        total = with_backend(
            server, lambda opened: with_progress(opened.retry_failed(queue), total, "Retrying")
        )
    typer.echo(f"retried {plural(total or 0)}")


def promote(server: "ServerSettings", queue: Queue, job_id: JobId) -> None:
    """Run a delayed job now."""
    _on_job(server, queue, job_id, lambda opened, job: opened.promote(job))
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
    from oxherd_backends.durations import millis

    if priority is None and delay is None:
        fail("give --priority or --delay")
    if delay is not None:
        _on_job(server, queue, job_id, lambda opened, job: opened.set_delay(job, millis(delay)))
    if priority is not None:
        _on_job(server, queue, job_id, lambda opened, job: opened.set_priority(job, priority))
    typer.echo(f"changed job {printable(job_id)}")


def remove(server: "ServerSettings", queue: Queue, job_id: JobId, yes: Yes = False) -> None:
    """Remove a job that is not running, with its children."""

    async def count(backend: "Backend", job: "JobRef") -> int:
        return len(await _tree(backend, job)) if await backend.job(job) else 0

    if total := _on_job(server, queue, job_id, count):
        confirm(f"remove {plural(total)}{' or more' if total == MOST_JOBS_IN_A_TREE else ''}", yes)
    _on_job(server, queue, job_id, lambda opened, job: opened.remove(job))
    typer.echo(f"removed job {printable(job_id)}")


def cancel(server: "ServerSettings", queue: Queue, job_id: JobId) -> None:
    """Stop a job that an Oxherd worker is running. It fails, with no retry."""
    if not _on_job(server, queue, job_id, lambda opened, job: opened.cancel(job)):
        fail(f"no Oxherd worker is running job {job_id!r} of queue {queue!r}")
    typer.echo(f"asked the worker to cancel job {printable(job_id)}")
