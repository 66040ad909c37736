"""A QueueServer's `spec.bull`, and what the backend can do."""

from typing import Annotated

from pydantic import Field

from oxherd_backends.contract.parts import Discovery, Publisher
from oxherd_backends.frameworks.engine.settings import RedisFrameworkSettings, counted_and_added_to

CAPABILITIES = counted_and_added_to(
    parts=(Publisher, Discovery),
    adds_batches_atomically=True,
    options=(
        *("attempts", "backoff", "delay", "job_id", "lifo", "priority"),
        *("remove_on_complete", "remove_on_fail", "stack_trace_limit"),
    ),
    counts=(
        *("waiting", "active", "delayed", "due", "completed", "failed", "paused"),
        *("oldest_waiting_since", "next_due_at"),
    ),
    deduplication="while the first is kept",
    tested_against="Bull 4.16 on Redis 8.8",
)


class BullSettings(RedisFrameworkSettings):
    """Settings of the `bull` backend."""

    prefix: Annotated[str, Field(pattern=r"^[^\x00-\x1f\x7f]{1,200}$")] = "bull"
    """The application's `prefix`, with which Bull's keys begin."""
