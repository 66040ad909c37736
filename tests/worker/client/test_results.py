import asyncio
from contextlib import aclosing, suppress

import pytest
from pydantic import BaseModel

import oxherd
from hack.waiting import eventually
from oxherd import JobOptions, NewJob
from oxherd_backends.contract.jobs import JobRef
from tests.support.queues import counts_are, hang
from tests.support.servers.catalog import DURABLE_SERVERS, SERVERS
from tests.support.servers.process import sockets_to


async def echo_or_fail(job):
    if job.data == "bad":
        raise ValueError(f"attempt {job.attempt} is bad")
    return job.data


@pytest.mark.on(*SERVERS)
@pytest.mark.parametrize("is_removed", [False, True])
async def test_a_result_is_right_whether_the_job_or_the_wait_comes_first(
    client, backend, queue, work, is_removed
):
    options = {"remove_on_complete": is_removed, "remove_on_fail": is_removed, "attempts": 2}
    ids = [await client.add(queue, data, **options) for data in ({"a": None}, None, "bad")]

    def results():
        return asyncio.gather(*(client.result(queue, each, 20) for each in ids), return_exceptions=True)

    early = results()
    with pytest.raises(TimeoutError, match=r"after 0\.05 s"):
        await client.result(queue, ids[0], "50ms")
    await work(echo_or_fail)
    for first, second, failure in (await early, await results()):
        assert (first, second, type(failure)) == ({"a": None}, None, oxherd.JobFailed)
        assert failure.reason == "ValueError: attempt 2 is bad"
    assert await client.result(queue, ids[0], 0) == {"a": None}


async def test_a_node_workers_results_and_failures_arrive(sync_client, node, queue):
    class Doubled(BaseModel):
        n: int

    node.work(queue, "if (!job.data) throw new Error('zero'); return {n: 2 * job.data}")
    job_id = sync_client.add(queue, 4, remove_on_complete=True)
    assert sync_client.result(queue, job_id, 20, returns=Doubled) == Doubled(n=8)
    with pytest.raises(oxherd.JobFailed, match="failed: zero"):
        sync_client.result(queue, sync_client.add(queue, 0, remove_on_fail=True), 20)


async def test_an_earlier_run_of_the_same_id_is_not_the_answer(client, backend, queue, work):
    worker = await work(echo_or_fail)
    assert (
        await client.result(queue, await client.add(queue, 1, job_id="x", remove_on_complete=True), 20) == 1
    )
    with pytest.raises(oxherd.JobFailed):
        await client.result(queue, failed := await client.add(queue, "bad"), 20)
    worker.stop()
    await worker.finished
    await client.add(queue, 2, job_id="x")
    await backend.job_admin.retry(JobRef(queue, failed))
    for job_id in ("x", failed):
        with pytest.raises(TimeoutError):
            await client.result(queue, job_id, 0.1)
    waiting = asyncio.create_task(client.result(queue, "x", 20))
    assert await client.cancel(queue, "x")
    for gone in (waiting, *(client.result(queue, each, 20) for each in ("x", "never", "wait", "meta", "\0"))):
        with pytest.raises(oxherd.JobNotFound):
            await gone


async def test_a_thousand_waiters_on_several_queues_share_a_connection(server, client, node, queue):
    def connections():
        return len(sockets_to(server.url))

    before, queues = connections(), [f"{queue}-{n}" for n in range(4)]
    jobs = [NewJob(data=n, options=JobOptions(remove_on_complete=n % 2 == 0)) for n in range(250)]
    waiters = []
    for name in queues:
        ids = await client.add_bulk(name, jobs)
        waiters += [asyncio.create_task(client.result(name, each, 60)) for each in ids]
    await eventually(lambda: connections() >= before + 2)
    most = connections()
    for name in queues:
        await asyncio.to_thread(node.work, name, "return job.data", concurrency=10)
        most = max(most, connections())
    assert await asyncio.gather(*waiters) == [*range(250)] * 4
    # One listens. The others are the ones for commands, of which PostgreSQL has a pool.
    assert most - before <= {"redis": 2, "postgres": 5}[server.backend]


@pytest.mark.on("redis")
async def test_waiting_reads_no_job_again(server, client, queue):
    def calls(command):
        return server.call("INFO", "commandstats").get(f"cmdstat_{command}", {}).get("calls", 0)

    reads = calls("xread")
    waiting = asyncio.create_task(client.result(queue, await client.add(queue, 1)))
    await eventually(lambda: calls("xread") >= reads + 1)
    looks = calls("evalsha")
    await eventually(lambda: calls("xread") >= reads + 3)
    assert calls("evalsha") == looks
    waiting.cancel()


async def test_a_wait_outlasts_a_broken_connection(server_kind, queue):
    with DURABLE_SERVERS[server_kind]() as server:
        async with oxherd.connect(server.url) as client:
            waiting = asyncio.create_task(client.result(queue, job_id := await client.add(queue, 1), 30))
            with pytest.raises(TimeoutError):
                await client.result(queue, job_id, 0.2)
            if server_kind == "redis":
                server.call("CLIENT", "KILL", "TYPE", "normal")
            else:
                ours = "FROM pg_stat_activity WHERE application_name LIKE 'oxherd%'"
                await asyncio.to_thread(server.call, f"SELECT pg_terminate_backend(pid) {ours}")
            async with oxherd.connect(server.url) as other:
                assert await other.cancel(queue, job_id)
            with pytest.raises(oxherd.JobNotFound):
                await waiting


async def test_progress_cancelling_and_events(client, backend, queue, work):
    async def handle(job):
        await job.progress({"done": 1})
        await hang(job)

    async def until_failed():
        async with aclosing(client.events(queue)) as events:
            async for event in events:
                seen.append(event.event)
                if event.event == "failed":
                    return

    async def is_followed():
        await client.add(queue, 0, delay="1h")
        return seen

    async def has_progress():
        return (await client.job(queue, job_id)).progress == {"done": 1}

    seen, following = [], asyncio.create_task(until_failed())
    await eventually(is_followed)
    job_id = await client.add(queue, 1, attempts=3)
    await work(handle)
    await eventually(has_progress)
    assert await client.cancel(queue, job_id)
    with pytest.raises(oxherd.JobFailed, match="cancelled"):
        await client.result(queue, job_id, 30)
    await following
    assert seen[-4:] == ["waiting", "active", "progress", "failed"]
    assert (await client.cancel(queue, job_id), await client.job(queue, "never")) == (False, None)
    await counts_are(backend, queue, failed=1)
    seen.clear()
    following = asyncio.create_task(until_failed())
    await eventually(is_followed)
    await client.close()
    with suppress(oxherd.Unavailable):  # if it was in the middle of a read
        await asyncio.wait_for(following, 30)
