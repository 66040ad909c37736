"""A server's address and credentials, as they are at this moment, and trying its hosts."""

import contextlib
import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import TypeVar
from urllib.parse import parse_qsl, unquote

from oxherd_backends.contract.errors import InvalidSettings, NotConnected, Unreachable
from oxherd_backends.contract.settings import ServerSettings

# urlsplit would take part of a password such as p@ss/w#rd for the host, and errors would show it.
_URL = re.compile(
    r"(?P<scheme>[a-z][a-z0-9+]*)://(?:(?P<username>[^:]*)(?::(?P<password>.*))?@)?"
    r"(?P<hosts>[^/?@]+)(?:/(?P<path>[^?@]*))?(?:\?(?P<query>[^@]*))?",
    re.IGNORECASE,
)
_HOST = re.compile(r"(?:\[(?P<ipv6>[0-9a-fA-F:.]+)\]|(?P<name>[\w.-]+))(?::(?P<port>[0-9]{1,5}))?")

Address = tuple[str, int]
T = TypeVar("T")


@dataclass(frozen=True)
class ServerUrl:
    scheme: str
    addresses: tuple[Address, ...]
    path: str
    query: dict[str, str] = field(repr=False)
    username: str | None = field(repr=False)
    password: str | None = field(repr=False)


def resolve_url(settings: ServerSettings, schemes: tuple[str, ...], default_port: int) -> ServerUrl:
    """A username or password from a Secret wins over one inside the URL."""
    text = (settings.secret("url") or settings.url or "").strip()
    # Celery lists a server's hosts as whole URLs between semicolons. All but the hosts come from the first.
    separator = rf";\s*(?=(?:{'|'.join(map(re.escape, schemes))})://)"
    parts = re.split(separator, text)
    url, *others = [_parse(each.removesuffix(";") if parts[1:] else each, schemes) for each in parts]
    hosts = [host.strip() for each in (url, *others) for host in each["hosts"].split(",")]
    return ServerUrl(
        scheme=url["scheme"].lower(),
        addresses=tuple(_address(host, default_port) for host in hosts),
        path=unquote(url["path"] or ""),
        query=dict(parse_qsl(url["query"] or "")),
        username=settings.secret("username") or unquote(url["username"] or "") or None,
        password=settings.secret("password") or unquote(url["password"] or "") or None,
    )


def _parse(text: str, schemes: tuple[str, ...]) -> re.Match[str]:
    url = _URL.fullmatch(text)
    if not url or url["scheme"].lower() not in schemes:
        starts = " or ".join(f"{scheme}://HOST" for scheme in schemes)
        raise InvalidSettings(f"the connection's url must begin with {starts}")
    return url


def _address(text: str, default_port: int) -> Address:
    host = _HOST.fullmatch(text)
    if not host or not 0 < (port := int(host["port"] or default_port)) < 65536:
        raise InvalidSettings("the connection's url needs HOST or HOST:PORT, with a port from 1 to 65535")
    return host["ipv6"] or host["name"], port


async def first_reachable(url: ServerUrl, connect: Callable[[Address], Awaitable[T]]) -> T:
    """Try the URL's hosts in order. If none can be reached, the last one's error is raised."""
    for address in url.addresses[:-1]:
        with contextlib.suppress(Unreachable):
            return await connect(address)
    return await connect(url.addresses[-1])


def not_connected(server: str, cause: BaseException | None) -> NotConnected:
    """It leaves out the error's own text, which can quote the URL."""
    detail = getattr(cause, "verify_message", None) or getattr(cause, "strerror", None)
    return NotConnected(f"cannot connect to {server}: {detail or type(cause).__name__}")
