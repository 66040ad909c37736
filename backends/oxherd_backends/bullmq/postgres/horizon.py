"""Finding out what has kept vacuum from the table of jobs for long enough to matter."""

import time
from datetime import UTC, datetime
from typing import NamedTuple

from oxherd_backends.bullmq.postgres.sessions import SchemaPool
from oxherd_backends.connections.postgres.failures import PermissionDenied
from oxherd_backends.contract.counts import Hazard

# A job leaves two dead rows. With this many, each of Node's fetches takes several milliseconds longer.
LONG_SECONDS, MANY_DEAD_ROWS = 60, 50_000
MOST_READINGS = 1000


class _Reading(NamedTuple):
    next_xid: int
    rows_replaced: int
    at: float


class _Holder(NamedTuple):
    kind: str
    name: str
    role: str | None
    application: str | None
    database: str | None
    state: str | None
    since: datetime | None


class Horizon:
    """Only some holders tell since when. So it keeps its own readings, as far back as the horizon."""

    def __init__(self, pool: SchemaPool) -> None:
        self._pool = pool
        self._readings: list[_Reading] = []
        self._blamed: _Holder | None = None

    async def hazard(self) -> Hazard | None:
        try:
            rows = await self._pool.rows("horizon")
        except PermissionDenied:
            return None
        if not rows:
            return None
        next_xid, horizon, rows_replaced, rows_left_by_vacuum, seconds, *fields = rows[0]
        now, holder = _Reading(next_xid, rows_replaced, time.monotonic()), _Holder(*fields)
        first = self._first_since(horizon, now)
        is_long = (now.at - first.at if seconds is None else seconds) >= LONG_SECONDS
        dead_rows = max(rows_left_by_vacuum, now.rows_replaced - first.rows_replaced)
        if not (holder.kind and is_long and dead_rows >= MANY_DEAD_ROWS):
            self._blamed = None
            return None
        # A session goes between active and idle, and each new message would be a write of the status.
        if not self._blamed or self._blamed._replace(state=holder.state) != holder:
            self._blamed = holder
        return Hazard("VacuumHeldBack", _message(self._blamed))

    def _first_since(self, horizon: int, now: _Reading) -> _Reading:
        readings = [each for each in self._readings if horizon <= each.next_xid <= now.next_xid] + [now]
        self._readings = readings[::2] if len(readings) > MOST_READINGS else readings
        return readings[0]


def _message(holder: _Holder) -> str:
    effect = "keeps vacuum from removing dead jobs, so the tables grow and the queues slow down"
    since = f" since {holder.since.astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}" if holder.since else ""
    named = {"user": holder.role, "application": holder.application, "database": holder.database}
    details = ", ".join(f"{label} {value!r}" for label, value in named.items() if value)
    if holder.kind == "prepared":
        return (
            f"the transaction {holder.name} ({details}), prepared{since}, {effect}: finish it in that "
            f"database with COMMIT PREPARED {holder.name} or ROLLBACK PREPARED {holder.name}"
        )
    if holder.kind == "unused slot":
        return (
            f"the unused replication slot {holder.name} {effect}: bring its standby back, or run "
            f"SELECT pg_drop_replication_slot({holder.name})"
        )
    if holder.kind != "session":
        standby = f"on the slot {holder.name}" if holder.kind == "slot" else f"{holder.name} ({details})"
        return (
            f"the feedback of the standby {standby} {effect}: end the oldest transaction on that standby, "
            "or turn off its hot_standby_feedback"
        )
    hidden = "its state and start are hidden from a role without pg_read_all_stats"
    state = f"{holder.state}, open{since}" if since else hidden
    return (
        f"the transaction of session {holder.name} ({details}; {state}) {effect}: let it finish, or run "
        f"SELECT pg_terminate_backend({holder.name})"
    )
