"""Turning a job's outcome into calls to its broker, through outages.

A job that is to run again goes back with its history, where the broker allows that. A plain release counts as
a delivery, and a broker dead-letters a message after a few. So when only a release is possible, and the job
has not failed, the worker parks the message and runs it again itself.
"""

import contextlib
import logging
import time
from collections import OrderedDict
from dataclasses import replace

from oxherd_backends.brokers.engine.broker import Broker, Message, NoDeadLetters, Queue, Receiver, Redelivery
from oxherd_backends.brokers.engine.held_messages import HeldMessages
from oxherd_backends.brokers.engine.history import DUE_HEADER, History
from oxherd_backends.brokers.engine.messages import BrokerJob, Comeback, copy_of, message_of
from oxherd_backends.brokers.engine.redeliveries import MOST_REMEMBERED, Redeliveries
from oxherd_backends.contract.consuming import Completed, Failed, Outcome, Postponed
from oxherd_backends.contract.errors import (
    BackendError,
    InvalidJob,
    JobLost,
    PublishingBlocked,
    QueueDenied,
    QueueMissing,
    Unreachable,
)
from oxherd_backends.contract.failures import FailedJob, is_notice
from oxherd_backends.helpers.backoff import ExponentialBackoff
from oxherd_backends.helpers.clock import now_ms
from oxherd_backends.reliability.outage import Outage

log = logging.getLogger(__name__)

RETRY_MS = ExponentialBackoff(1000, 180_000)
COPY_SECONDS = 3
AFTER_A_REFUSED_LETTER_MS, WITHOUT_DEAD_LETTERS_MS = 60_000, 600_000


def retry_delay_ms(queue: Queue, attempt: int) -> int:
    if queue.retry_delay_ms is None:
        return round(RETRY_MS.after(attempt))
    # Someone else's queue may have no limit of its own, and a job must not be retried in a tight loop.
    beyond_limit = attempt - queue.retry_limit
    return max(queue.retry_delay_ms, round(RETRY_MS.after(beyond_limit)) if beyond_limit > 0 else 0)


