"""A job's children in PostgreSQL. The record of their order is in the job's options, and goes with it.

Each change rewrites those options whole, so the record leaves out the children whose ids are in order.
"""

from collections.abc import Sequence
from typing import Any

from asyncpg import Record

from oxherd_backends.bullmq.engine import children
from oxherd_backends.bullmq.engine.entries import Entry
from oxherd_backends.bullmq.postgres.calls import QueueCalls
from oxherd_backends.bullmq.postgres.encoding import job_fields
from oxherd_backends.contract.consuming import Children
from oxherd_backends.contract.jobs import JobRef

ORDER_KEY = "oxherdChildren"
GREATEST_KEY = "oxherdGreatestChild"
"""The greatest id among children that were added one by one, while they need no record."""


def without_order(options: Any) -> Any:
    if not isinstance(options, dict):
        return options
    return {name: value for name, value in options.items() if name not in (ORDER_KEY, GREATEST_KEY)}


def linked_fields(entries: Sequence[Entry], now: int) -> list[dict[str, Any]]:
    """The entries of `add_flow`, with each parent's record, and what an existing parent needs of a child."""
    families: dict[JobRef, list[JobRef]] = {}
    for entry in entries:
        if entry.parent:
            families.setdefault(entry.parent, []).append(JobRef(entry.queue, entry.id))
    jobs = [job_fields(entry, now) for entry in entries]
    for entry, job in zip(entries, jobs, strict=True):
        if entry.parent:
            job |= {
                "digest": children.digest(entry.queue, entry.id),
                "isRandom": children.is_random(entry.id),
            }
        if entry.has_children and (
            record := children.shortest_record(families[JobRef(entry.queue, entry.id)])
        ):
            job["opts"] = job["opts"] | {ORDER_KEY: record}
    return jobs


class PostgresChildren(QueueCalls):
    async def _ordered(self, job_id: str, with_values: bool) -> dict[JobRef, Record]:
        """The rows of sql/list_children.sql, in the order of adding."""
        rows = await self._rows("list_children", job_id, with_values)
        found = {JobRef(row[0], row[1]): row for row in rows}
        if len(found) < 2:
            return found
        record = await self._value("children_order", job_id, ORDER_KEY) or ""
        clues = {child: row[-1] for child, row in found.items() if row[-1]}
        return {child: found[child] for child in children.in_order(found, record, clues)}

    async def list_children(self, job_id: str) -> list[JobRef]:
        return list(await self._ordered(job_id, with_values=False))

    async def children(self, job_id: str) -> Children:
        rows = (await self._ordered(job_id, with_values=True)).values()
        finished = [
            children.FinishedChild(key, status == "ignored", "null" if text is None else text)
            for _, _, key, status, text, _ in rows
            if status in ("processed", "ignored")
        ]
        return children.as_children(finished, sum(row["status"] == "pending" for row in rows))

    async def awaited_in_vain(self, job_id: str) -> list[JobRef]:
        return [JobRef(*row) for row in await self._rows("awaited_in_vain", job_id)]
