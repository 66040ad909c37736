"""One run of the handler on one job, from its data to its outcome."""

import asyncio
import concurrent.futures
import contextvars
import inspect
import json
import logging
import time
import traceback
from typing import Any

from oxherd.job import Job, Services, Unrecoverable, WaitForChildren
from oxherd.runtime.handlers import Handler
from oxherd_backends import payloads
from oxherd_backends.consuming import Completed, Delivery, Failed, Outcome, WaitsForChildren
from oxherd_backends.errors import InvalidJob

current_delivery: contextvars.ContextVar[Delivery] = contextvars.ContextVar("current_delivery")
_NO_RESULT = Completed(b"null")
_decode = json.JSONDecoder().decode


def name_the_job(record: logging.LogRecord) -> bool:
    """A logging filter: lines written while a job runs say which, the handler's own lines too."""
    if delivery := current_delivery.get(None):
        vars(record).update(queue=delivery.queue, job_id=delivery.id, attempt=delivery.attempt)
    return True


class Attempt:
    __slots__ = ("delivery", "in_handler", "interruption", "job", "settled", "started", "task", "thread")

    def __init__(self, delivery: Delivery) -> None:
        self.delivery = delivery
        self.started = time.monotonic()
        self.task: asyncio.Task[None]
        self.job: Job | None = None
        self.thread: concurrent.futures.Future[Any] | None = None
        self.in_handler = False
        self.settled = False
        self.interruption: Outcome | None = None

    def is_running(self) -> bool:
        return self.in_handler or (self.thread is not None and not self.thread.done())

    def interrupt(self, outcome: Outcome) -> None:
        """End the handler, and record `outcome` unless it still returns a result."""
        self.interruption = self.interruption or outcome
        if self.in_handler and self.job:
            self.job.cancelled = True
            self.task.cancel()

    async def run(
        self, handler: Handler, services: Services, threads: concurrent.futures.Executor
    ) -> Outcome:
        delivery = self.delivery
        if self.interruption:
            return self.interruption
        if delivery.refusal:
            return Failed(delivery.refusal, retry=False)
        try:
            data = _decode(delivery.body if isinstance(delivery.body, str) else delivery.body.decode())
        except (ValueError, RecursionError) as error:
            return Failed(f"the job's data is not valid JSON: {error}", retry=False)
        self.job = Job(delivery, data, services)
        self.in_handler = True
        try:
            if handler.is_async:
                result = await handler.function(self.job)
            else:
                self.thread = threads.submit(contextvars.copy_context().run, _call, handler, self.job)
                result = await asyncio.wrap_future(self.thread)
                if inspect.isawaitable(result):  # a plain wrapper around a coroutine function
                    result = await result
        except WaitForChildren:
            return WaitsForChildren()
        except BaseException as error:  # sys.exit() in a handler fails one job, not the worker
            return self.interruption or _failure(error)
        finally:
            self.in_handler = False
            while self.task.uncancel():
                pass
        try:
            return (
                _NO_RESULT if result is None else Completed(payloads.encode(result, "the handler's result"))
            )
        except InvalidJob as error:
            return Failed(str(error), retry=False)


def _call(handler: Handler, job: Job) -> Any:
    try:
        return handler.function(job)
    except StopIteration as error:  # a future cannot carry this one, and would never finish
        raise RuntimeError("the handler raised StopIteration") from error


def _failure(error: BaseException) -> Failed:
    trace = "".join(traceback.format_exception(error))
    # The reason is the bare message, as Node's is. The trace has the type.
    return Failed(str(error) or type(error).__name__, trace, retry=not isinstance(error, Unrecoverable))
