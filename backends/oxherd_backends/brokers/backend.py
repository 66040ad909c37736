"""The seam, for any broker."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterable, Sequence
from dataclasses import replace
from datetime import timedelta

from oxherd_backends.brokers import ticks
from oxherd_backends.brokers.administration import BrokerAdministration
from oxherd_backends.brokers.broker import Broker, Queue
from oxherd_backends.brokers.consumer import BrokerConsumer
from oxherd_backends.brokers.messages import message_of
from oxherd_backends.brokers.settings import BrokerSettings
from oxherd_backends.clock import now_ms
from oxherd_backends.consuming import Consumer, Delivery, Hold
from oxherd_backends.durations import millis
from oxherd_backends.errors import InvalidJob, Unsupported
from oxherd_backends.registry import DRIVERS
from oxherd_backends.seam import NewJob, QueueCounts, QueuePolicy, Schedule, ScheduleState, ServerInfo
from oxherd_backends.settings import DeliveryRules, ServerSettings

DEFAULT_RULES = DeliveryRules(
    retry_limit=4, retry_delay=timedelta(), visibility_timeout=timedelta(seconds=30), provision=True
)
SHORTEST_VISIBILITY_MS = 1000
COUNTS_AT_ONCE = 10


class BrokerBackend(BrokerAdministration):
    def __init__(self, broker: Broker, settings: ServerSettings, options: BrokerSettings) -> None:
        self._capabilities = DRIVERS[settings.backend].capabilities
        super().__init__(
            settings.backend, broker, self._resolve, self._capabilities.counts_lag >= timedelta(minutes=1)
        )
        self._own_rules = settings.queues
        self._common_rules = options

    def _resolve(self, name: str) -> Queue:
        layers = (DEFAULT_RULES, self._common_rules, self._own_rules.get(name, DeliveryRules()))
        rules = {field: value for layer in layers for field, value in layer if value is not None}
        return Queue(
            self._capabilities.check_queue(self._name, name),
            rules["retry_limit"],
            millis(rules["retry_delay"]),
            max(SHORTEST_VISIBILITY_MS, millis(rules["visibility_timeout"])),
            rules["provision"],
        )

    async def describe(self) -> ServerInfo:
        return await self._broker.describe()

    async def observe(self, queues: Sequence[str]) -> dict[str, QueueCounts]:
        lag_ms, observed = millis(self._capabilities.counts_lag), {}
        for start in range(0, len(queues), COUNTS_AT_ONCE):
            some = queues[start : start + COUNTS_AT_ONCE]
            found = await asyncio.gather(*map(self._broker.count, [self._resolve(name) for name in some]))
            for name, counts in zip(some, found, strict=True):
                observed[name] = replace(counts, pace=replace(counts.pace, lag_ms=lag_ms))
        return observed

    async def watch(self, queues: Sequence[str], on_change: Callable[[Iterable[str]], None]) -> None:
        if (seconds := self._capabilities.poll_seconds) is None:
            valid = [name for name in queues if self._capabilities.takes_queue(name)]
            return await self._broker.watch([self._resolve(name) for name in valid], on_change)
        while True:
            on_change(queues)
            await asyncio.sleep(seconds)

    async def prepare(self, *, groups: bool = False) -> None:
        await self._broker.describe()

    async def provision(self, queue: str, policy: QueuePolicy) -> None:
        if policy != QueuePolicy():
            raise Unsupported(f"{self._name} cannot pause a queue, limit it or serve its groups")
        if (resolved := self._resolve(queue)).is_ours:
            await self._broker.provision(resolved)

    async def delete_queue(self, queue: str) -> AsyncIterator[int]:
        if (resolved := self._resolve(queue)).is_ours:
            await self._broker.delete(resolved)
        yield 0

    async def publish(self, queue: str, jobs: Sequence[NewJob]) -> list[str]:
        for job in jobs:
            self._capabilities.check_options(self._name, job.options)
        messages, limit = [message_of(job) for job in jobs], self._capabilities.largest_message
        if (largest := max((len(each.body) for each in messages), default=0)) > limit:
            raise InvalidJob(
                f"data takes {largest:,} bytes, and {self._name} cannot take more than {limit:,}"
            )
        ids = await self._broker.send(self._resolve(queue), messages) if messages else []
        return [job.options.job_id or given for job, given in zip(jobs, ids, strict=True)]

    def consumer(self, queue: str, worker_name: str, prefetch: int = 1) -> Consumer:
        longest_delay_ms = millis(self._capabilities.longest_delay)
        return BrokerConsumer(self._name, self._broker, self._resolve(queue), prefetch, longest_delay_ms)

    async def hold(self, deliveries: Sequence[Delivery]) -> list[Hold]:
        """A message is extended by the consumer that received it, over the same connection."""
        return [Hold.KEPT] * len(deliveries)

    async def keep_schedule(self, queue: str, schedule: Schedule, known: ScheduleState) -> ScheduleState:
        self._capabilities.check_options(self._name, schedule.job.options)
        state = ticks.planned(schedule, known, now := now_ms())
        # A new time is first handed back to be stored, or a second try would give the tick another id.
        if state.next_run_at is None or state.next_run_at > now or state.next_run_at != known.next_run_at:
            return state
        options = schedule.job.options.model_copy(
            update={"job_id": ticks.tick_id(queue, schedule, state.next_run_at)}
        )
        await self.publish(queue, [replace(schedule.job, options=options)])
        return ticks.after_firing(schedule, state, now)

    async def remove_schedule(self, queue: str, schedule_id: str) -> None:
        """The broker holds nothing of it."""

    async def close(self) -> None:
        await self._broker.close()
