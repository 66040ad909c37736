"""The `oxherd` command. Commands import what they need when they run, so that `--help` is quick."""

import typer

from oxherd.cli import jobs, schedules, server, worker

app = typer.Typer(
    help="Run workers, add jobs and look at queues.",
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,  # they would print local variables, credentials among them
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command()(worker.worker)
app.command()(jobs.add)
app.command()(jobs.counts)
app.command()(jobs.cancel)
app.command("next")(schedules.next_runs)
app.command()(server.prepare)


def main() -> None:
    app()
