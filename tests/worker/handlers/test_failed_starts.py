"""A job for which no process or thread could be started spends no attempt."""

import os
import resource
import signal
import textwrap
import threading
from datetime import timedelta

import psutil
import pytest

from hack.waiting import eventually
from oxherd import JobOptions, NewJob
from oxherd.handlers.batching import Batching
from oxherd.handlers.command import CommandHandler
from oxherd.handlers.isolated import IsolatedHandler
from oxherd.handlers.python import PythonCode
from oxherd_backends.contract.consuming import Failed
from tests.support.queues import counts_are, job_in
from tests.support.workers import WorkerProcess, lift_timeout

pytestmark = pytest.mark.on("redis")


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda path: path.unlink(), "No such file or directory"),
        (lambda path: path.chmod(0o644), "Permission denied"),
    ],
    ids=["missing", "not executable"],
)
async def test_jobs_wait_for_a_command_that_cannot_be_started(
    backend, queue, work, tmp_path, caplog, damage, cause
):
    def install():
        (draft := tmp_path / "draft").write_text("#!/bin/sh\n")
        draft.chmod(0o755)
        return draft.replace(tmp_path / "command")

    worker = await work(CommandHandler([str(command := install())]), concurrency=3)
    damage(command)
    await backend.publish(queue, [NewJob()] * 10)
    await eventually(lambda: f"cannot start {command}: {cause}" in caplog.text)
    assert not worker.is_ready()
    install()
    await counts_are(backend, queue, completed=10)
    assert worker.is_ready()


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="only Linux can limit another process")
async def test_commands_wait_for_file_descriptors(server, backend, queue, tmp_path):
    with WorkerProcess(tmp_path, server.settings(), queue, None, "--exec=cat", "--concurrency=30") as worker:
        await backend.publish(queue, [NewJob()])
        await counts_are(backend, queue, completed=1)
        in_use = psutil.Process(worker.process.pid).num_fds()
        resource.prlimit(worker.process.pid, resource.RLIMIT_NOFILE, (in_use + 25,) * 2)
        await backend.publish(queue, [NewJob()] * 30)
        await counts_are(backend, queue, completed=31)
        assert "cannot start cat: Too many open files" in str(worker.logs())


@pytest.mark.parametrize(
    ("name", "reason"), [("a\0b", "NUL character"), ("n" * 200_000, "too long")], ids=range(2)
)
async def test_a_job_whose_name_keeps_the_command_from_starting_fails_alone(node, queue, work, name, reason):
    await work(CommandHandler(["true"]))
    guilty, sound = node.add(queue, name=name), node.add(queue)
    assert reason in (await job_in(node, queue, guilty, "failed"))["failedReason"]
    await job_in(node, queue, sound, "completed")


async def test_a_plain_function_waits_for_a_thread_and_runs_once(backend, queue, work, caplog):
    seen = []
    await backend.publish(queue, [NewJob(data=n) for n in range(3)])
    await backend.controls.set_paused(queue, True)
    await work(lambda job: seen.append(job.data))
    usual = threading.stack_size(2**60)
    try:
        await backend.controls.set_paused(queue, False)
        await eventually(lambda: "can't start new thread" in caplog.text)
    finally:
        threading.stack_size(usual)
    await counts_are(backend, queue, completed=3)
    assert sorted(seen) == [0, 1, 2]


SOURCE = """
    import os, pathlib, time

    here = pathlib.Path(__file__).parent
    if (here / "broken").exists():
        raise ImportError("the volume is gone")
    while (here / "slow").exists():
        time.sleep(0.02)

    def handle(job):
        while job.name == "held" and (here / "hold").exists():
            time.sleep(0.02)
        if job.name == "crash":
            os._exit(1)
        return os.getpid()

    async def many(jobs):
        while jobs[0].name == "held" and (here / "hold").exists():
            time.sleep(0.02)
        if any(job.name == "crash" for job in jobs):
            with (here / "crashes").open("a") as crashes:
                print(len(jobs), file=crashes)
            os._exit(1)
        return [len(jobs)] * len(jobs)
"""


