"""One queue of a broker in memory, which counts deliveries and dead-letters a message that has too many."""

import asyncio
import itertools
import math
import time
from dataclasses import dataclass, replace
from urllib.parse import quote, unquote

from oxherd_backends.backend import Backend
from oxherd_backends.brokers.engine.broker import ID_HEADER, Message, Received, Receiver, Redelivery
from oxherd_backends.brokers.engine.driver import BrokerDriver
from oxherd_backends.brokers.engine.messages import NAME_HEADER
from oxherd_backends.brokers.rabbitmq.settings import CAPABILITIES, RabbitMqSettings
from oxherd_backends.contract.errors import JobLost, PublishingBlocked
from oxherd_backends.contract.settings import ServerSettings
from oxherd_backends.helpers.clock import now_ms
from tests.support.simulation.server import Server
from tests.support.simulation.virtual_time import PROCESS

MOST_DELIVERIES = 5


@dataclass(eq=False)
class Stored:
    message: Message
    sent_at: int
    visible_at: float
    deliveries: int = 0
    holder: object = None

    @property
    def job_id(self):
        return unquote(self.message.headers[ID_HEADER])


class Broker(Server):
    longest_provisioned_name = 255
    stores_checkpoints = False

    def __init__(self, chance):
        super().__init__(chance)
        self.messages, self.failed, self._added, self._keys = [], {}, set(), itertools.count()

    @property
    def completed(self):
        return self._added - {each.job_id for each in self.messages} - self.failed.keys()

    def backend(self):
        settings = ServerSettings(backend="rabbitmq")
        return Backend(
            "rabbitmq", CAPABILITIES, BrokerDriver(lambda: self, CAPABILITIES, settings, RabbitMqSettings())
        )

    def add(self, job_id, name, attempts):
        self._added.add(job_id)
        self._store(Message(b"{}", {ID_HEADER: quote(job_id), NAME_HEADER: name}))

    def _store(self, message):
        stored = replace(message, id=str(next(self._keys)))
        self.messages.append(Stored(stored, now_ms(), time.monotonic() + message.delay_ms / 1000))

    def disconnect(self, process):
        """A worker that is killed may have sent a copy, and not acknowledged the original."""
        if not process.has_drained:
            self.doubled |= {each.job_id for each in self.messages if each.holder is process}

    def _publish(self, step):
        if self.fault == "alarm":
            raise PublishingBlocked("it has a memory alarm")
        step()

    async def describe(self):
        await self.call(lambda: None, writes=False)

    async def send(self, queue, messages):
        await self.call(lambda: self._publish(lambda: [self._store(each) for each in messages]))

    def receiver(self, queue, prefetch):
        return _Receiver(self)

    async def close(self):
        pass


class ConnectionBound(Broker):
    """As RabbitMQ: a message is its worker's until the connection closes, and a release has no delay."""

    longest_copy_delay_ms, longest_release_delay_ms, lease_seconds = 10**9, 0, None
    faults = ("alarm", "alarm", "locked")

    def disconnect(self, process):
        super().disconnect(process)
        for each in self.messages:
            if each.holder is process:
                each.holder, each.visible_at = None, 0


class Leasing(Broker):
    """As NATS: a lease expires with no word, and only a release can have a delay."""

    longest_copy_delay_ms, longest_release_delay_ms, lease_seconds = 0, math.inf, 30
    faults = ("down", "read-only", "locked")

    async def suffer(self, fault, seconds):
        await super().suffer(fault, seconds)
        if seconds > self.lease_seconds / 2:  # it lets leases expire although nobody could extend them
            self.doubled |= {each.job_id for each in self.messages if each.holder}


class _Receiver(Receiver):
    redelivery = Redelivery.COPY

    def __init__(self, broker):
        self.broker, self.silent_expiry_seconds = broker, broker.lease_seconds
        self.longest_copy_delay_ms = broker.longest_copy_delay_ms
        self.longest_release_delay_ms = broker.longest_release_delay_ms
        self._is_stopped = False

    def _lease(self, stored):
        stored.visible_at = time.monotonic() + (self.broker.lease_seconds or math.inf)

    def _take(self, limit):
        taken = []
        for each in [each for each in self.broker.messages if each.visible_at <= time.monotonic()][:limit]:
            each.deliveries, each.holder = each.deliveries + 1, PROCESS.get()
            if each.deliveries > MOST_DELIVERIES:
                self._bury(each, "the broker's delivery limit")
                continue
            self._lease(each)
            taken.append(Received(each.message, each.deliveries, each.sent_at, each, each.message.id))
        return taken

    def _bury(self, stored, reason):
        self.broker.messages.remove(stored)
        self.broker.failed[stored.job_id] = reason

    def _held(self, received):
        stored = received.receipt
        if stored not in self.broker.messages or stored.deliveries != received.deliveries:
            raise JobLost("it was delivered again")
        return stored

    async def receive(self, limit):
        if not (taken := [] if self._is_stopped else await self.broker.call(lambda: self._take(limit))):
            await asyncio.sleep(2)
        return taken

    async def ack(self, received):
        await self.broker.call(lambda: self.broker.messages.remove(self._held(received)))

    async def release(self, received, delay_ms=0):
        def release():
            stored = self._held(received)
            stored.holder, stored.visible_at = None, time.monotonic() + delay_ms / 1000

        await self.broker.call(release)

    async def dead_letter(self, received, reason):
        await self.broker.call(lambda: self.broker._publish(lambda: self._bury(self._held(received), reason)))

    async def extend(self, held):
        def extend():
            for each in held:
                if each.receipt.holder is PROCESS.get() and each.receipt.deliveries == each.deliveries:
                    self._lease(each.receipt)

        await self.broker.call(extend)
        return {}

    async def stop(self):
        self._is_stopped = True

    async def close(self):
        pass
