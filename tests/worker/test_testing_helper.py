import pytest

from oxherd import HandBack, Job, Unrecoverable
from oxherd.testing import run_job, run_job_sync

pytestmark = pytest.mark.unit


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


def count_to_five(job):
    for done in range(job.data, 5):
        if job.stopping:
            raise HandBack
        job.update_data(done + 1)
    return "finished"


def test_a_drain_can_begin_at_a_chosen_point_and_the_next_run_goes_on():
    stopped = run_job_sync(count_to_five, 0, stop_when=lambda run: run.data == 3)
    assert (stopped.handed_back, stopped.data, stopped.result) == (True, 3, None)
    resumed = run_job_sync(count_to_five, stopped.data)
    assert (resumed.handed_back, resumed.data, resumed.result) == (False, 5, "finished")
    assert run_job_sync(count_to_five, 0, stop_after=0).data == 0


async def test_a_drain_can_begin_after_a_time_while_the_handler_blocks_the_loop():
    async def spin(job):
        while not job.stopping:
            pass
        return "finished"

    assert (await run_job(spin, None, stop_after=0.01)).result == "finished"


async def test_a_blocking_wait_in_a_coroutine_is_refused():
    async def mistaken(job):
        await job.stopping.wait()

    with pytest.raises(TypeError, match=r"write `await job\.stopping`"):
        await run_job(mistaken, None)
