"""Flows too large for one step: they are added whole or not at all, and removed in steps."""

import asyncio
import json
import re

import pytest

from oxherd import Flow, JobOptions, NewJob, WaitForChildren
from oxherd_backends.bullmq.engine.store import BULK_STEP
from oxherd_backends.bullmq.redis import large_flows
from oxherd_backends.bullmq.redis.scripts import script
from oxherd_backends.contract.errors import InvalidJob, Unavailable, Unreachable
from oxherd_backends.contract.jobs import JobRef
from tests.support.peer import Peer
from tests.support.queues import counts_are, hang, listed_jobs, opened, recorder
from tests.support.servers.cutting import CuttingRelay
from tests.support.servers.redis import RedisServer
from tests.support.workers import oxherd

LARGE = BULK_STEP + 1
on_redis = pytest.mark.on("redis")


def job(name="job", data=None, **options):
    return NewJob(name, data, JobOptions(**options))


def wide(queue, size=LARGE, first=(), **root_options):
    return Flow(
        queue, job("root", **root_options), [*first, *(Flow(queue, job(data=n)) for n in range(size))]
    )


def last_step_of_adding(server):
    return script("flow_commit").sha.encode() if server.backend == "redis" else b"COMMIT"


async def assert_empty(server, backend, queue):
    await counts_are(
        backend, queue, waiting=0, active=0, delayed=0, waiting_children=0, completed=0, failed=0
    )
    if isinstance(server, RedisServer):
        left = {key.removeprefix(f"bull:{queue}:") for key in server.call("KEYS", f"bull:{queue}:*")}
        assert left <= {"meta", "id", "pc", "events", "marker", "stalled-check"}


@pytest.mark.on("redis", "postgres", "postgres-made-by-node")
async def test_node_reads_the_jobs_of_a_large_flow_as_those_of_a_small_one(backend, node, queue):
    async def as_node_reads(on, size):
        options = [{}, {"priority": 3}, {"delay": "1h"}, {"lifo": True}, {"fail_parent_on_failure": True}]
        leaves = [Flow(on, job(job_id=f"leaf{n}", **each)) for n, each in enumerate(options)]
        await backend.publish(on, [job(job_id="before"), job(job_id="urgent", priority=3)])
        await backend.publish_flow(wide(on, size, [Flow(on, job(job_id="middle"), leaves)], job_id="root"))
        jobs = [node.job(on, name) for name in ("root", "middle", *(f"leaf{n}" for n in range(5)))]
        order = [
            each.id for each in await listed_jobs(backend, on, "waiting", 0, 2 * LARGE) if each.data is None
        ]
        return json.loads(json.dumps([each | {"timestamp": 0} for each in jobs]).replace(on, "q")), order

    assert await as_node_reads(f"{queue}-large", LARGE) == await as_node_reads(f"{queue}-small", 1)


async def test_a_running_job_adds_a_large_flow_and_every_job_runs_once_children_first(backend, queue, work):
    ran = []

    async def handle(running):
        if running.name == "top" and not running.data:
            await running.producer.add_flow(wide(queue), parent=running)
            await running.update_data(True)
            raise WaitForChildren
        ran.append((running.name, running.data, len((await running.children()).values)))

    await backend.publish(queue, [job("top")])
    await work(handle, concurrency=50)
    await counts_are(backend, queue, completed=LARGE + 2)
    assert sorted(ran[:-2]) == [("job", n, 0) for n in range(LARGE)]
    assert ran[-2:] == [("root", None, LARGE), ("top", True, 1)]


@pytest.mark.parametrize("arrives", [True, False], ids=["answer-lost", "request-lost"])
async def test_add_flow_says_when_its_outcome_is_unknown_and_how_to_find_out(server, backend, queue, arrives):
    await backend.publish_flow(wide(f"{queue}-loads-the-scripts"))
    text = json.dumps({"queue": queue, "children": [{}] * LARGE})
    async with CuttingRelay(server, last_step_of_adding(server), arrives=arrives) as relay:
        added = await asyncio.to_thread(oxherd, "add-flow", "-f", "-", "--url", relay.url, stdin=text)
    assert (added.returncode, "outcome is unknown" in added.stderr) == (1, True), added.stderr
    await counts_are(backend, queue, waiting=LARGE * arrives)
    check = re.search("`oxherd (.*)`", added.stderr)[1].split()
    shown = await asyncio.to_thread(oxherd, *check, "--url", server.url)
    assert (shown.returncode == 0 and "cut off" not in shown.stdout) == arrives


@on_redis
@pytest.mark.parametrize("step", ["flow_begin", "flow_line_up"])
async def test_no_job_of_a_flow_that_was_cut_off_can_run_and_a_retry_replaces_it(
    server, backend, queue, monkeypatch, step
):
    await backend.publish_flow(wide(f"{queue}-loads-the-scripts"))
    flow = wide(queue, job_id="root")
    relay = CuttingRelay(server, script(step).sha.encode(), arrives=True)
    async with relay, opened(relay.settings()) as cut_off:
        with pytest.raises(Unavailable, match=f"was not added.*oxherd remove {queue} root") as raised:
            await cut_off.publish_flow(flow)
    assert not isinstance(raised.value, Unreachable)
    await counts_are(backend, queue, waiting=0)
    with pytest.raises(Unavailable, match="is being added"):
        await backend.publish_flow(flow)
    monkeypatch.setattr(large_flows, "_ABANDONED_AFTER_MS", 0)
    await backend.publish_flow(flow)
    await counts_are(backend, queue, waiting=LARGE, waiting_children=1)


