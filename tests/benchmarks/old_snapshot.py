"""Jobs a second on PostgreSQL after many jobs, with and without a transaction that holds back vacuum."""

from statistics import median

import asyncpg

from hack.waiting import eventually
from tests.benchmarks.harness import NODE, OXHERD_WORKER, contender, fill, progress, show, store, waiting
from tests.benchmarks.throughput import BACKLOG, measure

EARLIER_JOBS = 160_000
NAMES = (NODE, OXHERD_WORKER)


async def work_through(server, backend, count):
    async def is_empty():
        return not await waiting(backend, "bench")

    await fill(server, backend, "bench", count)
    async with contender(OXHERD_WORKER, server, "bench", 100):
        await eventually(is_empty, interval=1, timeout=600)


async def old_snapshot(_, options):
    async with store("postgres") as usual, store("postgres") as held_back:
        idle = await asyncpg.connect(held_back[0].url)
        await idle.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT")
        for server, backend in (usual, held_back):
            await work_through(server, backend, EARLIER_JOBS)
        rows = []
        for concurrency in options.concurrency:
            pairs = {name: [] for name in NAMES}
            for turn in range(options.rounds):
                progress(f"old snapshot: concurrency {concurrency}, round {turn + 1}")
                for name in NAMES:
                    terms = ("bench", concurrency, BACKLOG["postgres"])
                    pairs[name].append([await measure(name, *side, *terms) for side in (usual, held_back)])
            rows += [[concurrency, name, *figures(pairs[name])] for name in NAMES]
        await idle.close()
    header = ["Concurrency", "Worker", "Jobs/s", "With the snapshot", "Ratio", "Server µs/job", "With it"]
    show(
        f"postgres: no-op jobs after {EARLIER_JOBS:,} or more, medians of {options.rounds} rounds",
        header,
        rows,
    )


def figures(pairs):
    sides = list(zip(*pairs, strict=True))
    return [
        *(f"{median(sample.rate for sample in side):,.0f}" for side in sides),
        f"{median(held_back.rate / usual.rate for usual, held_back in pairs):.2f}",
        *(f"{median(sample.server_us for sample in side):,.0f}" for side in sides),
    ]
