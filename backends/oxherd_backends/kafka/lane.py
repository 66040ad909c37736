"""What a worker holds of one partition: fetched records, running jobs and retries."""

from collections import deque
from collections.abc import Sequence
from typing import Any

from oxherd_backends.brokers.broker import Message, Received
from oxherd_backends.kafka.offsets import Offsets

FULL_BYTES, RECORD_OVERHEAD = 2**20, 256


def message_of(record: Any) -> Message:
    headers = {
        "content-type" if name.lower() == "content-type" else name: (value or b"").decode(errors="replace")
        for name, value in record.headers
    }
    key = None if record.key is None else record.key.decode(errors="backslashreplace")
    return Message(record.value or b"", headers, f"{record.partition}-{record.offset}", key)


class Lane:
    def __init__(self, partition: Any, width: int) -> None:
        """`width` is how many of its jobs may be running or awaiting a retry."""
        self.partition = partition
        self.offsets = Offsets()
        self.waiting: deque[Any] = deque()
        self.retries: deque[Received] = deque()
        self.waiting_bytes = 0
        self.running = 0
        self.fetched_to = 0
        self.committed: int | None = None
        self.is_paused = False
        self.is_lost = False
        self._width = width

    def add(self, records: Sequence[Any]) -> None:
        self.waiting += records
        self.waiting_bytes += sum([each.serialized_value_size + RECORD_OVERHEAD for each in records])
        self.fetched_to = records[-1].offset + 1

    def can_give(self) -> bool:
        return bool(self.retries or (self.waiting and len(self.offsets.unfinished) < self._width))

    def give(self) -> Received:
        self.running += 1
        if self.retries:
            return self.retries.popleft()
        record = self.waiting.popleft()
        self.waiting_bytes -= record.serialized_value_size + RECORD_OVERHEAD
        self.offsets.begin(record.offset)
        return Received(message_of(record), 1, max(0, record.timestamp or 0) or None, (self, record.offset))
