"""The command's options and subcommands, for Typer."""

import typer

from oxherd_cli import one_job, worker
from oxherd_cli.target import on_a_server


def application(*, only_worker: bool = False) -> typer.Typer:
    """A pod that starts for a waiting job does not import the other commands."""
    app = typer.Typer(
        help="Run workers, and look after jobs and queues. Name the server with --url or --server.",
        no_args_is_help=True,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,  # they would print local variables, credentials among them
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    )
    app.command()(one_job.sparing_the_job(on_a_server(worker.worker, in_cluster=False)))
    if only_worker:
        app.callback()(lambda: None)  # without one, Typer takes a lone command for the program itself
    else:
        from oxherd_cli import commands

        commands.add_to(app)
    return app
