"""The parts that BullMQ offers, on either store.

A store's driver inherits from this one. It implements `Store`, and the methods of the parts that are missing
here, which have nothing in common between stores.
"""

import json
from collections.abc import AsyncIterator, Sequence
from typing import cast

from oxherd_backends.bullmq.engine import groups, relay, retention, schedules
from oxherd_backends.bullmq.engine.administration import DECLARED, BullAdministration
from oxherd_backends.bullmq.engine.consumer import BullConsumer
from oxherd_backends.bullmq.engine.entries import (
    checked_queue_name,
    entries_of_flows,
    flow_entries,
    job_entry,
)
from oxherd_backends.bullmq.engine.flows import add_flow, add_flows
from oxherd_backends.bullmq.engine.jobs import BullJob
from oxherd_backends.bullmq.engine.stalls import StallNotes
from oxherd_backends.bullmq.engine.tickets import Ticket
from oxherd_backends.contract import parts
from oxherd_backends.contract.consuming import Consumer, Delivery, Hold, Surroundings
from oxherd_backends.contract.counts import QueueCounts
from oxherd_backends.contract.failures import Tally
from oxherd_backends.contract.jobs import Flow, JobRef, NewJob, Schedule, ScheduleState
from oxherd_backends.contract.options import JobDefaults
from oxherd_backends.contract.policies import QueuePolicy


class BullMqDriver(
    BullAdministration,
    parts.Observer,
    parts.Watcher,
    parts.Provisioner,
    parts.QueueControls,
    parts.Publisher,
    parts.FlowPublisher,
    parts.ConsumerFactory,
    parts.Handover,
    parts.NativeSchedules,
    parts.FailureLog,
    parts.Trimming,
    parts.Declarations,
):
    def __init__(self, defaults: JobDefaults) -> None:
        super().__init__()
        self._defaults = defaults

    async def observe(self, queues: Sequence[str]) -> dict[str, QueueCounts]:
        observed = await self.count([checked_queue_name(queue) for queue in queues])
        for queue, counts in observed.items():
            if counts.hints.grouped:
                store = self.queue(queue)
                observed[queue] = groups.account(counts, await store.group_loads(), await store.read_meta())
        return observed

    async def apply_policy(self, queue: str, policy: QueuePolicy) -> None:
        store = self.queue(queue)
        meta = await store.read_meta()
        limit, duration = policy.rate_limit or (None, None)
        settings = {
            "concurrency": policy.concurrency,
            "max": limit,
            "duration": duration,
            "paused": policy.paused,
            **groups.meta_fields(policy.groups),
        }
        declared = {name: value for name, value in settings.items() if value is not None}
        wanted: dict[str, str | None] = dict.fromkeys(json.loads(meta.get(DECLARED, "{}")))
        wanted |= {name: str(value) if value else None for name, value in declared.items()}
        wanted[DECLARED] = json.dumps(declared) if declared else None
        if "paused" in wanted and bool(wanted.pop("paused")) != ("paused" in meta):
            await store.set_paused(bool(policy.paused))
        if changes := {name: value for name, value in wanted.items() if meta.get(name) != value}:
            await store.write_meta(changes)

    async def delete_queue(self, queue: str) -> AsyncIterator[int]:
        store = self.queue(queue)
        await store.set_paused(True)
        await store.prepare_to_delete()
        while count := await store.obliterate_some():
            if count > 0:
                yield count
            else:  # someone has resumed it, perhaps the scheduler pod for a manifest
                await store.set_paused(True)

    async def trim(
        self, queue: str, state: str, *, keep: int, before: int, added_since: int = 0
    ) -> AsyncIterator[int]:
        store = self.queue(queue)
        if state == "failed":
            before = await relay.relayed_until(store, before)
        async for count in retention.trim(store, state, keep, before, added_since):
            yield count

    async def publish(self, queue: str, jobs: Sequence[NewJob]) -> list[str]:
        return await self.add([job_entry(queue, job, self._defaults) for job in jobs]) if jobs else []

    async def publish_flow(self, flow: Flow, parent: JobRef | None = None) -> str:
        return await add_flow(self, flow_entries(flow, self._defaults, parent))

    async def publish_flows(self, flows: Sequence[Flow]) -> list[str]:
        if len(flows) < 2:
            return [await self.publish_flow(flow) for flow in flows]
        return await add_flows(self, entries_of_flows(flows, self._defaults))

    def consumer(
        self,
        queue: str,
        worker_name: str,
        prefetch: int = 1,
        max_stalls: int | None = None,
        surroundings: Surroundings | None = None,
    ) -> Consumer:
        notes = StallNotes(worker_name, prefetch, max_stalls, (surroundings or Surroundings()).read_crashes)
        return BullConsumer(self.queue(queue), worker_name, notes)

    async def hold(self, queue: str, deliveries: Sequence[Delivery]) -> list[Hold]:
        return await self.queue(queue).hold(cast(Sequence[BullJob], deliveries))

    def ticket(self, delivery: Delivery) -> str:
        job = cast(BullJob, delivery)
        return str(Ticket(job.id, job.token, job.starts))

    async def take_over(self, consumer: Consumer, ticket: str, run: str, pod: str | None = None) -> Delivery:
        return await cast(BullConsumer, consumer).take_over(Ticket.read(ticket), run, pod)

    async def keep_schedule(self, queue: str, schedule: Schedule, known: ScheduleState) -> ScheduleState:
        template = schedules.template_of(schedule, self._defaults)
        return await schedules.keep(self.queue(queue), schedule, template, known)

    async def remove_schedule(self, queue: str, schedule_id: str) -> None:
        await self.queue(queue).remove_schedule(schedule_id)

    async def tally(self, queue: str, after: str | None) -> Tally:
        if after is None:
            return Tally(await self.newest_cursor(queue))
        return (await self.queue(queue).scan_endings(after, listed=0)).tally

    async def relay_failures(self, queue: str, target: str, since: int) -> bool:
        store = self.queue(queue)
        return await relay.Relay(store, queue, checked_queue_name(target), self._defaults).step(since)

    async def end_relay(self, queue: str) -> None:
        if await self.queue(queue).meta_field(relay.STATE_FIELD):
            await self.queue(queue).write_meta({relay.STATE_FIELD: None})

    async def close(self) -> None:
        await self._endings.close()
        await self.feed.close()
