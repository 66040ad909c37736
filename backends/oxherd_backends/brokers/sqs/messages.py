"""Messages as SQS takes and gives them, within its limits."""

import base64
import contextlib
import hashlib
import json
import math
import re
import uuid
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from oxherd_backends.brokers.engine.broker import Message, header_name
from oxherd_backends.contract.errors import InvalidJob

MOST_ATTRIBUTES, MOST_BYTES = 10, 2**20
OVERFLOW_ATTRIBUTE = "oxherd-headers"
"""A JSON object of the headers that SQS would refuse: one too many, empty, or oddly named."""
DEFAULT_GROUP = "default"
_TEXT = re.compile("[\t\n\r -\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]+")
_ATTRIBUTE_NAME = re.compile(r"(?!aws\.|amazon\.)(?=.{1,256}$)[-\w]+(\.[-\w]+)*", re.ASCII | re.IGNORECASE)
_TOKEN = re.compile("[!-~]{1,128}")

Entry = dict[str, Any]
Attribute = dict[str, Any]


@dataclass(frozen=True, slots=True)
class Properties:
    attributes: Mapping[str, tuple[str, Attribute]] = field(default_factory=dict)
    """The original name and attribute of each header that cannot be restored from its text alone."""
    trace_header: str | None = None


def is_fifo(queue: str) -> bool:
    return queue.endswith(".fifo")


def entry_of(queue: str, message: Message) -> Entry:
    properties: Properties = message.properties or Properties()
    entry: Entry = {
        "MessageBody": _text(message.body),
        "MessageAttributes": _attributes(message.headers, properties),
    }
    if properties.trace_header:
        entry["MessageSystemAttributes"] = {"AWSTraceHeader": _string(properties.trace_header)}
    if group := message.group or (is_fifo(queue) and DEFAULT_GROUP):
        if not _TOKEN.fullmatch(group):
            raise InvalidJob("sqs cannot take this group: it needs 1 to 128 ASCII characters, without spaces")
        entry["MessageGroupId"] = group
    if is_fifo(queue):
        if message.delay_ms:
            raise InvalidJob("sqs cannot take the job option delay on a FIFO queue")
        key = message.id or uuid.uuid4().hex
        entry["MessageDeduplicationId"] = (
            key if _TOKEN.fullmatch(key) else hashlib.sha256(key.encode()).hexdigest()
        )
    elif message.delay_ms:
        entry["DelaySeconds"] = math.ceil(message.delay_ms / 1000)
    if (size := size_of(entry)) > MOST_BYTES:
        raise InvalidJob(
            f"data and headers take {size:,} bytes, and sqs cannot take more than {MOST_BYTES:,}"
        )
    return entry


def size_of(entry: Entry) -> int:
    parts = [entry["MessageBody"]]
    for name, attribute in entry["MessageAttributes"].items():
        parts += [name, *attribute.values()]
    return sum(len(part if isinstance(part, bytes) else part.encode()) for part in parts)


def _text(body: bytes) -> str:
    with contextlib.suppress(UnicodeDecodeError):
        if _TEXT.fullmatch(text := body.decode()):
            return text
    raise InvalidJob(
        "sqs cannot take data that is empty, or is not text that XML allows: encode it as base64"
    )


def _string(value: str) -> Attribute:
    return {"DataType": "String", "StringValue": value}


def _header_value(attribute: Attribute) -> str:
    return attribute.get("StringValue") or base64.b64encode(attribute.get("BinaryValue", b"")).decode()


def _attributes(headers: Mapping[str, str], properties: Properties) -> dict[str, Attribute]:
    kept = {
        header: (name, attribute)
        for header, (name, attribute) in properties.attributes.items()
        if headers.get(header) == _header_value(attribute)
    }
    plain = {name: value for name, value in headers.items() if name not in kept}
    fit = [name for name in plain if _ATTRIBUTE_NAME.fullmatch(name) and _TEXT.fullmatch(plain[name])]
    room = MOST_ATTRIBUTES - len(kept)
    if len(fit) < len(plain) or len(fit) > room:
        if not room:
            raise InvalidJob(f"sqs cannot take more headers beside {MOST_ATTRIBUTES} typed attributes")
        fit = sorted(fit, key=lambda name: name.startswith("oxherd-"))[: room - 1]
    values = {name: plain[name] for name in fit}
    if rest := {name: value for name, value in plain.items() if name not in values}:
        values[OVERFLOW_ATTRIBUTE] = json.dumps(rest)
    return {name: _string(value) for name, value in values.items()} | dict(kept.values())


def message_from(native: dict[str, Any]) -> Message:
    headers, kept = {}, {}
    for name, each in native.get("MessageAttributes", {}).items():
        header = header_name(name)
        headers[header] = _header_value(each)
        if header != name or each["DataType"] != "String":
            value = "StringValue" if each.get("StringValue") else "BinaryValue"
            kept[header] = name, {"DataType": each["DataType"], value: each.get(value, b"")}
    with contextlib.suppress(KeyError, ValueError, RecursionError):
        rest = json.loads(headers[OVERFLOW_ATTRIBUTE])
        if isinstance(rest, dict) and all(isinstance(value, str) for value in rest.values()):
            del headers[OVERFLOW_ATTRIBUTE]
            headers |= rest
    system = native["Attributes"]
    return Message(
        native["Body"].encode(),
        headers,
        native["MessageId"],
        system.get("MessageGroupId"),
        properties=Properties(kept, system.get("AWSTraceHeader")),
    )
