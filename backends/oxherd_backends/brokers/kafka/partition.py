"""What a worker holds of one partition: fetched records, running jobs and retries."""

from collections import deque
from collections.abc import Sequence
from typing import Any

from oxherd_backends.brokers.engine.broker import Received
from oxherd_backends.brokers.kafka.checkpoint import Checkpoint, Owner, ranges_of
from oxherd_backends.brokers.kafka.offsets import Offsets
from oxherd_backends.brokers.kafka.records import message_of

FULL_BYTES, RECORD_OVERHEAD = 2**20, 256
MOST_LETTER_BYTES = 2**24


def _weight(received: Received) -> int:
    return len(received.message.body) + 4 * RECORD_OVERHEAD


class Partition:
    def __init__(self, partition: Any, width: int) -> None:
        """`width` is how many of its jobs may be running or awaiting a retry."""
        self.partition = partition
        self.offsets = Offsets()
        self.waiting: deque[Any] = deque()
        self.retries: deque[Received] = deque()
        self.waiting_bytes = 0
        self.running: dict[int, Received] = {}
        self.letters: dict[int, tuple[Received, str]] = {}
        """Failed jobs, with their reasons, that the dead-letter topic has not taken yet."""
        self._letter_bytes = 0
        self.alone: int | None = None
        self.checkpoint = Checkpoint()
        self.given_to = 0
        self.fetched_to = 0
        self.committed: tuple[int, str] | None = None
        self.committed_given_to: int | None = None
        """`given_to` at the last commit. None until a commit says that this worker is working here."""
        self.is_paused = False
        self.is_lost = False
        self.give_up_at: float | None = None
        """If another worker is waiting for it: when a retry stops holding it, on the monotonic clock."""
        self._width = width

    def add(self, records: Sequence[Any]) -> None:
        self.waiting += records
        self.waiting_bytes += sum([each.serialized_value_size + RECORD_OVERHEAD for each in records])
        self.fetched_to = records[-1].offset + 1

    def is_busy(self) -> bool:
        """Whether a job would run again if the partition moved now."""
        return bool(self.running) or self.offsets.highest_finished >= (
            self.committed[0] if self.committed else 0
        )

    def can_give(self) -> bool:
        if self.give_up_at is not None:
            return bool(self.retries) and self.is_busy()
        # Unsent dead letters do not block later jobs, until they use too much memory.
        has_room = len(self.offsets.unfinished) - len(self.letters) < self._width
        return bool(self.retries or (self.waiting and has_room and self._letter_bytes < MOST_LETTER_BYTES))

    def keep_letter(self, received: Received, reason: str) -> None:
        self.letters[received.receipt[1]] = received, reason
        self._letter_bytes += _weight(received)

    def finish_letter(self, offset: int) -> None:
        self._letter_bytes -= _weight(self.letters.pop(offset)[0])
        self.offsets.finish(offset)

    def give(self) -> Received:
        received = self.retries.popleft() if self.retries else self._begin_next()
        self.running[received.receipt[1]] = received
        return received

    def _begin_next(self) -> Received:
        record = self.waiting.popleft()
        self.waiting_bytes -= record.serialized_value_size + RECORD_OVERHEAD
        self.offsets.begin(record.offset)
        self.given_to = record.offset + 1
        sent_at, history = max(0, record.timestamp or 0) or None, self.checkpoint.history_of(record.offset)
        return Received(message_of(record), 1, sent_at, (self, record.offset), history=history)

    def end_run(self, offset: int) -> None:
        del self.running[offset]
        if self.alone == offset:
            self.alone = None

    def metadata(self, offset: int, owner: Owner | None) -> str:
        """`owner` is None if this worker's death should count against no job."""
        running = ranges_of(self.running) if owner and self.given_to else None
        return self.checkpoint.write(offset, running, self.alone, self.given_to, owner)
