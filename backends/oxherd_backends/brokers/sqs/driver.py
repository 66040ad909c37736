"""Amazon SQS as a broker: a standard or FIFO queue, which redrives to another."""

import contextlib
from collections.abc import Mapping, Sequence

from oxherd_backends.brokers.engine.broker import Broker, Message, Queue, Receiver
from oxherd_backends.brokers.sqs import marks, provisioning
from oxherd_backends.brokers.sqs.connection import Link
from oxherd_backends.brokers.sqs.dead_letters import dead_letter_queue
from oxherd_backends.brokers.sqs.receiver import DeadLetterReader, SqsReceiver
from oxherd_backends.brokers.sqs.sending import send
from oxherd_backends.brokers.sqs.settings import SqsSettings
from oxherd_backends.contract.counts import QueueCounts, ServerInfo
from oxherd_backends.contract.errors import QueueConflict, QueueDenied, QueueMissing
from oxherd_backends.contract.settings import ServerSettings

API_VERSION = "2012-11-05"
PROBE = "oxherd-probe"
_COUNTS = [f"ApproximateNumberOfMessages{kind}" for kind in ("", "NotVisible", "Delayed")]


class Sqs(Broker):
    longest_provisioned_name = 80 - len("-dlq")

    def __init__(self, settings: ServerSettings, options: SqsSettings) -> None:
        self._link = Link(settings, options)
        self._options = options

    async def describe(self) -> ServerInfo:
        # Both errors prove that the credentials work, so this check needs no permission.
        with contextlib.suppress(QueueMissing, QueueDenied):
            await self._link.queue_url(PROBE)
        return ServerInfo(API_VERSION)

    async def provision(self, queue: Queue) -> None:
        self._check_account(queue)
        await provisioning.provision(self._link, queue)

    async def delete(self, queue: Queue) -> bool:
        self._check_account(queue)
        return await provisioning.delete(self._link, queue)

    async def mark_released(self, queue: Queue, since: int) -> None:
        await provisioning.mark_released(self._link, queue, since)

    async def notes(self, queue: Queue) -> dict[str, str]:
        return await marks.notes(self._link, queue)

    async def write_notes(self, queue: Queue, changes: Mapping[str, str | None]) -> None:
        await marks.write_notes(self._link, queue, changes)

    def _check_account(self, queue: Queue) -> None:
        """Refuse a queue of another account: CreateQueue would create it in the caller's account."""
        account = self._options.account_id
        if account and f"::{account}:role/" not in (self._options.role_arn or ""):
            raise QueueConflict(
                f"queue {queue.name} is in account {account}, and only that account can set it up:"
                " set provision: false, or give a roleArn of that account"
            )

    async def count(self, queue: Queue) -> QueueCounts:
        waiting, active, delayed = await self._counts(queue.name)
        dead_lettered = None
        if queue.is_provisioned:
            with contextlib.suppress(QueueMissing, QueueDenied):  # provisioning reports both
                dead_lettered = sum(await self._counts(dead_letter_queue(queue)))
        # SQS does not tell when a delay ends, so only a later look finds the message waiting.
        return QueueCounts(waiting, active, delayed, dead_lettered=dead_lettered)

    async def _counts(self, queue: str) -> list[int]:
        found = await self._link.attributes(queue, _COUNTS)
        return [int(found[name]) for name in _COUNTS]

    async def send(self, queue: Queue, messages: Sequence[Message]) -> list[str]:
        return await send(self._link, queue.name, messages)

    def receiver(self, queue: Queue, prefetch: int) -> Receiver:
        return SqsReceiver(self._link, queue, direct_dead_letters=self._options.direct_dead_letters)

    def dead_letters(self, queue: Queue, prefetch: int) -> Receiver:
        return DeadLetterReader(self._link, queue)

    async def close(self) -> None:
        await self._link.close()
