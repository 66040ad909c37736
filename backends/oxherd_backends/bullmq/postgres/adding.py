"""The statements that add jobs, on our connections or on a caller's."""

import re
from collections.abc import Sequence
from functools import cache

from pydantic_core import PydanticSerializationError, to_json

from oxherd_backends.bullmq.engine.entries import Entry, root_ids
from oxherd_backends.bullmq.engine.flows import refuse_two_parents
from oxherd_backends.bullmq.engine.store import refused_entry
from oxherd_backends.bullmq.postgres.children import GREATEST_KEY, ORDER_KEY, linked_fields
from oxherd_backends.bullmq.postgres.encoding import job_fields, jsonb
from oxherd_backends.bullmq.postgres.statements import sql
from oxherd_backends.contract.errors import InvalidJob
from oxherd_backends.contract.jobs import Statement
from oxherd_backends.helpers.clock import now_ms


def are_plain(entries: Sequence[Entry]) -> bool:
    return not any(each.parent or each.has_children or "deduplication" in each.options for each in entries)


def as_argument(entries: Sequence[Entry]) -> str:
    now = now_ms()
    jobs = (
        [job_fields(entry, now) for entry in entries] if are_plain(entries) else linked_fields(entries, now)
    )
    try:
        return jsonb(to_json(jobs), "a job's queue, id or options")
    except PydanticSerializationError:
        raise InvalidJob("a job's name, queue or id is not valid Unicode") from None


def checked_ids(entries: Sequence[Entry], ids: Sequence[str]) -> list[str]:
    for entry, job_id in zip(entries, ids, strict=True):
        if entry.parent and job_id != entry.id:
            raise refused_entry(entry, int(job_id))
    return list(ids)


@cache
def plain_sql() -> str:
    """For our own sessions. `$2` is the queue of the jobs that have no id.

    BullMQ's function looks the queue's sequence up for each job, so it is called only to create that.
    """
    from_sequence = "nextval((SELECT to_regclass(job_id_seq_name($2))))::text"
    return sql("add_plain").format(schema="", next_id=f"{from_sequence}, next_job_id(queue)")


@cache
def linked_sql(schema: str = "") -> str:
    return sql("add_linked").format(schema=schema, order=ORDER_KEY, greatest=GREATEST_KEY)


def for_a_caller(schema: str, entries: Sequence[Entry]) -> Statement:
    """The jobs have ids: creating a queue's sequence would block its other producers until the commit."""
    refuse_two_parents(entries)
    place = f'"{schema}".'
    text = sql("add_plain").format(schema=place, next_id="NULL") if are_plain(entries) else linked_sql(place)
    # Some libraries look for their placeholders in comments too.
    before, after = re.sub(r"(?m)^ *--.*\n", "", text).split("$1")
    return Statement(
        f"{before}(",
        as_argument(entries),
        f"){after}",
        lambda ids: root_ids(entries, checked_ids(entries, ids)),
    )
