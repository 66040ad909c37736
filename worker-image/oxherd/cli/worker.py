"""oxherd worker"""

import os
import socket
import sys
import threading
from datetime import timedelta
from pathlib import Path
from typing import Annotated

import typer

from oxherd.cli.common import BackendName, Queue, Settings, Url, duration, server_settings


def worker(
    queue: Queue,
    function: Annotated[str, typer.Option(metavar="MODULE:NAME", help="The handler.")],
    concurrency: Annotated[int, typer.Option(min=1, max=10_000, help="How many jobs run at once.")] = 1,
    timeout: Annotated[
        timedelta | None,
        typer.Option(parser=duration, metavar="DURATION", help="Fail a job that runs longer."),
    ] = None,
    drain_timeout: Annotated[
        timedelta,
        typer.Option(parser=duration, metavar="DURATION", help="How long jobs may go on after SIGTERM."),
    ] = "5m",  # type: ignore[assignment]
    app_dir: Annotated[Path, typer.Option(help="The folder that MODULE is imported from.")] = Path(),
    probe_port: Annotated[
        int | None, typer.Option(min=1, max=65535, help="Serve /livez and /readyz.")
    ] = None,
    url: Url = None,
    backend: BackendName = None,
    settings: Settings = None,
) -> None:
    """Run a Python function on each job of a queue."""
    import logging

    import uvloop

    from oxherd.runtime.attempt import name_the_job
    from oxherd.runtime.handlers import BadHandler, load_handler
    from oxherd.runtime.process import work
    from oxherd.runtime.worker import WorkerOptions
    from oxherd_backends.errors import BackendError
    from oxherd_backends.logs import configure_logging

    server = server_settings(url, backend, settings)
    configure_logging().addFilter(name_the_job)
    name = os.environ.get("OXHERD_POD_NAME") or socket.gethostname()
    options = WorkerOptions(queue, name, concurrency, timeout, drain_timeout)
    status = 0
    try:
        # Not uvloop.run: its clean-up would wait for ever on a handler that ignores cancellation.
        loop = uvloop.new_event_loop()
        loop.run_until_complete(work(server, load_handler(function, app_dir), options, probe_port))
    except (BadHandler, BackendError, OSError) as error:
        status = 1
        logging.getLogger("oxherd").error("%s", error, exc_info=error.__cause__)
        if termination_log := os.environ.get("OXHERD_TERMINATION_LOG"):
            Path(termination_log).write_text(str(error), encoding="utf-8", errors="replace")
    _exit(status)


def _exit(status: int) -> None:
    """Python would wait for a handler's thread, whose job another worker has by now."""
    handlers = [thread for thread in threading.enumerate() if thread.name.startswith("oxherd-handler")]
    if any(thread.join(0.05) or thread.is_alive() for thread in handlers):  # type: ignore[func-returns-value]
        sys.stdout.flush()
        os._exit(status)
    raise typer.Exit(status)
