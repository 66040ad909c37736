"""Taking an address apart, so that its password can be left out."""

import re
from dataclasses import dataclass, field
from urllib.parse import parse_qsl, quote, unquote

from oxherd_cli.keda.fields import check_rendered
from oxherd_cli.keda.notes import Unconvertible
from oxherd_cli.keda.values import Value

_HOST = re.compile(r"(\[[0-9a-fA-F:.]+\]|[\w.-]{1,253})(:[0-9]{1,5})?", re.ASCII)
_QUERY_PASSWORD = re.compile(r"(?<=[?&])password=[^&]*", re.IGNORECASE)
_LONGEST = 1500


@dataclass(frozen=True)
class Address:
    scheme: str
    hosts: list[str]
    path: str
    query: dict[str, str] = field(repr=False)
    username: str | None
    password: str | None = field(repr=False)


def parse_address(field_name: str, text: str) -> Address:
    """A URL, or hosts alone. urlsplit would take part of a password such as p@ss/w#rd for the host."""
    in_query = _QUERY_PASSWORD.search(text)
    scheme = re.match(r"([a-zA-Z][a-zA-Z0-9+]*)://", text := _QUERY_PASSWORD.sub("", text))
    login, _, rest = text[scheme.end() if scheme else 0 :].rpartition("@")
    if re.search(r"[?&]\w{1,40}=", login):
        raise Unconvertible(f"{field_name} has an @ that may belong to a parameter. Write that one as %40")
    username, _, password = login.partition(":")
    location, _, query = rest.partition("?")
    hosts, _, path = check_rendered(field_name, location).partition("/")
    if "=" in path:
        raise Unconvertible(f"{field_name} has parameters that no ? introduces")
    return Address(
        scheme=scheme[1].lower() if scheme else "",
        hosts=parse_hosts(field_name, hosts),
        path=path,
        query=dict(parse_qsl(query)),
        username=unquote(check_rendered(field_name, username)) or None,
        password=password or (in_query[0] if in_query else None),
    )


def parse_hosts(field_name: str, text: str) -> list[str]:
    hosts = [host.strip() for host in check_rendered(field_name, text).strip(", ").split(",")]
    if len(text) > _LONGEST or not all(_HOST.fullmatch(host) for host in hosts):
        raise Unconvertible(f"{field_name} must have HOST or HOST:PORT, with commas between several")
    return hosts


def without_port(host: str) -> str:
    return re.sub(r":[0-9]+$", "", host)


def place_username(username: Value | None) -> tuple[str, Value | None]:
    """A user name's part of a URL, and its value for `usernameFrom`. Only text goes into the URL."""
    if isinstance(username, str):
        return f"{quote(check_rendered('the user name', username), safe='')}@", None
    return "", username
