"""Amazon SQS as a broker: a standard or FIFO queue, which redrives to another."""

import contextlib
import json
from collections.abc import Sequence
from dataclasses import replace

from oxherd_backends.brokers.backend import BrokerBackend
from oxherd_backends.brokers.broker import Broker, Inbox, Message, Queue
from oxherd_backends.errors import QueueMissing
from oxherd_backends.seam import Backend, QueueCounts, ServerInfo
from oxherd_backends.settings import ServerSettings
from oxherd_backends.sqs.connection import Denied, Link
from oxherd_backends.sqs.inbox import SqsInbox, dead_letter_queue, visibility_seconds
from oxherd_backends.sqs.messages import is_fifo
from oxherd_backends.sqs.sending import send
from oxherd_backends.sqs.settings import SqsSettings

API_VERSION = "2012-11-05"
PROBE = "oxherd-probe"
LONGEST_RETENTION_SECONDS = 14 * 86400
READING_DEAD_LETTERS_MS = 120_000
_COUNTS = [f"ApproximateNumberOfMessages{kind}" for kind in ("", "NotVisible", "Delayed")]


def open_sqs(settings: ServerSettings) -> Backend:
    options = settings.backend_options(SqsSettings)
    return BrokerBackend(Sqs(Link(settings, options.endpoint)), settings, options)


class Sqs(Broker):
    def __init__(self, link: Link) -> None:
        self._link = link

    async def describe(self) -> ServerInfo:
        # Either refusal proves the credentials, so this needs no right.
        with contextlib.suppress(QueueMissing, Denied):
            await self._link.call("get_queue_url", PROBE, QueueName=PROBE)
        return ServerInfo(API_VERSION)

    async def provision(self, queue: Queue) -> None:
        visibility = str(visibility_seconds(queue))
        dead_letters = await self._find_or_create(dead_letter_queue(queue), {})
        redrive = {"deadLetterTargetArn": dead_letters["QueueArn"], "maxReceiveCount": queue.retry_limit + 1}
        wanted = {"VisibilityTimeout": visibility, "RedrivePolicy": json.dumps(redrive)}
        found = await self._find_or_create(queue.name, wanted)
        if changes := {name: new for name, new in wanted.items() if _plain(found.get(name)) != _plain(new)}:
            await self._link.call_queue("set_queue_attributes", queue.name, Attributes=changes)

    async def _find_or_create(self, name: str, attributes: dict[str, str]) -> dict[str, str]:
        with contextlib.suppress(QueueMissing):
            return await self._attributes(name, ["All"])
        initial = {"MessageRetentionPeriod": str(LONGEST_RETENTION_SECONDS), **attributes}
        if is_fifo(name):
            initial["FifoQueue"] = "true"
        await self._link.call("create_queue", name, QueueName=name, Attributes=initial)
        return await self._attributes(name, ["All"])

    async def _attributes(self, queue: str, names: list[str]) -> dict[str, str]:
        answer = await self._link.call_queue("get_queue_attributes", queue, AttributeNames=names)
        return dict(answer["Attributes"])

    async def delete(self, queue: Queue) -> None:
        for name in (queue.name, dead_letter_queue(queue)):
            with contextlib.suppress(QueueMissing):
                await self._link.call_queue("delete_queue", name)

    async def count(self, queue: Queue) -> QueueCounts:
        waiting, active, delayed = await self._counts(queue.name)
        dead_lettered = None
        if queue.is_ours:
            with contextlib.suppress(QueueMissing):
                dead_lettered = sum(await self._counts(dead_letter_queue(queue)))
        # SQS does not tell when a delay ends, so only a later look finds the message waiting.
        return QueueCounts(waiting, active, delayed, dead_lettered=dead_lettered)

    async def _counts(self, queue: str) -> list[int]:
        found = await self._attributes(queue, _COUNTS)
        return [int(found[name]) for name in _COUNTS]

    async def send(self, queue: Queue, messages: Sequence[Message]) -> list[str]:
        return await send(self._link, queue.name, messages)

    def inbox(self, queue: Queue, prefetch: int) -> Inbox:
        return SqsInbox(self._link, queue, keeps_order=is_fifo(queue.name))

    def dead_letters(self, queue: Queue, prefetch: int) -> Inbox:
        letters = replace(queue, name=dead_letter_queue(queue), visibility_ms=READING_DEAD_LETTERS_MS)
        return SqsInbox(self._link, letters, keeps_order=False)

    async def close(self) -> None:
        await self._link.close()


def _plain(attribute: str | None) -> object:
    """SQS may spell a policy differently from how it was given, and its numbers as text."""
    return attribute and json.loads(attribute, parse_int=str)
