"""Building a handler from its description. Each kind is imported only when it is used."""

from collections.abc import Sequence
from datetime import timedelta
from typing import NamedTuple

from oxherd.handlers.base import Handler
from oxherd.handlers.batching import Batching
from oxherd.handlers.python import PythonCode
from oxherd.handlers.resending import Resending
from oxherd.tracing import exporter_name
from oxherd_backends.extras import needing


class HandlerOptions(NamedTuple):
    """It has one of `code`, `url` and `command`."""

    code: PythonCode | None = None
    is_isolated: bool = False
    url: str | None = None
    manual_ack: bool = False
    command: Sequence[str] = ()
    batch_size: int | None = None
    batch_wait: timedelta = timedelta()


def build_handler(options: HandlerOptions, is_for_one_job: bool) -> Handler:
    """Raises `BadHandler`."""
    handler = _innermost(options)
    if options.batch_size:
        handler = Batching(handler, options.batch_size, options.batch_wait.total_seconds())
    if options.url and is_for_one_job:
        handler = Resending(handler)
    if (exporter := exporter_name()) != "none":
        with needing("otel", "tracing"):
            from oxherd.handlers.traced import Traced

            handler = Traced(handler, exporter)
    return handler


def _innermost(options: HandlerOptions) -> Handler:
    if options.url:
        from oxherd.handlers.http import HttpHandler

        return HttpHandler(options.url, options.manual_ack)
    if options.code is None:
        from oxherd.handlers.command import CommandHandler

        return CommandHandler(options.command)
    if options.is_isolated:
        from oxherd.handlers.isolated import IsolatedHandler

        return IsolatedHandler(options.code)
    return options.code.load()
