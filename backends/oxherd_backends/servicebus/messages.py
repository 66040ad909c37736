"""Between Oxherd's messages and the SDK's."""

import hashlib
import json
import uuid
from datetime import UTC, datetime, timedelta
from typing import Any

from azure.servicebus import ServiceBusMessage, ServiceBusReceivedMessage
from azure.servicebus.amqp import AmqpMessageBodyType

from oxherd_backends.brokers.broker import REASON_HEADER, Message, Received

LONGEST_ID = 128


def outgoing(message: Message) -> ServiceBusMessage:
    message_id = message.id or uuid.uuid4().hex
    if len(message_id) > LONGEST_ID:
        message_id = hashlib.sha256(message_id.encode()).hexdigest()
    headers: dict[str | bytes, Any] = dict(message.headers.items())
    content_type = headers.pop("content-type", None)
    due_at = datetime.now(UTC) + timedelta(milliseconds=message.delay_ms)
    return ServiceBusMessage(
        message.body,
        application_properties=headers,
        content_type=content_type,
        message_id=message_id,
        scheduled_enqueue_time_utc=due_at if message.delay_ms else None,
    )


def incoming(native: ServiceBusReceivedMessage) -> Received:
    headers = {_text(name): _text(value) for name, value in (native.application_properties or {}).items()}
    if native.content_type:
        headers["content-type"] = _text(native.content_type)
    reason, description = headers.pop("DeadLetterReason", ""), headers.pop("DeadLetterErrorDescription", "")
    if reason or description:
        headers[REASON_HEADER] = description or reason
    message = Message(_body(native), headers, _text(native.message_id or native.sequence_number))
    sent_at = native.enqueued_time_utc
    # AMQP counts the deliveries before this one.
    deliveries = (native.delivery_count or 0) + 1
    return Received(message, deliveries, int(sent_at.timestamp() * 1000) if sent_at else None, native)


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
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)
