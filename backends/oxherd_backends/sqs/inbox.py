"""Long-polling one queue."""

import asyncio
import math
import time
from collections.abc import Sequence
from dataclasses import dataclass

from oxherd_backends.brokers.broker import Inbox, Queue, Received, store_dead_letter
from oxherd_backends.errors import InvalidSettings, JobLost
from oxherd_backends.sqs.connection import Link
from oxherd_backends.sqs.messages import is_fifo, message_from
from oxherd_backends.sqs.sending import MOST_ENTRIES, send

POLL_SECONDS = 2
"""Short, because a stopping worker waits for its poll: SQS would give messages to an abandoned one."""
LONGEST_VISIBILITY_SECONDS = 12 * 3600


def visibility_seconds(queue: Queue) -> int:
    if (seconds := math.ceil(queue.visibility_ms / 1000)) > LONGEST_VISIBILITY_SECONDS:
        raise InvalidSettings(f"sqs cannot give queue {queue.name} a visibilityTimeout of more than 12h")
    return seconds


def dead_letter_queue(queue: Queue) -> str:
    return f"{queue.name.removesuffix('.fifo')}-dlq.fifo" if is_fifo(queue.name) else f"{queue.name}-dlq"


@dataclass(slots=True)
class Receipt:
    handle: str
    asked_at: float
    is_released: bool = False

    def capped(self, seconds: int) -> int:
        """SQS counts its limit from the receive."""
        return max(0, min(seconds, int(LONGEST_VISIBILITY_SECONDS - (time.monotonic() - self.asked_at))))


class SqsInbox(Inbox):
    def __init__(self, link: Link, queue: Queue, *, keeps_order: bool) -> None:
        self.takes_copies = queue.is_ours and not is_fifo(queue.name)
        self._link = link
        self._queue = queue
        # SQS holds a group back while one of its messages is out, but one answer can hold several.
        self._most_at_once = 1 if keeps_order else MOST_ENTRIES
        self._polling = asyncio.Lock()
        self._stopped = False

    async def receive(self, limit: int) -> Sequence[Received]:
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
                Receipt(each["ReceiptHandle"], asked_at),
            )
            for each in answer.get("Messages", ())
        ]

    async def ack(self, received: Received) -> None:
        await self._link.call_queue("delete_message", self._queue.name, ReceiptHandle=received.receipt.handle)

    async def release(self, received: Received, delay_ms: int = 0) -> None:
        if self._stopped:
            async with self._polling:  # or our own last poll would take it, and spend another attempt
                pass
        receipt: Receipt = received.receipt
        receipt.is_released = True
        await self._link.call_queue(
            "change_message_visibility",
            self._queue.name,
            ReceiptHandle=receipt.handle,
            VisibilityTimeout=receipt.capped(math.ceil(delay_ms / 1000)),
        )

    async def dead_letter(self, received: Received, reason: str) -> None:
        if not self._queue.is_ours:  # SQS has no rejection, so the owner's redrive policy must move it
            await self.release(received, self._queue.visibility_ms)
            return
        target = dead_letter_queue(self._queue)
        await store_dead_letter(lambda letter: send(self._link, target, [letter]), received, reason)
        await self.ack(received)

    async def extend(self, held: Sequence[Received]) -> None:
        receipts = [each.receipt for each in held]
        batches = [receipts[start : start + MOST_ENTRIES] for start in range(0, len(held), MOST_ENTRIES)]
        if codes := [code for each in await asyncio.gather(*map(self._extend, batches)) for code in each]:
            raise JobLost(f"SQS did not extend {len(codes)} of {len(held)} messages: {codes[0]}")

    async def _extend(self, receipts: Sequence[Receipt]) -> list[str]:
        seconds = visibility_seconds(self._queue)
        entries = [
            {"Id": str(index), "ReceiptHandle": each.handle, "VisibilityTimeout": each.capped(seconds)}
            for index, each in enumerate(receipts)
            if not each.is_released
        ]
        if not entries:
            return []
        answer = await self._link.call_queue(
            "change_message_visibility_batch", self._queue.name, Entries=entries
        )
        return [each["Code"] for each in answer.get("Failed", ())]

    async def stop(self) -> None:
        self._stopped = True

    async def close(self) -> None:
        """Nothing is buffered."""
