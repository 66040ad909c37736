"""Long-polling one queue."""

import asyncio
import logging
import math
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from oxherd_backends.brokers.engine.broker import (
    REASON_HEADER,
    Queue,
    Received,
    Receiver,
    Redelivery,
    Terms,
    store_dead_letter,
)
from oxherd_backends.brokers.sqs.connection import Link
from oxherd_backends.brokers.sqs.dead_letters import dead_letter_queue, marked, redrive_of, take_mark
from oxherd_backends.brokers.sqs.marks import is_marked
from oxherd_backends.brokers.sqs.messages import is_fifo, message_from
from oxherd_backends.brokers.sqs.refusals import denial
from oxherd_backends.brokers.sqs.sending import MOST_ENTRIES, send
from oxherd_backends.brokers.sqs.settings import CAPABILITIES
from oxherd_backends.contract.consuming import Failed
from oxherd_backends.contract.errors import BackendError, InvalidSettings, JobLost, Unavailable, Unreachable
from oxherd_backends.helpers.batches import batches
from oxherd_backends.helpers.durations import millis
from oxherd_backends.reliability.claims import Setback

log = logging.getLogger(__name__)

POLL_SECONDS = 2
"""Short, because a stopping worker waits for its poll: SQS would give messages to an abandoned poll."""
LONGEST_VISIBILITY_SECONDS = 12 * 3600
LONGEST_DELAY_MS = millis(CAPABILITIES.longest_delay)
READING_DEAD_LETTERS_MS = 120_000
MOST_SKIPPED = 1000
LAST_SECONDS = 60
_OVERDUE = Failed("SQS keeps a message in flight for 12 hours at most", retry=False)
_NOT_OURS = ("ReceiptHandleIsInvalid", "MessageNotInflight", "InvalidParameterValue")


def visibility_seconds(queue: Queue) -> int:
    if (seconds := math.ceil(queue.visibility_ms / 1000)) > LONGEST_VISIBILITY_SECONDS:
        raise InvalidSettings(f"sqs cannot give queue {queue.name} a visibilityTimeout of more than 12h")
    return seconds


@dataclass(slots=True)
class Receipt:
    handle: str
    asked_at: float
    source: str | None
    """The queue whose redrive policy moved it here."""
    is_released: bool = False

    def capped(self, seconds: int) -> int:
        """Limit a visibility timeout to what is left of SQS's 12 hours, which count from the receive."""
        return max(0, min(seconds, int(LONGEST_VISIBILITY_SECONDS - (time.monotonic() - self.asked_at))))


