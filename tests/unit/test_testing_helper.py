import pytest

from oxherd import Job, Unrecoverable
from oxherd.testing import run_job, run_job_sync


def total(job: Job[list[int]]):
    job.progress(50)
    job.producer.add("receipts", {"for": job.state})
    return {"total": sum(job.data)}


def test_a_handler_runs_with_no_server_and_what_it_did_is_recorded():
    run = run_job_sync(total, [1, 2], state="shop")
    assert (run.result, run.progress) == ({"total": 3}, [50])
    assert [(each.queue, each.job.data) for each in run.added] == [("receipts", {"for": "shop"})]


async def test_invalid_data_is_refused_as_a_worker_would():
    with pytest.raises(Unrecoverable, match=r"data\.1: "):
        await run_job(total, [1, "two"])
