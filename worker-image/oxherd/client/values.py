"""Turning a caller's arguments into jobs, and a job's ending into a result."""

import json
import sys
from collections.abc import Iterable, Mapping
from datetime import timedelta
from functools import lru_cache
from typing import Any, TypedDict

from pydantic import TypeAdapter, ValidationError

from oxherd.client.errors import JobFailed
from oxherd.producer import prepared_flow, prepared_jobs
from oxherd.tracing import current_trace
from oxherd_backends.contract import payloads
from oxherd_backends.contract.errors import InvalidJob
from oxherd_backends.contract.jobs import Flow, JobRef, NewJob
from oxherd_backends.contract.options import Backoff, Deduplication, JobOptions, Retention
from oxherd_backends.contract.records import Ending
from oxherd_backends.helpers.durations import parse_duration
from oxherd_backends.helpers.model import explain

Timeout = float | str | timedelta
_NO_OPTIONS = JobOptions()
_HASHABLE = frozenset((int, bool, str, timedelta, type(None)))


class Options(TypedDict, total=False):
    """The fields of `JobOptions`, as keyword arguments."""

    attempts: int | None
    backoff: Backoff | Mapping[str, Any] | timedelta | str | None
    remove_on_complete: Retention | Mapping[str, Any] | bool | int | None
    remove_on_fail: Retention | Mapping[str, Any] | bool | int | None
    keep_logs: int | None
    stack_trace_limit: int | None
    group: str | int | None
    priority: int | None
    lifo: bool | None
    delay: timedelta | str | None
    job_id: str | None
    deduplication: Deduplication | Mapping[str, Any] | None
    fail_parent_on_failure: bool | None
    continue_parent_on_failure: bool | None
    ignore_dependency_on_failure: bool | None
    remove_dependency_on_failure: bool | None


def seconds(timeout: Timeout) -> float:
    if isinstance(timeout, int | float):
        return timeout
    try:
        return parse_duration(timeout).total_seconds()
    except ValueError as error:
        raise ValueError(f"timeout: {error}") from None


def _options(**keywords: Any) -> JobOptions:
    for field in ("delay", "backoff"):
        if (number := keywords.get(field)) and isinstance(number, int | float):
            raise InvalidJob(f'{field}: {number} has no unit: write "{number}s" or "{number}ms"')
    try:
        return JobOptions.model_validate(keywords)
    except ValidationError as error:
        raise InvalidJob(explain(error)) from None


_remembered_options = lru_cache(maxsize=256, typed=True)(_options)  # to remove_on_fail, True is not 1


def one_job(name: str, data: Any, options: JobOptions | None, keywords: Mapping[str, Any]) -> NewJob:
    if keywords:
        is_hashable = _HASHABLE.issuperset(map(type, keywords.values()))
        given = _remembered_options(**keywords) if is_hashable else _options(**keywords)
        options = JobOptions.layered(options, given) if options else given
    return NewJob(name, payloads.frozen(data, "data"), options or _NO_OPTIONS, _trace())


def many_jobs(jobs: Iterable[NewJob]) -> list[NewJob]:
    return prepared_jobs(jobs, _trace())


def many_flows(flows: Iterable[Flow]) -> list[Flow]:
    trace, flows = _trace(), list(flows)
    return [prepared_flow(flow, trace, f"flows.{n}." if flows[1:2] else "") for n, flow in enumerate(flows)]


def _trace() -> Mapping[str, str]:
    headers: dict[str, str] = {}
    trace = sys.modules.get("opentelemetry.trace")  # without it, the caller has no span
    if trace and trace.get_current_span() is not trace.INVALID_SPAN:
        from opentelemetry import propagate

        propagate.inject(headers)
    return headers or current_trace.get()


@lru_cache(maxsize=256)
def _adapter(kind: Any) -> TypeAdapter[Any]:
    return TypeAdapter(kind)


def result_of(job: JobRef, ending: Ending, returns: Any) -> Any:
    if ending.failed:
        raise JobFailed(job.queue, job.id, ending.text)
    return json.loads(ending.text) if returns is None else _adapter(returns).validate_json(ending.text)
