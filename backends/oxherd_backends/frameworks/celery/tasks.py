"""A job as a task message in version 2 of Celery's protocol, whatever the broker."""

import json
import uuid
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

from oxherd_backends.contract.errors import InvalidJob
from oxherd_backends.contract.field_paths import Unfit, first_unfit
from oxherd_backends.contract.jobs import NewJob
from oxherd_backends.frameworks.celery.serializers import Body, serialize
from oxherd_backends.frameworks.celery.settings import CAPABILITIES, Serializer

_NO_WORKFLOW = {"callbacks": None, "errbacks": None, "chain": None, "chord": None}
_LONGEST_REPR = 1024
_LONGEST_ID = 255  # of an AMQP correlation id, in bytes


@dataclass(frozen=True)
class TaskMessage:
    id: str
    body: Body
    headers: dict[str, Any]
    priority: int | None
    delay: timedelta | None


def task_message(job: NewJob, serializer: Serializer, highest_priority: int) -> TaskMessage:
    options = job.options
    CAPABILITIES.check_options("celery", options)
    if job.name in ("", NewJob.name):
        raise InvalidJob("celery needs the task's name, such as shop.tasks.ship, as the job's name")
    if (options.priority or 0) > highest_priority:
        raise InvalidJob(f"celery takes a priority from 0 to {highest_priority} on this broker")
    task_id = options.job_id or str(uuid.uuid4())
    if len(task_id.encode()) > _LONGEST_ID:
        raise InvalidJob(f"celery takes a jobId of at most {_LONGEST_ID} bytes")
    args, kwargs = _arguments(json.loads(job.payload()))
    headers = {
        **job.headers,
        "lang": "py",
        "task": job.name,
        "id": task_id,
        "root_id": task_id,
        "parent_id": None,
        "group": None,
        "retries": 0,
        "eta": (datetime.now(UTC) + options.delay).isoformat() if options.delay else None,
        "expires": None,
        "timelimit": [None, None],
        "argsrepr": repr(tuple(args))[:_LONGEST_REPR],
        "kwargsrepr": repr(kwargs)[:_LONGEST_REPR],
        "origin": "oxherd",
    }
    try:
        body = serialize([args, kwargs, _NO_WORKFLOW], serializer)
    except OverflowError as error:
        unfit = first_unfit({"args": args, "kwargs": kwargs}, _beyond_64_bits) or Unfit(str(error))
        raise InvalidJob(f"{unfit.place('data')} cannot be written as {serializer}: {unfit.cause}") from None
    return TaskMessage(task_id, body, headers, options.priority, options.delay)


def _beyond_64_bits(value: object) -> str | None:
    return "it takes more than 64 bits" if isinstance(value, int) and not -(2**63) <= value < 2**64 else None


def _arguments(data: object) -> tuple[list[Any], dict[str, Any]]:
    fields = {} if data is None else data
    if not isinstance(fields, dict) or fields.keys() - {"args", "kwargs"}:
        raise InvalidJob(
            'celery needs data with only args and kwargs, as in {"args": [1], "kwargs": {"a": 2}}'
        )
    args, kwargs = fields.get("args"), fields.get("kwargs")
    if not isinstance(args, list | None):
        raise InvalidJob("celery needs an array in data.args")
    if not isinstance(kwargs, dict | None):
        raise InvalidJob("celery needs an object in data.kwargs")
    return args or [], kwargs or {}
