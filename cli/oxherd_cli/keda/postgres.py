"""The postgresql trigger, whose query the `sql` backend runs."""

import re
import shlex
from urllib.parse import quote, urlencode

from oxherd_cli.keda.addresses import parse_address, parse_hosts, place_username
from oxherd_cli.keda.fields import check_rendered
from oxherd_cli.keda.notes import Unconvertible
from oxherd_cli.keda.server import Queue, Server, url_of
from oxherd_cli.keda.trigger import Trigger
from oxherd_cli.keda.values import InSecret, Unknown, Value

_KEPT_PARAMETERS = ("sslmode", "options", "connect_timeout", "target_session_attrs", "channel_binding")
_PARTS = {
    "host": ("host",),
    "port": ("port",),
    "user": ("userName", "username"),
    "dbname": ("dbName",),
    "sslmode": ("sslmode",),
}


def postgresql(trigger: Trigger) -> Queue:
    if (query := trigger.metadata.raw("query")) is None:
        raise Unconvertible(f"{trigger.metadata.at('query')} is missing")
    if re.search(r"(?is)dblink.*(password\s*=|://)", query):
        raise Unconvertible("its query may hold a password for dblink, which a QueueServer would show")
    # Other placeholders look like SQL: <a>, $TAG$ and '{{1,2}}'.
    for placeholder in re.findall(r"\$\{\w+|\{\{-? *\.", query):
        check_rendered(trigger.metadata.at("query"), placeholder)
    server = _server(trigger)
    server.settings = {"query": query}
    trigger.notes.check(
        "its result counts as waiting jobs. Unless it includes running jobs, add a column named active",
        field=trigger.metadata.at("query"),
    )
    return Queue(server, [trigger.workload.name], trigger.jobs_per_pod("targetQueryValue"))


def _server(trigger: Trigger) -> Server:
    connection, password = trigger.value("connection"), trigger.credential("password")
    if connection is None and not trigger.value("host"):
        connection = trigger.address("connection")
    if isinstance(connection, InSecret):
        trigger.notes.check(f"{connection} must be a postgres:// URL, and not of the form host=… user=…")
        return Server("sql", connection, password=password)
    if isinstance(connection, Unknown):
        return Server("sql", Unknown(f"{connection}, as a postgres:// URL"), password=password)
    parts: dict[str, Value | None]
    if connection is None:
        parts = {part: trigger.value(*names) for part, names in _PARTS.items()}
    else:
        parts = dict(_parse_connection(connection))
    password = parts.pop("password", None) or password
    host, port, database = parts.pop("host", None), parts.pop("port", None), parts.pop("dbname", None)
    if not host:
        raise Unconvertible("the connection names no host")
    if isinstance(host, str):
        host = ",".join(parse_hosts("host", host))
    if isinstance(port, str) and not check_rendered("port", port).isdecimal():
        raise Unconvertible("port must be a number")
    if isinstance(database, str):
        database = quote(check_rendered("dbName", database), safe="%")
    login, username = place_username(parts.pop("user", None))
    url = url_of("postgres://", login, host, port and ":", port, "/", database, *_query(trigger, parts))
    return Server("sql", url, username=username, password=password)


def _parse_connection(text: str) -> dict[str, str | None]:
    """A URL, or libpq's `host=… user=…`."""
    if re.match(r"[\w+]+://", text):
        url = parse_address("the connection", text)
        login = {"user": url.username, "password": url.password}
        return {**url.query, "host": ",".join(url.hosts), "dbname": url.path, **login}
    try:
        pairs = [word.partition("=") for word in shlex.split(re.sub(r"\s*=\s*", "=", text[:10_000]))]
    except ValueError:
        pairs = []
    if not pairs or any(not equals or ("=" in value and name in _PARTS) for name, equals, value in pairs):
        raise Unconvertible("the connection must be a postgres:// URL, or of the form host=… user=…")
    return {name: value for name, _, value in pairs}


def _query(trigger: Trigger, parameters: dict[str, Value | None]) -> list[Value]:
    if any(value and name not in _KEPT_PARAMETERS for name, value in parameters.items()):
        trigger.notes.dropped("the connection", f"its parameters other than {', '.join(_KEPT_PARAMETERS)}")
    parts: list[Value] = []
    for name in _KEPT_PARAMETERS:
        if isinstance(value := parameters.get(name), str):
            parts += ["&" if parts else "?", urlencode({name: check_rendered(name, value)})]
        elif value:
            parts += ["&" if parts else "?", f"{name}=", value]
    return parts
