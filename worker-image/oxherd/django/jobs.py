"""Django's tasks as jobs: the name is the task's path, and the data its arguments."""

import re
from datetime import UTC, datetime
from typing import Any

from django.conf import settings
from django.tasks import Task, TaskResult, TaskResultStatus
from django.tasks.base import TASK_MAX_PRIORITY, TaskError
from django.utils import timezone
from django.utils.module_loading import import_string
from pydantic import Field

from oxherd_backends.contract.records import JobRecord
from oxherd_backends.helpers.model import Model

_STATUSES = {"active": "RUNNING", "completed": "SUCCESSFUL", "failed": "FAILED"}
CLASS_NOTE = "Exception class: "
"""A stack trace has only the short name of a built-in class, so the handler notes the whole path in it."""


class Call(Model):
    """A job's data. A JobScheduler needs to give only `args` and `kwargs`."""

    args: list[Any] = Field(default_factory=list)
    kwargs: dict[str, Any] = Field(default_factory=dict)
    backend: str | None = None
    priority: int | None = None
    run_after: datetime | None = None


def job_priority(task: Any) -> int:
    """In Django high numbers run first, and in BullMQ low ones."""
    return int(TASK_MAX_PRIORITY + 1 - task.priority)


def new_result(task: Any, job_id: str, args: Any, kwargs: Any, status: str, **known: Any) -> Any:
    """What is not among the `known` fields has not happened yet."""
    defaults: dict[str, Any] = {
        "backend": task.backend,
        "started_at": None,
        "finished_at": None,
        "errors": [],
        "worker_ids": [],
    }
    return TaskResult(
        task=task,
        id=f"{task.queue_name}:{job_id}",
        status=TaskResultStatus(status),
        args=args,
        kwargs=kwargs,
        last_attempted_at=known.get("started_at"),
        **defaults | known,
    )


def find_task(path: str, queue: str, call: Call) -> Any:
    """Raises `ImportError` for anything but a task, so that a job cannot call just any function."""
    if not isinstance(task := import_string(path), Task):
        raise ImportError(f"{path} is not a task")
    return task.using(
        queue_name=queue, backend=call.backend, priority=call.priority, run_after=call.run_after
    )


def moment(millis: int | None) -> datetime | None:
    if millis is None:
        return None
    aware = datetime.fromtimestamp(millis / 1000, UTC)
    return aware if settings.USE_TZ else timezone.make_naive(aware)


def _errors(job: JobRecord) -> list[Any]:
    traces = [str(each) for each in job.stack_traces or ()]
    if job.state == "failed" and not traces:  # a timeout, a cancellation or a crash
        traces = [job.failed_reason or ""]
    paths = [re.findall(f"(?m)^[ |]*{CLASS_NOTE}(.+)$", trace) or ["builtins.Exception"] for trace in traces]
    return [
        TaskError(exception_class_path=found[-1], traceback=trace)
        for found, trace in zip(paths, traces, strict=True)
    ]


def task_result(queue: str, job: JobRecord) -> Any:
    call = Call.model_validate(job.data)
    attempts = (job.attempts_made or 0) + (job.state == "active")
    result = new_result(
        find_task(job.name, queue, call),
        job.id,
        call.args,
        call.kwargs,
        _STATUSES.get(job.state, "READY"),
        enqueued_at=moment(job.added_at),
        started_at=moment(job.started_at),
        finished_at=moment(job.finished_at),
        errors=_errors(job),
        worker_ids=[job.worker or ""] * attempts,  # a job records only its last worker
    )
    object.__setattr__(result, "_return_value", job.result)
    return result
