"""NATS JetStream as a broker: a work-queue stream with a pull consumer, and another for its dead letters."""

import asyncio
import contextlib
import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from oxherd_backends.brokers.backend import BrokerBackend
from oxherd_backends.brokers.broker import Broker, Inbox, Message, Queue
from oxherd_backends.errors import (
    BackendError,
    InvalidJob,
    QueueConflict,
    QueueMissing,
    Unavailable,
    Unreachable,
)
from oxherd_backends.nats.connection import ANSWER_SECONDS, Link
from oxherd_backends.nats.inbox import NatsInbox, Place
from oxherd_backends.nats.settings import NatsSettings
from oxherd_backends.seam import Backend, QueueCounts, ServerInfo
from oxherd_backends.settings import ServerSettings

# A subscriber hears of a message before the stream has stored it.
LOOK_AGAIN_SECONDS = (0.02, 0.3)


def open_nats(settings: ServerSettings) -> Backend:
    options = settings.backend_options(NatsSettings)
    return BrokerBackend(Nats(settings, options), settings, options)


class Nats(Broker):
    def __init__(self, settings: ServerSettings, options: NatsSettings) -> None:
        self._link = Link(settings)
        self._options = options

    def _places(self, queue: Queue) -> tuple[Place, Place]:
        """Of its jobs, and of its dead letters."""
        options, plain = self._options, queue.name.replace(".", "_")
        stream, consumer = (each.replace("{queue}", plain) for each in (options.stream, options.consumer))
        subject = options.subject.replace("{queue}", queue.name)
        return Place(queue.name, stream, consumer, subject), Place(
            queue.name, f"{stream}_dlq", consumer, f"{subject}.dlq"
        )

    async def describe(self) -> ServerInfo:
        async with self._link.asking() as client:
            await client.flush(ANSWER_SECONDS)
        version = client.connected_server_version
        return ServerInfo(f"{version.major}.{version.minor}.{version.patch}")

    async def provision(self, queue: Queue) -> None:
        for place in reversed(self._places(queue)):
            try:
                await self._provision_stream(place)
                await self._provision_consumer(place, queue)
            except (Unavailable, QueueConflict):
                raise
            except BackendError as error:
                raise QueueConflict(f"cannot set up stream {place.stream}: {error}") from None

    async def _provision_stream(self, place: Place) -> None:
        fixed = {"retention": "workqueue", "storage": "file"}
        try:
            found = (await self._link.api(f"STREAM.INFO.{place.stream}"))["config"]
        except QueueMissing:
            config = {
                "name": place.stream,
                "subjects": [place.subject],
                "num_replicas": self._options.replicas,
            }
            await self._link.api(f"STREAM.CREATE.{place.stream}", config | fixed | {"discard": "new"})
            return
        for name, value in fixed.items():
            if found[name] != value:
                advice = "set provision: false to use it as it is"
                raise QueueConflict(f"stream {place.stream} has {name} {found[name]}, not {value}: {advice}")
        if not _takes(found, place.subject):
            raise QueueConflict(
                f"stream {place.stream} exists, and does not take the subject {place.subject}"
            )

    async def _provision_consumer(self, place: Place, queue: Queue) -> None:
        # Past max_deliver a message would stay in the stream unseen, so workers count deliveries themselves.
        wanted = {
            "ack_policy": "explicit",
            "ack_wait": queue.visibility_ms * 10**6,
            "max_deliver": -1,
            "max_ack_pending": -1,
        }
        found: dict[str, Any] = {"durable_name": place.consumer}
        with contextlib.suppress(QueueMissing):
            found = (await self._consumer_info(place))["config"]
        if not wanted.items() <= found.items():
            body = {"stream_name": place.stream, "config": found | wanted}
            await self._link.api(f"CONSUMER.DURABLE.CREATE.{place.stream}.{place.consumer}", body)

    async def _consumer_info(self, place: Place) -> dict[str, Any]:
        return await self._link.api(f"CONSUMER.INFO.{place.stream}.{place.consumer}", queue=place.queue)

    async def delete(self, queue: Queue) -> None:
        for place in self._places(queue):
            with contextlib.suppress(QueueMissing):
                if _takes((await self._link.api(f"STREAM.INFO.{place.stream}"))["config"], place.subject):
                    await self._link.api(f"STREAM.DELETE.{place.stream}")

    async def count(self, queue: Queue) -> QueueCounts:
        jobs, dead_letters = self._places(queue)
        info, dead_lettered = await self._consumer_info(jobs), None
        if queue.is_ours:
            with contextlib.suppress(QueueMissing):
                dead_lettered = (await self._link.api(f"STREAM.INFO.{dead_letters.stream}"))["state"][
                    "messages"
                ]
        # Those that await their redelivery count as active, and so bring up a worker.
        return QueueCounts(info["num_pending"], info["num_ack_pending"], dead_lettered=dead_lettered)

    async def watch(self, queues: Sequence[Queue], on_change: Callable[[Iterable[str]], None]) -> None:
        """A queue is heard once and then left for a moment, so not all of its messages come here."""
        client = await self._link.client()

        async def listen(queue: Queue) -> None:
            while True:
                subscription = await client.subscribe(self._places(queue)[0].subject, max_msgs=1)
                try:
                    await subscription.unsubscribe(limit=1)
                    await client.flush(ANSWER_SECONDS)
                    on_change([queue.name])
                    await subscription.next_msg(timeout=None)
                except asyncio.CancelledError:
                    with contextlib.suppress(Exception):
                        await subscription.unsubscribe()
                    raise
                for seconds in LOOK_AGAIN_SECONDS:
                    await asyncio.sleep(seconds)
                    on_change([queue.name])

        tasks = [asyncio.create_task(listen(queue)) for queue in queues]
        try:
            while client.is_connected and not any(task.done() for task in tasks):  # noqa: ASYNC110
                await asyncio.sleep(1)
            raise Unreachable("the connection that listens to NATS was lost")
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

    async def send(self, queue: Queue, messages: Sequence[Message]) -> list[str]:
        return await self._send(self._places(queue)[0], messages)

    async def _send(self, place: Place, messages: Sequence[Message]) -> list[str]:
        async with self._link.asking(place.queue) as client:
            publish = client.jetstream(timeout=ANSWER_SECONDS).publish
            checked = [(each.body, _headers(each, client.max_payload)) for each in messages]
            answers = await asyncio.gather(
                *(publish(place.subject, body, headers=headers) for body, headers in checked)
            )
        return [str(answer.seq) for answer in answers]

    def inbox(self, queue: Queue, prefetch: int) -> Inbox:
        jobs, dead_letters = self._places(queue)
        send_dead_letter = (lambda letter: self._send(dead_letters, [letter])) if queue.is_ours else None
        return NatsInbox(self._link, jobs, send_dead_letter)

    def dead_letters(self, queue: Queue, prefetch: int) -> Inbox:
        return NatsInbox(self._link, self._places(queue)[1], None)

    async def close(self) -> None:
        await self._link.close()


def _takes(stream: dict[str, Any], subject: str) -> bool:
    """Its name does not tell: that of the queue `a.b` is also that of `a_b`."""
    patterns = (re.escape(each).replace(r"\*", "[^.]+") for each in stream.get("subjects", ()))
    return any(re.fullmatch(re.sub(">$", ".+", each), subject) for each in patterns)


def _headers(message: Message, most_bytes: int) -> dict[str, str] | None:
    """The library measures only the body, and the server hangs up on a message that is too large."""
    headers = {**message.headers, **({"Nats-Msg-Id": message.id} if message.id else {})}
    lines = "".join([f"{name}: {value}\r\n" for name, value in headers.items()])
    size = len(message.body) + (len(f"NATS/1.0\r\n{lines}\r\n".encode()) if headers else 0)
    if size > most_bytes:
        raise InvalidJob(f"data and headers take {size:,} bytes, and this NATS takes {most_bytes:,} at most")
    return headers or None