class SqsReceiver(Receiver):
    def __init__(self, link: Link, queue: Queue, *, direct_dead_letters: bool = False) -> None:
        if queue.is_provisioned and not is_fifo(queue.name):
            self.redelivery, self.longest_copy_delay_ms = Redelivery.COPY, LONGEST_DELAY_MS
        self.silent_expiry_seconds = math.ceil(queue.visibility_ms / 1000)
        self._link = link
        self._queue = queue
        self._direct_dead_letters = direct_dead_letters
        # SQS holds a group back while one of its messages is out, but one answer can hold several.
        self._most_at_once = 1 if is_fifo(queue.name) else MOST_ENTRIES
        self._polling = asyncio.Lock()
        self._stopped = False

    async def receive(self, limit: int) -> Sequence[Received]:
        found = await self._poll(limit)
        letters = [each for each in found if take_mark(self._queue, each)]
        await asyncio.gather(*map(self._pass_on, letters))
        return [each for each in found if each not in letters]

    async def owners_terms(self) -> Terms | None:
        found = await self._link.attributes(self._queue.name, ["All"])
        if await is_marked(self._link, self._queue.name, found):
            return None
        redrive = redrive_of(found)
        return Terms(redrive.most_receives, redrive.target) if redrive else Terms()

    async def _pass_on(self, letter: Received) -> None:
        """Bring a marked dead letter one receive closer to the redrive policy's limit."""
        try:
            if self._queue.is_provisioned and letter.deliveries > self._queue.retry_limit + 1:
                # The policy is gone, or has a higher limit.
                await self._send_to_dead_letters(letter, letter.message.headers.get(REASON_HEADER, ""))
                await self.ack(letter)
            else:
                await self._hide(letter, 0)
        except BackendError as error:  # it comes back after its visibility timeout
            log.warning("cannot move message %s on to the dead letters: %s", letter.key, error)

    async def _poll(self, limit: int) -> list[Received]:
        asked_at = time.monotonic()
        async with self._polling:
            answer = await self._link.call_queue(
                "receive_message",
                self._queue.name,
                MaxNumberOfMessages=min(limit, self._most_at_once),
                WaitTimeSeconds=POLL_SECONDS,
                VisibilityTimeout=visibility_seconds(self._queue),
                MessageAttributeNames=["All"],
                MessageSystemAttributeNames=["All"],
            )
        return [
            Received(
                message_from(each),
                int(each["Attributes"]["ApproximateReceiveCount"]),
                int(each["Attributes"]["SentTimestamp"]),
                Receipt(each["ReceiptHandle"], asked_at, _source_of(each)),
                each["MessageId"],
            )
            for each in answer.get("Messages", ())
        ]

    async def _call(self, operation: str, **parameters: Any) -> dict[str, Any]:
        try:
            return await self._link.call_queue(operation, self._queue.name, **parameters)
        except Unreachable:  # if no new connection can be made, the one that polls is free between polls
            async with self._polling:
                return await self._link.call_queue(operation, self._queue.name, **parameters)

    async def ack(self, received: Received) -> None:
        await self._call("delete_message", ReceiptHandle=received.receipt.handle)

    async def release(self, received: Received, delay_ms: int = 0) -> None:
        seconds = math.ceil(delay_ms / 1000)
        # The limit differs for each message, so `longest_release_delay_ms` cannot state it.
        if (allowed := received.receipt.capped(seconds)) < seconds:
            log.warning(
                "message %s comes back after %d s, not %d s: SQS hides one for 12 hours from its receive",
                received.key,
                allowed,
                seconds,
            )
        await self._hide(received, seconds)

    async def _hide(self, received: Received, seconds: int) -> None:
        if self._stopped:
            async with self._polling:  # or our own last poll would take it, and spend another attempt
                pass
        receipt: Receipt = received.receipt
        receipt.is_released = True
        await self._call(
            "change_message_visibility",
            ReceiptHandle=receipt.handle,
            VisibilityTimeout=receipt.capped(seconds),
        )

    async def dead_letter(self, received: Received, reason: str) -> None:
        if not self._queue.is_provisioned:  # SQS has no rejection, so the owner's redrive policy must move it
            await self.release(received, self._queue.visibility_ms)
            return
        # The other consumers of someone else's queue would take a marked letter for a job.
        is_direct = self._direct_dead_letters or self._queue.owners_terms is not None
        if is_direct or not await self._send_marked(received, reason):
            await self._send_to_dead_letters(received, reason)
        await self.ack(received)

    async def _send_marked(self, received: Received, reason: str) -> bool:
        letter = marked(self._queue, received, reason, self._link.server_time_ms())
        try:
            await send(self._link, self._queue.name, [letter])
        except Unavailable:
            raise
        except BackendError as error:
            log.warning("SQS will not know the source of dead letter %s: %s", received.key, error)
            return False
        return True

    async def _send_to_dead_letters(self, received: Received, reason: str) -> None:
        target = (self._queue.owners_terms or Terms()).dead_letters or dead_letter_queue(self._queue)
        await store_dead_letter(lambda letter: send(self._link, target, [letter]), received, reason)

    async def extend(self, held: Sequence[Received]) -> Mapping[Received, Setback]:
        found = await asyncio.gather(*map(self._extend, batches(held, MOST_ENTRIES)))
        return {received: error for errors in found for received, error in errors.items()}

    async def _extend(self, batch: Sequence[Received]) -> Mapping[Received, Setback]:
        seconds = visibility_seconds(self._queue)
        entries = [
            {"Id": str(index), "ReceiptHandle": receipt.handle, "VisibilityTimeout": receipt.capped(seconds)}
            for index, receipt in enumerate(each.receipt for each in batch)
            if not receipt.is_released
        ]
        try:
            answer = await self._call("change_message_visibility_batch", Entries=entries) if entries else {}
        except BackendError as error:
            return dict.fromkeys(batch, error)
        # Each run would end in the same way, so the job fails while its message can still be settled.
        errors: dict[Received, Setback] = {
            each: _OVERDUE for each in batch if each.receipt.capped(LAST_SECONDS) < LAST_SECONDS
        }
        for each in answer.get("Failed", ()):
            code, message = each["Code"], each.get("Message", "")
            kind = JobLost if code.endswith(_NOT_OURS) else Unavailable
            denied = denial("ChangeMessageVisibility", self._queue.name, code, message)
            errors[batch[int(each["Id"])]] = denied or kind(f"SQS refused to extend its visibility: {code}")
        return errors

    async def stop(self) -> None:
        self._stopped = True


class DeadLetterReader(SqsReceiver):
    """It skips the letters that SQS moved here from other queues."""

    def __init__(self, link: Link, source: Queue) -> None:
        name = dead_letter_queue(source)
        super().__init__(link, replace(source, name=name, visibility_ms=READING_DEAD_LETTERS_MS))
        self._most_at_once = MOST_ENTRIES
        self._source = source
        self._skipped: list[Received] = []

    async def receive(self, limit: int) -> Sequence[Received]:
        while len(self._skipped) < MOST_SKIPPED and (found := await self._poll(limit)):
            ours = [each for each in found if each.receipt.source in (None, self._source.name)]
            self._skipped += [each for each in found if each not in ours]
            for each in ours:
                take_mark(self._queue, each)  # a replay must not carry it
            if ours:
                return ours
        return []

    async def close(self) -> None:
        await asyncio.gather(*map(self.release, self._skipped), return_exceptions=True)


def _source_of(native: dict[str, Any]) -> str | None:
    return str(native["Attributes"].get("DeadLetterQueueSourceArn", "")).rpartition(":")[2] or None
