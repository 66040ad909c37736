"""How many messages and consumers each queue has, at a bounded rate. RabbitMQ announces neither."""

import asyncio
from collections.abc import Sequence
from time import monotonic
from typing import NamedTuple

from aiormq.abc import AbstractChannel

from oxherd_backends.connections.amqp.link import Link
from oxherd_backends.contract.errors import BackendError, InvalidJob, QueueMissing, Unavailable

POLLS_A_SECOND = 400
AFTER_A_REFUSAL_SECONDS = 5.0  # each one costs a channel, and a line in RabbitMQ's log
_LONGEST_NAME = 255


class Depth(NamedTuple):
    messages: int = 0
    consumers: int = 0


def check_name(queue: str) -> None:
    if len(queue.encode()) > _LONGEST_NAME:
        raise InvalidJob(f"RabbitMQ cannot have a queue whose name takes more than {_LONGEST_NAME} bytes")


class Depths:
    def __init__(self, link: Link) -> None:
        self.consumers: dict[str, int] = {}
        self._link = link
        self._channel: AbstractChannel | None = None
        self._asking = asyncio.Lock()  # a refusal closes the channel, and must not fail another queue's call
        self._polled: dict[str, Depth | None] = {}
        self._poll_at: dict[str, float] = {}

    async def read(self, queue: str) -> Depth:
        """A queue that does not exist is empty: Celery declares it with its first task or worker."""
        check_name(queue)
        try:
            async with self._asking, self._link.asking(queue):
                if self._channel is None or self._channel.is_closed:
                    self._channel = await (await self._link.connection()).channel(publisher_confirms=False)
                declared = await self._channel.queue_declare(queue, passive=True)
            depth = Depth(declared.message_count or 0, declared.consumer_count or 0)
        except QueueMissing:
            self._poll_at[queue], depth = monotonic() + AFTER_A_REFUSAL_SECONDS, Depth()
        self.consumers[queue] = depth.consumers
        return depth

    async def poll(self, queues: Sequence[str], seconds: float) -> list[Depth | None]:
        """Read as many queues as that time allows, the longest unread first. None stands for a refusal."""
        for unwatched in {*self._polled, *self.consumers} - set(queues):
            for known in (self._polled, self._poll_at, self.consumers):
                known.pop(unwatched, None)
        now = monotonic()
        due = sorted((at, queue) for queue in queues if (at := self._poll_at.get(queue, 0)) <= now)
        for _, queue in due[: int(POLLS_A_SECOND * seconds)]:
            self._poll_at[queue] = monotonic()
            try:
                self._polled[queue] = await self.read(queue)
            except Unavailable:
                raise
            except BackendError:  # counting the queue reports it
                self._polled[queue], self._poll_at[queue] = None, monotonic() + AFTER_A_REFUSAL_SECONDS
        return [self._polled.get(queue) for queue in queues]
