"""How soon a job starts on a worker that has nothing to do, and what that worker costs the server."""

import asyncio
import contextlib
import random
import time

from oxherd import JobOptions, NewJob
from tests.benchmarks.harness import CONTENDERS, PACKAGE, contender, percentile, progress, show, store

CONCURRENCY = 10
IDLE_SECONDS, IDLE_WORKERS = 60, 5


async def lateness_ms(backend, queue, worker, delay_ms=0, group=None):
    """From just before the add, plus the delay, to the handler's first line. Both read CLOCK_MONOTONIC."""
    due = time.monotonic_ns() // 1000 + delay_ms * 1000
    options = JobOptions(delay=delay_ms or None, remove_on_complete=True, group=group)
    await backend.publish(queue, [NewJob(data={"due": due}, options=options)])
    return int(await asyncio.wait_for(worker.stdout.readline(), 60)) / 1000


def spread(values):
    return f"{percentile(values, 0.5):.2f}", f"{percentile(values, 0.99):.2f}"


async def latency(kind, options):
    names = [name for name in CONTENDERS if name not in options.without]
    added, delayed, chance = {name: [] for name in names}, {name: [] for name in names}, random.Random(1)
    async with store(kind) as (server, backend), contextlib.AsyncExitStack() as stack:
        workers = {
            n: await stack.enter_async_context(contender(n, server, n.split()[0], CONCURRENCY)) for n in names
        }
        for turn in range(options.rounds):
            progress(f"{kind}: latency, round {turn + 1}")
            for name, worker in workers.items():
                queue = name.split()[0]  # the package cannot take a space in it
                for _ in range(20):
                    await lateness_ms(backend, queue, worker)
                for _ in range(200):
                    await asyncio.sleep(chance.uniform(0.005, 0.015))
                    added[name].append(await lateness_ms(backend, queue, worker))
                for _ in range(2 if name == PACKAGE else 20):  # it can be seconds late
                    delayed[name].append(await lateness_ms(backend, queue, worker, chance.randint(100, 300)))
    rows = [[name, *spread(added[name]), *spread(delayed[name])] for name in names]
    header = ["Worker", "Add to start p50", "p99", "Delayed job late by p50", "p99"]
    show(
        f"{kind}: latency in ms, {200 * options.rounds} jobs and {20 * options.rounds} delayed", header, rows
    )


def commands_so_far(server):
    """Redis counts the commands inside scripts too."""
    if server.backend == "redis":
        return server.call("INFO", "stats")["total_commands_processed"]
    server.call("CREATE EXTENSION IF NOT EXISTS pg_stat_statements")
    return int(server.call("SELECT sum(calls) FROM pg_stat_statements")[0][0])


async def idle(kind, options):
    """Each contender has a server to itself, and all rest through the same minute."""
    names = [name for name in CONTENDERS if name not in options.without]
    async with contextlib.AsyncExitStack() as stack:
        stores = {name: await stack.enter_async_context(store(kind)) for name in names}
        workers = {
            (name, queue): await stack.enter_async_context(
                contender(name, stores[name][0], queue, CONCURRENCY)
            )
            for queue in map(str, range(IDLE_WORKERS))
            for name in names
        }
        for (name, queue), worker in workers.items():
            await lateness_ms(stores[name][1], queue, worker)
        progress(f"{kind}: {IDLE_SECONDS} s idle")
        await asyncio.sleep(1)
        before = {name: await asyncio.to_thread(commands_so_far, stores[name][0]) for name in names}
        await asyncio.sleep(IDLE_SECONDS)
        used = {
            name: await asyncio.to_thread(commands_so_far, stores[name][0]) - before[name] for name in names
        }
        woken = {name: [] for name in names}
        for (name, queue), worker in workers.items():
            await stores[name][1].publish(
                "elsewhere", [NewJob()]
            )  # the producer's own wake-up is not measured
            await asyncio.sleep(0.1)
            woken[name].append(await lateness_ms(stores[name][1], queue, worker))
    rows = [[name, f"{used[name] / IDLE_WORKERS:.0f}", *spread(woken[name])] for name in names]
    header = ["Worker", "Commands a minute", "Then add to start, median ms", "Slowest"]
    show(f"{kind}: {IDLE_WORKERS} idle workers each", header, rows)
