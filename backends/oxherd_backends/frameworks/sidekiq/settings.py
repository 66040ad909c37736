"""A QueueServer's `spec.sidekiq`, and what the backend can do."""

from datetime import timedelta
from typing import Annotated

from pydantic import Field

from oxherd_backends.contract.parts import Discovery, Publisher, WorkerControl
from oxherd_backends.frameworks.engine.settings import RedisFrameworkSettings, counted_and_added_to

CAPABILITIES = counted_and_added_to(
    parts=(Publisher, Discovery, WorkerControl),
    adds_batches_atomically=True,
    options=("attempts", "delay", "job_id"),
    counts=("waiting", "active", "delayed", "due", "failed", "oldest_waiting_since", "next_due_at"),
    counts_lag=timedelta(seconds=15),  # a process reports its running jobs every 10 s
    deduplication="for 1 hour",
    names_busy_workers=True,
    tested_against="Sidekiq 6.4 on Redis 8.8",
)


class SidekiqSettings(RedisFrameworkSettings):
    """Settings of the `sidekiq` backend."""

    namespace: Annotated[str, Field(pattern=r"^[^\x00-\x1f\x7f]{1,200}$")] | None = None
    """The application's redis-namespace, which Sidekiq supported before version 7. Default: none."""

    def key_prefix(self) -> str:
        return f"{self.namespace}:" if self.namespace else ""
