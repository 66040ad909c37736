"""The handler for Django's tasks. Importing it sets Django up, from DJANGO_SETTINGS_MODULE."""

import os
import socket
import traceback
from typing import Any

import django
from django.db import close_old_connections, reset_queries
from django.tasks import TaskContext, TaskResultStatus
from django.tasks.base import TaskError
from django.tasks.exceptions import InvalidTask
from django.tasks.signals import task_finished, task_started
from django.utils import timezone
from django.utils.json import normalize_json

from oxherd.django import jobs
from oxherd.handlers.attempt import InvalidData, UnknownJob
from oxherd.job import HandBack, Job, RetryLater
from oxherd_backends.contract import payloads
from oxherd_backends.contract.errors import InvalidJob

django.setup()
_WORKER = os.environ.get("OXHERD_POD_NAME") or socket.gethostname()


def run(job: Job[jobs.Call]) -> Any:
    try:
        task = jobs.find_task(job.name, job.queue, job.data)
    except (ImportError, InvalidTask) as error:  # a new task, or one on a queue that is new to the settings
        raise UnknownJob(f"cannot run the task {job.name}: {error}") from error
    # As around a request.
    reset_queries()
    close_old_connections()
    try:
        return _call(task, _running(task, job))
    finally:
        close_old_connections()


def _running(task: Any, job: Job[jobs.Call]) -> Any:
    known = {
        "enqueued_at": jobs.moment(round(job.added_at.timestamp() * 1000)),
        "started_at": timezone.now(),
        "worker_ids": [_WORKER] * job.attempt,
    }
    return jobs.new_result(task, job.id, job.data.args, job.data.kwargs, "RUNNING", **known)


def _storable(returned: Any) -> Any:
    """The task has done its work, so a result that cannot be stored must not make it run again."""
    try:
        value = normalize_json(returned)
        payloads.encode(value, "the task's result", is_report=True)
    except InvalidJob as error:
        raise InvalidData(str(error)) from None
    except (TypeError, ValueError, RecursionError) as error:
        raise InvalidData(f"the task's result cannot be written as JSON: {error}") from error
    return value


def _call(task: Any, result: Any) -> Any:
    sender = type(task.get_backend())

    def finish(status: Any, value: Any = None) -> None:
        for name, changed in {
            "status": status,
            "finished_at": timezone.now(),
            "_return_value": value,
        }.items():
            object.__setattr__(result, name, changed)  # the result is frozen, as for Django's own backends
        task_finished.send_robust(sender, task_result=result)

    task_started.send(sender, task_result=result)
    context = [TaskContext(task_result=result)] if task.takes_context else []
    try:
        value = _storable(task.call(*context, *result.args, **result.kwargs))
    except (RetryLater, HandBack):
        raise
    except (Exception, SystemExit) as error:
        path = f"{type(error).__module__}.{type(error).__qualname__}"
        result.errors.append(TaskError(exception_class_path=path, traceback=traceback.format_exc()))
        finish(TaskResultStatus.FAILED)
        error.add_note(jobs.CLASS_NOTE + path)
        raise
    finish(TaskResultStatus.SUCCESSFUL, value)
    return value
