"""What the parameters of a PostgreSQL URL ask for, in the spellings of libpq, Prisma, Node and consoles.

A parameter that only tunes another client is ignored. One that asks for security is met or refused.
"""

import logging
import ssl
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from oxherd_backends.connections.postgres.tls_demands import DEMANDS
from oxherd_backends.connections.tls import tls_context
from oxherd_backends.contract.errors import InvalidSettings
from oxherd_backends.contract.settings import SecretFile, SecretName, ServerSettings

log = logging.getLogger(__name__)

CONNECT_SECONDS, LONGEST_CONNECT_SECONDS = 3, 60
_MODES = ("disable", "allow", "prefer", "require", "verify-ca", "verify-full")  # the weakest is first
_FILES: dict[str, SecretName] = {"sslrootcert": "ca", "sslcert": "cert", "sslkey": "key"}
_CHOICES = {
    "sslmode": (*_MODES, "no-verify"),
    "ssl": ("true", "require", "false"),
    "sslaccept": ("strict", "accept_invalid_certs"),
    "sslnegotiation": ("postgres", "direct"),
    "channel_binding": ("disable", "prefer", "require"),
    "gssencmode": ("disable", "prefer"),
    "target_session_attrs": ("read-write", "primary", "any"),
}
_USED = (*_CHOICES, *_FILES, "options", "connect_timeout")
_IGNORED = {
    # libpq's. Oxherd names its own sessions, since workers are listed by those names.
    *("application_name", "fallback_application_name", "client_encoding", "tcp_user_timeout"),
    *("keepalives", "keepalives_idle", "keepalives_interval", "keepalives_count"),
    # Prisma's. Its schema is the application's, and BullMQ's tables do not belong there.
    *("schema", "pgbouncer", "connection_limit", "pool_timeout", "socket_timeout", "statement_cache_size"),
    *("max_connection_lifetime", "max_idle_connection_lifetime"),
    # Supabase's and node-postgres's.
    *("supa", "workaround", "uselibpqcompat"),
}
_BINDING = (
    "Oxherd cannot do channel binding, so for the url's channel_binding=require it verifies the server's "
    "certificate and name instead"
)


@dataclass(frozen=True)
class Parameters:
    arguments: dict[str, Any] = field(repr=False)
    """For `asyncpg.connect`."""
    connect_seconds: int
    tls_advice: str | None
    """What to add to the error if the server's certificate is rejected."""


def read_parameters(settings: ServerSettings, query: dict[str, str]) -> Parameters:
    given = _checked(query)
    arguments = _tls_arguments(settings, given)
    if options := given.get("options"):
        arguments["server_settings"] = {"options": options}
    advice = None
    if given.get("channel_binding") == "require":
        _log_once(logging.WARNING, _BINDING)
        advice = f"{_BINDING}: give a private CA in connection.tls.caFrom or sslrootcert"
    if ignored := sorted(query.keys() & _IGNORED):
        note = ". BullMQ's schema is set by postgres.schema" if "schema" in ignored else ""
        _log_once(logging.INFO, f"these parameters of the url are ignored: {', '.join(ignored)}{note}")
    return Parameters(arguments, _connect_seconds(given), advice)


@cache  # not at each connect
def _log_once(level: int, message: str) -> None:
    log.log(level, "%s", message)


def _checked(query: dict[str, str]) -> dict[str, str]:
    for name, value in query.items():
        if name not in _USED and name not in _IGNORED:
            raise InvalidSettings(
                f"the url's parameter {name!r} is not one of those that Oxherd can follow "
                f"({', '.join(_USED)}) or safely ignore: remove it"
            )
        if name in _CHOICES and value.lower() not in _CHOICES[name]:
            raise InvalidSettings(f"the url's {name} must be one of {', '.join(_CHOICES[name])}")
    given = {name: value.lower() if name in _CHOICES else value for name, value in query.items()}
    if given.get("sslmode") == "no-verify":
        given["sslmode"] = "require"
    if "sslaccept" in given and "sslcert" in given and "sslkey" not in given:
        given.setdefault("sslrootcert", given.pop("sslcert"))  # in Prisma's URLs, sslcert is the CA
    return given


def _connect_seconds(given: dict[str, str]) -> int:
    if not (text := given.get("connect_timeout", str(CONNECT_SECONDS))).isdecimal():
        raise InvalidSettings("the url's connect_timeout must be a whole number of seconds")
    # To libpq, 0 means no limit.
    return min(max(int(text) or LONGEST_CONNECT_SECONDS, CONNECT_SECONDS), LONGEST_CONNECT_SECONDS)


def _mode(settings: ServerSettings, given: dict[str, str]) -> str:
    """Return the weakest sslmode that meets every demand of the settings and the URL."""
    demands = {f"{name}={value}": mode for (name, value), mode in DEMANDS.items() if given.get(name) == value}
    if "sslmode" in given:
        demands[f"sslmode={given['sslmode']}"] = given["sslmode"]
    elif given.get("sslrootcert") == "system":
        demands["sslrootcert=system"] = "verify-full"
    elif given.get("ssl") == "true":  # by itself, it makes node-postgres and JDBC verify
        demands["ssl=true"] = "verify-full"
    strongest = max(demands, key=lambda demand: _MODES.index(demands[demand]), default="")
    mode = demands.get(strongest, "prefer")
    if settings.tls_insecure_skip_verify:
        if mode.startswith("verify"):
            raise InvalidSettings(
                f"the url's {strongest} asks for verification, and connection.tls.insecureSkipVerify "
                "turns it off: remove one of them"
            )
        return "require"
    if settings.tls:
        return "verify-full"
    if given.get("sslmode") == "disable" and mode != "disable":
        raise InvalidSettings(f"the url's {strongest} needs TLS, and sslmode=disable turns it off")
    return mode


def _tls_arguments(settings: ServerSettings, given: dict[str, str]) -> dict[str, Any]:
    mode, system_ca = _mode(settings, given), given.get("sslrootcert") == "system"
    files = {_FILES[name]: SecretFile(path=Path(path)) for name, path in given.items() if name in _FILES}
    if system_ca:
        del files["ca"]
    settings = settings.model_copy(update={"secrets": files | settings.secrets})
    has_ca = "ca" in settings.secrets
    if mode != "verify-full" and (system_ca or (mode == "verify-ca" and not has_ca)):
        raise InvalidSettings(f"sslmode={mode} would trust any public certificate: use verify-full, or a CA")
    if mode in ("disable", "allow", "prefer"):
        # asyncpg falls back from one transport to the other only with a context that it made itself.
        paths = {name: settings.secret_path(_FILES[name]) for name in ("sslcert", "sslkey")}
        return {"ssl": mode, "dsn": f"postgres://?{urlencode({n: p for n, p in paths.items() if p})}"}
    context = tls_context(settings, pin_name=True)
    context.check_hostname = mode == "verify-full"
    if mode == "require" and not has_ca:
        context.verify_mode = ssl.CERT_NONE
    return {"ssl": context}
