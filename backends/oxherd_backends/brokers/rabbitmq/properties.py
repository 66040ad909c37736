"""A message's AMQP properties, which its copies and dead letters keep."""

import hashlib
import uuid
from datetime import UTC, datetime
from typing import Any

from aiormq import spec
from aiormq.abc import DeliveredMessage

from oxherd_backends.brokers.engine.broker import Message, Received
from oxherd_backends.connections.amqp.patches import Properties, octets_of
from oxherd_backends.contract.errors import InvalidJob
from oxherd_backends.helpers.clock import now_ms
from oxherd_backends.helpers.text import id_of, text_of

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


def _text(value: Any) -> str:
    if isinstance(value, str):
        return value if value.isascii() else text_of(octets_of(value))
    return text_of(bytes(value)) if isinstance(value, bytes | bytearray) else str(value)


def received_of(delivery: DeliveredMessage) -> Received:
    properties, native = delivery.header.properties, delivery.header.properties.headers or {}
    headers = {
        _text(name): _text(value) for name, value in native.items() if not name.startswith(_HIDDEN_HEADERS)
    }
    if properties.content_type:
        headers["content-type"] = _text(properties.content_type).replace("\ufffd", "")
    # A classic queue says only whether there was an earlier delivery.
    earlier = native.get("x-delivery-count", int(bool(delivery.redelivered)))
    message_id = (
        id_of(octets_of(properties.message_id or "")) or hashlib.sha256(delivery.body).hexdigest()[:32]
    )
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
    content_type = headers.pop("content-type", "")
    original: spec.Basic.Properties | None = message.properties
    message_id = (original.message_id if original else None) or message.id or uuid.uuid4().hex
    if len(encoded_id := octets_of(message_id)) > LONGEST_PROPERTY:
        message_id = hashlib.sha256(encoded_id).hexdigest()
    properties = Properties(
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
    if len(octets_of(properties.content_type or "")) > LONGEST_PROPERTY:
        raise InvalidJob(f"rabbitmq cannot take a content-type of more than {LONGEST_PROPERTY} bytes")
    if any(len(octets_of(name)) > LONGEST_PROPERTY for name in headers):
        raise InvalidJob(f"rabbitmq cannot take a header name of more than {LONGEST_PROPERTY} bytes")
    for name in _ROUTING_HEADERS:  # RabbitMQ would send the message to other queues too
        if name in headers:
            headers[f"oxherd-{name.lower()}"] = headers.pop(name)
    return properties


def _carry_over(
    original: spec.Basic.Properties, copy: spec.Basic.Properties, headers: dict[str, Any], may_expire: bool
) -> None:
    for name in _KEPT:
        setattr(copy, name, getattr(original, name))
    copy.content_type = original.content_type or copy.content_type
    copy.timestamp = original.timestamp or copy.timestamp
    native = original.headers or {}
    for name, value in native.items():
        if headers.get(shown := _text(name)) == _text(value):
            del headers[shown]
            headers[name] = value
    if original.user_id:  # RabbitMQ refuses any name but the sender's own
        headers[USER_HEADER] = id_of(octets_of(original.user_id))
    if (expiration := _text(original.expiration or native.get(EXPIRATION_HEADER, ""))).isdecimal():
        if may_expire:
            copy.expiration = expiration
        else:
            headers[EXPIRATION_HEADER] = expiration
