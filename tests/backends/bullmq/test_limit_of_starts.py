"""The limit on a job's starts is for runs that did not end. It must not fail a job that is getting on."""

import pytest

from oxherd import JobOptions, NewJob, WaitForChildren
from oxherd_backends.contract.consuming import Completed, WaitsForChildren
from tests.support.queues import counts_are, job_in

LIMIT = 3


@pytest.fixture(autouse=True)
def _low_limit(monkeypatch):
    monkeypatch.setattr("oxherd_backends.bullmq.engine.jobs.MAX_STARTED_ATTEMPTS", LIMIT)


async def test_a_job_gets_all_its_attempts(backend, node, queue, work):
    async def succeeds_last(job):
        if job.attempt < 120:
            raise ConnectionError

    await work(succeeds_last)
    [job_id] = await backend.publish(queue, [NewJob(options=JobOptions(attempts=120))])
    await counts_are(backend, queue, waiting=0, active=0)
    assert (await job_in(node, queue, job_id, "completed"))["attemptsMade"] == 120


async def test_a_job_may_wait_for_children_any_number_of_times(backend, node, queue):
    pages = f"{queue}-pages"
    parents, children = (backend.consumers.consumer(each, "pod") for each in (queue, pages))
    [job_id] = await backend.publish(queue, [NewJob()])
    for _ in range(LIMIT + 1):
        parent = await parents.poll()
        assert parent.refusal is None
        node.add(pages, parent={"id": job_id, "queue": node.run("return queue(q).qualifiedName", q=queue)})
        await parents.settle(parent, WaitsForChildren(), take_next=False)
        await children.settle(await children.poll(), Completed(b"1"), take_next=False)
    for consumer in (parents, children):
        await consumer.close()


async def test_a_job_that_keeps_waiting_for_no_children_is_stopped(backend, node, queue, work):
    async def waits(job):
        raise WaitForChildren

    await work(waits)
    job = await job_in(node, queue, node.add(queue), "failed")
    assert (job["failedReason"], job["attemptsStarted"]) == (
        "job started more than allowable limit",
        LIMIT + 1,
    )
