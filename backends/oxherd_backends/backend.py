"""An open server, as the operator, the worker and the commands see it.

It hands out the driver's parts, and refuses by name those that the driver lacks. Two missing parts have a
substitute: polling in place of a watch, and the scheduler pod's ticks in place of native schedules.
"""

# mypy: disable-error-code="type-abstract"

import asyncio
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Generic, TypeVar, cast

from oxherd_backends.contract import parts
from oxherd_backends.contract.capabilities import Capabilities
from oxherd_backends.contract.counts import QueueCounts, ServerInfo
from oxherd_backends.contract.errors import Unsupported
from oxherd_backends.contract.jobs import Flow, JobRef, NewJob, Statement
from oxherd_backends.contract.policies import QueuePolicy
from oxherd_backends.helpers.durations import millis
from oxherd_backends.ticks import TickScheduler

PartT = TypeVar("PartT", bound=parts.Part)


class _Required(Generic[PartT]):
    """An attribute of a backend that gives one part of its driver, or raises `Unsupported`."""

    def __init__(self, part: type[PartT]) -> None:
        self._part = part

    def __get__(self, backend: "Backend", _: type) -> PartT:
        return backend._require(self._part)


class Backend:
    consumers = _Required(parts.ConsumerFactory)
    handover = _Required(parts.Handover)
    provisioner = _Required(parts.Provisioner)
    queue_creator = _Required(parts.QueueCreator)
    controls = _Required(parts.QueueControls)
    native_schedules = _Required(parts.NativeSchedules)
    dead_letters = _Required(parts.DeadLetters)
    job_admin = _Required(parts.JobAdmin)
    cleanup = _Required(parts.Cleanup)
    trimming = _Required(parts.Trimming)
    storage = _Required(parts.Storage)
    declarations = _Required(parts.Declarations)
    discovery = _Required(parts.Discovery)
    worker_control = _Required(parts.WorkerControl)
    event_log = _Required(parts.EventLog)
    failure_log = _Required(parts.FailureLog)
    backups = _Required(parts.Backups)

    def __init__(self, name: str, capabilities: Capabilities, driver: parts.Observer) -> None:
        listed: list[type] = [*capabilities.parts, *([] if capabilities.poll_seconds else [parts.Watcher])]
        if lacking := [part.__name__ for part in listed if not isinstance(driver, part)]:
            raise TypeError(f"the driver of {name} lacks what its capabilities list: {', '.join(lacking)}")
        self.name = name
        self.capabilities = capabilities
        self.driver = driver

    def offers(self, part: type[parts.Part]) -> bool:
        return self.capabilities.offers(part)

    def _require(self, part: type[PartT]) -> PartT:
        if not self.offers(part):
            raise Unsupported(parts.refusal(self.name, part))
        return cast(PartT, self.driver)

    @property
    def scheduler(self) -> parts.Scheduler:
        if self.offers(parts.NativeSchedules):
            return self.native_schedules
        return TickScheduler(self.name, self.capabilities, self._require(parts.Publisher))

    async def describe(self) -> ServerInfo:
        return await self.driver.describe()

    async def observe(self, queues: Sequence[str]) -> dict[str, QueueCounts]:
        observed = await self.driver.observe(queues)
        if lag_ms := millis(self.capabilities.counts_lag):
            return {
                queue: replace(counts, hints=replace(counts.hints, lag_ms=lag_ms))
                for queue, counts in observed.items()
            }
        return observed

    async def watch(self, queues: Sequence[str], on_change: Callable[[Iterable[str]], None]) -> None:
        if (seconds := self.capabilities.poll_seconds) is None:
            return await cast(parts.Watcher, self.driver).watch(queues, on_change)
        while True:
            on_change(queues)
            await asyncio.sleep(seconds)

    async def prepare(self, *, groups: bool = False) -> None:
        """Set up what all queues need. Where that is nothing, check that the server answers."""
        await (self.provisioner.prepare(groups=groups) if self.offers(parts.Provisioner) else self.describe())

    async def provision(self, queue: str, policy: QueuePolicy) -> None:
        """Create a queue if it needs that, and apply its policy. An empty policy undoes an earlier one."""
        controls = self.controls if self.offers(parts.QueueControls) or policy != QueuePolicy() else None
        if self.offers(parts.QueueCreator):
            await self.queue_creator.create_queue(queue)
        if controls:
            await controls.apply_policy(queue, policy)

    async def publish(self, queue: str, jobs: Sequence[NewJob]) -> list[str]:
        return await self._require(parts.Publisher).publish(queue, jobs)

    async def publish_flow(self, flow: Flow, parent: JobRef | None = None) -> str:
        return await self._require(parts.FlowPublisher).publish_flow(flow, parent)

    async def publish_flows(self, flows: Sequence[Flow]) -> list[str]:
        return await self._require(parts.FlowPublisher).publish_flows(flows)

    def statement(self, flows: Sequence[Flow]) -> Statement:
        return self._require(parts.TransactionalPublisher).statement(flows)

    async def close(self) -> None:
        await self.driver.close()
