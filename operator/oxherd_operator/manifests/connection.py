"""How a pod learns to reach a QueueServer's backend.

The operator never sees a credential: it mounts the Secrets by reference. They are optional volumes,
so that a pod starts without them and can report by name which one is missing.
"""

from collections.abc import Container
from pathlib import Path

from oxherd_api.kinds import Json
from oxherd_api.queue_server import QueueServer, SecretKey
from oxherd_backends.contract.options import JobDefaults
from oxherd_backends.contract.parts import FailureLog
from oxherd_backends.contract.settings import (
    SETTINGS_VARIABLE,
    DeliveryRules,
    SecretFile,
    SecretName,
    ServerSettings,
)
from oxherd_backends.registry import DRIVERS
from oxherd_operator.manifests import managed_redis
from oxherd_operator.manifests.pods import literal

_DIRECTORY = Path("/var/run/oxherd/credentials")
CREDENTIALS_MOUNT = {"name": "oxherd-credentials", "mountPath": str(_DIRECTORY), "readOnly": True}


def secret_keys(server: QueueServer) -> dict[SecretName, SecretKey]:
    if (connection := server.spec.connection) is None:
        return {"password": SecretKey(name=managed_redis.secret_name(server), key="password")}
    keys: dict[SecretName, SecretKey | None] = {
        "url": connection.url_from,
        "username": connection.username_from,
        "password": connection.password_from,
    }
    if tls := connection.tls:
        keys |= {"ca": tls.ca_from, "cert": tls.cert_from, "key": tls.key_from}
    return {name: key for name, key in keys.items() if key}


def server_settings(server: QueueServer, queues: Container[str] | None = None) -> ServerSettings:
    """`queues` limits the delivery rules to a Worker's own queues, so that an edit of another queue's does
    not restart its pods.
    """
    spec = server.spec

    def secret_file(name: SecretName, source: SecretKey) -> SecretFile:
        block = "connection.tls" if name in ("ca", "cert", "key") else "connection"
        field = f"spec.{block}.{name}From" if spec.connection else "the managed Redis"
        missing = (
            f'Secret {source.name} does not exist or has no key "{source.key}" '
            f"({field} of QueueServer {server.name})"
        )
        return SecretFile(path=_DIRECTORY / name, missing=missing)

    options, tls = getattr(spec, spec.backend), spec.connection.tls if spec.connection else None
    rules = {
        each.name: DeliveryRules(**{field: getattr(each, field) for field in DeliveryRules.model_fields})
        for each in spec.queues or ()
        if queues is None or each.name in queues
    }
    return ServerSettings(
        queues={name: each for name, each in rules.items() if each != DeliveryRules()},
        backend=spec.backend,
        url=spec.connection.url if spec.connection else managed_redis.url(server),
        secrets={name: secret_file(name, source) for name, source in secret_keys(server).items()},
        tls=tls is not None,
        tls_server_name=tls.server_name if tls else None,
        tls_insecure_skip_verify=bool(tls and tls.insecure_skip_verify),
        options=options.model_dump(mode="json", exclude_defaults=True) if options else {},
        defaults=spec.defaults or JobDefaults(),
    )


def settings_text(
    server: QueueServer, queues: Container[str] | None = None, failure_queue: str | None = None
) -> str:
    settings = server_settings(server, queues)
    if failure_queue and not DRIVERS[settings.backend].capabilities.offers(FailureLog):
        settings = settings.model_copy(update={"failure_queue": failure_queue})
    # Defaults are left out, so that a release which adds a setting changes no pod.
    return settings.model_dump_json(exclude_defaults=True)


def settings_variable(
    server: QueueServer, queues: Container[str] | None = None, failure_queue: str | None = None
) -> Json:
    return {"name": SETTINGS_VARIABLE, "value": literal(settings_text(server, queues, failure_queue))}


def credentials_volume(server: QueueServer) -> Json:
    sources = [
        {"secret": {"name": source.name, "optional": True, "items": [{"key": source.key, "path": name}]}}
        for name, source in secret_keys(server).items()
    ]
    return {"name": CREDENTIALS_MOUNT["name"], "projected": {"sources": sources}}
