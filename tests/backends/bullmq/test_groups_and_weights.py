"""Groups within a queue, and several queues in one worker."""

import asyncio
import contextlib
from collections import Counter

import pytest

from hack.waiting import eventually
from oxherd import JobOptions, NewJob
from oxherd_backends.contract.jobs import JobRef
from oxherd_backends.contract.policies import GroupPolicy, QueuePolicy
from oxherd_backends.helpers.clock import now_ms
from tests.support.queues import counts_are, hang, recorder
from tests.support.stalls import recover_now
from tests.support.workers import WorkerProcess

pytestmark = pytest.mark.on("redis", "redis-cluster", "postgres", "postgres-made-by-node")


def of(group, count=1, **options):
    return [NewJob(data=n, options=JobOptions(group=group, **options)) for n in range(count)]


@pytest.fixture
def declare(backend, queue):
    async def declare(queue_policy=None, **limits):
        await backend.prepare(groups=True)
        await backend.provision(queue, QueuePolicy(**queue_policy or {}, groups=GroupPolicy(**limits)))

    return declare


@pytest.mark.on("redis", "postgres")
async def test_behind_ten_thousand_jobs_of_one_tenant_nodes_job_for_another_is_next(
    node, queue, work, declare
):
    await declare()
    node.add_many(queue, 10_000, group={"id": "big"})
    node.add(queue, group={"id": 7})
    node.add(queue)
    seen, handle = recorder()
    await work(handle)
    await eventually(lambda: len(seen) > 50)
    assert {job.group for job in seen[:3]} == {"big", "7", None}
    assert [job.data["n"] for job in seen if job.group == "big"][:40] == list(range(40))


async def test_a_groups_concurrency_holds_across_workers_and_leaves_room_for_others(
    backend, queue, work, declare
):
    running, peaks = Counter(), Counter()

    async def handle(job):
        running[job.group] += 1
        peaks[job.group] = max(peaks[job.group], running[job.group])
        await asyncio.sleep(0.03)
        running[job.group] -= 1
        if job.data % 5 == 0 and job.attempt == 1:
            raise RuntimeError("again")

    await declare(concurrency=2)
    await backend.publish(queue, of("a", 30, attempts=2) + of("b 🐂:'", 30, attempts=2, backoff=10))
    await work(handle, concurrency=4)
    await work(handle, concurrency=4)
    await counts_are(backend, queue, completed=60)
    assert peaks == {"a": 2, "b 🐂:'": 2}


async def test_a_groups_rate_limit_holds_back_that_group_alone(backend, queue, work, declare):
    starts = {"a": [], "b": []}

    async def handle(job):
        starts[job.group].append(now_ms())

    await declare(rate_limit=(2, 1500))
    await backend.publish(queue, of("a", 5) + of("b", 2))
    began = now_ms()
    await work(handle, concurrency=5)
    await counts_are(backend, queue, completed=7)
    assert (starts["a"][2] - began >= 1500, starts["a"][4] - began >= 3000) == (True, True)
    assert starts["b"][1] < starts["a"][2]


async def test_held_jobs_stay_in_the_counts_and_run_when_their_group_is_resumed(
    backend, queue, work, declare
):
    await declare(concurrency=2, paused=("a",))
    await backend.publish(queue, of("a", 1500) + of("b", 5))
    await counts_are(backend, queue, waiting=1505, held_back=1503)
    await work(recorder()[1], concurrency=4)
    await counts_are(backend, queue, waiting=1500, held_back=1500, completed=5)
    await declare(concurrency=4)
    await counts_are(backend, queue, completed=1505, timeout=60)


async def test_priorities_order_a_group_and_the_queues_own_limit_still_holds(backend, queue, work, declare):
    await declare({"concurrency": 1})
    await backend.publish(queue, of("a", priority=5) + of("a", 2)[1:] + of("a", 3, priority=2)[2:])
    seen, handle = recorder()
    worker = await work(handle, concurrency=3)
    await counts_are(backend, queue, completed=3)
    assert [job.data for job in seen] == [1, 2, 0]
    worker.stop()
    await worker.finished
    await backend.publish(queue, of("a") + of("b"))
    await work(hang, concurrency=3)
    await counts_are(backend, queue, active=1, waiting=1)


@pytest.mark.on("redis", "postgres")
async def test_a_killed_workers_place_is_freed_with_its_job(server, backend, queue, work, declare, tmp_path):
    await declare(concurrency=1)
    await backend.publish(queue, of("a", 3))
    with WorkerProcess(tmp_path, server.settings(), queue, "import time\ndef handle(job): time.sleep(600)"):
        await counts_are(backend, queue, active=1, held_back=2)
    await work(recorder()[1], concurrency=3)
    await eventually(lambda: recover_now(server, backend, queue))
    await counts_are(backend, queue, completed=3)


@pytest.mark.on("redis", "postgres")
async def test_node_still_sees_and_removes_sorted_jobs_and_they_run_once_groups_are_off(
    node, backend, queue, work, declare
):
    await declare(paused=("a",))
    ids = await backend.publish(queue, of("a", 3))
    await counts_are(backend, queue, held_back=3)
    assert node.run("return queue(q).count()", q=queue) == 3
    node.run("await queue(q).remove(id)", q=queue, id=ids[0])
    await work(recorder()[1])
    await backend.provision(queue, QueuePolicy())
    await counts_are(backend, queue, completed=2, held_back=None)


@pytest.mark.on("redis", "postgres")
@pytest.mark.parametrize("concurrency", [1, 8])
async def test_queues_share_a_worker_by_weight_and_an_empty_one_gives_up_its_share(
    backend, queue, work, concurrency
):
    weights = {f"{queue}-a": 3, f"{queue}-b": 1, f"{queue}-empty": 50}
    held, peak = Counter(), 0

    async def handle(job):
        nonlocal peak
        peak = max(peak, len(worker.attempts))
        await asyncio.sleep(0.02)
        held[job.queue] += 1

    for name in list(weights)[:2]:
        await backend.publish(name, [NewJob()] * 2000)
    worker = await work(handle, on=weights, concurrency=concurrency)
    await eventually(lambda: held.total() >= 200 * min(concurrency, 4), timeout=90)
    assert held[f"{queue}-a"] / held.total() == pytest.approx(0.75, rel=0.1)
    assert peak == concurrency
    await backend.publish(f"{queue}-empty", [NewJob()])
    await eventually(lambda: held[f"{queue}-empty"])


async def test_jobs_that_were_removed_from_a_paused_group_do_not_count_as_held(backend, queue, declare):
    await declare(paused=("a",))
    ids = await backend.publish(queue, of("a", 3))
    await counts_are(backend, queue, held_back=3)
    await backend.job_admin.remove(JobRef(queue, ids[1]))
    await backend.publish(queue, of("b"))
    await counts_are(backend, queue, waiting=3, held_back=2, timeout=5)


@pytest.mark.usefixtures("no_safety_check")
async def test_what_an_interrupted_drain_leaves_still_runs(backend, queue, work, declare):
    await declare()
    await backend.publish(queue, of("a", 1005))
    async with contextlib.aclosing(backend.cleanup.drain(queue, delayed=False)) as steps:
        await anext(steps)
    await work(recorder()[1])
    await counts_are(backend, queue, completed=5)
