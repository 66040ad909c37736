"""A job whose cancel returned True never completes, and no call takes a job from under its worker."""

import asyncio
import contextlib

import asyncpg
import pytest

import oxherd
from hack.waiting import eventually
from oxherd import Flow, JobOptions, NewJob, WaitForChildren
from oxherd_backends.contract.consuming import CANCELLED, Completed, Hold
from oxherd_backends.contract.jobs import JobRef
from tests.support.claims import expire_locks
from tests.support.queues import counts_are, recorder
from tests.support.stalls import recover_now


def flow(queue, job_id=None, *children, **options):
    return Flow(queue, NewJob(options=JobOptions(job_id=job_id, **options)), children)


async def ending(client, queue, job_id):
    job = await client.job(queue, job_id)
    return job and (job.state, job.failed_reason)


async def test_a_cancel_that_races_with_a_worker_tells_the_truth(backend, client, queue, work):
    seen, handle = recorder()
    await work(handle, concurrency=5)

    async def add_and_cancel(lane):
        for n in range(30):
            job_id = await client.add(queue, n)
            for _ in range(lane):  # each lane meets the worker at another moment
                await client.job(queue, job_id)
            answers[job_id] = await client.cancel(queue, job_id)

    answers = {}
    for lanes in ([0], [0, 1, 2]):
        await asyncio.gather(*map(add_and_cancel, lanes))
    await counts_are(backend, queue, waiting=0, active=0)
    ran = {job.id for job in seen}
    for job_id, is_cancelled in answers.items():
        ended = await ending(client, queue, job_id)
        if ended is None:
            assert (is_cancelled, job_id in ran) == (True, False)
        else:
            assert ended == (("failed", "cancelled") if is_cancelled else ("completed", None))


async def test_a_cancel_of_a_flow_that_races_with_a_worker_deletes_no_job_that_ran(
    backend, client, queue, work
):
    seen, handle = recorder()
    await work(handle, concurrency=2)
    answers = {}
    for n in range(25):
        root = await client.add_flow(flow(queue, None, *[flow(queue)] * (1 + n % 4)))
        answers[root] = await client.cancel(queue, root)
    await counts_are(backend, queue, waiting=0, active=0, waiting_children=0)
    assert all([await client.job(queue, job.id) for job in seen])
    for root, is_cancelled in answers.items():
        assert (await ending(client, queue, root) == ("completed", None)) != is_cancelled


@pytest.mark.parametrize("renewals", [0, 2])
async def test_a_cancel_wins_over_a_result(backend, client, queue, renewals):
    job_id = await client.add(queue, 1, attempts=3)
    job = await (consumer := backend.consumers.consumer(queue, "test")).poll()
    assert await client.cancel(queue, job_id)
    for _ in range(renewals):
        assert await backend.handover.hold(queue, [job]) == [Hold.CANCELLED]
        assert await client.cancel(queue, job_id)
    await consumer.settle(job, Completed(b"1"), take_next=True)
    assert await ending(client, queue, job_id) == ("failed", "cancelled")
    await backend.job_admin.retry(JobRef(queue, job_id))
    assert (await consumer.poll()).refusal is None


async def test_a_cancel_outlasts_an_expired_lock(server, backend, client, queue):
    job_id = await client.add(queue, 1)
    job = await (consumer := backend.consumers.consumer(queue, "test")).poll()
    assert await client.cancel(queue, job_id)
    expire_locks(server, queue)
    await backend.handover.hold(queue, [job])
    await consumer.settle(job, Completed(b"1"), take_next=False)
    assert await ending(client, queue, job_id) == ("failed", "cancelled")


async def test_a_cancel_outlasts_its_worker_even_if_node_gets_the_job(server, backend, client, node, queue):
    job_id = await client.add(queue, 1, attempts=3)
    await backend.consumers.consumer(queue, "test").poll()
    assert await client.cancel(queue, job_id)
    assert await recover_now(server, backend, queue) == [job_id]
    await asyncio.to_thread(node.work, queue)
    with pytest.raises(oxherd.JobFailed, match=CANCELLED.reason):
        await client.result(queue, job_id, 20)
    assert node.seen(queue) == []


async def test_jobs_between_two_runs_fail_and_finished_children_stay(backend, client, queue, work):
    async def handle(job):
        runs.append(job.id)
        if job.id == "root":
            for child in (
                flow(queue, "done"),
                flow(queue, "again", attempts=2, backoff="1h"),
                flow(queue, "later", delay="1h"),
            ):
                await job.producer.add_flow(child, parent=job)
            raise WaitForChildren
        if job.id == "again":
            raise ValueError

    runs = []
    await client.add(queue, 1, job_id="root")
    await work(handle)
    await counts_are(backend, queue, completed=1, delayed=2, waiting_children=1)
    assert await client.cancel(queue, "root")
    await counts_are(backend, queue, completed=1, failed=2, delayed=0, waiting_children=0)
    endings = [await ending(client, queue, each) for each in ("root", "again", "done", "later")]
    assert endings == [("failed", "cancelled"), ("failed", "cancelled"), ("completed", None), None]
    assert runs == ["root", "done", "again"]


async def test_a_cancelled_parent_can_be_retried_without_the_children_that_were_removed(
    backend, client, queue, work
):
    async def handle(job):
        if job.data is None:
            await job.producer.add_flow(flow(f"{queue}-idle", None, flow(f"{queue}-idle")), parent=job)
            await job.update_data("split")
            raise WaitForChildren
        return (await job.children()).pending

    root = await client.add(queue, None)
    await work(handle)
    await counts_are(backend, queue, waiting_children=1)
    assert await client.cancel(queue, root)
    await counts_are(backend, queue, failed=1)
    await backend.job_admin.retry(JobRef(queue, root))
    await counts_are(backend, queue, completed=1)
    assert await client.result(queue, root, 20) == 0


async def test_a_drain_leaves_a_job_that_has_finished_since_it_was_listed(
    backend, client, queue, monkeypatch
):
    ids = await client.add_bulk(queue, [NewJob()] * 3)
    consumer, records = backend.consumers.consumer(queue, "test"), type(backend.driver.queue(queue))
    remove = records.remove

    async def remove_late(*arguments):
        await consumer.settle(await consumer.poll(), Completed(b"1"), take_next=False)
        return await remove(*arguments)

    monkeypatch.setattr(records, "remove", remove_late)
    assert sum([count async for count in backend.cleanup.drain(queue, delayed=False)]) == 2
    assert [await ending(client, queue, each) for each in ids] == [("completed", None), None, None]


@pytest.mark.on("postgres")
@pytest.mark.parametrize("call", ["remove", "withdraw", "promote", "set_delay", "set_priority"])
async def test_a_job_that_a_worker_takes_during_a_call_stays_with_that_worker(
    server, backend, client, queue, call
):
    job_id = await client.add(queue, 1, delay="1h")
    worker = await asyncpg.connect(server.url)
    async with worker.transaction():
        await worker.execute(
            "SELECT bullmq.move_to_active($1, 'node', 60000, $2, 'node', NULL, NULL)", queue, 2**50
        )
        arguments = [5] if call.startswith("set") else []
        calling = asyncio.create_task(getattr(backend.job_admin, call)(JobRef(queue, job_id), *arguments))
        await eventually(lambda: server.call("SELECT FROM pg_stat_activity WHERE wait_event_type = 'Lock'"))
    await worker.close()
    with (
        contextlib.nullcontext()
        if call == "withdraw"
        else pytest.raises(oxherd.InvalidJob, match="is active")
    ):
        assert not await calling
    await counts_are(backend, queue, active=1, waiting=0, timeout=1)
