"""What a handler may do, and what happens to its job."""

import asyncio
import contextvars
import sys
import threading
from dataclasses import dataclass
from datetime import date, timedelta

import pytest

from hack.waiting import eventually
from oxherd import JobOptions, NewJob
from oxherd.runtime import worker as worker_module
from tests.support.queues import counts_are, hang, job_in, recorder
from tests.support.workers import lift_timeout

SOON = timedelta(milliseconds=50)


async def test_plain_functions_run_side_by_side_in_threads_and_call_the_job_without_await(node, queue, work):
    together = threading.Barrier(3, timeout=20)

    def handle(job):
        together.wait()
        job.progress(40)
        return job.producer.add(f"{queue}-next", job.data).result()

    ids = node.add_many(queue, 3)
    await work(handle, concurrency=3)
    for job_id in ids:
        job = await job_in(node, queue, job_id, "completed")
        assert job["progress"] == 40
        assert node.job(f"{queue}-next", job["returnvalue"])["data"] == job["data"]


async def test_results_may_hold_dates_and_dataclasses(node, queue, work):
    @dataclass
    class Receipt:
        day: date
        ratio: float

    await work(lambda job: Receipt(date(2027, 1, 2), float("nan")))
    job = await job_in(node, queue, node.add(queue), "completed")
    assert job["returnvalue"] == {"day": "2027-01-02", "ratio": None}


async def cancels_itself(job):
    raise asyncio.CancelledError


async def exits(job):
    sys.exit("goodbye")


def raises_odd_text(job):
    raise ValueError("nul \0 and half \ud83d")


@pytest.mark.parametrize(
    ("handler", "reason"),
    [
        (lambda job: object(), "the handler's result cannot be written as JSON"),
        (lambda job: next(iter(())), "the handler raised StopIteration"),
        (cancels_itself, "CancelledError"),
        (exits, "goodbye"),
        (raises_odd_text, "nul \ufffd and half ?"),
    ],
)
async def test_a_misbehaving_handler_fails_its_job_and_the_worker_goes_on(
    node, queue, work, handler, reason, caplog
):
    caplog.set_level("ERROR")  # pytest-xdist cannot carry half a surrogate pair in a captured line
    await work(handler)
    for job_id in node.add_many(queue, 2):
        assert reason in (await job_in(node, queue, job_id, "failed"))["failedReason"]


@pytest.mark.on("redis")
@pytest.mark.parametrize(
    ("field", "value", "reason"),
    [
        ("data", "{not json", "data is not valid JSON"),
        ("data", b'"\xff"', "data is not valid JSON"),
        ("data", "[" * 100_000, "data is not valid JSON"),
        ("opts", "[1]", "options are malformed"),
        ("opts", '{"attempts": "many"}', "options are malformed"),
    ],
    ids=range(5),
)
async def test_a_malformed_job_fails_alone(server, backend, queue, work, field, value, reason):
    _, bad, _ = await backend.publish(queue, [NewJob(options=JobOptions(attempts=3))] * 3)
    server.call("HSET", f"bull:{queue}:{bad}", field, value)
    seen, handle = recorder()
    await work(handle)
    await counts_are(backend, queue, completed=2, failed=1)
    assert len(seen) == 2
    assert reason in server.call("HGET", f"bull:{queue}:{bad}", "failedReason")


async def test_what_a_handler_sets_in_its_context_does_not_reach_the_next_job(backend, queue, work):
    tenant, found = contextvars.ContextVar("tenant", default=None), []

    async def handle(job):
        found.append(tenant.get())
        tenant.set(job.id)

    await backend.publish(queue, [NewJob()] * 3)
    await work(handle)
    await counts_are(backend, queue, completed=3)
    assert found == [None] * 3


async def test_jobs_that_run_together_have_locks_of_their_own(backend, queue, work):
    await backend.publish(queue, [NewJob()] * 4)
    worker = await work(hang, concurrency=4)
    await eventually(lambda: len({attempt.delivery.token for attempt in worker.attempts}) == 4)


async def test_a_timeout_cancels_the_handler_and_spends_an_attempt(node, queue, work):
    await work(hang, timeout=SOON)
    job = await job_in(node, queue, node.add(queue, attempts=2), "failed")
    assert (job["failedReason"], job["attemptsMade"]) == ("timed out after 50ms", 2)


async def test_a_thread_that_outlasts_its_timeout_keeps_its_slot_and_fails_the_liveness_check(
    node, backend, queue, work, monkeypatch
):
    monkeypatch.setattr(worker_module, "STUCK_SECONDS", 2)
    release, jobs = threading.Event(), []

    def handle(job):
        jobs.append(job)
        release.wait(30)

    first, _ = node.add_many(queue, 2)
    worker = await work(handle, timeout=timedelta(seconds=1))
    await job_in(node, queue, first, "failed")
    assert (await eventually(lambda: jobs))[0].cancelled
    await eventually(lambda: not worker.is_live())
    await counts_are(backend, queue, waiting=1, active=0)
    lift_timeout(worker)
    release.set()
    await counts_are(backend, queue, completed=1)
    await eventually(worker.is_live)


async def test_a_job_that_is_removed_while_it_runs_is_reported_and_the_worker_goes_on(
    node, queue, work, caplog
):
    release = asyncio.Event()

    async def handle(job):
        await release.wait()

    await work(handle)
    await job_in(node, queue, node.add(queue), "active")
    node.run("await queue(q).obliterate({force: true})", q=queue)
    release.set()
    await eventually(lambda: "no longer on the server" in caplog.text)
    await job_in(node, queue, node.add(queue), "completed")


@pytest.mark.on("redis")
async def test_of_jobs_that_finish_together_each_gets_its_own_answer_and_all_are_counted(
    server, node, backend, queue, work, caplog
):
    release = asyncio.Event()

    async def handle(job):
        await release.wait()
        return job.data

    ids = await backend.publish(queue, [NewJob(data=n) for n in range(40)])
    await work(handle, concurrency=40)
    await counts_are(backend, queue, active=40)
    server.call("SET", f"bull:{queue}:{ids.pop(20)}:dependencies", "not a set")
    release.set()
    await counts_are(backend, queue, completed=39)
    await eventually(lambda: "WRONGTYPE" in caplog.text)
    assert [node.job(queue, each)["returnvalue"] for each in ids] == [*range(20), *range(21, 40)]
    assert node.run("return (await queue(q).getMetrics('completed')).meta.count", q=queue) == 39
