"""New jobs and flows, spelled as BullMQ stores them."""

import json
import math
import uuid
from collections.abc import Iterator
from datetime import timedelta
from typing import Any

from oxherd_backends import payloads
from oxherd_backends.bullmq.store import Entry
from oxherd_backends.durations import millis
from oxherd_backends.errors import InvalidJob
from oxherd_backends.model import Model
from oxherd_backends.options import JobDefaults, JobOptions, Retention
from oxherd_backends.seam import Flow, JobRef, NewJob

MAX_FLOW_DEPTH = 100
MAX_FLOW_JOBS = 100_000


def checked_queue_name(queue: str) -> str:
    if not queue or ":" in queue:
        raise InvalidJob(f"queue {queue!r} is not a name that BullMQ takes: it is empty or has a colon")
    return queue


def stored_options(job: NewJob, defaults: JobDefaults) -> dict[str, Any]:
    trace = {"telemetry": {"metadata": json.dumps(job.headers)}} if job.headers else {}
    return {"attempts": 0, **_spell(JobOptions.layered(defaults, job.options)), **trace}


def _spell(value: Any) -> Any:
    if isinstance(value, timedelta):
        return millis(value)
    if isinstance(value, Retention):
        age = None if value.age is None else math.ceil(value.age.total_seconds())
        return {name: n for name, n in (("count", value.count), ("age", age)) if n is not None} or False
    if isinstance(value, Model):
        fields = type(value).model_fields
        return {fields[name].alias: _spell(part) for name, part in value if part is not None}
    return value


def job_entry(queue: str, job: NewJob, defaults: JobDefaults) -> Entry:
    data = payloads.encode(job.data, "data")
    return Entry(
        checked_queue_name(queue), job.options.job_id or "", job.name, data, stored_options(job, defaults)
    )


def flow_entries(flow: Flow, defaults: JobDefaults, parent: JobRef | None) -> list[Entry]:
    entries = []
    for entry in _walk(flow, defaults, parent, depth=1):
        entries.append(entry)
        if len(entries) > MAX_FLOW_JOBS:
            raise InvalidJob(f"a flow may have {MAX_FLOW_JOBS:,} jobs at most")
    return entries


def _walk(flow: Flow, defaults: JobDefaults, parent: JobRef | None, depth: int) -> Iterator[Entry]:
    if depth > MAX_FLOW_DEPTH:
        raise InvalidJob(f"a flow may be {MAX_FLOW_DEPTH} levels deep at most")
    if flow.job.options.deduplication and (parent or flow.children):
        raise InvalidJob(f"job {flow.job.name!r}: options.deduplication cannot be used inside a flow")
    plain = job_entry(flow.queue, flow.job, defaults)
    # Children name their parent before it is stored, so its id cannot come from the store.
    job_id = plain.id or str(uuid.uuid4())
    yield Entry(plain.queue, job_id, plain.name, plain.data, plain.options, parent, bool(flow.children))
    for child in flow.children:
        yield from _walk(child, defaults, JobRef(flow.queue, job_id), depth + 1)
