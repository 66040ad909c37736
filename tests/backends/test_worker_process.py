"""`oxherd worker` as a real process: signals, probes, logs and exit codes."""

import signal

import pytest

from oxherd import NewJob
from oxherd_backends.bullmq.store import LOCK_MS
from oxherd_backends.clock import now_ms
from tests.support.queues import counts_are, job_in, recorder
from tests.support.waiting import eventually
from tests.support.workers import WorkerProcess, oxherd

UNTIL_RELEASED = """
    import logging, os, time

    {prefix}def handle(job):
        logging.getLogger("mine").info("working")
        while not os.path.exists("release"):
            time.sleep(0.02)
        return "done"
"""
IN_A_THREAD, BLOCKING_THE_LOOP = UNTIL_RELEASED.format(prefix=""), UNTIL_RELEASED.format(prefix="async ")


async def test_sigterm_finishes_running_jobs_and_takes_no_more(server, backend, queue, tmp_path):
    await backend.publish(queue, [NewJob()] * 5)
    with WorkerProcess(tmp_path, server.settings(), queue, IN_A_THREAD, "--concurrency=2") as worker:
        await counts_are(backend, queue, active=2)
        assert (worker.probe("/livez"), worker.probe("/readyz"), worker.probe("/")) == (200, 200, 404)
        worker.process.terminate()
        await eventually(lambda: worker.probe("/readyz") == 503)
        (tmp_path / "release").touch()
        assert worker.process.wait(20) == 0
    await counts_are(backend, queue, completed=2, waiting=3, active=0)
    lines = [line for line in worker.logs() if line["logger"] == "mine"]
    assert {(line["queue"], line["job_id"], line["attempt"]) for line in lines} == {
        (queue, n, 1) for n in "12"
    }


async def test_past_the_drain_timeout_jobs_go_back_and_a_stuck_thread_does_not_hold_the_exit(
    server, node, queue, tmp_path
):
    job_id = node.add(queue)
    with WorkerProcess(tmp_path, server.settings(), queue, IN_A_THREAD, "--drain-timeout=100ms") as worker:
        await job_in(node, queue, job_id, "active")
        worker.process.send_signal(signal.SIGINT)
        assert worker.process.wait(20) == 0
    assert (await job_in(node, queue, job_id, "waiting"))["attemptsMade"] == 0


async def test_a_handler_that_blocks_the_loop_keeps_its_lock_while_a_killed_workers_job_is_recovered(
    server, node, queue, work, tmp_path
):
    blocked, orphan = node.add_many(queue, 2)
    with WorkerProcess(tmp_path, server.settings(), queue, BLOCKING_THE_LOOP) as blocker:
        started = (await job_in(node, queue, blocked, "active"))["processedOn"]
        with WorkerProcess(tmp_path, server.settings(), queue, IN_A_THREAD):
            await job_in(node, queue, orphan, "active")
        seen, handle = recorder()
        await work(handle)
        await job_in(node, queue, orphan, "completed", timeout=45)
        assert now_ms() > started + LOCK_MS
        assert blocker.probe("/livez") == 200
        (tmp_path / "release").touch()
        job = await job_in(node, queue, blocked, "completed")
    assert (job["returnvalue"], job["stalledCounter"], [job.id for job in seen]) == ("done", 0, [orphan])


@pytest.mark.on("redis")
async def test_a_loop_that_is_blocked_far_past_the_timeout_fails_the_liveness_probe(
    server, node, queue, tmp_path
):
    node.add(queue)
    with WorkerProcess(tmp_path, server.settings(), queue, BLOCKING_THE_LOOP, "--timeout=1s") as worker:
        await eventually(lambda: worker.probe("/livez") == 503, interval=0.2)


@pytest.mark.parametrize(
    ("source", "reference", "cause"),
    [
        ("import nowhere", "mail:send", "ModuleNotFoundError: No module named 'nowhere' (mail.py, line 1)"),
        ("def send(job:", "mail:send", "SyntaxError: '(' was never closed (mail.py, line 1)"),
        ("", "mail:send", "mail.py has no 'send'"),
        ("def send(): ...", "mail:send", "must be a function with one parameter"),
        ("", "mail.send", "must be written as MODULE:NAME"),
    ],
)
def test_a_handler_that_cannot_be_loaded_ends_the_worker_with_the_cause(tmp_path, source, reference, cause):
    (tmp_path / "mail.py").write_text(source)
    arguments = ("--function", reference, "--app-dir", tmp_path, "--url", "redis://127.0.0.1:1")
    result = oxherd("worker", "q", *arguments, OXHERD_TERMINATION_LOG=str(tmp_path / "why"))
    assert result.returncode == 1
    assert cause in (tmp_path / "why").read_text()
