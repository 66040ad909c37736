"""A QueueServer's `spec.sql`, and what the backend can do."""

from datetime import timedelta
from typing import Annotated, Self

from pydantic import Field, model_validator

from oxherd_backends.connections.postgres.tls_demands import asks_for_tls
from oxherd_backends.contract.settings import BackendSettings
from oxherd_backends.frameworks.engine.settings import counted_only
from oxherd_backends.helpers.durations import Duration
from oxherd_backends.helpers.model import with_rules

CAPABILITIES = counted_only(
    counts=("waiting", "active", "delayed", "due", "failed", "paused", "oldest_waiting_since", "next_due_at"),
    watching="Polled, or by `LISTEN`",
    tested_against="pg-boss and Laravel on PostgreSQL 18",
)
DEFAULT_TIMEOUT, DEFAULT_POLL_INTERVAL = timedelta(seconds=5), timedelta(seconds=1)
_TIMEOUTS = "timeout must be between 100ms and 30s"
_INTERVALS = "pollInterval must be at least 100ms"


class SqlSettings(BackendSettings):
    """Settings of the `sql` backend."""

    standard_port = 5432

    model_config = with_rules(
        (
            "!has(self.timeout) || "
            "(duration(self.timeout) >= duration('100ms') && duration(self.timeout) <= duration('30s'))",
            _TIMEOUTS,
        ),
        ("!has(self.pollInterval) || duration(self.pollInterval) >= duration('100ms')", _INTERVALS),
    )

    query: Annotated[str, Field(min_length=1, max_length=20_000)]
    """One read-only statement that returns one row. `$1`, if it is used, is the queue's name. The columns
    are `waiting` and any of `active`, `delayed`, `due`, `failed`, `paused`, `oldest_waiting_since` and
    `next_due_at`. A single column with another name is `waiting`."""
    timeout: Duration | None = None
    """How long the server lets the query run. Default: 5s."""
    poll_interval: Duration | None = None
    """How often an idle queue is counted. However long this is, each is counted every 30 s. Default: 1s."""
    listen: Annotated[str, Field(max_length=63, pattern=r"^[!-~]+$")] | None = None
    """A channel whose notifications start a count at once. A payload that is a queue's name counts that
    queue, and any other counts all. Letter case counts, as in `pg_notify`."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.timeout is not None and not 0.1 <= self.timeout.total_seconds() <= 30:
            raise ValueError(_TIMEOUTS)
        if self.poll_interval is not None and self.poll_interval.total_seconds() < 0.1:
            raise ValueError(_INTERVALS)
        return self

    def requires_tls(self, scheme: str, query: dict[str, str]) -> bool:
        return asks_for_tls(query)
