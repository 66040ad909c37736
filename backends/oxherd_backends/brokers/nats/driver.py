"""NATS JetStream as a broker: a work-queue stream with a pull consumer, and another for its dead letters."""

import asyncio
import contextlib
import logging
from collections.abc import Callable, Iterable, Sequence

from oxherd_backends.brokers.engine.broker import Message, Queue, Receiver
from oxherd_backends.brokers.nats.connection import ANSWER_SECONDS, Link
from oxherd_backends.brokers.nats.patches import NatsClient
from oxherd_backends.brokers.nats.places import checked_consumer_info, places_of
from oxherd_backends.brokers.nats.provisioning import NatsProvisioning
from oxherd_backends.brokers.nats.publishing import publish
from oxherd_backends.brokers.nats.receiver import NatsReceiver
from oxherd_backends.brokers.nats.refusals import NoLeader
from oxherd_backends.brokers.nats.settings import NatsSettings
from oxherd_backends.contract.counts import QueueCounts, ServerInfo
from oxherd_backends.contract.errors import BackendError, QueueDenied, QueueMissing, Unreachable
from oxherd_backends.contract.settings import ServerSettings
from oxherd_backends.helpers.tasks import cancel_and_wait

log = logging.getLogger(__name__)

# A subscriber gets a message before the stream has stored it, so the queue is reported again later.
LOOK_AGAIN_SECONDS = (0.02, 0.3)
POLL_SECONDS = 1
# An account never quite reaches its limit, since the message that would pass it is refused.
LEAST_ROOM_BYTES = 1024


class Nats(NatsProvisioning):
    def __init__(self, settings: ServerSettings, options: NatsSettings) -> None:
        super().__init__(Link(settings, options.domain), options)
        if uses := options.stream.count("{queue}"):
            self.longest_provisioned_name = (
                255 - len(options.stream.replace("{queue}", "") + "_dlq")
            ) // uses
        self._denied_account_info: NatsClient | None = None

    async def describe(self) -> ServerInfo:
        async with self._link.asking() as client:
            await client.flush(ANSWER_SECONDS)
        version = client.connected_server_version
        return ServerInfo(
            f"{version.major}.{version.minor}.{version.patch}", blocked=await self._why_blocked(client)
        )

    async def _why_blocked(self, client: NatsClient) -> str | None:
        if client is self._denied_account_info:  # the server logs each denial
            return None
        try:
            account = await self._link.api("", "INFO", seconds=1)
        except BackendError as error:
            if isinstance(error, QueueDenied):
                self._denied_account_info = client
            return None
        tier = account.get("tiers", {}).get(f"R{self._options.replicas}", account)
        used, limit = tier.get("storage", 0), tier.get("limits", {}).get("max_storage", -1)
        if limit > 0 and limit - used < LEAST_ROOM_BYTES:
            return f"the NATS account has used {used:,} of its {limit:,} bytes of storage"
        return None

    async def count(self, queue: Queue) -> QueueCounts:
        jobs, letters = places_of(queue, self._options)
        info, dead_lettered = await checked_consumer_info(self._link, jobs), None
        if queue.is_provisioned:
            with contextlib.suppress(QueueMissing, NoLeader):
                only_ours = {"subjects_filter": letters.subject}
                stream = await self._link.api(queue.name, f"STREAM.INFO.{letters.stream}", only_ours)
                dead_lettered = stream["state"].get("subjects", {}).get(letters.subject, 0)
        # Messages that await redelivery count as active, so they start a worker.
        return QueueCounts(info["num_pending"], info["num_ack_pending"], dead_lettered=dead_lettered)

    async def watch(self, queues: Sequence[Queue], on_change: Callable[[Iterable[str]], None]) -> None:
        client = await self._link.client()
        tasks = [asyncio.create_task(self._listen(client, queue, on_change)) for queue in queues]
        try:
            while client.is_connected and not any(task.done() for task in tasks):  # noqa: ASYNC110
                await asyncio.sleep(1)
            raise Unreachable("the connection that listens to NATS was lost")
        finally:
            await cancel_and_wait(*tasks)

    async def _listen(
        self, client: NatsClient, queue: Queue, on_change: Callable[[Iterable[str]], None]
    ) -> None:
        """Subscribe for one message at a time, with pauses, so a busy queue cannot flood the watcher."""
        subject = places_of(queue, self._options)[0].subject
        client.denied_subscriptions.discard(subject.lower())
        while True:
            subscription = await client.subscribe(subject, max_msgs=1)
            try:
                await subscription.unsubscribe(limit=1)
                await client.flush(ANSWER_SECONDS)
                on_change([queue.name])
                if subject.lower() in client.denied_subscriptions:
                    log.warning(
                        "polling queue %s: the NATS user may not subscribe to %s", queue.name, subject
                    )
                    while True:
                        await asyncio.sleep(POLL_SECONDS)
                        on_change([queue.name])
                await subscription.next_msg(timeout=None)
            except asyncio.CancelledError:
                with contextlib.suppress(Exception):
                    await subscription.unsubscribe()
                raise
            for seconds in LOOK_AGAIN_SECONDS:
                await asyncio.sleep(seconds)
                on_change([queue.name])

    async def send(self, queue: Queue, messages: Sequence[Message]) -> list[str]:
        return await publish(self._link, places_of(queue, self._options)[0], messages)

    def receiver(self, queue: Queue, prefetch: int) -> Receiver:
        jobs, letters = places_of(queue, self._options)
        return NatsReceiver(self._link, jobs, letters if queue.is_provisioned else None, queue.visibility_ms)

    def dead_letters(self, queue: Queue, prefetch: int) -> Receiver:
        return NatsReceiver(self._link, places_of(queue, self._options)[1], None, queue.visibility_ms)

    async def close(self) -> None:
        await self._link.close()
