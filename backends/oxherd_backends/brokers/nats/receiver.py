"""Pulling from one consumer. The library's `fetch` would hold messages back until its batch is full."""

import asyncio
import logging
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from nats.aio.msg import Msg

from oxherd_backends.brokers.engine.broker import (
    NoDeadLetters,
    Received,
    Receiver,
    Redelivery,
    Terms,
    store_dead_letter,
)
from oxherd_backends.brokers.engine.history import due_at_in
from oxherd_backends.brokers.nats.connection import ANSWER_SECONDS, Link
from oxherd_backends.brokers.nats.headers import read_message
from oxherd_backends.brokers.nats.patches import as_denied, block_of, status_of
from oxherd_backends.brokers.nats.places import (
    Place,
    checked_consumer_info,
    consumer_info,
    filters_of,
    is_marked,
)
from oxherd_backends.brokers.nats.publishing import publish
from oxherd_backends.brokers.nats.pulls import Pulls
from oxherd_backends.brokers.nats.refusals import NoLeader, denied
from oxherd_backends.contract.errors import BackendError, JobLost, QueueConflict, QueueMissing, Unreachable
from oxherd_backends.helpers.buffer import Buffer
from oxherd_backends.helpers.clock import now_ms

log = logging.getLogger(__name__)

RETRY_SECONDS, IDLE_CHECK_SECONDS = 0.2, 30
PULLS_IN_A_ROW = 3
CLOCK_SKEW_MS = 1000
# After these, the consumer is read again and the pull is repeated.
_TRANSIENT = ("Exceeded MaxRequest", "Leadership Change", "Server Shutdown", "Consumer Deleted")


@dataclass(slots=True)
class Receipt:
    subject: str
    is_settled: bool = False


