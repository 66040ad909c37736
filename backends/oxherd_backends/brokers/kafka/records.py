"""Records as messages and back. What a job cannot show of a record travels in `Message.properties`."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from oxherd_backends.brokers.engine.broker import Message, header_name
from oxherd_backends.helpers.text import id_of, text_of

Headers = Sequence[tuple[str, bytes | None]]


class Original(NamedTuple):
    key: bytes | None
    headers: Headers
    is_tombstone: bool


class Record(NamedTuple):
    key: bytes | None
    value: bytes | None
    headers: Headers

    def size(self) -> int:
        """Return an upper bound on the bytes that it takes in a batch."""
        headers = sum(len(name.encode()) + len(value or b"") + 10 for name, value in self.headers)
        return len(self.key or b"") + len(self.value or b"") + headers + 36


def _shown(headers: Headers) -> dict[str, str]:
    return {header_name(name): text_of(value or b"") for name, value in headers}


def message_of(record: Any) -> Message:
    key, value, headers = record.key, record.value, record.headers
    return Message(
        value or b"",
        _shown(headers),
        f"{record.partition}-{record.offset}",
        None if key is None else id_of(key),
        properties=Original(key, headers, value is None),
    )


def record_of(message: Message) -> Record:
    """Build a record. An unchanged header keeps its original bytes."""
    original = message.properties or Original(
        None if message.group is None else message.group.encode(), (), False
    )
    same = {name for name, value in _shown(original.headers).items() if message.headers.get(name) == value}
    headers = [each for each in original.headers if header_name(each[0]) in same]
    headers += [(name, value.encode()) for name, value in message.headers.items() if name not in same]
    return Record(original.key, None if original.is_tombstone else message.body, headers)
