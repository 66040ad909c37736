"""The one place that knows every driver. A driver's client library is imported when it is opened."""

import pkgutil
from dataclasses import dataclass

from oxherd_backends.errors import InvalidSettings
from oxherd_backends.postgres.settings import PostgresSettings
from oxherd_backends.redis.settings import RedisSettings
from oxherd_backends.seam import Backend
from oxherd_backends.settings import BackendSettings, ServerSettings


@dataclass(frozen=True)
class Driver:
    factory: str
    """`module:name` of a callable that takes `ServerSettings` and returns a `Backend`."""
    settings: type[BackendSettings]
    url_schemes: tuple[str, ...]


DRIVERS = {
    "redis": Driver("oxherd_backends.redis.backend:open_redis", RedisSettings, ("redis", "rediss")),
    "postgres": Driver(
        "oxherd_backends.postgres.backend:open_postgres", PostgresSettings, ("postgres", "postgresql")
    ),
}


def open_backend(settings: ServerSettings) -> Backend:
    """Nothing is dialled until the first call on the result."""
    if settings.backend not in DRIVERS:
        raise InvalidSettings(f"backend {settings.backend!r} is not one of {', '.join(DRIVERS)}")
    backend: Backend = pkgutil.resolve_name(DRIVERS[settings.backend].factory)(settings)
    return backend


def backend_for_url(url: str) -> str | None:
    scheme = url.strip().lower().partition("://")[0]
    return next((name for name, driver in DRIVERS.items() if scheme in driver.url_schemes), None)
