"""One run of the handler on one job, from its data to its outcome."""

import asyncio
import concurrent.futures
import contextvars
import logging
import time
import traceback
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any

from oxherd.job import HandBack, Job, RetryLater, Services, Unrecoverable, WaitForChildren
from oxherd_backends.contract.consuming import (
    Delivery,
    Failed,
    HandedBack,
    Outcome,
    Postponed,
    Unhandled,
    WaitsForChildren,
)
from oxherd_backends.contract.errors import (
    BackendError,
    OutOfMemory,
    PublishingBlocked,
    Unavailable,
    Unreachable,
)
from oxherd_backends.helpers.durations import millis

log = logging.getLogger(__name__)

# Not a wrong password or a missing right, which no waiting mends.
_OUTAGES = {each.reason for each in (Unavailable, Unreachable, OutOfMemory, PublishingBlocked)} | {"ReadOnly"}
current_delivery: contextvars.ContextVar[Delivery] = contextvars.ContextVar("current_delivery")


def add_job_fields(record: logging.LogRecord) -> bool:
    """A logging filter that adds the running job's queue, id and attempt to each record, including the
    handler's own.
    """
    if delivery := current_delivery.get(None):
        vars(record).update(queue=delivery.queue, job_id=delivery.id, attempt=delivery.attempt)
    return True


class UnknownJob(Exception):
    """This worker has no code for the job. During a rollout, a newer pod may."""


class InvalidData(Unrecoverable):
    """The job's data cannot be given to the handler. This is Oxherd's verdict, and not the handler's."""


@dataclass(slots=True, eq=False)
class Attempt:
    delivery: Delivery
    services: Services
    started: float = field(default_factory=lambda: time.monotonic())
    task: asyncio.Task[Any] = field(init=False)
    job: Job | None = None
    thread: concurrent.futures.Future[Any] | None = None
    timer: asyncio.TimerHandle | None = None
    in_handler: bool = False
    waits_for_child: bool = False
    settling: bool = False
    settled: bool = False
    lost: bool = False
    interruption: Outcome | None = None

    def is_running(self) -> bool:
        return self.in_handler or (self.thread is not None and not self.thread.done())

    def has_timed_out(self) -> bool:
        """No other interruption is a retryable failure."""
        return isinstance(self.interruption, Failed) and self.interruption.retry

    def interrupt(self, outcome: Outcome) -> None:
        """End the handler, and record `outcome` unless it still returns a result."""
        self.interruption = self.interruption or outcome
        if self.waits_for_child and self.has_timed_out():
            log.warning("no child process was free within the timeout, so no attempt is spent")
            self.interruption = HandedBack()
        if self.in_handler:
            if self.job:
                self.job.cancelled = True
            self.task.cancel()

    async def run(self, call_handler: Callable[["Attempt"], Awaitable[Outcome]]) -> Outcome:
        if self.interruption:
            return self.interruption
        if self.delivery.refusal:
            return Failed(self.delivery.refusal, retry=False)
        self.in_handler = True
        try:
            return await call_handler(self)
        except BaseException as error:  # sys.exit() in a handler fails one job, not the worker
            return self.interruption or outcome_of(error)
        finally:
            self.in_handler = False
            while self.task.uncancel():
                pass


def outcome_of(raised: BaseException) -> Outcome:
    error = raised
    while isinstance(error, BaseExceptionGroup) and len(error.exceptions) == 1:  # from a task group
        error = error.exceptions[0]
    if isinstance(error, WaitForChildren):
        return WaitsForChildren()
    if isinstance(error, HandBack):
        return HandedBack()
    if isinstance(error, RetryLater):
        return Postponed(millis(error.delay))
    if isinstance(error, UnknownJob):
        return Unhandled(str(error))
    if outage := _outage_in(error):
        return Unhandled(str(outage), is_outage=True)
    trace, is_final = "".join(traceback.format_exception(raised)), isinstance(error, Unrecoverable)
    may_discard = is_final and type(error) is not InvalidData
    return Failed(_reason(error), trace, retry=not is_final, may_discard=may_discard)


def _reason(error: BaseException) -> str:
    """Such as `KeyError: 'customer'`. The message of a plain `Unrecoverable` was written to be the reason."""
    if isinstance(error, BaseExceptionGroup):
        message = "; ".join(dict.fromkeys(map(_reason, error.exceptions)))
    else:
        try:
            message = str(error)
        except Exception:
            message = ""
    if message and type(error) in (Unrecoverable, InvalidData):
        return message
    return f"{type(error).__name__}: {message}" if message else type(error).__name__


def _outage_in(error: BaseException) -> BaseException | None:
    """The error, if it is a backend's outage. A task group may have raised several, and nothing else."""
    if isinstance(error, BaseExceptionGroup):
        outages = list(map(_outage_in, error.exceptions))
        return outages[0] if all(outages) else None
    # Each further run of the job would add the stored part again, so those runs must count.
    is_outage = isinstance(error, BackendError) and error.reason in _OUTAGES and not error.may_be_partial
    return error if is_outage else None
