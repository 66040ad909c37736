"""What autoscaling learns from a backend, and how soon it hears of work."""

import asyncio
import contextlib

import pytest

from hack.waiting import eventually
from oxherd import Flow, JobOptions, NewJob
from oxherd_backends.contract.errors import Unreachable
from oxherd_backends.contract.jobs import Schedule, ScheduleState
from oxherd_backends.contract.policies import QueuePolicy
from oxherd_backends.helpers.clock import now_ms
from oxherd_backends.registry import open_backend
from oxherd_operator.sidecar.monitor import QueueMonitor, ReadFailure
from tests.support.constants import set_bullmq_constant
from tests.support.queues import counts_are, hang, recorder
from tests.support.servers.catalog import SERVERS, STORES
from tests.support.servers.network import LossyNetwork

everywhere = pytest.mark.on(*SERVERS)


@contextlib.asynccontextmanager
async def running(work):
    task = asyncio.create_task(work)
    try:
        yield task
    finally:
        task.cancel()
        await asyncio.gather(task, return_exceptions=True)


@everywhere
async def test_every_way_of_gaining_work_is_heard_and_nothing_is_consumed(backend, queue, monkeypatch):
    set_bullmq_constant(monkeypatch, "BLOCK_SECONDS", 3600)  # so that no queue is reported unprompted
    hourly = Schedule("s", NewJob(), every_ms=3_600_000)
    actions = {
        "plain": lambda name: backend.publish(name, [NewJob()]),
        "prioritized": lambda name: backend.publish(name, [NewJob(options=JobOptions(priority=1))]),
        "delayed": lambda name: backend.publish(name, [NewJob(options=JobOptions(delay="1h"))]),
        "child": lambda name: backend.publish_flow(Flow(queue, NewJob(), [Flow(name, NewJob())])),
        "scheduled": lambda name: backend.scheduler.keep_schedule(name, hourly, ScheduleState()),
        "resumed": lambda name: backend.provision(name, QueuePolicy()),
    }
    await backend.provision(f"{queue}-resumed", QueuePolicy(paused=True))
    names, heard = [f"{queue}-{name}" for name in actions], set()
    async with running(backend.watch(names, heard.update)):
        await eventually(lambda: heard == set(names))
        for name, act in zip(names * 2, [*actions.values(), *[actions["plain"]] * len(names)], strict=True):
            heard.clear()
            await act(name)
            await eventually(lambda name=name: name in heard)
    await counts_are(backend, names[0], waiting=2, active=0)


@pytest.mark.on("redis-cluster")
async def test_queues_in_different_slots_are_all_heard(server):
    backend = open_backend(server.settings(options={"mode": "cluster", "prefix": "spread"}))
    names, heard = [f"{{{letter}}}" for letter in "abcd"], set()
    async with running(backend.watch(names, heard.update)):
        await eventually(lambda: heard == set(names))
        heard.clear()
        for name in names:
            await backend.publish(name, [NewJob()])
        await eventually(lambda: heard == set(names))
    await backend.close()


@everywhere
async def test_the_scaling_hints_have_arrivals_limits_and_the_busy_workers(backend, queue, work):
    before = await counts_are(backend, queue, waiting=0)
    await backend.provision(queue, QueuePolicy(concurrency=9, rate_limit=(50, 2000)))
    await backend.publish(queue, [NewJob(), NewJob(options=JobOptions(job_id="own"))])
    await backend.publish(queue, [NewJob(options=JobOptions(delay=delay)) for delay in (1, "1h")])
    await counts_are(backend, queue, delayed=2, due=1)
    started = now_ms()
    await work(hang, name="pod-a")
    hints = (await counts_are(backend, queue, active=1)).hints
    assert (hints.added - before.hints.added, hints.concurrency, hints.rate_limit) == (4, 9, (50, 2000))
    assert started <= hints.busy["pod-a"] <= now_ms()


async def test_a_node_worker_is_known_to_be_busy_by_its_name(node, backend, queue):
    node.add(queue)
    node.work(queue, "await new Promise(() => {})", name="pod-b")
    assert (await counts_are(backend, queue, active=1)).hints.busy.keys() == {"pod-b"}


@pytest.mark.on(*STORES)
async def test_the_monitor_reads_only_the_queue_that_changes_over_two_connections_and_survives_an_outage(
    server, backend, queue, work
):
    names, looks = {f"{queue}-{n}" for n in range(200)}, []
    async with LossyNetwork(server) as network:
        watched = open_backend(network.settings())
        monitor = QueueMonitor(lambda: watched, lambda queues, _: looks.extend(queues))
        monitor.follow(names)
        async with running(monitor.run()):
            stirred = f"{queue}-7"
            for waiting in (1, 2, 3):
                await eventually(lambda: monitor.meters.keys() == names)
                looks.clear()
                await backend.publish(stirred, [NewJob()])
                await eventually(lambda n=waiting: monitor.meters[stirred].counts.waiting == n, timeout=10)
            assert set(looks) == {stirred}
            assert network.open_connections == 2

            await backend.publish(f"{queue}-8", [NewJob(options=JobOptions(delay="1s"))])
            await eventually(lambda: monitor.meters[f"{queue}-8"].counts.due == 1, timeout=10)

            await work(recorder()[1], on=stirred)
            await eventually(lambda: monitor.meters[stirred].load().last_finished_at)

            network.lose("requests", "replies")
            await eventually(lambda: isinstance(monitor.server_info, ReadFailure))
            assert monitor.server_info.reason == Unreachable.reason
            network.lose()
            await eventually(lambda: not isinstance(monitor.server_info, ReadFailure))
            await backend.publish(f"{queue}-9", [NewJob()])
            await eventually(lambda: monitor.meters[f"{queue}-9"].counts.waiting == 1, timeout=10)
        await watched.close()
