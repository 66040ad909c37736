"""Messages as imqueue stores them: `{id, message, from}` as JSON, which may be gzipped."""

import gzip
import json
import uuid
import zlib
from typing import Any, NoReturn
from urllib.parse import unquote

from oxherd_backends.brokers.engine.broker import ID_HEADER, Message
from oxherd_backends.brokers.imqueue.settings import CAPABILITIES
from oxherd_backends.contract import json_text, payloads
from oxherd_backends.contract.consuming import JSON
from oxherd_backends.contract.errors import InvalidJob
from oxherd_backends.helpers.clock import now_ms
from oxherd_backends.helpers.text import bytes_of

FROM_HEADER = "imqueue-from"
UNREADABLE = "application/vnd.oxherd.imqueue-packet"
"""The content type of a dead letter that could not be unpacked. It is replayed byte for byte."""
LARGEST_ENVELOPE = CAPABILITIES.largest_message + 2**20
# Node sends gzip's bytes as text, one character each, so Redis holds their UTF-8.
GZIP_START = "\x1f\x8b".encode()


class Unreadable(Exception):
    pass


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not JSON")


def _read_json(text: bytes) -> Any:
    return json.loads(text.decode(), parse_float=json_text.read_number, parse_constant=_refuse_constant)


def _write_json(value: object) -> bytes:
    try:
        return payloads.encode(value, "message")
    except InvalidJob:  # JavaScript's strings can hold half a surrogate pair
        return json_text.write(value, compact=True).encode(errors="backslashreplace")


def _is_json(message: Message) -> bool:
    try:
        _read_json(message.body)
    except (ValueError, RecursionError):
        return False
    return "json" in message.headers.get("content-type", JSON).lower()


def pack(message: Message, *, gzipped: bool) -> tuple[str, bytes]:
    """Return the message's id and its packet."""
    headers, nonce = dict(message.headers), str(uuid.uuid4())
    message_id = message.id or unquote(headers.pop(ID_HEADER, "")) or nonce
    if headers.pop("content-type", None) == UNREADABLE:
        return message_id, message.body
    if not _is_json(message):
        raise InvalidJob("imqueue cannot take data that is not JSON")
    sender = headers.pop(FROM_HEADER, "oxherd")
    # Without the nonce, two equal delayed messages would be one member of the sorted set.
    ours = {"headers": headers, "sentAt": now_ms(), "nonce": nonce}
    rest = _write_json({"id": message_id, "from": sender, "oxherd": ours})
    packet = b'%b,"message":%b}' % (rest[:-1], message.body)
    if len(packet) > LARGEST_ENVELOPE:
        raise InvalidJob(f"imqueue cannot take more than {LARGEST_ENVELOPE:,} bytes of data and headers")
    return message_id, gzip.compress(packet, 6).decode("latin-1").encode() if gzipped else packet


def _inflate(packet: bytes) -> bytes:
    stream = zlib.decompressobj(16 + zlib.MAX_WBITS)
    text = stream.decompress(packet.decode().encode("latin-1"), LARGEST_ENVELOPE + 1)
    if not stream.eof and len(text) <= LARGEST_ENVELOPE:
        raise Unreadable("the gzipped message is cut short")
    return text


def unpack(packet: bytes) -> tuple[Message, int | None]:
    """Return the message and its send time, which only Oxherd's messages have. Raises `Unreadable`."""
    try:
        text = _inflate(packet) if packet.startswith(GZIP_START) else packet
        if len(text) > LARGEST_ENVELOPE:
            raise Unreadable(f"the message takes more than {LARGEST_ENVELOPE:,} bytes")
        envelope = _read_json(text)
        if not isinstance(envelope, dict) or not isinstance(envelope.get("id"), str):
            raise Unreadable("the message is not in imqueue's envelope")
        body = _write_json(envelope.get("message"))
        ours = _object(envelope.get("oxherd"))
        headers = {**_object(ours.get("headers")), FROM_HEADER: envelope.get("from"), "content-type": JSON}
        message_id = bytes_of(envelope["id"]).decode()
    except (ValueError, RecursionError, zlib.error):
        raise Unreadable("the message is neither JSON nor gzipped JSON") from None
    sent_at = ours.get("sentAt")
    return (
        Message(body, {name: value for name, value in headers.items() if isinstance(value, str)}, message_id),
        sent_at if isinstance(sent_at, int) and 0 < sent_at < 10**14 else None,
    )


def _object(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}
