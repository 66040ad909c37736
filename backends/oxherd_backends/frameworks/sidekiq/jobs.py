"""A new job as the JSON that Sidekiq runs."""

import hashlib
import re
import secrets
import uuid
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from oxherd_backends.contract import json_text, payloads
from oxherd_backends.contract.errors import InvalidJob
from oxherd_backends.contract.jobs import NewJob

_CLASS_NAME = re.compile(r"(::)?[A-Z]\w*(::[A-Z]\w*)*")
_JID = re.compile(r"[0-9a-f]{24}")
# Sidekiq 8 has renamed it, and keeps this name as an alias.
_ACTIVE_JOB_WRAPPER = "ActiveJob::QueueAdapters::SidekiqAdapter::JobWrapper"


@dataclass(frozen=True)
class SidekiqJob:
    jid: str
    json: bytes
    due_at: float | None


def sidekiq_job(queue: str, job: NewJob, now: float) -> SidekiqJob:
    """Times are seconds with a fraction. Version 8 writes milliseconds, but every version reads these."""
    jid, attempts, delay = _jid(job.options.job_id), job.options.attempts, job.options.delay
    body = {**_call(queue, job, now), "queue": queue, "jid": jid, "created_at": now}
    # Without this field, Sidekiq discards a job whose class fails to load. With it, the class's own option
    # is ignored, and that may forbid a retry. So by default a job that fails goes to the dead set.
    body["retry"] = (attempts or 1) - 1
    if not delay:
        body["enqueued_at"] = now
    return SidekiqJob(jid, payloads.encode(body, "data"), now + delay.total_seconds() if delay else None)


def _jid(job_id: str | None) -> str:
    if job_id is None:
        return secrets.token_hex(12)
    return job_id if _JID.fullmatch(job_id) else hashlib.sha256(job_id.encode()).hexdigest()[:24]


def _call(queue: str, job: NewJob, now: float) -> dict[str, Any]:
    data = json_text.read_stored(job.payload().decode())
    if not _CLASS_NAME.fullmatch(job.name):
        raise InvalidJob(
            f"a sidekiq job's name must be its Ruby class, such as Billing::InvoiceJob, not {job.name!r}"
        )
    match data:
        case list():
            return {"class": job.name, "args": data}
        case {"activeJob": list() as arguments, **others} if not others:
            wrapped = _active_job(queue, job.name, arguments, now)
            return {"class": _ACTIVE_JOB_WRAPPER, "wrapped": job.name, "args": [wrapped]}
    if data is None or data == {}:  # what a job without data has
        return {"class": job.name, "args": []}
    raise InvalidJob(
        'a sidekiq job\'s data must be the array of its arguments, such as [42, "en"], '
        'or {"activeJob": [42, "en"]} for an Active Job'
    )


def _active_job(queue: str, name: str, arguments: object, now: float) -> dict[str, Any]:
    return {
        "job_class": name,
        "job_id": str(uuid.uuid4()),
        "queue_name": queue,
        "arguments": arguments,
        "executions": 0,
        "exception_executions": {},
        "enqueued_at": datetime.fromtimestamp(now, UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ"),
    }
