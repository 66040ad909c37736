"""A new job as the fields that Bull stores."""

import json
from typing import Any

from oxherd_backends.connections.redis.wire import Part
from oxherd_backends.contract.errors import InvalidJob
from oxherd_backends.contract.jobs import NewJob
from oxherd_backends.contract.options import JobOptions, Retention
from oxherd_backends.helpers.durations import millis

_UNNAMED = "__default__"
# A job's hash is named by its id, beside these keys of the queue.
_RESERVED_IDS = {
    *("wait", "paused", "active", "delayed", "priority", "completed", "failed", "stalled"),
    *("id", "meta", "meta-paused", "stalled-check", "repeat", "limiter"),
}


def bull_job(job: NewJob, now: int) -> tuple[Part, ...]:
    """One job's arguments for add.lua."""
    options = job.options
    if options.job_id in _RESERVED_IDS:
        raise InvalidJob(f"jobId {options.job_id!r} is the name of one of Bull's own keys")
    stored = _stored_options(options, now)
    return (
        options.job_id or "",
        _UNNAMED if job.name == NewJob.name else job.name,
        job.payload(),
        json.dumps(stored, separators=(",", ":")),
        stored["delay"],
        options.priority or 0,
        int(bool(options.lifo)),
    )


def _stored_options(options: JobOptions, now: int) -> dict[str, Any]:
    backoff = options.backoff
    if backoff and backoff.jitter:
        raise InvalidJob("bull cannot take the job option backoff.jitter")
    stored = {
        "attempts": options.attempts or 1,
        "delay": millis(options.delay) if options.delay else 0,
        "timestamp": now,
        "backoff": backoff and {"type": backoff.type, "delay": millis(backoff.delay)},
        "jobId": options.job_id,
        "lifo": options.lifo,
        "priority": options.priority,
        "removeOnComplete": _retention(options.remove_on_complete),
        "removeOnFail": _retention(options.remove_on_fail),
        "stackTraceLimit": options.stack_trace_limit,
    }
    return {name: value for name, value in stored.items() if value is not None}


def _retention(keep: Retention | None) -> dict[str, float] | None:
    if keep is None:
        return None
    limits = {"count": keep.count, "age": None if keep.age is None else keep.age.total_seconds()}
    return {name: value for name, value in limits.items() if value is not None} or None
