"""Counts, lists and removals that are right beyond one step, and commands whose answer is lost."""

import asyncio
import json
import tracemalloc

import pytest
import yaml
from typer.testing import CliRunner

from oxherd import Flow, JobOptions, NewJob
from oxherd_backends.bullmq.engine.store import BULK_STEP
from oxherd_backends.contract.jobs import JobRef
from oxherd_backends.contract.policies import GroupPolicy, QueuePolicy
from oxherd_backends.helpers.clock import now_ms
from oxherd_cli.application import application
from tests.support.peer import Peer
from tests.support.queues import counts_are, listed_jobs, opened, recorder
from tests.support.servers.cutting import CuttingRelay
from tests.support.servers.process import free_port
from tests.support.servers.redis import RedisServer
from tests.support.workers import oxherd

on_redis = pytest.mark.on("redis")


async def total(steps):
    return sum([count async for count in steps])


async def fill_groups(backend, queue, groups, policy):
    await backend.prepare(groups=True)
    await backend.provision(queue, QueuePolicy(groups=policy))
    for start in range(0, groups, 500):
        jobs = [NewJob(options=JobOptions(group=f"g{n}")) for n in range(start, min(groups, start + 500))]
        await backend.publish(queue, jobs * 2)


async def test_held_back_counts_every_one_of_twelve_thousand_groups(server, backend, queue):
    await fill_groups(backend, queue, 12_000, GroupPolicy(rate_limit=(1, 3_600_000)))
    counts = (await backend.observe([queue]))[queue]
    assert (counts.waiting, counts.held_back) == (24_000, 12_000)
    await total(backend.provisioner.delete_queue(queue))
    if server.backend == "redis":
        assert server.call("KEYS", f"bull:{queue}:*") == []


async def test_a_worker_gets_past_more_held_groups_than_one_step_skips_and_a_change_frees_all(
    backend, queue, work
):
    groups = BULK_STEP + 100
    paused = tuple(f"g{n}" for n in range(groups))
    await fill_groups(backend, queue, groups, GroupPolicy(paused=paused))
    await backend.publish(queue, [NewJob(options=JobOptions(group="last"))])
    await work(recorder()[1], concurrency=50)
    await counts_are(backend, queue, completed=1, held_back=2 * groups)
    await backend.provision(queue, QueuePolicy(groups=GroupPolicy()))
    await counts_are(backend, queue, completed=2 * groups + 1)


@on_redis
async def test_jobs_that_node_removed_from_many_groups_are_not_held_back(backend, node, queue):
    await fill_groups(backend, queue, BULK_STEP + 100, GroupPolicy(concurrency=1))
    await counts_are(backend, queue, held_back=BULK_STEP + 100)
    node.run("await queue(q).drain()", q=queue)
    await backend.publish(queue, [NewJob()] * 5)
    await counts_are(backend, queue, waiting=5, held_back=0)


async def test_more_jobs_than_one_step_takes_are_all_retried_cleaned_and_deleted(
    server, backend, queue, work
):
    async def fail_at_first(job):
        if job.id not in failed:
            failed.add(job.id)
            raise ValueError

    failed, size = set(), BULK_STEP + 50
    await backend.publish(queue, [NewJob()] * size)
    worker = await work(fail_at_first, concurrency=50)
    await counts_are(backend, queue, failed=size)
    assert await total(backend.dead_letters.retry_failed(queue)) == size
    await counts_are(backend, queue, completed=size)
    worker.stop()
    await worker.finished
    assert await total(backend.cleanup.clean(queue, "completed", now_ms())) == size
    await backend.publish_flow(Flow(queue, NewJob(), [Flow(f"{queue}-other", NewJob())]))
    await backend.publish(queue, [NewJob()] * size)
    assert 0 < await total(backend.provisioner.delete_queue(queue)) <= size + 1
    await counts_are(backend, queue, waiting=0, waiting_children=0, completed=0)


async def test_deleting_a_queue_goes_on_when_it_is_resumed_meanwhile(backend, queue):
    await backend.publish(queue, [NewJob()] * (BULK_STEP + 1))
    steps = backend.provisioner.delete_queue(queue)
    await anext(steps)
    await backend.controls.set_paused(queue, False)
    await total(steps)
    assert queue not in await backend.discovery.queues()


async def test_a_full_redis_can_be_counted_and_emptied():
    with RedisServer() as server:
        async with opened(server.settings()) as backend:
            await fill_groups(backend, "groups", 5, GroupPolicy(concurrency=1))
            await counts_are(backend, "groups", held_back=5)
            root = await backend.publish_flow(Flow("q", NewJob(), [Flow("q", NewJob())] * 30))
            await backend.publish("q", [NewJob()] * 5)
            server.call("CONFIG", "SET", "maxmemory", 1)
            assert await total(backend.cleanup.drain("groups", delayed=False)) == 10
            assert (await backend.observe(["groups"]))["groups"].held_back == 0
            await backend.job_admin.remove(JobRef("q", root))
            for queue in ("q", "groups"):
                await total(backend.provisioner.delete_queue(queue))
        assert set(server.call("KEYS", "*")) <= {"bull:groups:oxherd:purged"}


