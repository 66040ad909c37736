"""The parts that every broker offers, built on its own `Broker`."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterable, Sequence
from dataclasses import replace
from datetime import timedelta

import uvloop

from oxherd_backends.brokers.engine.broker import Broker, Message, Queue
from oxherd_backends.brokers.engine.consumer import BrokerConsumer
from oxherd_backends.brokers.engine.dead_letters import BrokerDeadLetters
from oxherd_backends.brokers.engine.intake import Intake
from oxherd_backends.brokers.engine.messages import message_of
from oxherd_backends.brokers.engine.notes import BrokerNotes
from oxherd_backends.brokers.engine.settings import BrokerSettings
from oxherd_backends.contract.capabilities import Capabilities
from oxherd_backends.contract.consuming import DEFAULT_MAX_STALLS, Consumer, Surroundings
from oxherd_backends.contract.counts import QueueCounts, ServerInfo
from oxherd_backends.contract.errors import InvalidJob, QueueConflict, QueueKept
from oxherd_backends.contract.jobs import NewJob
from oxherd_backends.contract.parts import (
    ConsumerFactory,
    Observer,
    Provisioner,
    Publisher,
    QueueCreator,
    Watcher,
)
from oxherd_backends.contract.settings import DeliveryRules, ServerSettings
from oxherd_backends.helpers.batches import batches
from oxherd_backends.helpers.durations import millis
from oxherd_backends.helpers.loop_thread import LoopThread

DEFAULT_RULES = DeliveryRules(retry_limit=4, visibility_timeout=timedelta(seconds=30), provision=True)
SHORTEST_VISIBILITY_MS = 1000
COUNTS_AT_ONCE = 10
STOP_SECONDS = 1


class BrokerDriver(
    BrokerDeadLetters, BrokerNotes, Observer, Watcher, Provisioner, QueueCreator, Publisher, ConsumerFactory
):
    def __init__(
        self,
        new_broker: Callable[[], Broker],
        capabilities: Capabilities,
        settings: ServerSettings,
        options: BrokerSettings,
    ) -> None:
        broker, counts_are_late = new_broker(), capabilities.counts_lag >= timedelta(minutes=1)
        BrokerDeadLetters.__init__(self, settings.backend, broker, self._resolve, counts_are_late)
        BrokerNotes.__init__(self, broker, self._resolve, capabilities.takes_queue)
        self._capabilities = capabilities
        self._own_rules = settings.queues
        self._common_rules = options
        self._failure_queue = settings.failure_queue
        self._new_broker = new_broker
        self._consuming: tuple[LoopThread, Broker] | None = None
        self._running: set[Intake] = set()

    def _resolve(self, name: str) -> Queue:
        """A queue whose name is too long to provision is someone else's. It can be counted and added to."""
        queue = self._configured(name)
        queue.is_provisioned &= len(name) <= self._broker.longest_provisioned_name
        return queue

    def _with_dead_letter_queue(self, name: str) -> Queue:
        """The queue, for a caller that relies on its dead-letter queue unless it has `provision: false`."""
        queue, most = self._configured(name), self._broker.longest_provisioned_name
        if queue.is_provisioned and len(name) > most:
            raise QueueConflict(
                f"the name of queue {name} leaves no room for those derived from it, such as its dead-letter "
                f"queue's: use at most {most} characters, or set provision: false"
            )
        return queue

    def _configured(self, name: str) -> Queue:
        layers = (self._common_rules, self._own_rules.get(name, DeliveryRules()))
        explicit = {field: value for layer in layers for field, value in layer if value is not None}
        rules = dict(DEFAULT_RULES) | explicit
        return Queue(
            self._capabilities.check_queue(self._name, name),
            rules["retry_limit"],
            millis(rules["retry_delay"]) if "retry_delay" in explicit else None,
            max(SHORTEST_VISIBILITY_MS, millis(rules["visibility_timeout"])),
            rules["provision"],
            explicit_rules=frozenset(explicit),
        )

    async def describe(self) -> ServerInfo:
        return await self._broker.describe()

    async def observe(self, queues: Sequence[str]) -> dict[str, QueueCounts]:
        observed: dict[str, QueueCounts] = {}
        for some in batches(queues, COUNTS_AT_ONCE):
            found = await asyncio.gather(*map(self._broker.count, [self._resolve(name) for name in some]))
            observed.update(zip(some, found, strict=True))
        return observed

    async def watch(self, queues: Sequence[str], on_change: Callable[[Iterable[str]], None]) -> None:
        valid = [name for name in queues if self._capabilities.takes_queue(name)]
        await self._broker.watch([self._resolve(name) for name in valid], on_change)

    async def prepare(self, *, groups: bool = False) -> None:
        await self._broker.describe()

    async def create_queue(self, queue: str) -> None:
        if (resolved := self._with_dead_letter_queue(queue)).is_provisioned:
            await self._broker.provision(resolved)

    async def mark_released_queue(self, queue: str, since: int = 0) -> None:
        if (resolved := self._resolve(queue)).is_provisioned:
            await self._broker.mark_released(resolved, since)

    async def delete_queue(self, queue: str) -> AsyncIterator[int]:
        if not (resolved := self._resolve(queue)).is_provisioned:
            raise QueueKept(f"queue {queue} is kept, since Oxherd does not provision it")
        if not await self._broker.delete(resolved):
            raise QueueKept(f"queue {queue} is kept, since Oxherd did not create it")
        yield 0

    def _checked_messages(self, jobs: Sequence[NewJob]) -> list[Message]:
        for job in jobs:
            self._capabilities.check_options(self._name, job.options)
            if job.headers:
                self._broker.check_headers(job.headers)
        messages, limit = [message_of(job) for job in jobs], self._capabilities.largest_message
        if (largest := max((len(each.body) for each in messages), default=0)) > limit:
            raise InvalidJob(
                f"data takes {largest:,} bytes, and {self._name} cannot take more than {limit:,}"
            )
        return messages

    def check_job(self, queue: str, job: NewJob) -> None:
        self._checked_messages([job])

    async def publish(self, queue: str, jobs: Sequence[NewJob]) -> list[str]:
        messages = self._checked_messages(jobs)
        ids = await self._broker.send(self._resolve(queue), messages) if messages else []
        return [job.options.job_id or given for job, given in zip(jobs, ids, strict=True)]

    def consumer(
        self,
        queue: str,
        worker_name: str,
        prefetch: int = 1,
        max_stalls: int | None = None,
        surroundings: Surroundings | None = None,
    ) -> Consumer:
        resolved = replace(
            self._with_dead_letter_queue(queue),
            failures=self._resolve(self._failure_queue) if self._failure_queue else None,
            worker_name=worker_name,
            surroundings=surroundings or Surroundings(),
        )
        if self._consuming is None:  # a client library's connections belong to one loop
            self._consuming = LoopThread("oxherd-broker", uvloop.new_event_loop()), self._new_broker()
        thread, broker = self._consuming
        max_stalls = DEFAULT_MAX_STALLS if max_stalls is None else max_stalls
        return BrokerConsumer(
            self._name, Intake(broker, resolved, prefetch, max_stalls, self._running), thread
        )

    async def close(self) -> None:
        consuming, self._consuming = self._consuming, None
        if consuming is None:
            await self._broker.close()
            return
        thread, broker = consuming
        try:
            await asyncio.gather(self._broker.close(), thread.run(broker.close()))
        finally:
            thread.stop(STOP_SECONDS)
