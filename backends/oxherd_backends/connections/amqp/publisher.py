"""Publishing, on a connection of its own: under an alarm, RabbitMQ stops reading from one that publishes."""

import asyncio
import contextlib
import math
import time
from collections.abc import Coroutine, Sequence
from dataclasses import dataclass
from typing import Any, cast

from aiormq import Channel, spec

from oxherd_backends.connections.amqp.link import Link
from oxherd_backends.connections.amqp.patches import Connection
from oxherd_backends.contract.errors import PublishingBlocked, QueueDenied, QueueMissing
from oxherd_backends.contract.settings import ServerSettings
from oxherd_backends.helpers.single_flight import SingleFlight

PROBE_AFTER_SECONDS = 1


@dataclass(frozen=True, slots=True)
class Outgoing:
    route: str
    body: bytes
    properties: spec.Basic.Properties
    exchange: str = ""


class _Sender:
    """A channel for one queue, since a refusal closes it with all that is unconfirmed."""

    def __init__(self, channel: Channel) -> None:
        self.channel = channel
        # aiormq matches a returned message by its id, and so confirms another one that has the same id.
        self.returns = 0
        channel.on_return_callbacks.add(self._returned)

    def _returned(self, _: object) -> None:
        self.returns += 1


class Publisher:
    def __init__(self, settings: ServerSettings) -> None:
        self._link = Link(settings)
        self._senders: dict[str, _Sender] = {}
        self._opening: SingleFlight[_Sender] = SingleFlight()
        self._probing: SingleFlight[None] = SingleFlight()
        self._open_at = -math.inf

    async def alarm(self) -> str | None:
        try:
            await self._probing.run(None, self._probe)
        except PublishingBlocked as error:
            return str(error)
        return None

    async def _probe(self) -> None:
        """Check for an alarm with a publish that is rolled back. RabbitMQ reports one only to publishers."""

        async def send_and_roll_back() -> None:
            with contextlib.suppress(QueueDenied):  # an alarm shows before the rights are checked
                async with self._link.channel("") as channel:
                    await channel.tx_select()
                    await cast(Channel, channel).basic_publish(b"?", wait=False)
                    await channel.tx_rollback()

        await self._unless_blocked(await self._link.connection(), send_and_roll_back())
        self._open_at = time.monotonic()

    async def send(self, queue: str, messages: Sequence[Outgoing]) -> None:
        # Probe first: a message sent during an alarm is stored afterwards, although its sender got an error.
        if time.monotonic() - self._open_at > PROBE_AFTER_SECONDS:
            await self._probing.run(None, self._probe)
        await self._unless_blocked(await self._link.connection(), self._publish(queue, messages))
        self._open_at = time.monotonic()

    async def _unless_blocked(self, connection: Connection, step: Coroutine[Any, Any, None]) -> None:
        if (blocked := connection.blocked).done():
            step.close()
        else:
            task = asyncio.create_task(step)
            try:
                either: list[asyncio.Future[Any]] = [task, blocked]
                await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
                if task.done():
                    return task.result()
            finally:
                task.cancel()
        raise PublishingBlocked(
            f"{self._link.server} has a resource alarm, and takes no messages: {blocked.result()}"
        )

    async def _publish(self, queue: str, messages: Sequence[Outgoing]) -> None:
        async with self._link.asking(queue):
            sender = self._senders.get(queue)
            if sender is None or sender.channel.is_closed:
                sender = await self._opening.run(queue, lambda: self._open(queue))
            returns, publish = sender.returns, sender.channel.basic_publish
            sent = await asyncio.gather(
                *(
                    publish(
                        each.body,
                        exchange=each.exchange,
                        routing_key=each.route,
                        properties=each.properties,
                        mandatory=True,
                    )
                    for each in messages
                ),
                return_exceptions=True,
            )
            if error := next((each for each in sent if isinstance(each, BaseException)), None):
                # Prefer the channel's own error, which reliably says why it was closed.
                closing = sender.channel.closing
                raise (closing.done() and not closing.cancelled() and closing.exception()) or error
            if sender.returns != returns:
                raise QueueMissing(queue)

    async def _open(self, queue: str) -> _Sender:
        async with self._link.asking(queue):
            channel = await (await self._link.connection()).channel(on_return_raises=False)
        sender = self._senders[queue] = _Sender(cast(Channel, channel))
        return sender

    async def close(self) -> None:
        await asyncio.gather(self._probing.close(), self._opening.close())
        await self._link.close()
