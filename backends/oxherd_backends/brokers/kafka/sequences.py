"""The producer id and the sequence numbers by which a broker recognises a batch that is sent again."""

import time
from collections import Counter
from typing import Any

from aiokafka import errors  # type: ignore[import-untyped]
from aiokafka.protocol.transaction import InitProducerIdRequest  # type: ignore[import-untyped]

from oxherd_backends.brokers.kafka import patches

FORGOTTEN = (
    errors.OutOfOrderSequenceNumber.errno,
    errors.InvalidProducerEpoch.errno,
    errors.UnknownProducerId.errno,
)
"""The errors of a broker that has lost track of this producer, as after a long pause."""
AFTER_NO_ANSWER_SECONDS, AFTER_A_REFUSAL_SECONDS = 5, 600
_NONE, _HIGHEST = -1, 2**30


class Sequences:
    """Where a service gives no id, batches go without one."""

    def __init__(self) -> None:
        self._id = self._epoch = _NONE
        self._next: Counter[int] = Counter()
        self._ask_at = 0.0

    async def prepare(self, client: Any) -> None:
        """Call it while no batch is in doubt."""
        if self._id != _NONE and max(self._next.values(), default=0) < _HIGHEST:
            return
        self.reset()
        if time.monotonic() < self._ask_at:
            return
        try:
            answer = await patches.ask_any(client, InitProducerIdRequest(None, 0))
        except (patches.NoBrokerAnswers, NotImplementedError):  # also how a missing API shows
            self._ask_at = time.monotonic() + AFTER_NO_ANSWER_SECONDS
            return
        if not answer.error_code:
            self._id, self._epoch = answer.producer_id, answer.producer_epoch
        elif not errors.for_code(answer.error_code).retriable:
            self._ask_at = time.monotonic() + AFTER_A_REFUSAL_SECONDS

    def stamp(self, partition: int) -> dict[str, int]:
        """The fields of the partition's next batch."""
        sequence = _NONE if self._id == _NONE else self._next[partition]
        return {"producer_id": self._id, "producer_epoch": self._epoch, "base_sequence": sequence}

    def has_written(self, partition: int) -> bool:
        return partition in self._next

    def note_stored(self, partition: int, records: int) -> None:
        self._next[partition] += records

    def reset(self) -> None:
        self._id = self._epoch = _NONE
        self._next.clear()
