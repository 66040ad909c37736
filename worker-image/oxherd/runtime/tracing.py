"""Whether to trace, and the context that a running job passes on. Nothing here imports OpenTelemetry."""

import contextvars
import os
from collections.abc import Mapping
from types import MappingProxyType
from typing import TYPE_CHECKING

from oxherd_backends.extras import needing

if TYPE_CHECKING:
    from oxherd.handlers.base import Handler

current_trace: contextvars.ContextVar[Mapping[str, str]] = contextvars.ContextVar(
    "current_trace", default=MappingProxyType({})
)
"""Headers such as `traceparent`."""


def exporter_name() -> str:
    if os.environ.get("OTEL_SDK_DISABLED", "").strip().lower() == "true":
        return "none"
    has_endpoint = any(
        os.environ.get(f"OTEL_EXPORTER_OTLP_{name}") for name in ("ENDPOINT", "TRACES_ENDPOINT")
    )
    return os.environ.get("OTEL_TRACES_EXPORTER", "").strip().lower() or ("otlp" if has_endpoint else "none")


def traced_if_asked(handler: "Handler") -> "Handler":
    if (name := exporter_name()) == "none":
        return handler
    with needing("otel", "tracing"):
        from oxherd.handlers.traced import Traced

        return Traced(handler, name)
