"""Enqueueing Django's tasks, and reading their results."""

import json
import math
from datetime import timedelta
from functools import cache
from typing import Any

from django.core.exceptions import ImproperlyConfigured
from django.db import connections
from django.tasks.backends.base import BaseTaskBackend
from django.tasks.exceptions import TaskResultDoesNotExist
from django.tasks.signals import task_enqueued
from django.utils import timezone
from django.utils.json import normalize_json
from pydantic import Field, ValidationError
from pydantic.alias_generators import to_camel

from oxherd.client import connect_sync
from oxherd.client.synchronous import SyncClient
from oxherd.django import jobs
from oxherd_backends.contract.options import JobDefaults, JobOptions
from oxherd_backends.helpers.model import Model, explain


class _Options(Model):
    url: str | None = None
    settings: dict[str, Any] = Field(default_factory=dict)
    database: str | None = None
    defaults: JobDefaults = Field(default_factory=JobDefaults)


@cache
def _client(url: str | None, settings: str) -> SyncClient:
    """Django makes a backend for each thread, and they all share this."""
    return connect_sync(url, settings=json.loads(settings))


class OxherdBackend(BaseTaskBackend):  # type: ignore[misc]
    supports_defer = True
    supports_async_task = True
    supports_get_result = True
    supports_priority = True

    def __init__(self, alias: str, params: dict[str, Any]) -> None:
        super().__init__(alias, params)
        try:
            self._options = _Options.model_validate({k.lower(): v for k, v in self.options.items()})
        except ValidationError as error:
            raise ImproperlyConfigured(explain(error, f"TASKS.{alias}.OPTIONS")) from None

    @property
    def client(self) -> SyncClient:
        """It is made at first use, so that `collectstatic` and the like need no server."""
        return _client(self._options.url, json.dumps(self._options.settings))

    def enqueue(self, task: Any, args: Any, kwargs: Any) -> Any:
        self.validate_task(task)
        now = timezone.now()
        call = jobs.Call(
            args=normalize_json(args),
            kwargs=normalize_json(kwargs),
            backend=self.alias,
            priority=int(task.priority),
            run_after=task.run_after,
        )
        wait = task.run_after.timestamp() - now.timestamp() if task.run_after else 0
        database = self._options.database
        job_id = self.client.add(
            task.queue_name,
            {to_camel(name): value for name, value in call},
            name=task.module_path,
            options=JobOptions.layered(self._options.defaults),
            priority=jobs.job_priority(task),
            delay=timedelta(milliseconds=math.ceil(wait * 1000) + 1) if wait > 0 else None,
            transaction=connections[database] if database else None,
        )
        result = jobs.new_result(task, job_id, args, kwargs, "READY", enqueued_at=now, backend=self.alias)
        task_enqueued.send(type(self), task_result=result)
        return result

    def get_result(self, result_id: str) -> Any:
        queue, _, job_id = str(result_id).partition(":")
        is_ours = queue and job_id and result_id.isprintable() and (queue in self.queues or not self.queues)
        if not (is_ours and (job := self.client.job(queue, job_id))):
            raise TaskResultDoesNotExist(result_id)
        try:
            return jobs.task_result(queue, job)
        except (ImportError, ValidationError) as error:
            raise TaskResultDoesNotExist(f"{result_id} is not a task of this project: {error}") from None
