"""oxherd add and add-flow"""

from datetime import timedelta
from typing import TYPE_CHECKING, Annotated

import typer

from oxherd_backends.contract.errors import InvalidJob, JobNotFound, Unreachable
from oxherd_cli.common import Queue, duration_option, fail, printable
from oxherd_cli.output import Format, print_data
from oxherd_cli.server import Server

if TYPE_CHECKING:
    from oxherd_admin.service import Admin
    from oxherd_backends.contract.jobs import NewJob
    from oxherd_backends.contract.records import Ending

_MAY_BE_ADDED = (
    "the job may have been added, and adding it again may run it twice. `oxherd counts {queue}` shows the "
    "queue. A job with options.jobId in --file is safe to add again wherever ids deduplicate"
)


def add(
    server: Server,
    queue: Queue,
    name: Annotated[str, typer.Option(help="The job's name.")] = "default",
    data: Annotated[str | None, typer.Option(metavar="JSON", help="The job's data. Default: {}.")] = None,
    file: Annotated[
        typer.FileText | None,
        typer.Option(
            encoding="utf-8-sig",
            errors="surrogateescape",
            metavar="JOBS.jsonl",
            help='A job a line, or an array: {"name": …, "data": …, "options": …}. "-" is standard input.',
        ),
    ] = None,
    delay: Annotated[timedelta | None, duration_option("Wait first, such as 5s.")] = None,
    priority: Annotated[int | None, typer.Option(help="Lower runs first, after jobs that have none.")] = None,
    attempts: Annotated[int | None, typer.Option(help="How often it is tried.")] = None,
    group: Annotated[str | None, typer.Option(help="Its group, such as a tenant.")] = None,
    wait: Annotated[bool, typer.Option("--wait", help="Wait for the job, and print its result.")] = False,
    timeout: Annotated[timedelta | None, duration_option("Give up waiting after this.")] = None,
) -> None:
    """Add a job and print its id, or add the jobs of a file. A line's own name and options win."""
    from pydantic import ValidationError

    from oxherd_backends.contract.jobs import NewJob
    from oxherd_backends.contract.options import JobOptions
    from oxherd_backends.helpers.model import explain
    from oxherd_cli.file_publisher import FilePublisher
    from oxherd_cli.job_file import JobFile, parse_json

    if file and (data is not None or wait):
        fail("--file cannot be used with --data or --wait")
    if timeout is not None and not wait:
        fail("--timeout needs --wait")
    try:
        options = JobOptions.model_validate(
            {"delay": delay, "priority": priority, "attempts": attempts, "group": group}
        )
        job = NewJob(name, {} if data is None else parse_json(data), options)
    except ValidationError as error:
        fail(f"--{explain(error)}")
    except InvalidJob as error:
        fail(f"--data: {error}")
    try:
        job = job.encoded("--")
    except InvalidJob as error:
        fail(str(error))
    advice = _MAY_BE_ADDED.format(queue=queue)
    if file:
        jobs = JobFile(file, job)
        typer.echo(server.change(queue, lambda admin: FilePublisher(admin, queue, jobs).run(), advice))
    elif wait:
        server.change(queue, lambda admin: _add_and_wait(admin, queue, job, timeout), advice)
    else:
        typer.echo(printable(server.change(queue, lambda admin: admin.add(queue, [job]), advice)[0]))


async def _add_and_wait(admin: "Admin", queue: str, job: "NewJob", timeout: timedelta | None) -> None:
    from oxherd_backends.contract.payloads import for_people

    await admin.last_event(queue)  # a backend that cannot report a result refuses before the job is added
    [job_id] = await admin.add(queue, [job])
    try:
        ending = await _ending(admin, queue, job_id, timeout)
    except JobNotFound:
        fail(f"job {job_id} was removed")
    except Unreachable as error:
        fail(
            f"{error}. Job {job_id} was added, and its outcome is unknown: see `oxherd show {queue} {job_id}`"
        )
    if ending.failed:
        fail(f"job {job_id} failed: {ending.text}")
    print_data(for_people(ending.text), Format.JSON)


async def _ending(admin: "Admin", queue: str, job_id: str, timeout: timedelta | None) -> "Ending":
    import asyncio

    try:
        return await asyncio.wait_for(
            admin.ending(queue, job_id), timeout.total_seconds() if timeout else None
        )
    except TimeoutError:
        if (record := await admin.job(queue, job_id)) and record.state not in ("completed", "failed"):
            fail(f"job {job_id} is still {record.state}")
        return await admin.ending(queue, job_id)


def add_flow(
    server: Server,
    file: Annotated[
        typer.FileText,
        typer.Option(
            "--file",
            "-f",
            encoding="utf-8-sig",
            errors="surrogateescape",
            metavar="FLOW.yaml",
            help='YAML or JSON with queue, name, data, options and children. "-" is standard input.',
        ),
    ],
) -> None:
    """Add a tree of jobs, or a list of trees, whole or not at all. Print the id of each root."""
    from oxherd_cli.flow_file import read_flows

    try:
        flows = read_flows(file)
    except InvalidJob as error:
        fail(str(error))
    advice = "the flow was added whole or not at all"
    for root in server.change(flows[0].queue, lambda admin: admin.add_flows(flows), advice):
        typer.echo(printable(root))
