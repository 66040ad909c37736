"""The options with which `oxherd worker` runs one job and exits."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from oxherd.runtime.termination_log import write_termination_log
from oxherd_backends.contract.job_pods import NO_JOB_YET, ExitCode
from oxherd_cli.common import Refusal, fail

Once = Annotated[bool, typer.Option("--once", help="Run one job and exit, or exit if none comes in 15 s.")]
Ticket = Annotated[str | None, typer.Option(help="Run only the job that the scheduler pod has claimed.")]
Run = Annotated[str | None, typer.Option(metavar="NAME", help="With --ticket: the Kubernetes Job's name.")]
Witness = Annotated[
    str | None,
    typer.Option(
        metavar="HOST:PORT", help="With --ticket: end the job if this and the backend are silent for 40 s."
    ),
]
JobFile = Annotated[
    Path | None,
    typer.Option(
        metavar="PATH", help="With --ticket, and no handler: write the job's data here, and hold it."
    ),
]


def read_witness(text: str | None) -> tuple[str, int] | None:
    if not text:
        return None
    host, _, port = text.strip().rpartition(":")
    host = host.removeprefix("[").removesuffix("]")
    try:
        is_valid = bool(host.encode("idna")) and 0 < int(port) < 2**16
    except ValueError:
        is_valid = False
    if not is_valid:
        fail(f"--witness: {text[:100]!r} is not HOST:PORT")
    return host, int(port)


def sparing_the_job(command: Callable[..., None]) -> Callable[..., None]:
    """Show the operator when the worker ends before it has a job, so that it does not blame that."""

    @functools.wraps(command)
    def run(**arguments: Any) -> None:
        is_for_one_job = arguments["once"] or arguments["ticket"]
        if is_for_one_job and not arguments["job_file"]:
            write_termination_log(NO_JOB_YET)
        try:
            command(**arguments)
        except Refusal as refusal:
            if not is_for_one_job:
                raise
            write_termination_log(refusal.cause)
            raise typer.Exit(ExitCode.CANNOT_START) from None

    return run
