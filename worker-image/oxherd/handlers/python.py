"""Python functions, on the worker's own loop and in its threads."""

import asyncio
import contextlib
import contextvars
import inspect
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from oxherd.checkpoint import TypedOrigin
from oxherd.handlers.attempt import Attempt, InvalidData, UnknownJob, outcome_of
from oxherd.handlers.base import BadHandler, Handler, completed
from oxherd.handlers.loading import Function, describe, load
from oxherd.job import Job
from oxherd_backends.contract.consuming import HandedBack, Outcome
from oxherd_backends.helpers.model import explain

_MOST_THREADS = 10_000  # they start as they are needed, and the worker bounds its jobs
NO_THREAD = HandedBack()
"""Its identity tells it from a hand-back that the function asked for."""


@dataclass(frozen=True)
class PythonCode:
    """References of the form MODULE:NAME."""

    function: str | None = None
    functions: Mapping[str, str] = field(default_factory=dict)
    lifespan: str | None = None
    app_dir: Path = Path()

    def load(self) -> "PythonHandler":
        def function(reference: str) -> Function:
            return Function.of(load(reference, self.app_dir), f"handler {reference}")

        return PythonHandler(
            function(self.function) if self.function else None,
            {name: function(reference) for name, reference in self.functions.items()},
            load(self.lifespan, self.app_dir) if self.lifespan else None,
        )


class _NoThread(Exception):
    """The function was not called, and never will be."""


class PythonHandler(Handler):
    def __init__(
        self,
        default: Function | None,
        by_name: Mapping[str, Function] | None = None,
        lifespan: Callable[[], Any] | None = None,
    ) -> None:
        self.state: Any = None
        self._default = default
        self._by_name = by_name or {}
        self._lifespan = lifespan
        self._resources = contextlib.AsyncExitStack()
        self._threads = ThreadPoolExecutor(_MOST_THREADS, "oxherd-handler")

    async def open(self) -> None:
        if (lifespan := self._lifespan) is None:
            return
        if inspect.isasyncgenfunction(lifespan):
            lifespan = contextlib.asynccontextmanager(lifespan)
        elif inspect.isgeneratorfunction(lifespan):
            lifespan = contextlib.contextmanager(lifespan)
        try:
            if isinstance(manager := lifespan(), contextlib.AbstractAsyncContextManager):
                self.state = await self._resources.enter_async_context(manager)
            else:
                self.state = self._resources.enter_context(manager)
        except Exception as error:
            raise BadHandler(f"the lifespan function failed: {describe(error)}") from error

    async def close(self) -> None:
        self._threads.shutdown(wait=False)
        await self._resources.aclose()

    def _prepare(self, attempt: Attempt) -> Function:
        delivery = attempt.delivery
        if (function := self._by_name.get(delivery.name, self._default)) is None:
            known = ", ".join(sorted(self._by_name))
            raise UnknownJob(f"no function takes jobs named {delivery.name!r}: functions has {known}")
        origin = None
        try:
            if function.data_type:
                data = function.data_type.validate_json(delivery.body)
                origin = TypedOrigin(function.data_type, delivery.body, data)
            else:
                data = delivery.data()
        except ValidationError as error:
            raise InvalidData(explain(error, "data")) from None
        except (ValueError, RecursionError) as error:
            raise InvalidData(f"the job's data is not valid JSON: {error}") from None
        attempt.job = Job(delivery, data, attempt.services, self.state, origin)
        return function

    async def run(self, attempt: Attempt) -> Outcome:
        function = self._prepare(attempt)
        if function.is_async:
            return completed(await function.call(attempt.job))
        try:
            return completed(await self._in_thread(function, attempt.job, [attempt]))
        except _NoThread:
            return NO_THREAD

    async def _in_thread(self, function: Function, argument: object, attempts: Sequence[Attempt]) -> Any:
        # If the pool cannot start a thread, it keeps the call queued and returns no future. This future
        # lets us cancel that call.
        thread: Future[Any] = Future()
        try:
            self._threads.submit(contextvars.copy_context().run, _call, function, argument, thread)
        except RuntimeError as error:
            if thread.cancel():
                self.breaker.trip(f"no thread for the function: {error}")
                raise _NoThread from None
        self.breaker.reset()
        for attempt in attempts:
            attempt.thread = thread
        result = await asyncio.wrap_future(thread)
        return await result if inspect.isawaitable(result) else result  # a plain wrapper around a coroutine

    async def run_batch(self, attempts: Sequence[Attempt]) -> list[Outcome]:
        outcomes: dict[Attempt, Outcome] = {}
        calls: dict[Function, list[Attempt]] = {}
        for attempt in attempts:
            try:
                calls.setdefault(self._prepare(attempt), []).append(attempt)
            except (InvalidData, UnknownJob) as error:
                outcomes[attempt] = outcome_of(error)
        for function, together in calls.items():
            outcomes.update(zip(together, await self._call_with_many(function, together), strict=True))
        return [outcomes[attempt] for attempt in attempts]

    async def _call_with_many(self, function: Function, attempts: list[Attempt]) -> list[Outcome]:
        jobs = [attempt.job for attempt in attempts]
        try:
            results = await (
                function.call(jobs) if function.is_async else self._in_thread(function, jobs, attempts)
            )
            if results is None:
                results = [None] * len(attempts)
            if not isinstance(results, list | tuple) or len(results) != len(attempts):
                raise TypeError(f"a batch's handler must return None, or a list of {len(attempts)} results")
        except _NoThread:
            return [NO_THREAD] * len(attempts)
        except (Exception, SystemExit) as error:
            results = [error] * len(attempts)
        return [outcome_of(each) if isinstance(each, BaseException) else completed(each) for each in results]


def _call(function: Function, argument: object, result: Future[Any]) -> None:
    if not result.set_running_or_notify_cancel():
        return
    try:
        try:
            result.set_result(function.call(argument))
        except StopIteration as error:  # a future cannot carry this one, and would never finish
            raise RuntimeError("the handler raised StopIteration") from error
    except BaseException as error:
        result.set_exception(error)
