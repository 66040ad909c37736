"""The commands on schedules."""

from datetime import UTC, datetime
from typing import Annotated

import typer

from oxherd_cli.common import Queue, fail, printable
from oxherd_cli.output import Format, Output, print_rows, timestamp
from oxherd_cli.server import Server


def schedulers(server: Server, queue: Queue, output: Output = Format.TEXT) -> None:
    """List a queue's schedules, whoever made them."""
    from oxherd_backends.helpers.durations import format_duration, parse_duration

    rows = [
        {
            "id": each.id,
            "schedule": each.timing.get("pattern")
            or format_duration(parse_duration(each.timing.get("every", 0))),
            "timeZone": each.timing.get("tz"),
            "nextRunAt": timestamp(each.next_run_at),
        }
        for each in server.ask(lambda admin: admin.schedules(queue))
    ]
    columns = {"ID": "id", "SCHEDULE": "schedule", "TIME ZONE": "timeZone", "NEXT RUN": "nextRunAt"}
    print_rows(rows, output, columns, f"No schedules in {queue}.")


def run_now(
    server: Server,
    queue: Queue,
    scheduler: Annotated[str, typer.Argument(metavar="SCHEDULER", help="The schedule's id.")],
) -> None:
    """Add one extra job of a schedule, and print its id. The schedule itself does not move."""
    advice = f"look for the job with `oxherd jobs {queue}`, as running the command again may add it twice"
    typer.echo(printable(server.change(queue, lambda admin: admin.run_now(queue, scheduler), advice)))


def next_runs(
    pattern: Annotated[str, typer.Argument(metavar="PATTERN", help='A cron pattern, such as "0 9 * * MON".')],
    time_zone: Annotated[str, typer.Option(help="The zone of the pattern, such as Europe/Berlin.")] = "UTC",
    after: Annotated[
        str | None, typer.Option(metavar="TIME", help="Such as 2027-03-14T07:30:00Z. Default: now.")
    ] = None,
    count: Annotated[int, typer.Option(min=1, max=100_000, help="How many runs to show.")] = 5,
) -> None:
    """Show when a cron pattern runs, as one UTC time a line."""
    from oxherd_backends.cron import Cron, InvalidSchedule

    try:
        cron = Cron(pattern, time_zone)
    except InvalidSchedule as error:
        fail(f"{'PATTERN' if error.field == 'pattern' else '--time-zone'}: {error}")
    moment = round(_start(after, cron.time_zone).timestamp() * 1000)
    for _ in range(count):
        if (following := cron.next_after(moment)) is None:
            fail(f"the pattern has no run after {timestamp(moment)}")
        typer.echo(timestamp(moment := following))


def _start(after: str | None, time_zone: str) -> datetime:
    if after is None:
        return datetime.now(UTC)
    try:
        start = datetime.fromisoformat(after.strip().upper())
    except ValueError:
        fail(f"--after: {after!r} is not a time like 2027-03-14T07:30:00Z")
    if start.tzinfo is None and time_zone != "UTC":
        fail(f"--after: {after!r} could be in UTC or in {time_zone}: end it with Z or an offset like +01:00")
    return start if start.tzinfo else start.replace(tzinfo=UTC)
