"""`oxherd worker` as a real process: signals, probes, logs and exit codes."""

import signal
from datetime import timedelta

import psutil
import pytest

from hack.waiting import eventually
from oxherd import NewJob
from oxherd.handlers.python import PythonHandler
from oxherd.runtime.worker import Worker, WorkerOptions
from tests.support.claims import locked_until
from tests.support.queues import counts_are, job_in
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
        # A job that is active, but has yet to reach its handler, would be handed back.
        await eventually(lambda: sum(line["logger"] == "mine" for line in worker.logs()) == 2)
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


async def test_a_handler_that_blocks_the_loop_keeps_its_lock(server, node, queue, tmp_path):
    job_id = node.add(queue)
    with WorkerProcess(tmp_path, server.settings(), queue, BLOCKING_THE_LOOP) as blocker:
        await eventually(lambda: any(line["logger"] == "mine" for line in blocker.logs()))
        for _ in range(2):
            before = locked_until(server, queue, job_id)
            await eventually(lambda before=before: locked_until(server, queue, job_id) > before)
        assert blocker.probe("/livez") == 200
        (tmp_path / "release").touch()
        job = await job_in(node, queue, job_id, "completed")
    assert (job["returnvalue"], job["stalledCounter"]) == ("done", 0)


@pytest.mark.on("redis")
async def test_a_loop_that_is_blocked_far_past_the_timeout_fails_the_liveness_probe(
    server, node, queue, tmp_path
):
    node.add(queue)
    source = BLOCKING_THE_LOOP + "    from oxherd.runtime import worker; worker.STUCK_SECONDS = 2"
    with WorkerProcess(tmp_path, server.settings(), queue, source, "--timeout=1s") as worker:
        await eventually(lambda: worker.probe("/livez") == 503, timeout=60, interval=0.2)


@pytest.mark.parametrize(
    ("source", "reference", "cause"),
    [
        ("import nowhere", "mail:send", "ModuleNotFoundError: No module named 'nowhere' (mail.py, line 1)"),
        ("def send(job:", "mail:send", "SyntaxError: '(' was never closed (mail.py, line 1)"),
        ("", "mail:send", "mail.py has no 'send'"),
        ("", "time:send", "time has no 'send'"),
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


@pytest.mark.on("redis")
async def test_a_thread_that_an_async_handler_left_behind_does_not_hold_the_exit(
    server, node, queue, tmp_path
):
    source = """
        import asyncio, threading

        async def handle(job):
            await asyncio.to_thread(threading.Event().wait)
    """
    job_id = node.add(queue)
    with WorkerProcess(tmp_path, server.settings(), queue, source, "--drain-timeout=100ms") as worker:
        await job_in(node, queue, job_id, "active")
        worker.process.terminate()
        assert worker.process.wait(20) == 0


NEVER_STARTS = """
    import asyncio, os, pathlib, time

    def begin():
        pathlib.Path("pid").write_text(str(os.getpid()))

    async def waiting():
        begin()
        yield await asyncio.sleep(600)

    def blocking():
        begin()
        yield time.sleep(600)

    def handle(job): ...
"""


@pytest.mark.on("redis")
@pytest.mark.parametrize(
    ("last_line", "flags"),
    [
        ("", ["--lifespan={module}:waiting"]),
        ("", ["--lifespan={module}:blocking"]),
        ("", ["--lifespan={module}:blocking", "--isolation=process"]),
        ("    next(blocking())", []),
    ],
    ids=["waiting", "blocking", "child", "import"],
)
async def test_a_worker_that_is_still_starting_can_be_stopped(server, queue, tmp_path, last_line, flags):
    with WorkerProcess(tmp_path, server.settings(), queue, NEVER_STARTS + last_line, *flags) as worker:
        pid = await eventually(lambda: (tmp_path / "pid").exists() and (tmp_path / "pid").read_text())
        worker.process.terminate()
        assert worker.process.wait(20) == 0
        assert not psutil.pid_exists(int(pid))


@pytest.mark.on("redis")
async def test_a_lifespan_may_take_longer_than_a_job(backend, monkeypatch):
    monkeypatch.setattr("oxherd.runtime.worker.STUCK_SECONDS", 0)
    options = WorkerOptions({"q": 1}, "test", timeout=timedelta(microseconds=1))
    assert Worker(backend, PythonHandler(None), options).is_live()


@pytest.mark.on("redis")
async def test_an_exit_in_a_task_of_the_handler_fails_one_job(server, node, queue, tmp_path):
    source = """
        import asyncio, sys

        async def leave():
            sys.exit("enough")

        async def handle(job):
            await asyncio.gather(leave())
    """
    with WorkerProcess(tmp_path, server.settings(), queue, source):
        for job_id in node.add_many(queue, 2):
            assert (await job_in(node, queue, job_id, "failed"))["failedReason"] == "SystemExit: enough"
