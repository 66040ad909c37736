"""The options with which `oxherd worker` runs one job and exits."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from oxherd.runtime.termination_log import write_termination_log
from oxherd_backends.contract.job_pods import NO_JOB_YET, ExitCode
from oxherd_cli.common import Refusal, fail

if TYPE_CHECKING:
    from oxherd.runtime.process import WorkerFactory
    from oxherd_backends.contract.settings import ServerSettings

Once = Annotated[bool, typer.Option("--once", help="Run one job and exit, or exit if none comes in 15 s.")]
Ticket = Annotated[str | None, typer.Option(help="Run only the job that the scheduler pod has claimed.")]
Run = Annotated[str | None, typer.Option(metavar="NAME", help="With --ticket: the Kubernetes Job's name.")]
Deadline = Annotated[
    str | None, typer.Option(metavar="TIME", help="With --once or --ticket: when the job times out.")
]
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


@dataclass(frozen=True)
class OneJob:
    ticket: str | None
    run: str | None
    pod: str
    deadline: datetime | None
    witness: tuple[str, int] | None

    @classmethod
    def read(
        cls, ticket: str | None, run: str | None, pod: str, deadline: str | None, witness: str | None
    ) -> "OneJob":
        if run and not pod.startswith(f"{run}-"):
            # That is how a run's pods are told from one another.
            fail(f"the pod's name, {pod!r} (OXHERD_POD_NAME), must begin with --run and a hyphen")
        return cls(
            ticket, run, pod, _time(deadline) if deadline else None, _address(witness) if witness else None
        )

    def worker_factory(self) -> "WorkerFactory":
        from oxherd.runtime.claim import Claim
        from oxherd.runtime.one_job import ClaimedJobWorker, OneJobWorker

        if not (self.ticket and self.run):
            return functools.partial(OneJobWorker, deadline=self.deadline)
        claim = Claim(self.ticket, self.run, self.pod)
        return functools.partial(ClaimedJobWorker, deadline=self.deadline, claim=claim, witness=self.witness)

    def hold(
        self,
        server: "ServerSettings",
        queue: str,
        file: Path,
        timeout: timedelta | None,
        probe_port: int | None,
    ) -> int:
        """Run the holder, and return its exit code."""
        from oxherd.runtime.claim import Claim
        from oxherd.runtime.holder import Holder
        from oxherd.runtime.process import run_until_interrupted

        assert self.ticket
        assert self.run
        claim = Claim(self.ticket, self.run, self.pod)
        holder = Holder(queue, claim, file, self.deadline, timeout, self.witness)
        run_until_interrupted(holder.run(server, probe_port))
        return holder.exit_code


def _time(text: str) -> datetime:
    try:
        moment = datetime.fromisoformat(text.strip().upper())
        return moment.astimezone(UTC)
    except (ValueError, OverflowError):
        fail(f"--deadline: {text[:100]!r} is not a time such as 2030-01-31T12:00:00Z")


def _address(text: str) -> tuple[str, int]:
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
