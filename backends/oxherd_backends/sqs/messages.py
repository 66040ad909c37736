"""Messages as SQS takes and gives them, within its limits."""

import base64
import contextlib
import hashlib
import json
import math
import re
import uuid
from collections.abc import Mapping
from typing import Any

from oxherd_backends.brokers.broker import Message
from oxherd_backends.errors import InvalidJob

MOST_ATTRIBUTES, MOST_BYTES = 10, 2**20
OVERFLOW_ATTRIBUTE = "oxherd-headers"
"""A JSON object of the headers that SQS would refuse: one too many, empty, or oddly named."""
DEFAULT_GROUP = "default"
_TEXT = re.compile("[\t\n\r -\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]+")
_ATTRIBUTE_NAME = re.compile(r"(?!aws\.|amazon\.)(?=.{1,256}$)[-\w]+(\.[-\w]+)*", re.ASCII | re.IGNORECASE)
_TOKEN = re.compile("[!-~]{1,128}")

Entry = dict[str, Any]


def is_fifo(queue: str) -> bool:
    return queue.endswith(".fifo")


def entry_of(queue: str, message: Message) -> Entry:
    entry: Entry = {"MessageBody": _text(message.body), "MessageAttributes": _attributes(message.headers)}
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
    attributes = (name + "".join(each.values()) for name, each in entry["MessageAttributes"].items())
    return sum(len(text.encode()) for text in (entry["MessageBody"], *attributes))


def _text(body: bytes) -> str:
    with contextlib.suppress(UnicodeDecodeError):
        if _TEXT.fullmatch(text := body.decode()):
            return text
    raise InvalidJob(
        "sqs cannot take data that is empty, or is not text that XML allows: encode it as base64"
    )


def _attributes(headers: Mapping[str, str]) -> dict[str, dict[str, str]]:
    fit = [name for name in headers if _ATTRIBUTE_NAME.fullmatch(name) and _TEXT.fullmatch(headers[name])]
    if len(fit) < len(headers) or len(fit) > MOST_ATTRIBUTES:
        fit = sorted(fit, key=lambda name: name.startswith("oxherd-"))[: MOST_ATTRIBUTES - 1]
    values = {name: headers[name] for name in fit}
    if rest := {name: value for name, value in headers.items() if name not in values}:
        values[OVERFLOW_ATTRIBUTE] = json.dumps(rest)
    return {name: {"DataType": "String", "StringValue": value} for name, value in values.items()}


def message_from(native: dict[str, Any]) -> Message:
    headers = {
        "content-type" if name.lower() == "content-type" else name: each.get("StringValue")
        or base64.b64encode(each.get("BinaryValue", b"")).decode()
        for name, each in native.get("MessageAttributes", {}).items()
    }
    with contextlib.suppress(KeyError, ValueError, RecursionError):
        rest = json.loads(headers[OVERFLOW_ATTRIBUTE])
        if isinstance(rest, dict) and all(isinstance(value, str) for value in rest.values()):
            del headers[OVERFLOW_ATTRIBUTE]
            headers |= rest
    group = native["Attributes"].get("MessageGroupId")
    return Message(native["Body"].encode(), headers, native["MessageId"], group)
