"""Creating BullMQ's schema, under the lock and in the ledger that Node's migrator uses, and tidying it."""

import logging
from functools import cache

from oxherd_backends.bullmq.engine.store import DEFAULT_MAX_EVENTS
from oxherd_backends.bullmq.postgres.sessions import BULLMQ_MAJOR_VERSION, SchemaPool
from oxherd_backends.bullmq.postgres.statements import migrations, sql
from oxherd_backends.connections.postgres.patches import Connection
from oxherd_backends.helpers.clock import now_ms

log = logging.getLogger(__name__)

MIGRATION_LOCK = int.from_bytes(b"BULL")
TIDY_ROWS, TIDY_BATCHES = 10_000, 20
# A producer checks a key's expiry by its own clock, which may be behind ours.
CLOCK_MARGIN_MS = 60_000


async def _version(connection: Connection) -> int:
    if not await connection.fetchval("SELECT to_regclass('migration')::oid"):
        return 0
    return int(await connection.fetchval("SELECT coalesce(max(version), 0) FROM migration"))


async def migrate(pool: SchemaPool, schema: str) -> None:
    """Apply missing migrations. If there are none, no lock is taken and no DDL runs."""
    latest = max(migrations())

    async def apply(connection: Connection) -> None:
        await connection.execute("SELECT pg_advisory_xact_lock($1, hashtext($2))", MIGRATION_LOCK, schema)
        # IF NOT EXISTS would need the right to create schemas even where this one has been made for us.
        if statement := await connection.fetchval(sql("schema_to_create"), schema):
            await connection.execute(statement)
        if (current := await _version(connection)) >= latest:
            return
        await connection.execute(sql("create_ledger"))
        for version, path in migrations().items():
            if version > current:
                await connection.execute(path.read_text(encoding="utf-8"))
                await connection.execute(sql("record_migration"), version, path.stem, BULLMQ_MAJOR_VERSION)
        if not current:
            await connection.execute(sql("vacuum_eagerly"))

    if (found := await pool.use(_version)) < latest:
        await pool.transaction(apply)
    elif found > latest:
        _report_newer_schema(schema, found, latest)


@cache  # once, not every 30 s
def _report_newer_schema(schema: str, found: int, latest: int) -> None:
    log.info(
        "schema %r has BullMQ's migration %d and this Oxherd knows %d: it is used as it is, since the later "
        "migrations allow BullMQ %d. Leave further migrations to Node",
        *(schema, found, latest, BULLMQ_MAJOR_VERSION),
    )


async def add_group_support(connection: Connection) -> None:
    await connection.execute(sql("create_group_function"))
    if not await connection.fetchval(sql("has_group_support")):
        # A build that was interrupted leaves an index that is never used.
        await connection.execute("DROP INDEX CONCURRENTLY IF EXISTS oxherd_group_idx")
        await connection.execute(sql("create_group_index"))


async def tidy(pool: SchemaPool) -> None:
    """BullMQ trims a queue's events only by chance, and leaves expired deduplication keys for ever."""
    past = now_ms() - CLOCK_MARGIN_MS
    for statement, bound in (
        ("trim_events", DEFAULT_MAX_EVENTS),
        ("trim_dedup", past),
        ("trim_group_windows", past),
    ):
        for _ in range(TIDY_BATCHES):
            if await pool.value(statement, bound, TIDY_ROWS) < TIDY_ROWS:
                break
