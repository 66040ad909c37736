"""What BullMQ can do, on either store."""

from datetime import timedelta

from oxherd_backends.contract.capabilities import Capabilities
from oxherd_backends.contract.options import JobOptions
from oxherd_backends.contract.parts import (
    PARTS,
    Backups,
    Part,
    QueueCreator,
    Storage,
    TransactionalPublisher,
    WorkerControl,
)
from oxherd_backends.contract.payloads import MAX_PAYLOAD_BYTES

# A queue begins with its first job, and backups, memory and transactions are each store's own.
# Its workers take no commands.
_NOT_SHARED = (QueueCreator, Backups, Storage, TransactionalPublisher, WorkerControl)
_SHARED_PARTS = tuple(part for part in PARTS if part not in _NOT_SHARED)


def of_bullmq(tested_against: str, *own_parts: type[Part]) -> Capabilities:
    return Capabilities(
        parts=(*_SHARED_PARTS, *own_parts),
        adds_batches_atomically=True,
        options=tuple(JobOptions.model_fields),
        longest_delay=timedelta(days=3650),
        largest_message=MAX_PAYLOAD_BYTES,
        queue_names="[^:]+",
        counts=("waiting", "active", "delayed", "completed", "failed"),
        names_busy_workers=True,
        deduplication="while the job is kept",
        tested_against=tested_against,
    )