class NatsReceiver(Receiver):
    def __init__(self, link: Link, place: Place, letters: Place | None, visibility_ms: int) -> None:
        self.silent_expiry_seconds = visibility_ms / 1000
        self.redelivery = Redelivery.COPY if letters else Redelivery.RELEASE
        self._link = link
        self._place = place
        subject = f"{link.api_prefix}.CONSUMER.MSG.NEXT.{place.stream}.{place.consumer}"
        self._pulls = Pulls(link, subject, self._heard)
        self._letters = letters
        self._buffer = Buffer[Received]()
        self._is_filtered = False
        self._check_at = 0.0
        self._has_heard = False
        self._repeat_because = ""
        self._refusal: BackendError | None = None
        self._last_reply = ""
        self._cannot_ack = False
        self._warned: set[str] = set()
        self._stopped = False
        link.denial_listeners.add(self._denied)

    async def receive(self, limit: int) -> Sequence[Received]:
        for _ in range(PULLS_IN_A_ROW):
            if not self._stopped and (missing := limit - self._pulls.awaited - len(self._buffer)) > 0:
                await self._pull(missing)
            elif self._pulls.awaited:
                self._repeat_because = ""
            is_over = self._stopped or self._refusal or self._repeat_because
            if found := await self._buffer.take(limit, 0 if is_over else self._pulls.seconds_left):
                return found
            if refusal := self._refusal:
                self._refusal = None
                raise refusal
            if self._stopped or not (reason := self._repeat_because):
                return found
            await asyncio.sleep(RETRY_SECONDS)
        raise self._refused(reason) if reason.startswith("Exceeded") else NoLeader(self._place.queue, reason)

    async def _pull(self, count: int) -> None:
        if self._cannot_ack:
            await self._check_acks()
        # A pull from a consumer that is gone may just go unanswered.
        if self._repeat_because or not (self._has_heard or self._pulls.awaited):
            await self._read_consumer()
        self._has_heard, self._repeat_because = False, ""
        if not self._stopped:
            await self._pulls.ask(count)

    async def _read_consumer(self) -> None:
        info = await checked_consumer_info(self._link, self._place)
        config = info["config"]
        if config.get("deliver_subject"):
            raise QueueConflict(
                f"consumer {self._place.consumer} is push based: Oxherd needs a pull consumer"
            )
        self._pulls.keep_within(config.get("max_batch"), config.get("max_expires"))
        self._is_filtered = self._place.is_provisioned and bool(filters_of(config))
        if info["num_pending"] and 0 < config.get("max_ack_pending", 0) <= info["num_ack_pending"]:
            self._warn(f"has reached its max_ack_pending of {config['max_ack_pending']}, so jobs must wait")
        if info.get("paused"):
            self._warn(f"is paused until {config.get('pause_until')}")
        waits = config.get("backoff") or [config.get("ack_wait", 0)]
        if min(waits) > 0:
            self.lease_seconds, self.silent_expiry_seconds = min(waits) / 10**9, max(waits) / 10**9

    async def owners_terms(self) -> Terms | None:
        config = (await consumer_info(self._link, self._place))["config"]
        most_deliveries = max(0, config.get("max_deliver", 0)) or None
        # A delayed copy is delivered twice, and past max_deliver it would stay in the stream unseen.
        self.redelivery = Redelivery.COPY if most_deliveries != 1 else Redelivery.RELEASE
        return None if is_marked(config, self._place) else Terms(most_deliveries)

    async def _check_acks(self) -> None:
        """Check the right to acknowledge before pulling. Without it, a job would run again and again."""
        self._cannot_ack = False
        async with self._link.asking() as client:
            await client.publish(self._last_reply, b"?")  # the consumer ignores a word that it does not know
            await client.flush(ANSWER_SECONDS)
        if self._cannot_ack:
            raise denied(self._place.queue, f"{self._ack_prefix()}>")

    def _ack_prefix(self) -> str:
        names = f".{self._place.stream}.{self._place.consumer}."
        return self._last_reply.rpartition(names)[0] + names

    def _warn(self, problem: str) -> None:
        if problem not in self._warned:
            self._warned.add(problem)
            log.warning("consumer %s of stream %s %s", self._place.consumer, self._place.stream, problem)

    def _denied(self, subject: str) -> None:
        if subject == as_denied(self._pulls.subject):
            self._pulls.forget()
            self._refusal = denied(self._place.queue, self._pulls.subject)
            self._buffer.interrupt()
        elif self._last_reply and subject.startswith(self._ack_prefix().lower()):
            self._cannot_ack = True

    def _refused(self, reason: str) -> BackendError:
        return BackendError(f"NATS refuses to deliver queue {self._place.queue!r}: {reason}")

    def _heard(self, message: Msg) -> None:
        if not message.reply:
            self._pull_ended(*status_of(message))
        elif self._is_filtered and message.subject != self._place.subject:
            # Ignore another queue's message, delivered before the consumer had a filter. An ack could delete
            # it.
            self._buffer.interrupt()
        else:
            self._delivered(message)

    def _pull_ended(self, code: str, reason: str) -> None:
        if code in ("404", "408") or reason == "Batch Completed":
            # While nothing comes, look now and then whether the consumer is holding jobs back.
            self._has_heard = time.monotonic() < self._check_at
            if not self._has_heard:
                self._check_at = time.monotonic() + IDLE_CHECK_SECONDS
        elif reason == "Exceeded MaxWaiting":
            if not self._pulls.awaited:
                self._warn(f"refuses a pull, which will be repeated: {reason}")
            return  # to wake `receive` would repeat it at once
        elif code == "503" or reason.startswith(_TRANSIENT):
            self._repeat_because = reason or "its consumer takes no pulls"
        else:
            self._refusal = self._refused(reason)
        self._buffer.interrupt()

    def _delivered(self, delivery: Msg) -> None:
        self._has_heard, self._last_reply = True, delivery.reply
        # $JS.ACK.[domain.account.]stream.consumer.deliveries.sequence.its own.nanoseconds.pending[.token]
        tokens = delivery.reply.split(".")
        deliveries, sequence, _, sent_at = tokens[4:8] if len(tokens) == 9 else tokens[6:10]
        message = read_message(delivery.data, block_of(delivery), sequence)
        # An early redelivery means a lost release or a dead worker. Report it as the first delivery, since
        # the engine postpones only those.
        if self._letters and due_at_in(message.headers) > now_ms() + CLOCK_SKEW_MS:
            deliveries = "1"
        key = f"{sequence} {sent_at}"  # a stream that is made again starts its sequence again
        receipt = Receipt(delivery.reply)
        self._buffer.put(Received(message, int(deliveries), int(sent_at) // 10**6, receipt, key))

    async def _answer(self, received: Received, word: bytes) -> None:
        """Settle a message. Any connection can do that, so a job survives a restart of the server."""
        received.receipt.is_settled = True
        if (client := self._pulls.client) and client.is_connected:
            await client.publish(received.receipt.subject, word)
        else:
            async with self._link.asking() as client:
                await client.publish(received.receipt.subject, word)

    async def ack(self, received: Received) -> None:
        await self._answer(received, b"+ACK")

    async def release(self, received: Received, delay_ms: int = 0) -> None:
        if not delay_ms:
            await self._answer(received, b"-NAK")
            return
        # Wait for confirmation. If an election lost the request, the delay would end at the visibility
        # timeout.
        received.receipt.is_settled = True
        queue, word = self._place.queue, b'-NAK {"delay": %d}' % (delay_ms * 10**6)
        try:
            answer = await self._link.request(queue, received.receipt.subject, word)
            if answer is None and (await consumer_info(self._link, self._place))["num_ack_pending"]:
                raise NoLeader(queue, "its consumer takes no acknowledgements")
        except QueueMissing:
            raise JobLost("its queue was deleted") from None
        except NoLeader as error:  # so that the caller tries again
            raise Unreachable(str(error)) from None

    async def dead_letter(self, received: Received, reason: str) -> None:
        if (letters := self._letters) is None:
            raise NoDeadLetters(f"stream {self._place.stream} is not Oxherd's, and has no dead letters")
        await store_dead_letter(lambda letter: publish(self._link, letters, [letter]), received, reason)
        await self.ack(received)

    async def discard(self, received: Received, reason: str) -> None:
        await self._answer(received, b"+TERM")

    async def extend(self, held: Sequence[Received]) -> Mapping[Received, BackendError]:
        async with self._link.asking() as client:
            for received in held:
                # After a release, this would replace its delay by the visibility timeout.
                if not received.receipt.is_settled:
                    await client.publish(received.receipt.subject, b"+WPI")
            await client.flush(ANSWER_SECONDS)
        if self._cannot_ack:
            raise denied(self._place.queue, f"{self._ack_prefix()}>")
        return {}

    async def flush(self) -> None:
        if self._pulls.client and self._pulls.client.is_connected:
            async with self._link.asking() as client:
                await client.flush(ANSWER_SECONDS)

    async def set_capacity(self, jobs: int) -> None:
        if self._pulls.awaited:
            await self._pulls.end()

    async def stop(self) -> None:
        self._stopped = True
        try:
            await self._pulls.end()
        finally:
            self._buffer.interrupt()

    def unread(self) -> Sequence[Received]:
        return self._buffer.take_all()

    async def close(self) -> None:
        self._link.denial_listeners.discard(self._denied)
        if not self._stopped:
            await self.stop()
        for unread in self.unread():
            await self.release(unread)
        await self.flush()
