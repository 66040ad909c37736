"""What BullMQ can do, on either store."""

from datetime import timedelta

from oxherd_backends.capabilities import Capabilities
from oxherd_backends.options import JobOptions
from oxherd_backends.payloads import MAX_PAYLOAD_BYTES


def of_bullmq(tested_against: str) -> Capabilities:
    return Capabilities(
        is_broker=False,
        options=tuple(JobOptions.model_fields),
        longest_delay=timedelta(days=3650),
        largest_message=MAX_PAYLOAD_BYTES,
        queue_names="[^:]+",
        counts=("waiting", "active", "delayed", "completed", "failed"),
        deduplication="while the job is kept",
        tested_against=tested_against,
    )
