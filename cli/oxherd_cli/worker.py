"""oxherd worker"""

import atexit
import enum
import os
import shlex
import signal
import socket
import sys
import threading
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NoReturn

import typer

from oxherd_cli import one_job
from oxherd_cli.common import duration, fail

if TYPE_CHECKING:
    from oxherd.handlers.base import Handler
    from oxherd_backends.contract.settings import ServerSettings

MANUAL_ACK_TIMEOUT = timedelta(hours=1)
THREADS_EXIT_SECONDS = 0.5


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
        int | None, typer.Option(min=1, max=10_000, help="How many jobs run at once. Default: one call's.")
    ] = None,
    batch_size: Annotated[
        int | None, typer.Option(min=1, max=10_000, help="Give a call up to so many jobs.")
    ] = None,
    batch_wait: Annotated[
        timedelta,
        typer.Option(parser=duration, metavar="DURATION", help="How long a batch may take to fill."),
    ] = "100ms",  # type: ignore[assignment]
    timeout: Annotated[
        timedelta | None,
        typer.Option(parser=duration, metavar="DURATION", help="Fail a job that runs longer."),
    ] = None,
    drain_timeout: Annotated[
        timedelta,
        typer.Option(parser=duration, metavar="DURATION", help="How long jobs may go on after SIGTERM."),
    ] = "5m",  # type: ignore[assignment]
    max_stalls: Annotated[
        int | None,
        typer.Option(min=0, max=100, help="How many workers a job may kill and still run again. Default: 1."),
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
    deadline: one_job.Deadline = None,
    witness: one_job.Witness = None,
    job_file: one_job.JobFile = None,
) -> None:
    """Run a Python function, a web application or a command on each job."""
    # Exit on SIGTERM during start-up, when there is nothing to drain. As a container's PID 1, the process
    # would otherwise ignore it.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    import logging

    from oxherd.handlers.attempt import add_job_fields
    from oxherd.handlers.base import BadHandler
    from oxherd.handlers.batching import Batching
    from oxherd.handlers.resending import Resending
    from oxherd.runtime.process import run_until_interrupted, work
    from oxherd.runtime.termination_log import read_crashes, write_termination_log
    from oxherd.runtime.worker import Worker, WorkerOptions
    from oxherd_backends.contract.errors import BackendError, JobLost
    from oxherd_backends.contract.job_pods import ExitCode
    from oxherd_backends.helpers.logs import configure_logging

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
        (deadline and not is_for_one_job, "--deadline needs --once or --ticket"),
        (deadline and timeout, "give --deadline or --timeout, not both"),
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
    ):
        if mistaken:
            fail(advice)
    configure_logging().addFilter(add_job_fields)
    name = os.environ.get("OXHERD_POD_NAME") or socket.gethostname()
    timeout = timeout or (MANUAL_ACK_TIMEOUT if ack is Ack.MANUAL and not deadline else None)
    weights = dict(map(_weighted, queues))
    options = WorkerOptions(
        weights, name, concurrency, timeout, drain_timeout, max_stalls, read_crashes, write_termination_log
    )
    if reload:
        from oxherd_cli import reloading

        if not reloading.is_child():
            raise typer.Exit(reloading.supervise(app_dir))
        reloading.stop_with_parent()
    single = one_job.OneJob.read(ticket, run, name, deadline, witness)
    status = 0
    try:
        if job_file:
            _exit(single.hold(server, next(iter(weights)), job_file, timeout, probe_port))
        handler = (
            _python(function, lifespan, app_dir, isolation) if function else _external(http, ack, command)
        )
        if batch_size:
            handler = Batching(handler, batch_size, batch_wait.total_seconds())
        if http and is_for_one_job:
            handler = Resending(handler)
        make_worker = single.worker_factory() if is_for_one_job else Worker
        run_until_interrupted(work(server, _traced_if_asked(handler), options, probe_port, make_worker))
    except KeyboardInterrupt:
        logging.getLogger("oxherd").info("worker stopped before it had started")
    except (BadHandler, BackendError, OSError) as error:
        status = 1
        if is_for_one_job:
            status = ExitCode.CLAIM_LOST if isinstance(error, JobLost) else ExitCode.CANNOT_START
        logging.getLogger("oxherd").error("%s", error, exc_info=error.__cause__)
        write_termination_log(str(error))
    _exit(status)


def _weighted(argument: str) -> tuple[str, int]:
    queue, colon, weight = argument.rpartition(":")
    if not colon:
        return argument, 1
    if not (weight.isdecimal() and 0 < int(weight[:9]) <= 1000):
        fail(f"{argument!r}: a weight is from 1 to 1000. If the colon is part of the name, add :1")
    return queue, int(weight)


def _python(references: list[str], lifespan: str | None, app_dir: Path, isolation: Isolation) -> "Handler":
    from oxherd.handlers.python import PythonCode

    functions = dict(reference.rpartition("=")[::2] for reference in references)
    if len(functions) < len(references):
        fail("--function: two are for the same jobs; write JOB_NAME=MODULE:NAME")
    code = PythonCode(functions.pop("", None), functions, lifespan, app_dir)
    if isolation is Isolation.NONE:
        return code.load()
    from oxherd.handlers.isolated import IsolatedHandler

    return IsolatedHandler(code)


def _external(http: str | None, ack: Ack, command: str | None) -> "Handler":
    if http:
        from oxherd.handlers.http import HttpHandler

        return HttpHandler(http, manual_ack=ack is Ack.MANUAL)
    from oxherd.handlers.command import CommandHandler

    try:
        return CommandHandler(shlex.split(command or "") or [""])
    except ValueError as error:
        fail(f"--exec: {error}")


def _traced_if_asked(handler: "Handler") -> "Handler":
    from oxherd.tracing import exporter_name
    from oxherd_backends.extras import needing

    if (name := exporter_name()) == "none":
        return handler
    with needing("otel", "tracing"):
        from oxherd.handlers.traced import Traced

        return Traced(handler, name)


def _exit(status: int) -> NoReturn:
    """Exit even if a handler's thread is still running.

    Python would wait for it, although its job has been handed back.
    """
    sys.stdout.flush()
    forced_exit = threading.Timer(THREADS_EXIT_SECONDS, os._exit, [status])
    forced_exit.daemon = True
    forced_exit.start()
    # This runs after the threads have ended and before the handler's own atexit hooks, which are then not
    # cut short.
    atexit.register(forced_exit.cancel)
    raise typer.Exit(status)