class Settler:
    """`settle` and `carry_out` return False if the message is to stay parked in this worker for now."""

    def __init__(
        self,
        broker: Broker,
        receiver: Receiver,
        queue: Queue,
        held: HeldMessages,
        redeliveries: Redeliveries,
        outage: Outage,
    ) -> None:
        self.is_stopping = False
        self._broker = broker
        self._receiver = receiver
        self._queue = queue
        self._held = held
        self._redeliveries = redeliveries
        self._outlast = outage.outlast
        self._noticed: OrderedDict[str, None] = OrderedDict()

    async def settle(self, job: BrokerJob, outcome: Outcome) -> bool:
        if type(outcome) is Completed:
            await self._ack(job)
            return True
        job.fate = self._fate(job, outcome)
        return await self.carry_out(job)

    def _fate(self, job: BrokerJob, outcome: Outcome) -> Comeback | Failed:
        queue, now = self._queue, now_ms()
        if isinstance(outcome, Postponed):
            self._redeliveries.note_retry()
            history = job.history.after_run(failed=False)
            history = replace(history, passed_on=history.passed_on + outcome.passes_on)
            return Comeback(history, now + outcome.delay_ms, is_asked_for=not outcome.is_optional)
        if not isinstance(outcome, Failed):
            return Comeback(job.history, job.due_at if job.is_early else now)
        limits = [queue.retry_limit + 1 if queue.is_provisioned else None, job.received.most_attempts]
        if not outcome.retry or any(limit is not None and job.attempt >= limit for limit in limits):
            return outcome
        self._redeliveries.note_retry()
        due_at = now + retry_delay_ms(queue, job.attempt)
        return Comeback(job.history.after_run(failed=True), due_at, failure=outcome)

    async def carry_out(self, job: BrokerJob) -> bool:
        if isinstance(fate := job.fate, Failed):
            return await self._dead_letter(job, fate)
        assert fate
        if not fate.needs_release and await self.requeue(job, fate.history, fate.delay_ms):
            return True
        # Without a copy, the attempts of other workers show only in the broker's count.
        is_spent = self._queue.is_provisioned and job.received.deliveries > self._queue.retry_limit
        if fate.failure and is_spent and not (fate.needs_release or job.is_copy_blocked):
            job.fate = fate.failure
            return await self.carry_out(job)
        if self._stays(job, fate):
            return False
        await self._release(job, fate)
        return True

    def reruns_here(self, job: BrokerJob, comeback: Comeback) -> bool:
        """Whether a parked job runs in this worker when it is due. If not, it is released then."""
        if self.is_stopping or comeback.needs_release:
            return False
        if comeback.failure and not job.is_copy_blocked:
            return False
        has_time = time.monotonic() < job.received.held_since + self._receiver.rerun_within_seconds
        return (
            has_time and bool(comeback.failure or comeback.is_asked_for)
        ) or self.is_too_costly_to_release(job)

    def is_too_costly_to_release(self, job: BrokerJob) -> bool:
        """Whether this is the job's last delivery: if it went back, the broker would dead-letter it."""
        needs_release = self._receiver.redelivery is Redelivery.RELEASE or job.copy_refusal is not None
        return needs_release and not job.lost and job.received.deliveries > self._queue.retry_limit

    def seconds_to_park(self, job: BrokerJob) -> float:
        """For how much longer the message may stay in this worker."""
        return job.received.held_since + self._receiver.longest_parking_seconds - time.monotonic()

    def _stays(self, job: BrokerJob, comeback: Comeback) -> bool:
        if self.is_stopping:
            return False
        # The limit of someone else's queue is only a guess, and no reason to hold a message for hours.
        is_brief_or_ours = self._queue.is_provisioned or not comeback.is_asked_for
        if is_brief_or_ours and self.is_too_costly_to_release(job) and self.reruns_here(job, comeback):
            return True
        if (seconds := self.seconds_to_park(job)) <= 0:
            return False
        if comeback.delay_ms and not self._receiver.longest_release_delay_ms:
            return True
        return self.reruns_here(job, comeback) and (
            job.is_copy_blocked or comeback.delay_ms <= 1000 * seconds
        )

    async def _release(self, job: BrokerJob, comeback: Comeback) -> None:
        delay_ms, longest = comeback.delay_ms, self._receiver.longest_release_delay_ms
        if not job.is_early:
            self._redeliveries.note_release(job, failed=comeback.failure is not None)
            if delay_ms > longest and not comeback.needs_release:
                log.warning(
                    "job %s comes back %.0f s early: the broker cannot put off this message for longer",
                    job.id,
                    (delay_ms - longest) / 1000,
                )
        await self._outlast(lambda: self._receiver.release(job.received, int(min(delay_ms, longest))))

    async def _ack(self, job: BrokerJob) -> None:
        if job.lost:
            with contextlib.suppress(BackendError):  # some brokers still take it, which saves a second run
                await self._receiver.ack(job.received)
            raise JobLost(job.lost)
        await self._outlast(lambda: self._receiver.ack(job.received))

    async def _dead_letter(self, job: BrokerJob, failure: Failed) -> bool:
        self._held.check(job)
        may_discard = failure.may_discard and not self._queue.is_provisioned
        bury = self._receiver.discard if may_discard else self._receiver.dead_letter
        try:
            if self._queue.failures and not (is_notice(job.id) or job.message_key in self._noticed):
                await self._send_notice(job, failure.reason, self._queue.failures)
            await self._outlast(lambda: bury(job.received, failure.reason))
        except JobLost:
            raise
        except BackendError as error:
            if isinstance(error, PublishingBlocked) and self._may_wait(job):
                self._note_refusal(job, error, "cannot dead-letter job %s yet: %s")
                return False
            log.error("cannot dead-letter job %s, so it stays in the queue: %s", job.id, error)
            delay_ms = (
                WITHOUT_DEAD_LETTERS_MS if isinstance(error, NoDeadLetters) else AFTER_A_REFUSED_LETTER_MS
            )
            job.fate = Comeback(job.history, now_ms() + delay_ms, failure=failure, needs_release=True)
            return await self.carry_out(job)
        # A broker that cannot reject a message delivers it again, which must not be counted as a crash.
        self._redeliveries.note_release(job, failed=True)
        self._noticed.pop(job.message_key, None)
        return True

    def _may_wait(self, job: BrokerJob) -> bool:
        return not self.is_stopping and self.seconds_to_park(job) > 0

    async def _send_notice(self, job: BrokerJob, reason: str, target: Queue) -> None:
        """Before the dead letter, so that a crash between the two repeats the notice and does not lose it."""
        whole, short = FailedJob(job.queue, job.id, job.name, job.data_as_json(), reason).notices()
        try:
            try:
                await self._outlast(lambda: self._broker.send(target, [message_of(whole)]))
            except InvalidJob:
                await self._outlast(lambda: self._broker.send(target, [message_of(short)]))
        except BackendError as error:
            # The queue is missing until the scheduler pod has seen a new `onFailure`.
            if isinstance(error, PublishingBlocked | QueueMissing) and self._may_wait(job):
                raise PublishingBlocked(str(error)) from None
            log.error("cannot tell queue %s that job %s has failed: %s", target.name, job.id, error)
        self._noticed[job.message_key] = None
        if len(self._noticed) > MOST_REMEMBERED:
            self._noticed.popitem(last=False)

    async def requeue(self, job: BrokerJob, history: History, delay_ms: int = 0) -> bool:
        """Replace its message by one with this history. False if that cannot be done."""
        receiver, received = self._receiver, job.received
        self._held.check(job)
        try:
            if receiver.redelivery in (Redelivery.REQUEUE, Redelivery.RERUN):
                await self._outlast(lambda: receiver.requeue(received, history, delay_ms))
                return True
            if not (copy := self._copy(job, history, delay_ms)):
                return False
            await self._send_copy(job, copy)
        except JobLost:
            raise
        except BackendError as error:
            self._note_refusal(job, error, "cannot send a copy of job %s: %s")
            return False
        await self._outlast(lambda: receiver.ack(received))
        return True

    def _note_refusal(self, job: BrokerJob, error: BackendError, message: str) -> None:
        if job.copy_refusal is None:
            log.warning(message, job.id, error)
        job.copy_refusal, job.is_copy_blocked = error, not isinstance(error, InvalidJob | QueueDenied)

    def _copy(self, job: BrokerJob, history: History, delay_ms: int) -> Message | None:
        way, longest = self._receiver.redelivery, self._receiver.longest_copy_delay_ms
        if way is not Redelivery.COPY or (job.copy_refusal and not job.is_copy_blocked):
            return None
        if job.is_early and not longest:
            return None
        copy = copy_of(job.received.message, history, min(delay_ms, longest))
        if delay_ms <= longest:
            return copy
        # Send a copy with a due time, since releasing the original would look like a crash to the next
        # worker.
        return replace(copy, headers={**copy.headers, DUE_HEADER: str(now_ms() + delay_ms)})

    async def _send_copy(self, job: BrokerJob, copy: Message) -> None:
        """Send a copy, and give up soon: a queue that is full or denies sending must still be consumed."""
        give_up_at = time.monotonic() + COPY_SECONDS

        async def send() -> None:
            self._held.check(job)
            await self._broker.send(self._queue, [copy])

        await self._outlast(
            send, lambda error: isinstance(error, Unreachable) and time.monotonic() < give_up_at
        )
