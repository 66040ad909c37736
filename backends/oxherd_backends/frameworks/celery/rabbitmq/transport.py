"""A queue's counts on RabbitMQ: its ready messages, and what its workers say that they have."""

import asyncio
from collections.abc import Sequence

from aiormq import spec

from oxherd_backends.connections.amqp.link import Link
from oxherd_backends.connections.amqp.publisher import Outgoing, Publisher
from oxherd_backends.contract.counts import QueueCounts, ServerInfo
from oxherd_backends.contract.errors import BackendError, QueueMissing
from oxherd_backends.contract.settings import ServerSettings
from oxherd_backends.frameworks.celery.etas import PendingTasks
from oxherd_backends.frameworks.celery.rabbitmq.delays import delayed_route, prepare_delays
from oxherd_backends.frameworks.celery.rabbitmq.depths import Depth, Depths, check_name
from oxherd_backends.frameworks.celery.rabbitmq.mailbox import RabbitMqMailbox
from oxherd_backends.frameworks.celery.rabbitmq.peeking import MOST_PEEKED, Peeker
from oxherd_backends.frameworks.celery.roll_call import RollCall
from oxherd_backends.frameworks.celery.routes import Route
from oxherd_backends.frameworks.celery.settings import CelerySettings
from oxherd_backends.frameworks.celery.tasks import TaskMessage
from oxherd_backends.frameworks.celery.transport import Transport
from oxherd_backends.frameworks.engine.polling import INTERVAL_SECONDS
from oxherd_backends.helpers.clock import now_ms

_PERSISTENT = 2


class QueueUndeclared(BackendError):
    """Oxherd declares no queue: with other arguments than the application's, no worker could start."""

    reason = QueueMissing.reason


class RabbitMqTransport(Transport):
    highest_priority = 255

    def __init__(self, settings: ServerSettings, options: CelerySettings) -> None:
        self._link = Link(settings)
        self._depths = Depths(self._link)
        self._peeker = Peeker(self._link)
        self._peeking = asyncio.Lock()
        self._publisher = Publisher(settings)
        self._mailbox = RabbitMqMailbox(settings, options)
        super().__init__(RollCall(self._mailbox, self._depths.consumers), options)

    async def describe(self) -> ServerInfo:
        async with self._link.channel("") as channel:
            version = channel.connection.server_properties["version"]
        has_strangers = self._options.remote_control and any(
            consumers > self.roll_call.of(queue).accounted_for + self.roll_call.of(queue).silent
            for queue, consumers in self._depths.consumers.items()
        )
        return ServerInfo(str(version), self.worker_hazards(has_strangers), await self._publisher.alarm())

    async def fingerprints(self, queues: Sequence[str]) -> Sequence[object]:
        depths, now = await self._depths.poll(queues, INTERVAL_SECONDS), now_ms()
        return [(depth, self._of_workers(queue, now)) for queue, depth in zip(queues, depths, strict=True)]

    def _of_workers(self, queue: str, now: int) -> object:
        workers = self.roll_call.of(queue)
        tasks = (
            workers.running,
            workers.reserved,
            workers.scheduled.pending(now),
            self.roll_call.started[queue],
        )
        return tasks, workers.accounted_for, workers.has_unlisted_etas, workers.heard, workers.busy

    async def observe(self, queues: Sequence[str]) -> dict[str, QueueCounts]:
        async with self._peeking:  # a queue looks shorter while it is being read
            depths = {queue: await self._depths.read(queue) for queue in queues}
            queued = {queue: await self._queued(queue, depth) for queue, depth in depths.items()}
        if self._options.remote_control:
            await self.roll_call.refresh()
        return {queue: await self._counts(queue, depths[queue].consumers, queued[queue]) for queue in queues}

    async def _queued(self, queue: str, depth: Depth) -> PendingTasks:
        """A worker fetches tasks with an ETA at once, so those that are left behind it are in a backlog."""
        if depth.messages and not depth.consumers and self._options.peek:
            return await self._peeker.pending(queue, depth.messages, now_ms())
        self._peeker.forget(queue)
        return PendingTasks(waiting=depth.messages)

    async def _counts(self, queue: str, consumers: int, total: PendingTasks) -> QueueCounts:
        workers = self.roll_call.of(queue)
        active = workers.running + max(0, consumers - workers.accounted_for)
        needs_a_pod = is_partial = False
        if consumers:
            held = workers.scheduled.pending(now_ms())
            coming = held.delayed - held.due  # the others have been reserved or started since
            total += PendingTasks(workers.reserved, coming, 0, held.next_due_at)
            is_partial = workers.has_unlisted_etas
            # Back in the queue, ETAs that cannot be read would look ready, and start a pod again.
            needs_a_pod = is_partial or bool(coming and not await self._could_read(queue, coming))
        return QueueCounts(
            waiting=total.waiting,
            active=active if self._options.remote_control else None,
            delayed=None if is_partial else total.delayed,
            due=max(total.due, int(needs_a_pod)),
            next_due_at=total.next_due_at,
            hints=self.hints(queue, total, workers.reserved if consumers else 0),
        )

    async def _could_read(self, queue: str, tasks: int) -> bool:
        return self._options.peek and tasks <= MOST_PEEKED and await self._peeker.can_read(queue)

    async def send(self, queue: str, messages: Sequence[TaskMessage]) -> None:
        check_name(queue)
        try:
            has_delays = any(each.delay for each in messages)
            is_native = has_delays and await prepare_delays(self._link, self._peeker, queue)
            await self._publisher.send(queue, [_outgoing(queue, each, is_native) for each in messages])
        except QueueMissing:
            raise QueueUndeclared(
                f"queue {queue!r} does not exist: start one of its Celery workers once, which declares it"
            ) from None

    async def close(self) -> None:
        await self.roll_call.close()
        await asyncio.gather(self._mailbox.close(), self._publisher.close(), self._link.close())


def _outgoing(queue: str, message: TaskMessage, has_native_delays: bool) -> Outgoing:
    properties = spec.Basic.Properties(
        content_type=message.body.content_type,
        content_encoding=message.body.content_encoding,
        headers=message.headers,
        delivery_mode=_PERSISTENT,
        priority=message.priority,
        correlation_id=message.id,
    )
    route = delayed_route(queue, message.delay) if has_native_delays and message.delay else Route("", queue)
    return Outgoing(route.key, message.body.content, properties, route.exchange)