async def test_a_page_of_events_ends_at_a_size_and_the_next_goes_on_from_there(backend, queue, work):
    async def handle(job):
        return "x" * 600_000

    ids = await backend.publish(queue, [NewJob()] * 4)
    await work(handle)
    await counts_are(backend, queue, completed=4)
    cursor, pages = "0", []
    while events := await backend.event_log.events(queue, cursor):
        cursor = events[-1].cursor
        pages += [[event.details["jobId"] for event in events if event.event == "completed"]]
    assert [page for page in pages if page] == [ids[:2], ids[2:]]


@on_redis
async def test_the_jobs_of_a_queue_that_v5_has_paused_are_listed_changed_and_removed(server, backend, queue):
    async def waiting():
        return [
            [job.id for job in await listed_jobs(backend, queue, "waiting", start, 3)] for start in (0, 3)
        ]

    with Peer(server.peer_config(), "v5") as v5:
        v5.add_many(queue, 4)
        v5.add(queue, priority=1)
        v5.add(queue, delay=3_600_000)
        v5.pause(queue)
        assert await waiting() == [["1", "2", "3"], ["4", "5"]]
        assert (await backend.job_admin.job(JobRef(queue, "1"))).state == "waiting"
        await backend.job_admin.remove(JobRef(queue, "2"))
        await backend.job_admin.set_priority(JobRef(queue, "1"), 2)
        await backend.job_admin.promote(JobRef(queue, "6"))
        v5.resume(queue)
        assert await waiting() == [["3", "4", "6"], ["5", "1"]]
        v5.pause(queue)
        assert await total(backend.cleanup.drain(queue, delayed=False)) == 5
        assert set(v5.counts(queue).values()) == {0}


async def test_listing_large_jobs_never_holds_them_all(server, backend, queue):
    count, size = 30, 2**20
    for _ in range(count):
        await backend.publish(queue, [NewJob(data="x" * size)])
    tracemalloc.start()
    try:
        arguments = ["jobs", queue, "--limit", str(count), "--url", server.url]
        listed = await asyncio.to_thread(CliRunner().invoke, application(), arguments)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert len(listed.stdout.splitlines()) == count + 1
    assert peak < count * size / 2


@on_redis
async def test_a_list_that_is_printed_job_by_job_is_one_document(server, backend, queue):
    async def listed(form, *more):
        return (await asyncio.to_thread(oxherd, "jobs", queue, "-o", form, "--url", server.url, *more)).stdout

    await backend.publish(queue, [NewJob(data={"n": n}) for n in range(3)])
    texts = await asyncio.gather(
        listed("json", "--limit=2"), listed("yaml", "--limit=2"), listed("json", "--page=2")
    )
    assert [job["data"] for job in json.loads(texts[0])] == [{"n": 0}, {"n": 1}]
    assert (yaml.safe_load(texts[1]), json.loads(texts[2])) == (json.loads(texts[0]), [])


@on_redis
@pytest.mark.parametrize(
    ("command", "marker"),
    [
        ("add {q} --name marked", b"marked"),
        ("add {q} --name marked --wait", b"marked"),
        ("add {q} --name marked --wait", b"XREAD"),
        ("add {q} --name marked --file -", b"marked"),
        ("pause {q}", b"\r\npaused\r\n"),
        ("change {q} 1 --priority 77", b"\r\n77\r\n"),
        ("remove {q} 1 --yes", b"\r\n$0\r\n\r\n"),
        ("obliterate {q} --yes", b"force"),
    ],
    ids=range(8),
)
async def test_a_command_whose_answer_is_lost_says_that_the_outcome_is_unknown(
    server, backend, queue, command, marker
):
    await backend.publish(queue, [NewJob()])
    async with CuttingRelay(server, marker, arrives=True) as relay:
        arguments = command.format(q=queue).split()
        result = await asyncio.to_thread(oxherd, *arguments, "--url", relay.url, stdin="{}\n")
    assert (result.returncode, "is unknown" in result.stderr) == (1, True), result.stderr


@on_redis
@pytest.mark.parametrize("more", [(), ("--file", "-")], ids=["one", "file"])
def test_nothing_is_in_doubt_when_the_server_was_never_reached(server_kind, more):
    result = oxherd("add", "a", *more, "--url", f"redis://127.0.0.1:{free_port()}", stdin="{}\n")
    assert result.stderr.endswith("connection refused\n")
