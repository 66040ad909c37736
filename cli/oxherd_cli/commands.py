"""Every command but `worker`."""

import typer

from oxherd_cli import adding, backups, doctor, jobs, live, logs, queues, schedules, survey
from oxherd_cli.keda.command import from_keda
from oxherd_cli.target import naming_a_server, on_a_server


def add_to(app: typer.Typer) -> None:
    for command in (
        *(adding.add, adding.add_flow),
        *(jobs.jobs, jobs.show, jobs.retry, jobs.promote, jobs.change, jobs.remove, jobs.cancel),
        *(jobs.dead_letters, jobs.replay),
        *(
            queues.queues,
            queues.counts,
            queues.pause,
            queues.resume,
            queues.clean,
            queues.drain,
            queues.obliterate,
        ),
        *(schedules.schedulers, schedules.run_now),
        *(live.events, live.top, queues.prepare),
    ):
        app.command()(on_a_server(command))
    app.command()(backups.into_a_file(on_a_server(backups.backup)))
    app.command()(backups.from_a_whole_file(on_a_server(backups.restore)))
    app.command()(naming_a_server(logs.logs))
    app.command()(doctor.doctor)
    app.command()(from_keda)
    app.command(hidden=True)(on_a_server(survey.survey))
    app.command("next")(schedules.next_runs)
