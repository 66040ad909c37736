"""oxherd prepare"""

from typing import Annotated

import typer

from oxherd.cli.common import BackendName, Settings, Url, server_settings, with_backend


def prepare(
    groups: Annotated[bool, typer.Option("--groups", help="Also what queues with groups need.")] = False,
    url: Url = None,
    backend: BackendName = None,
    settings: Settings = None,
) -> None:
    """Create or update PostgreSQL's schema, and remove old events. Safe to repeat."""
    with_backend(server_settings(url, backend, settings), lambda opened: opened.prepare(groups=groups))
    typer.echo("the server is ready")
