"""Every command but `worker`."""

from collections.abc import Callable

import typer

from oxherd_admin.calls import Level
from oxherd_cli import adding, backups, doctor, jobs, live, logs, queues, schedules
from oxherd_cli.keda.command import from_keda
from oxherd_cli.server import administering, serve_reads
from oxherd_cli.target import naming_a_server, on_a_server


def add_to(app: typer.Typer) -> None:
    def register(level: Level, *commands: Callable[..., None]) -> None:
        for command in commands:
            app.command()(administering(command, level))

    register(Level.ADMIN, adding.add, adding.add_flow)
    register(Level.READ, jobs.jobs, jobs.show, jobs.dead_letters)
    register(Level.MEND, jobs.retry, jobs.replay, jobs.remove, jobs.cancel)
    register(Level.ADMIN, jobs.promote, jobs.change)
    register(Level.READ, queues.queues, queues.counts)
    register(Level.ADMIN, queues.pause, queues.resume, queues.clean, queues.drain, queues.obliterate)
    register(Level.READ, schedules.schedulers, live.events, live.top)
    register(Level.ADMIN, schedules.run_now, queues.prepare)
    app.command()(backups.into_a_file(on_a_server(backups.backup)))
    app.command()(backups.from_a_whole_file(on_a_server(backups.restore)))
    app.command()(naming_a_server(logs.logs))
    app.command()(doctor.doctor)
    app.command()(from_keda)
    app.command(hidden=True)(on_a_server(serve_reads, in_cluster=False))
    app.command("next")(schedules.next_runs)