async def test_a_large_flow_is_not_doubled_by_a_retry_if_its_root_or_a_child_has_an_id(backend, queue):
    named = [Flow(queue, job(job_id="child"))]
    for _ in range(2):
        assert await backend.publish_flow(wide(queue, first=named, job_id="root")) == "root"
    with pytest.raises(InvalidJob, match="'child' exists already, as the child of another job, 'root'"):
        await backend.publish_flow(wide(queue, first=named))
    await counts_are(backend, queue, waiting=LARGE + 1, waiting_children=1)


async def test_a_large_flow_adopts_a_job_that_has_no_parent(backend, queue):
    await backend.publish(queue, [job(job_id="orphan")])
    root = await backend.publish_flow(wide(queue, first=[Flow(queue, job(job_id="orphan"))]))
    assert (await backend.job_admin.job(JobRef(queue, "orphan"))).parent == JobRef(queue, root)
    await counts_are(backend, queue, waiting=LARGE + 1)


async def test_a_bad_job_late_in_a_large_flow_leaves_nothing(server, backend, queue):
    flow = Flow(queue, job(), [*wide(queue).children, Flow(queue, job("\udcff"))])
    with pytest.raises(InvalidJob, match="Unicode"):
        await backend.publish_flow(flow)
    await assert_empty(server, backend, queue)


@on_redis
@pytest.mark.parametrize("pauser", ["v5", "v6"])
async def test_a_large_flow_added_during_a_pause_survives_the_resume_of_v5(server, backend, queue, pauser):
    with Peer(server.peer_config(), pauser) as pausing, Peer(server.peer_config(), "v5") as v5:
        pausing.add_many(queue, 3)
        pausing.pause(queue)
        await backend.publish_flow(wide(queue))
        v5.resume(queue)
        assert v5.counts(queue)["waiting"] == LARGE + 3
    assert [each.id for each in await listed_jobs(backend, queue, "waiting", 0, 3)] == ["1", "2", "3"]


@pytest.mark.on("redis", "redis-cluster", "postgres")
async def test_a_flow_is_removed_in_every_state_and_the_jobs_around_it_keep_their_order(
    server, backend, queue, work
):
    other = f"{queue}-other"

    async def handle(running):
        if running.data == "fail":
            raise ValueError

    ended = [job(), job(data="fail"), job(data="fail", ignore_dependency_on_failure=True)]
    waiting = [Flow(queue, job(delay="1h")), Flow(queue, job(priority=1)), wide(queue, 30)]
    await backend.publish(queue, [job(job_id="before")])
    root = await backend.publish_flow(wide(queue, first=[*(Flow(other, each) for each in ended), *waiting]))
    await backend.publish(queue, [job(job_id="after")])
    worker = await work(handle, on=other)
    await counts_are(backend, other, completed=1, failed=2)
    worker.stop()
    await worker.finished
    await backend.job_admin.remove(JobRef(queue, root))
    assert [each.id for each in await listed_jobs(backend, queue, "waiting", 0, 9)] == ["before", "after"]
    await counts_are(backend, queue, waiting=2, delayed=0, waiting_children=0)
    await counts_are(backend, other, completed=0, failed=0)
    for name in ("before", "after"):
        await backend.job_admin.remove(JobRef(queue, name))
    await assert_empty(server, backend, queue)


async def test_nothing_of_a_flow_is_removed_while_one_of_its_jobs_runs(backend, queue, work):
    root = await backend.publish_flow(Flow(queue, job(), [wide(queue, 3)]))
    await work(hang)
    await counts_are(backend, queue, active=1)
    with pytest.raises(InvalidJob, match="child that is running"):
        await backend.job_admin.remove(JobRef(queue, root))
    await counts_are(backend, queue, waiting=2, active=1, waiting_children=2)


async def test_a_removal_goes_in_steps_starts_no_parent_if_it_is_cut_off_and_can_be_repeated(
    server, backend, queue, work
):
    await backend.job_admin.remove(
        JobRef(queue, await backend.publish_flow(wide(queue, 1)))
    )  # loads the scripts
    root = JobRef(queue, await backend.publish_flow(wide(queue)))
    if server.backend == "redis":
        relay = CuttingRelay(server, b"\r\nflow\r\n", nth=2, arrives=False)
    else:  # each step sends two statements with an array of queues
        relay = CuttingRelay(server, (len(queue).to_bytes(4) + queue.encode()) * 2, nth=3, arrives=False)
    async with relay, opened(relay.settings()) as cut_off:
        with pytest.raises(Unreachable):
            await cut_off.job_admin.remove(root)
    left = (await counts_are(backend, queue, waiting_children=1)).waiting
    assert 0 < left < LARGE
    seen, handle = recorder()
    worker = await work(handle, concurrency=50)
    await counts_are(backend, queue, completed=left, active=0, waiting=0, waiting_children=1)
    worker.stop()
    await worker.finished
    assert "root" not in {each.name for each in seen}
    await backend.job_admin.remove(root)
    await counts_are(backend, queue, completed=0, waiting_children=0)


@pytest.mark.on("redis", "postgres", "postgres-made-by-node")
async def test_a_drain_of_children_starts_only_the_parents_that_have_none_left(backend, queue, work):
    parents = f"{queue}-parents"
    children = wide(queue, 450).children
    await backend.publish_flow(Flow(parents, job(job_id="emptied"), children))
    await backend.publish_flow(Flow(parents, job(job_id="waits"), [*children, Flow(queue, job(delay="1h"))]))
    assert sum([count async for count in backend.cleanup.drain(queue, delayed=False)]) == 900
    assert [each.id for each in await listed_jobs(backend, parents, "waiting", 0, 9)] == ["emptied"]
    (last,) = await backend.job_admin.job_children(JobRef(parents, "waits"))
    await backend.job_admin.promote(last)
    await work(recorder()[1])
    await counts_are(backend, parents, waiting=2, waiting_children=0)
