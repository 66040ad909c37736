"""A message's AMQP properties, which its copies and dead letters keep."""

import hashlib
import struct
import uuid
from datetime import UTC, datetime
from typing import Any

from aiormq import spec
from aiormq.abc import DeliveredMessage
from pamqp import decode, encode

from oxherd_backends.brokers.engine.broker import Message, Received
from oxherd_backends.contract.errors import InvalidJob
from oxherd_backends.helpers.clock import now_ms

LONGEST_PROPERTY = 255
SENT_HEADER = "oxherd-sent-at"
"""The send time in milliseconds, set where `timestamp` is too coarse or is the original message's."""
DELAY_HEADER = "oxherd-delay"
"""The whole delay in milliseconds, of which one delay queue may hold only a part."""
EXPIRATION_HEADER, USER_HEADER = "oxherd-expiration", "oxherd-user-id"
_ROUTING_HEADERS = ("CC", "BCC")
_HIDDEN_HEADERS = (
    *("x-death", "x-first-death", "x-last-death", "x-delivery-count", "x-acquired-count"),
    *(SENT_HEADER, DELAY_HEADER, EXPIRATION_HEADER),
)
_KEPT = ("content_encoding", "priority", "correlation_id", "reply_to", "message_type", "app_id")


def _short_string(data: bytes) -> tuple[int, str]:
    return 1 + data[0], data[1 : 1 + data[0]].decode(errors="surrogateescape")


# pamqp's own decoder fails on a binary correlation id, which closes the connection with all its running jobs.
decode.METHODS["shortstr"] = _short_string


def _octets(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


class _Properties(spec.Basic.Properties):
    def encode_property(self, name: str, value: Any) -> bytes:
        if isinstance(value, str):
            return bytes([len(octets := _octets(value))]) + octets
        return _table(value) if name == "headers" else super().encode_property(name, value)


def _sized(data: bytes) -> bytes:
    return struct.pack(">I", len(data)) + data


def _table(table: dict[str, Any]) -> bytes:
    return _sized(b"".join(encode.short_string(name) + _field(value) for name, value in table.items()))


def _field(value: Any) -> bytes:
    """Encode a header value. pamqp rejects the bytes that it decodes, writes a double in 32 bits, and writes
    a small integer in one byte.
    """
    if isinstance(value, bytes):
        return b"S" + _sized(value)
    if isinstance(value, float):
        return b"d" + struct.pack(">d", value)
    if type(value) is int:
        return b"I" + struct.pack(">i", value) if abs(value) < 2**31 else b"l" + struct.pack(">q", value)
    if isinstance(value, dict):
        return b"F" + _table(value)
    if isinstance(value, list):
        return b"A" + _sized(b"".join(map(_field, value)))
    return encode.encode_table_value(value)


def _text(value: Any) -> str:
    return value.decode(errors="replace") if isinstance(value, bytes | bytearray) else str(value)


def _printable(short_string: str) -> str:
    return _octets(short_string).decode(errors="backslashreplace")


def received_of(delivery: DeliveredMessage) -> Received:
    properties, native = delivery.header.properties, delivery.header.properties.headers or {}
    headers = {name: _text(value) for name, value in native.items() if not name.startswith(_HIDDEN_HEADERS)}
    if properties.content_type:
        headers["content-type"] = _octets(properties.content_type).decode(errors="ignore")
    # A classic queue says only whether there was an earlier delivery.
    earlier = native.get("x-delivery-count", int(bool(delivery.redelivered)))
    message_id = _printable(properties.message_id or "") or hashlib.sha256(delivery.body).hexdigest()[:32]
    if not isinstance(sent_at := native.get(SENT_HEADER), int):
        sent_at = int(properties.timestamp.timestamp() * 1000) if properties.timestamp else None
    deliveries = 1 + (earlier if isinstance(earlier, int) else 0)
    message = Message(delivery.body, headers, message_id, properties=properties)
    return Received(message, deliveries, sent_at, delivery)


def properties_of(message: Message, *, may_expire: bool) -> spec.Basic.Properties:
    """Build the AMQP properties.

    Unless `may_expire`, the expiration moves to a header, since it would end a delay early or drop a dead
    letter.
    """
    headers: dict[str, Any] = dict(message.headers)
    if len((content_type := headers.pop("content-type", "")).encode()) > LONGEST_PROPERTY:
        raise InvalidJob(f"rabbitmq cannot take a content-type of more than {LONGEST_PROPERTY} bytes")
    if any(len(name.encode()) > LONGEST_PROPERTY for name in headers):
        raise InvalidJob(f"rabbitmq cannot take a header name of more than {LONGEST_PROPERTY} bytes")
    original: spec.Basic.Properties | None = message.properties
    message_id = (original.message_id if original else None) or message.id or uuid.uuid4().hex
    if len(encoded_id := _octets(message_id)) > LONGEST_PROPERTY:
        message_id = hashlib.sha256(encoded_id).hexdigest()
    properties = _Properties(
        content_type=content_type or None,
        headers=headers,
        delivery_mode=2,
        message_id=message_id,
        timestamp=datetime.now(UTC),
    )
    if original or message.delay_ms:
        headers[SENT_HEADER] = now_ms()
    if message.delay_ms:
        headers[DELAY_HEADER] = message.delay_ms
    if original:
        _carry_over(original, properties, headers, may_expire)
    for name in _ROUTING_HEADERS:  # RabbitMQ would send the message to other queues too
        if name in headers:
            headers[f"oxherd-{name.lower()}"] = headers.pop(name)
    return properties


def _carry_over(
    original: spec.Basic.Properties, copy: spec.Basic.Properties, headers: dict[str, Any], may_expire: bool
) -> None:
    for name in _KEPT:
        setattr(copy, name, getattr(original, name))
    copy.timestamp = original.timestamp or copy.timestamp
    native = original.headers or {}
    headers |= {name: value for name, value in native.items() if headers.get(name) == _text(value)}
    if original.user_id:  # RabbitMQ refuses any name but the sender's own
        headers[USER_HEADER] = _printable(original.user_id)
    if (expiration := _text(original.expiration or native.get(EXPIRATION_HEADER, ""))).isdecimal():
        if may_expire:
            copy.expiration = expiration
        else:
            headers[EXPIRATION_HEADER] = expiration
