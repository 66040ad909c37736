"""A message's header block. The library's dict would keep one value of a repeated header, and only text."""

import functools
import re

from oxherd_backends.brokers.engine.broker import Message, header_name
from oxherd_backends.contract.errors import InvalidJob
from oxherd_backends.helpers.text import text_of

_NAME = re.compile(r"[!#$%&'*+\-.^_`|~0-9A-Za-z]+")
_ONE_LINE = str.maketrans("\r\n", "  ")

Lines = dict[str, list[bytes]]
"""A message's `properties`: the lines of each header, as they were received."""


def _value(line: bytes) -> str:
    return text_of(line.partition(b":")[2].strip())


@functools.lru_cache(maxsize=256)
def _name(start: bytes) -> str | None:
    return header_name(name) if _NAME.fullmatch(name := text_of(start.strip())) else None


def read_message(body: bytes, block: bytes, default_id: str) -> Message:
    """Build a message, without the `Nats-` headers: they apply to one publication, and not to copies."""
    lines: Lines = {}
    headers, message_id = {}, default_id
    for line in block.split(b"\r\n")[1:]:
        start, colon, _ = line.partition(b":")
        if colon and (name := _name(start)):
            lines.setdefault(name, []).append(line)
            if not name.startswith("Nats-"):
                headers[name] = _value(line)
            elif name == "Nats-Msg-Id":
                message_id = _value(line)
    return Message(body, headers, message_id, properties=lines)


def header_block(message: Message, most_bytes: int) -> bytes:
    """Encode the headers, and check the size, because the server disconnects on an oversized message."""
    received: Lines = message.properties or {}
    lines = []
    for name, value in {**message.headers, **({"Nats-Msg-Id": message.id} if message.id else {})}.items():
        if name in received and _value(received[name][-1]) == value:
            lines += received[name]
        elif _NAME.fullmatch(name.strip()):
            lines.append(f"{name.strip()}: {value.strip().translate(_ONE_LINE)}".encode())
        elif name.strip():
            raise InvalidJob("nats cannot take a header whose name HTTP would not allow")
    block = b"\r\n".join([b"NATS/1.0", *lines, b"", b""]) if lines else b""
    if (size := len(message.body) + len(block)) > most_bytes:
        raise InvalidJob(f"data and headers take {size:,} bytes, and this NATS takes {most_bytes:,} at most")
    return block
