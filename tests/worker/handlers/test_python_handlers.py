"""Functions by job name, typed data, lifespans and batches."""

from datetime import date, timedelta
from typing import Generic, TypeVar

import pytest
from pydantic import BaseModel

from hack.waiting import eventually
from oxherd import Job, NewJob, RetryLater
from oxherd.handlers.batching import Batching
from oxherd.handlers.loading import Function
from oxherd.handlers.python import PythonHandler
from oxherd.runtime import passing_on
from oxherd_backends.helpers.backoff import ExponentialBackoff
from tests.support.queues import counts_are, hang, job_in
from tests.support.workers import WorkerProcess, lift_timeout

pytestmark = pytest.mark.on("redis")
T = TypeVar("T")


class Page(BaseModel, Generic[T]):
    items: list[T]


class Order(BaseModel):
    day: date


async def test_typed_data_arrives_as_models_and_invalid_data_fails_once_naming_the_field(node, queue, work):
    async def handle(job: "Job[dict[str, Page[Order]]]"):
        return job.data["a"].items[0].day.year

    await work(handle)
    good, bad = (
        node.add(queue, {"a": {"items": [{"day": day}]}}, attempts=3) for day in ("2027-01-02", "soon")
    )
    assert (await job_in(node, queue, good, "completed"))["returnvalue"] == 2027
    job = await job_in(node, queue, bad, "failed")
    assert (job["failedReason"].partition(":")[0], job["attemptsMade"]) == ("data.a.items.0.day", 1)


async def test_functions_go_by_the_jobs_name_and_a_lifespan_surrounds_them(server, node, queue, tmp_path):
    source = """
        import pathlib

        async def lifespan():
            yield "pool"
            pathlib.Path("closed").touch()

        def handle(job): return "other"
        def mail(job): return job.state
    """
    flags = ("--function=a=b={module}:mail", "--lifespan={module}:lifespan")
    with WorkerProcess(tmp_path, server.settings(), queue, source, *flags) as worker:
        for name, result in (("a=b", "pool"), ("unknown", "other")):
            assert (await job_in(node, queue, node.add(queue, name=name), "completed"))[
                "returnvalue"
            ] == result
        worker.process.terminate()
        assert worker.process.wait(20) == 0
    assert (tmp_path / "closed").exists()


@pytest.mark.on("redis", "postgres")
async def test_a_name_with_no_function_waits_for_a_worker_that_knows_it(node, queue, work, caplog):
    old = await work(PythonHandler(None, {"mail": Function.of(hang)}))
    await job_in(node, queue, job_id := node.add(queue, name="sms"), "delayed")
    assert "no function takes jobs named 'sms': functions has mail" in caplog.text
    assert f'oxherd_unknown_jobs_total{{queue="{queue}"}} 0' not in old.metrics.exposition().decode()
    old.stop()
    await work(lambda job: job.attempt)
    assert (await job_in(node, queue, job_id, "completed"))["returnvalue"] == 1


@pytest.mark.on("redis", "postgres")
async def test_a_name_that_no_worker_knows_fails_in_the_end(node, queue, work, monkeypatch):
    monkeypatch.setattr(passing_on, "DELAYS", ExponentialBackoff(0.01, 0.01))
    monkeypatch.setattr(passing_on, "MOST_PASSES", 5)
    workers = [await work(PythonHandler(None, {"mail": Function.of(hang)})) for _ in range(2)]
    job = await job_in(node, queue, node.add(queue, name="sms", attempts=3), "failed")
    assert job["failedReason"].startswith("no function takes jobs named 'sms': functions has mail")
    assert (job["attemptsMade"], sum(each.metrics.queues[queue].unknown for each in workers)) == (1, 6)


@pytest.mark.on("redis", "postgres")
async def test_each_job_of_a_batch_ends_on_its_own_and_a_short_batch_goes_after_its_wait(
    backend, queue, work
):
    calls = []

    def handle(jobs: list[Job[int]]):
        calls.append(sorted(job.data for job in jobs))
        return [{1: ValueError("no"), 2: RetryLater("1h")}.get(job.data) for job in jobs]

    await backend.publish(queue, [NewJob(data=n) for n in (0, 1, 2, "invalid", 4, 5)])
    await work(Batching(PythonHandler(Function.of(handle)), 4, 2), concurrency=4)
    await counts_are(backend, queue, completed=3, failed=2, delayed=1)
    assert calls == [[0, 1, 2], [4, 5]]


async def test_a_batch_that_times_out_is_cancelled_and_one_with_too_few_results_fails(node, queue, work):
    cancelled = []

    async def handle(jobs):
        if jobs[0].name == "short":
            return []
        try:
            await hang(jobs)
        finally:
            cancelled.extend(job.cancelled for job in jobs)

    ids = node.add_many(queue, 2)
    worker = await work(
        Batching(PythonHandler(Function.of(handle)), 2, 0.5), concurrency=2, timeout=timedelta(seconds=1)
    )
    assert [(await job_in(node, queue, each, "failed"))["failedReason"] for each in ids] == [
        "timed out after 1s"
    ] * 2
    await eventually(lambda: cancelled == [True, True])
    lift_timeout(worker)
    assert (
        "a list of 1 results"
        in (await job_in(node, queue, node.add(queue, name="short"), "failed"))["failedReason"]
    )
