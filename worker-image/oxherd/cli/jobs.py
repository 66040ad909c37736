"""oxherd add, counts and cancel"""

import enum
import json
from datetime import timedelta
from typing import TYPE_CHECKING, Annotated, TextIO

import typer

from oxherd.cli.common import (
    BackendName,
    Queue,
    Settings,
    Url,
    duration,
    fail,
    printable,
    server_settings,
    timestamp,
    with_backend,
)

if TYPE_CHECKING:
    from oxherd_backends.seam import Backend, NewJob

BATCH_JOBS, BATCH_CHARACTERS = 500, 2**20


class Output(enum.StrEnum):
    TEXT = "text"
    JSON = "json"


def add(
    queue: Queue,
    name: Annotated[str, typer.Option(help="The job's name.")] = "default",
    data: Annotated[str | None, typer.Option(metavar="JSON", help="The job's data. Default: {}.")] = None,
    file: Annotated[
        typer.FileText | None,
        typer.Option(
            encoding="utf-8-sig",
            errors="surrogateescape",
            metavar="JOBS.jsonl",
            help='A job a line: {"name": …, "data": …, "options": …}. "-" is standard input.',
        ),
    ] = None,
    delay: Annotated[
        timedelta | None, typer.Option(parser=duration, metavar="DURATION", help="Wait first, such as 5s.")
    ] = None,
    priority: Annotated[int | None, typer.Option(help="Lower runs first, after jobs that have none.")] = None,
    attempts: Annotated[int | None, typer.Option(help="How often it is tried.")] = None,
    group: Annotated[str | None, typer.Option(help="Its group, such as a tenant.")] = None,
    url: Url = None,
    backend: BackendName = None,
    settings: Settings = None,
) -> None:
    """Add a job and print its id, or add the jobs of a file. A line's own name and options win."""
    from pydantic import ValidationError

    from oxherd.cli.job_file import parse_json
    from oxherd_backends.errors import InvalidJob
    from oxherd_backends.model import explain
    from oxherd_backends.options import JobOptions
    from oxherd_backends.seam import NewJob

    if file and data is not None:
        fail("--data and --file cannot be used together")
    try:
        options = JobOptions.model_validate(
            {"delay": delay, "priority": priority, "attempts": attempts, "group": group}
        )
        job = NewJob(name, {} if data is None else parse_json(data), options)
    except ValidationError as error:
        fail(f"--{explain(error)}")
    except InvalidJob as error:
        fail(f"--data: {error}")
    server = server_settings(url, backend, settings)
    if file:
        count = with_backend(server, lambda opened: _add_file(opened, queue, file, job))
        typer.echo(f"added {_jobs(count)}")
    else:
        typer.echo(with_backend(server, lambda opened: opened.publish(queue, [job]))[0])


def _jobs(count: int) -> str:
    return f"{count} job{'' if count == 1 else 's'}"


async def _add_file(backend: "Backend", queue: str, file: TextIO, defaults: "NewJob") -> int:
    """Add every job before the first bad line, so that an error can say exactly where to go on."""
    from oxherd.cli.job_file import read_jobs
    from oxherd_backends.errors import BackendError, InvalidJob, Unreachable

    added, size = 0, 0
    batch: dict[int, NewJob] = {}

    async def flush() -> None:
        nonlocal added, size
        try:
            await backend.publish(queue, list(batch.values()))
        except BackendError as error:
            doubt = (
                f"; lines {min(batch)} to {max(batch)} may have been"
                if isinstance(error, Unreachable)
                else ""
            )
            fail(f"{error}. Added {_jobs(added)} before line {min(batch)}{doubt}")
        added, size = added + len(batch), 0
        batch.clear()

    await backend.observe([queue])  # a wrong server or queue is reported before any line is in doubt
    try:
        for number, job, length in read_jobs(file, defaults):
            batch[number], size = job, size + length
            if len(batch) == BATCH_JOBS or size >= BATCH_CHARACTERS:
                await flush()
    except InvalidJob as error:
        await flush()
        fail(f"{error}. Added the {_jobs(added)} before it, and none after")
    await flush()
    return added


def counts(
    queue: Queue,
    output: Annotated[Output, typer.Option("--output", "-o", case_sensitive=False)] = Output.TEXT,
    url: Url = None,
    backend: BackendName = None,
    settings: Settings = None,
) -> None:
    """Show how many jobs a queue has in each state."""
    from pydantic.alias_generators import to_camel

    observed = with_backend(server_settings(url, backend, settings), lambda opened: opened.observe([queue]))
    fields = {to_camel(name): value for name, value in observed[queue].shown(timestamp).items()}
    if output is Output.JSON:
        typer.echo(json.dumps(fields, indent=2))
    else:
        for name, value in fields.items():
            typer.echo(f"{name:20}{str(value).lower() if isinstance(value, bool) else value}")


def cancel(
    queue: Queue,
    job_id: Annotated[str, typer.Argument(metavar="JOB_ID", help="The running job's id.")],
    url: Url = None,
    backend: BackendName = None,
    settings: Settings = None,
) -> None:
    """Stop a job that an Oxherd worker is running. It fails, with no retry."""
    from oxherd_backends.seam import JobRef

    if not with_backend(server_settings(url, backend, settings), lambda b: b.cancel(JobRef(queue, job_id))):
        fail(f"no Oxherd worker is running job {job_id!r} of queue {queue!r}")
    typer.echo(f"asked the worker to cancel job {printable(job_id)}")
