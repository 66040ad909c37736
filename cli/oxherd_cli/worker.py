"""oxherd worker"""

import enum
import os
import shlex
import signal
import socket
from collections.abc import Coroutine
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from oxherd_api.limits import BATCH_WAIT, DRAIN_TIMEOUT, HIGHEST_WEIGHT, MOST_CONCURRENCY, MOST_STALLS
from oxherd_cli import one_job
from oxherd_cli.common import duration_option, fail

if TYPE_CHECKING:
    from oxherd_backends.contract.settings import ServerSettings

MANUAL_ACK_TIMEOUT = timedelta(hours=1)


class Isolation(enum.StrEnum):
    NONE = "none"
    PROCESS = "process"


class Ack(enum.StrEnum):
    AUTO = "auto"
    MANUAL = "manual"


def worker(
    server: "ServerSettings",
    queues: Annotated[list[str], typer.Argument(metavar="QUEUE[:WEIGHT]...", help="The queues' names.")],
    function: Annotated[
        list[str] | None,
        typer.Option(
            metavar="[JOB_NAME=]MODULE:NAME", help="A Python handler, for all jobs or those of a name."
        ),
    ] = None,
    lifespan: Annotated[
        str | None,
        typer.Option(metavar="MODULE:NAME", help="A generator that yields job.state, and then cleans up."),
    ] = None,
    isolation: Annotated[
        Isolation, typer.Option(case_sensitive=False, help="Run Python handlers in child processes.")
    ] = Isolation.NONE,
    http: Annotated[str | None, typer.Option(metavar="URL", help="POST each job to this address.")] = None,
    ack: Annotated[
        Ack, typer.Option(case_sensitive=False, help="With manual, an answer of 202 keeps the job open.")
    ] = Ack.AUTO,
    command: Annotated[
        str | None,
        typer.Option(
            "--exec", metavar="COMMAND", help="Run this for each job. Quotes group words; no shell is used."
        ),
    ] = None,
    concurrency: Annotated[
        int | None,
        typer.Option(min=1, max=MOST_CONCURRENCY, help="How many jobs run at once. Default: one call's."),
    ] = None,
    batch_size: Annotated[
        int | None, typer.Option(min=1, max=MOST_CONCURRENCY, help="Give a call up to so many jobs.")
    ] = None,
    batch_wait: Annotated[timedelta, duration_option("How long a batch may take to fill.")] = BATCH_WAIT,  # type: ignore[assignment]
    timeout: Annotated[timedelta | None, duration_option("Fail a job that runs longer.")] = None,
    drain_timeout: Annotated[
        timedelta, duration_option("How long jobs may go on after SIGTERM.")
    ] = DRAIN_TIMEOUT,  # type: ignore[assignment]
    max_stalls: Annotated[
        int | None,
        typer.Option(
            min=0, max=MOST_STALLS, help="How many workers a job may kill and still run again. Default: 1."
        ),
    ] = None,
    app_dir: Annotated[Path, typer.Option(help="The folder that MODULE is imported from.")] = Path(),
    probe_port: Annotated[
        int | None, typer.Option(min=1, max=65535, help="Serve /livez, /readyz and /metrics.")
    ] = None,
    reload: Annotated[
        bool, typer.Option("--reload", help="Restart after an edit of a Python file under --app-dir.")
    ] = False,
    once: one_job.Once = False,
    ticket: one_job.Ticket = None,
    run: one_job.Run = None,
    witness: one_job.Witness = None,
    job_file: one_job.JobFile = None,
) -> None:
    """Run a Python function, a web application or a command on each job."""
    # Exit on SIGTERM during start-up, when there is nothing to drain. As a container's PID 1, the process
    # would otherwise ignore it.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    from oxherd.handlers.attempt import add_job_fields
    from oxherd.handlers.python import PythonCode
    from oxherd.runtime.building import HandlerOptions, build_handler
    from oxherd.runtime.process import run_to_exit, work
    from oxherd.runtime.termination_log import read_crashes, write_termination_log
    from oxherd.runtime.ticket import Ticket
    from oxherd.runtime.worker import WorkerOptions
    from oxherd_backends.helpers.logs import configure_logging

    name = os.environ.get("OXHERD_POD_NAME") or socket.gethostname()
    functions = dict(reference.rpartition("=")[::2] for reference in function or ())
    concurrency = concurrency or batch_size or 1
    is_for_one_job = once or bool(ticket)
    for mistaken, advice in (
        (
            sum(map(bool, (function, http, command))) != 1 and not job_file,
            "give one of --function, --http and --exec",
        ),
        (job_file and (function or http or command), "--job-file takes the place of a handler"),
        (bool(ticket) != bool(run), "--ticket and --run need each other"),
        ((job_file or witness) and not ticket, "--job-file and --witness need --ticket"),
        (ticket and len(queues) > 1, "--ticket is for a job of one queue"),
        (is_for_one_job and concurrency > 1, "--once and --ticket run one job, so --concurrency must be 1"),
        (
            not function and (lifespan or isolation is Isolation.PROCESS),
            "--lifespan and --isolation need --function",
        ),
        (reload and not function, "--reload needs --function: a command is read anew for each job"),
        (reload and is_for_one_job, "--reload works with neither --once nor --ticket"),
        (reload and not app_dir.is_dir(), f"--app-dir: {app_dir} is not a folder"),
        (ack is Ack.MANUAL and not http, "--ack needs --http"),
        (
            batch_size and (command or ack is Ack.MANUAL),
            "--batch-size works with neither --exec nor --ack manual",
        ),
        (concurrency < (batch_size or 1), "--concurrency counts jobs, so it must be at least --batch-size"),
        (
            len(functions) < len(function or ()),
            "--function: two are for the same jobs; write JOB_NAME=MODULE:NAME",
        ),
        (
            run and not name.startswith(f"{run}-"),  # that is how a run's pods are told from one another
            f"the pod's name, {name!r} (OXHERD_POD_NAME), must begin with --run and a hyphen",
        ),
    ):
        if mistaken:
            fail(advice)
    options = WorkerOptions(
        dict(map(_weighted, queues)),
        name,
        concurrency,
        timeout or (MANUAL_ACK_TIMEOUT if ack is Ack.MANUAL else None),
        drain_timeout,
        max_stalls,
        read_crashes,
        write_termination_log,
        probe_port,
        is_for_one_job,
        Ticket(ticket, run, name, one_job.read_witness(witness)) if ticket and run else None,
    )
    code = PythonCode(functions.pop("", None), functions, lifespan, app_dir) if function else None
    handler = HandlerOptions(
        code, isolation is Isolation.PROCESS, http, ack is Ack.MANUAL, _words(command), batch_size, batch_wait
    )
    configure_logging().addFilter(add_job_fields)
    if reload:
        from oxherd_cli import reloading

        if not reloading.is_child():
            raise typer.Exit(reloading.supervise(app_dir))
        reloading.stop_with_parent()

    def main() -> Coroutine[Any, Any, int]:
        if job_file:
            from oxherd.runtime.holder import Holder

            return Holder(options, job_file).run(server)
        return work(server, build_handler(handler, is_for_one_job), options)

    raise typer.Exit(run_to_exit(main, is_for_one_job))


def _weighted(argument: str) -> tuple[str, int]:
    queue, colon, weight = argument.rpartition(":")
    if not colon:
        return argument, 1
    if not (weight.isdecimal() and 0 < int(weight[:9]) <= HIGHEST_WEIGHT):
        fail(
            f"{argument!r}: a weight is from 1 to {HIGHEST_WEIGHT}. If the colon is part of the name, add :1"
        )
    return queue, int(weight)


def _words(command: str | None) -> list[str]:
    try:
        return shlex.split(command or "") or [""]
    except ValueError as error:
        fail(f"--exec: {error}")
