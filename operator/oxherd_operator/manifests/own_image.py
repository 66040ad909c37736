"""The environment from which a user's own consumer learns its connection. See docs/guides/own-image.md."""

import json

from oxherd_api.errors import TerminalError
from oxherd_api.kinds import Json
from oxherd_api.queue_server import QueueServer, SecretKey
from oxherd_api.worker import Worker
from oxherd_backends.connections.urls import resolve_url
from oxherd_backends.contract.errors import InvalidSettings
from oxherd_backends.helpers.durations import millis
from oxherd_backends.registry import DRIVERS
from oxherd_operator.manifests import managed_redis
from oxherd_operator.manifests.connection import secret_keys, server_settings
from oxherd_operator.manifests.pods import literal


def environment(worker: Worker, server: QueueServer) -> list[Json]:
    settings, driver = server_settings(server), DRIVERS[server.spec.backend]
    values: dict[str, object] = {
        "BACKEND": settings.backend,
        "QUEUE": worker.spec.queue,
        "QUEUES": json.dumps({each.name: each.weight for each in queues})
        if (queues := worker.spec.queues)
        else None,
        "CONCURRENCY": worker.spec.slots,
        "DRAIN_TIMEOUT_MS": millis(worker.spec.drain_timeout),
        "TLS": "true" if settings.tls else None,
        "TLS_SERVER_NAME": settings.tls_server_name,
        "TLS_INSECURE_SKIP_VERIFY": "true" if settings.tls_insecure_skip_verify else None,
    }
    options = settings.backend_options(driver.settings)
    values |= options.environment()
    if settings.url:  # otherwise it is in a Secret, which the operator cannot read
        try:
            plain = settings.model_copy(update={"secrets": {}})
            scheme = settings.url.partition("://")[0].lower()
            url = resolve_url(plain, driver.url_schemes, options.port_of(scheme))
        except InvalidSettings as error:
            raise TerminalError(error.reason, f"QueueServer {server.name}: {error}") from None
        host, port = url.addresses[0]
        values |= {
            "URL": settings.url,
            "HOST": host,
            "PORT": port,
            "DATABASE": url.path,
            "USERNAME": url.username,
        }
        values["TLS"] = "true" if settings.tls or options.requires_tls(url.scheme, url.query) else None
    for name, source in secret_keys(server).items():
        if name in ("ca", "cert", "key"):
            values[f"TLS_{name.upper()}_FILE"] = settings.secrets[name].path
        else:
            values[name.upper()] = source
    if server.spec.connection is None:
        values["URL"] = SecretKey(name=managed_redis.secret_name(server), key="url")
    return [_variable(f"OXHERD_{name}", value) for name, value in values.items() if value not in (None, "")]


def _variable(name: str, value: object) -> Json:
    if isinstance(value, SecretKey):
        return {"name": name, "valueFrom": {"secretKeyRef": {"name": value.name, "key": value.key}}}
    return {"name": name, "value": literal(str(value))}
