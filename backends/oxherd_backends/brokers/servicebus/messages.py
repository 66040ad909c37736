"""Converting between Oxherd's messages and the SDK's."""

import hashlib
import json
import uuid
from datetime import UTC, datetime, timedelta
from typing import Any

from azure.servicebus import ServiceBusReceivedMessage
from azure.servicebus.amqp import AmqpAnnotatedMessage, AmqpMessageBodyType

from oxherd_backends.brokers.engine.broker import REASON_HEADER, Message, Received
from oxherd_backends.helpers.text import text_of

LONGEST_ID = 128
_TEXT_PROPERTIES = (
    *("to", "subject", "reply_to", "correlation_id", "content_encoding"),
    *("group_id", "group_sequence", "reply_to_group_id"),
)
_PARTITION_KEY, _DUE_AT = b"x-opt-partition-key", b"x-opt-scheduled-enqueue-time"


def message_id_of(message: Message) -> str:
    message_id = message.id or uuid.uuid4().hex
    return hashlib.sha256(message_id.encode()).hexdigest() if len(message_id) > LONGEST_ID else message_id


def outgoing(message: Message, message_id: str) -> AmqpAnnotatedMessage:
    headers: dict[str, Any] = dict(message.headers.items())
    parts: dict[str, Any] = {
        "data_body": message.body,
        "properties": {"message_id": message_id, "content_type": headers.pop("content-type", None)},
        "application_properties": headers,
        "annotations": {},
    }
    if message.properties:
        _carry_over(message.properties, parts)
    if message.delay_ms:
        parts["annotations"][_DUE_AT] = datetime.now(UTC) + timedelta(milliseconds=message.delay_ms)
    return AmqpAnnotatedMessage(**parts)


def _carry_over(original: AmqpAnnotatedMessage, parts: dict[str, Any]) -> None:
    """Give a copy all that the sender set on the original, and nothing that the service did."""
    if found := original.properties:
        parts["properties"] |= {name: _as_sent(found[name]) for name in _TEXT_PROPERTIES}
        parts["properties"] |= {"user_id": found.user_id, "creation_time": found.creation_time}
    if header := original.header:
        parts["header"] = {name: header[name] for name in ("durable", "priority", "time_to_live")}
    for name, value in (original.application_properties or {}).items():
        if parts["application_properties"].get(_text(name)) == _text(value):
            parts["application_properties"][_text(name)] = _as_sent(value)
    for name, value in (original.annotations or {}).items():
        if name == _PARTITION_KEY or not _text(name).startswith("x-opt-"):
            parts["annotations"][name] = _as_sent(value)
    parts["footer"] = original.footer
    if original.body_type == AmqpMessageBodyType.SEQUENCE:
        del parts["data_body"]
        parts["sequence_body"] = _as_sent(list(original.body))
    elif original.body_type == AmqpMessageBodyType.VALUE and original.body is not None:
        del parts["data_body"]
        parts["value_body"] = _as_sent(original.body)


def _as_sent(value: object) -> object:
    """The SDK gives both strings and binary as bytes, and sends only a bytearray as binary."""
    if isinstance(value, dict):
        return {_text(name) if isinstance(name, bytes) else name: _as_sent(v) for name, v in value.items()}
    if isinstance(value, list):
        return [_as_sent(each) for each in value]
    if type(value) is int and not -(2**31) <= value < 2**31:  # it sends every int in 32 bits
        return {"TYPE": "LONG" if value < 2**63 else "ULONG", "VALUE": value}
    try:
        return value.decode() if isinstance(value, bytes) else value
    except UnicodeDecodeError as error:
        return bytearray(error.object)


def incoming(native: ServiceBusReceivedMessage) -> Received:
    headers = {_text(name): _text(value) for name, value in (native.application_properties or {}).items()}
    if native.content_type:
        headers["content-type"] = _text(native.content_type)
    reason, description = headers.pop("DeadLetterReason", ""), headers.pop("DeadLetterErrorDescription", "")
    if reason or description:
        headers[REASON_HEADER] = description or reason
    message = Message(_body(native), headers, _text(native.message_id or native.sequence_number))
    message.properties = native.raw_amqp_message
    sent_at = native.enqueued_time_utc
    # AMQP counts the deliveries before this one.
    deliveries = (native.delivery_count or 0) + 1
    sent_ms = int(sent_at.timestamp() * 1000) if sent_at else None
    return Received(message, deliveries, sent_ms, native, f"{native.sequence_number} {sent_ms}")


def _body(native: ServiceBusReceivedMessage) -> bytes:
    if native.body_type == AmqpMessageBodyType.DATA:
        return b"".join(native.body or ())
    value = native.body
    if native.body_type == AmqpMessageBodyType.SEQUENCE:
        value = [item for section in value for item in section]
    if value is None or isinstance(value, bytes):
        return value or b""
    return json.dumps(_plain(value), default=str).encode()


def _plain(value: object) -> object:
    """The SDK gives AMQP's strings as bytes."""
    if isinstance(value, dict):
        return {_text(name): _plain(each) for name, each in value.items()}
    if isinstance(value, list):
        return [_plain(each) for each in value]
    return _text(value) if isinstance(value, bytes) else value


def _text(value: object) -> str:
    return text_of(value) if isinstance(value, bytes) else str(value)
