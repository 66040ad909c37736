"""Adding and removing large flows in PostgreSQL, in short statements and in linear time."""

from collections import Counter
from collections.abc import Sequence
from itertools import islice

from asyncpg import Record
from pydantic_core import PydanticSerializationError, to_json

from oxherd_backends.bullmq.engine.entries import Entry, in_steps
from oxherd_backends.bullmq.engine.store import BULK_STEP
from oxherd_backends.bullmq.postgres import adding
from oxherd_backends.bullmq.postgres.children import linked_fields
from oxherd_backends.bullmq.postgres.sessions import SchemaPool
from oxherd_backends.bullmq.postgres.statements import sql
from oxherd_backends.connections.postgres.patches import Connection
from oxherd_backends.contract.consuming import CANCELLED
from oxherd_backends.contract.errors import InvalidJob
from oxherd_backends.contract.jobs import JobRef
from oxherd_backends.helpers.batches import batches
from oxherd_backends.helpers.clock import now_ms

ROWS_AT_ONCE = 2000
_JOBS_AT_ONCE = 500


def columns(jobs: Sequence[JobRef | Entry]) -> tuple[list[str], list[str]]:
    return [job.queue for job in jobs], [job.id for job in jobs]


async def add_large(pool: SchemaPool, entries: Sequence[Entry]) -> None:
    """In one transaction.

    BullMQ's function updates a parent for each child, and within a transaction each update of a row is slower
    than the last. So children are added with no parent, and linked afterwards.
    """
    root, fields = entries[0], linked_fields(entries, now_ms())
    counts = Counter(entry.parent for entry in entries[1:] if entry.parent)
    parents = list(counts)

    async def add(connection: Connection) -> None:
        unlinked = (job | {"parentQueue": None, "parentId": None} for job in fields)
        for step in in_steps(entries):
            jobs = list(islice(unlinked, len(step)))
            await connection.execute(sql("add_flow"), to_json(jobs).decode())
        for children in batches(entries[1:], _JOBS_AT_ONCE):
            theirs = [child.parent for child in children if child.parent]
            await connection.execute(sql("link_children"), *columns(children), *columns(theirs))
        for some in batches(parents, _JOBS_AT_ONCE):
            await connection.execute(sql("count_children"), *columns(some), [counts[each] for each in some])
        if root.parent:
            # Added again, the root gains its own parent. This comes last, as it locks a running job.
            job_id = await connection.fetchval(adding.linked_sql(), to_json(fields[:1]).decode())
            adding.checked_ids([root], [job_id])

    try:
        await pool.transaction(add)
    except PydanticSerializationError:
        raise InvalidJob("a job's name, queue or id is not valid Unicode") from None


async def remove_jobs(pool: SchemaPool, jobs: Sequence[JobRef], which: str, in_flow: bool = False) -> int:
    """`which` is as in sql/remove_jobs.sql. In a flow, parents must not start without their children."""
    terms = (now_ms(), which, not in_flow, CANCELLED.reason)
    return int(await pool.value("remove_jobs", *columns(jobs), *terms))


async def remove_flow(pool: SchemaPool, root: JobRef, cancels: bool) -> bool:
    """Children go before their parents, so that a removal which is interrupted can be repeated."""
    which = "unstarted" if cancels else "any"

    async def bar(jobs: Sequence[JobRef]) -> list[Record]:
        return await pool.rows("bar_jobs", *columns(jobs), now_ms(), CANCELLED.reason, cancels)

    async def remove(barred: Sequence[Record], in_flow: bool) -> int:
        owns_rows = {JobRef(*row[:2]): row[3] for row in barred if not (cancels and row["has_started"])}
        if owners := [job for job, owns in owns_rows.items() if owns]:
            await _shed(pool, owners)
        return await remove_jobs(pool, list(owns_rows), which, in_flow)

    async def walk(connection: Connection) -> list[JobRef] | None:
        jobs: list[JobRef] = []
        rows = connection.cursor(sql("walk_flow"), root.queue, root.id, now_ms(), prefetch=BULK_STEP)
        async for queue, job_id, is_running, is_scheduled in rows:
            if is_running or (is_scheduled and not jobs):
                return None
            jobs.append(JobRef(queue, job_id))
        return jobs

    if not (jobs := await pool.transaction(walk)):
        return False
    below = jobs[:0:-1]
    if not below and await remove_jobs(pool, [root], which):
        return True
    if not (barred_root := await bar([root])):
        return False
    for some in batches(below, _JOBS_AT_ONCE):
        await remove(await bar(some), in_flow=True)
    return bool(await remove(barred_root, in_flow=False)) or cancels


async def _shed(pool: SchemaPool, jobs: Sequence[JobRef]) -> None:
    """Delete these jobs' logs and dependencies in steps.

    Otherwise removing the jobs would delete them all in one long statement. The jobs must be barred first,
    or one could run without its children's values.
    """
    while await pool.value("shed_jobs", *columns(jobs), ROWS_AT_ONCE) >= ROWS_AT_ONCE:
        pass
