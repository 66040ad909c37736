"""All use of the private parts of aiormq and of pamqp, which encodes its frames.

AMQP's strings are any bytes. Those that are not UTF-8 are decoded as surrogates and encoded as they came.
Other connections of the process, such as an application's own, decode as before.
"""

import asyncio
import logging
import ssl
import struct
from collections.abc import AsyncIterator
from typing import Any

import aiormq
from aiormq import exceptions, spec
from aiormq.connection import FrameReceiver, ReceivedFrame
from pamqp import encode, frame
from pamqp.exceptions import UnmarshalingException
from yarl import URL

# aiormq logs every error that it also raises, and the log line includes the URL.
logging.getLogger("aiormq").setLevel(logging.CRITICAL)


class Connection(aiormq.Connection):
    """It tells why it is blocked, which aiormq only logs, and it survives strings that are not UTF-8."""

    def __init__(self, url: URL, context: ssl.SSLContext | None) -> None:
        super().__init__(url, context=context)
        self.blocked: asyncio.Future[str] = self.loop.create_future()

    async def _Connection__handle_connection_blocked(self, blocked: spec.Connection.Blocked) -> None:  # noqa: N802
        if not self.blocked.done():
            self.blocked.set_result(blocked.reason or "no reason given")

    async def _Connection__handle_connection_unblocked(self, _: object) -> None:  # noqa: N802
        if self.blocked.done():
            self.blocked = self.loop.create_future()

    async def _Connection__reader(self, receiver: FrameReceiver) -> None:  # noqa: N802
        await super()._Connection__reader(_frames(receiver.reader))  # type: ignore[misc]


async def _frames(stream: asyncio.StreamReader) -> AsyncIterator[ReceivedFrame]:
    """aiormq's reader fails on a binary correlation id, and closes the connection with its running jobs."""
    while not stream.at_eof():
        try:
            head = await stream.readexactly(7)  # the type, the channel and the size
            data = head + await stream.readexactly(int.from_bytes(head[3:]) + 1)
        except (EOFError, OSError) as error:
            raise exceptions.AMQPConnectionError("the connection was lost") from error
        yield _decoded(data)


def _decoded(data: bytes) -> ReceivedFrame:
    try:
        return frame.unmarshal(data)
    except UnmarshalingException:
        try:
            return frame.unmarshal(_AnyOctets(data))
        except UnmarshalingException as error:
            raise exceptions.InvalidFrameError(str(error)) from error


class _AnyOctets(bytes):
    """pamqp slices a frame and decodes each string's slice. These slices decode whatever they hold."""

    def __getitem__(self, index: Any) -> Any:
        part = super().__getitem__(index)
        return _AnyOctets(part) if isinstance(index, slice) else part

    def decode(self, *_: Any, **__: Any) -> str:
        return super().decode("utf-8", "surrogateescape")


def octets_of(text: str) -> bytes:
    """The bytes from which a string was decoded."""
    return text.encode("utf-8", "surrogateescape")


class Properties(spec.Basic.Properties):
    def encode_property(self, name: str, value: Any) -> bytes:
        if isinstance(value, str):
            return _short_string(value)
        return _table(value) if name == "headers" else super().encode_property(name, value)


def _short_string(text: str) -> bytes:
    return bytes([len(octets := octets_of(text))]) + octets


def _sized(data: bytes) -> bytes:
    return struct.pack(">I", len(data)) + data


def _table(table: dict[str, Any]) -> bytes:
    return _sized(b"".join(_short_string(name) + _field(value) for name, value in table.items()))


def _field(value: Any) -> bytes:
    """Encode a header value. pamqp rejects the bytes that it decodes, writes a double in 32 bits, and writes
    a small integer in one byte.
    """
    if isinstance(value, bytes | str):
        return b"S" + _sized(value if isinstance(value, bytes) else octets_of(value))
    if isinstance(value, float):
        return b"d" + struct.pack(">d", value)
    if type(value) is int:
        return b"I" + struct.pack(">i", value) if abs(value) < 2**31 else b"l" + struct.pack(">q", value)
    if isinstance(value, dict):
        return b"F" + _table(value)
    if isinstance(value, list):
        return b"A" + _sized(b"".join(map(_field, value)))
    return encode.encode_table_value(value)