@pytest.fixture
def isolated(tmp_path):
    (tmp_path / "app.py").write_text(textwrap.dedent(SOURCE))
    return lambda function="app:handle": IsolatedHandler(PythonCode(function, app_dir=tmp_path))


async def test_jobs_wait_while_no_child_can_import_the_handler(
    backend, queue, work, isolated, tmp_path, caplog
):
    worker = await work(isolated())
    (tmp_path / "broken").touch()
    await backend.publish(queue, [NewJob("crash"), NewJob(), NewJob()])
    await eventually(lambda: "ImportError: the volume is gone" in caplog.text)
    assert not worker.is_ready()
    (tmp_path / "broken").unlink()
    await counts_are(backend, queue, completed=2, failed=1)


async def test_jobs_share_the_children_that_run_when_no_more_can_start(
    backend, queue, work, isolated, tmp_path, caplog
):
    worker = await work(isolated(), concurrency=2)
    (tmp_path / "broken").touch()
    (tmp_path / "hold").touch()
    await backend.publish(queue, [NewJob("held")] * 6)
    await eventually(lambda: "jobs wait for the children that are running" in caplog.text)
    assert worker.is_ready()
    (tmp_path / "hold").unlink()
    await counts_are(backend, queue, completed=6)


async def test_a_timeout_that_passes_while_a_child_starts_spends_no_attempt(
    backend, queue, work, isolated, tmp_path, caplog
):
    worker = await work(isolated(), timeout=timedelta(seconds=0.4))
    (tmp_path / "slow").touch()
    await backend.publish(queue, [NewJob("crash"), NewJob()])
    await eventually(lambda: "no child process was free" in caplog.text)
    lift_timeout(worker)
    timed = {attempt for attempt in worker.attempts if attempt.timer}
    await eventually(lambda: not timed & worker.attempts)
    (tmp_path / "slow").unlink()
    await counts_are(backend, queue, completed=1, failed=1)


async def test_a_job_that_times_out_while_its_batch_waits_for_a_child_leaves_the_batch(
    node, backend, queue, work, isolated, tmp_path
):
    worker = await work(Batching(isolated("app:many"), 2, 60), concurrency=5)
    (tmp_path / "hold").touch()
    (tmp_path / "slow").touch()
    *_, late, other = await backend.publish(queue, [NewJob("held"), NewJob("held"), NewJob(), NewJob()])
    await eventually(
        lambda: {each.delivery.id for each in worker.attempts if each.waits_for_child} == {late, other}
    )
    [attempt] = [each for each in worker.attempts if each.delivery.id == late]
    attempt.interrupt(Failed("timed out"))
    await eventually(lambda: attempt not in worker.attempts)
    (tmp_path / "hold").unlink()
    (tmp_path / "slow").unlink()
    assert (await job_in(node, queue, other, "completed"))["returnvalue"] == 1
    await backend.publish(queue, [NewJob()])
    assert (await job_in(node, queue, late, "completed"))["returnvalue"] == 2


async def test_a_child_that_dies_before_it_reads_a_job_is_not_that_jobs_fault(node, queue, work, isolated):
    await work(handler := isolated())
    child = (await job_in(node, queue, node.add(queue), "completed"))["returnvalue"]
    os.kill(child, signal.SIGSTOP)
    job_id = node.add(queue)
    await eventually(lambda: handler._busy)
    os.kill(child, signal.SIGKILL)
    assert (await job_in(node, queue, job_id, "completed"))["returnvalue"] != child


async def test_a_crash_of_a_batch_fails_the_guilty_job_alone(node, backend, queue, work, isolated, tmp_path):
    jobs = [NewJob(), NewJob("crash", options=JobOptions(attempts=2)), NewJob(), NewJob()]
    ids = await backend.publish(queue, jobs)
    await work(Batching(isolated("app:many"), 4, 30), concurrency=4)
    await counts_are(backend, queue, completed=3, failed=1)
    sizes = (tmp_path / "crashes").read_text().split()
    assert (sizes.count("4"), sizes.count("1")) == (1, 2)
    guilty = node.job(queue, ids[1])
    assert (guilty["attemptsMade"], guilty["failedReason"]) == (2, "the handler's process exited with code 1")
