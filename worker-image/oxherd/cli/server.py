"""oxherd prepare"""

import typer

from oxherd.cli.common import BackendName, Settings, Url, server_settings, with_backend


def prepare(url: Url = None, backend: BackendName = None, settings: Settings = None) -> None:
    """Create or update PostgreSQL's schema, and remove old events. Safe to repeat."""
    with_backend(server_settings(url, backend, settings), lambda opened: opened.prepare())
    typer.echo("the server is ready")
