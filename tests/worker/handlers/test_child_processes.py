"""Commands as handlers, and Python handlers with `isolation: process`."""

import sys
import textwrap
from datetime import timedelta

import pytest

from hack.waiting import eventually, wait_until
from oxherd.handlers import command as command_module
from oxherd.handlers.base import BadHandler
from oxherd.handlers.batching import Batching
from oxherd.handlers.command import CommandHandler
from oxherd.handlers.isolated import IsolatedHandler
from oxherd.handlers.python import PythonCode
from oxherd_backends.contract.jobs import JobRef
from tests.support.queues import job_in
from tests.support.servers.process import has_ended

pytestmark = pytest.mark.on("redis")


@pytest.mark.parametrize(
    ("command", "state", "attempts", "recorded"),
    [
        (["cat"], "completed", 1, {"text": "$(id)" * 50_000}),
        (["echo", "$HOME; *"], "completed", 1, "$HOME; *"),
        (["echo", "\ufeff[1]"], "completed", 1, [1]),
        (["echo", '"\\ud83d"'], "completed", 1, '"\\ud83d"'),
        (["printenv", "OXHERD_JOB_NAME"], "completed", 1, "job"),
        (["sh", "-c", "sleep 600 & echo 1"], "completed", 1, 1),
        (["sh", "-c", "echo oops >&2; exit 3"], "failed", 2, "the command exited with code 3: oops"),
        (["sh", "-c", "exit 65"], "failed", 1, "the command exited with code 65"),
        (["yes"], "failed", 1, "the command wrote more than 16 MiB to standard output"),
        (
            [sys.executable, "-c", "import sys; sys.exit('a' * 10**7 + 'z')"],
            *("failed", 2, f"the command exited with code 1: {'a' * 3998}z"),
        ),
    ],
    ids=range(10),
)
async def test_a_commands_output_and_exit_code_decide_the_outcome(
    node, queue, work, command, state, attempts, recorded
):
    await work(CommandHandler(command))
    job = await job_in(node, queue, node.add(queue, {"text": "$(id)" * 50_000}, attempts=2), state)
    assert (job["attemptsMade"], job["returnvalue" if state == "completed" else "failedReason"]) == (
        attempts,
        recorded,
    )


async def test_a_timeout_ends_the_whole_process_group(node, queue, work, tmp_path):
    script = f"trap '' TERM; sleep 600 & echo $$ $! > {tmp_path}/pids; wait"
    (pids := tmp_path / "pids").touch()
    worker = await work(CommandHandler(["sh", "-c", script]), timeout=timedelta(hours=1))
    job_id = node.add(queue)
    await eventually(pids.read_text)
    [attempt] = worker.attempts
    attempt.interrupt(worker._timed_out)  # as its timer would, but surely after the trap is set
    await job_in(node, queue, job_id, "failed")
    await eventually(lambda: all(has_ended(int(pid)) for pid in pids.read_text().split()))


async def test_a_timeout_in_the_instant_of_the_start_ends_the_group_too(
    node, queue, work, tmp_path, monkeypatch
):
    (pids := tmp_path / "pids").touch()
    connection_made = command_module._Run.connection_made

    def time_out_before_the_start_returns(run, transport):
        connection_made(run, transport)
        wait_until(pids.read_text, interval=0.01)
        [attempt] = worker.attempts
        attempt.interrupt(worker._timed_out)

    monkeypatch.setattr(command_module._Run, "connection_made", time_out_before_the_start_returns)
    script = f"sleep 600 & echo $$ $! > {pids}; wait"
    worker = await work(CommandHandler(["sh", "-c", script]), timeout=timedelta(hours=1))
    await job_in(node, queue, node.add(queue), "failed")
    await eventually(lambda: all(has_ended(int(pid)) for pid in pids.read_text().split()))


SOURCE = """
    import ctypes, os, signal

    def lifespan():
        yield os.getpid()

    def handle(job):
        job.progress(job.state)
        if job.name == "segfault":
            ctypes.string_at(0)
        if job.name == "killed":
            os.kill(os.getpid(), signal.SIGKILL)
        while job.name == "stubborn" or (job.name == "polite" and not job.cancelled):
            pass
        job.producer.add(job.queue + "-next", {})
        return job.state

    async def many(jobs):
        return [ValueError("odd") if job.data["n"] % 2 else len(jobs) for job in jobs]
"""


@pytest.fixture
def isolated(tmp_path):
    (tmp_path / "app.py").write_text(textwrap.dedent(SOURCE))
    return lambda function: IsolatedHandler(PythonCode(function, lifespan="app:lifespan", app_dir=tmp_path))


async def test_children_are_reused_and_a_crash_fails_one_job(node, queue, work, isolated):
    await work(isolated("app:handle"))
    names = ("fine", "fine", "segfault", "killed", "fine")
    ids = [node.add(queue, name=name) for name in names]
    await job_in(node, queue, ids[-1], "completed")
    first, second, segfault, killed, last = (node.job(queue, each) for each in ids)
    assert first["returnvalue"] == second["returnvalue"] == segfault["progress"] != last["returnvalue"]
    assert "signal 11" in segfault["failedReason"]
    assert "lack of memory" in killed["failedReason"]
    assert node.counts(f"{queue}-next")["waiting"] == 3


@pytest.mark.parametrize(("name", "is_killed"), [("polite", False), ("stubborn", True)])
async def test_a_cancellation_reaches_the_child_or_ends_it(
    node, backend, queue, work, isolated, monkeypatch, name, is_killed
):
    if not is_killed:
        monkeypatch.setattr("oxherd.handlers.isolated.CANCEL_SECONDS", 20)
    await work(isolated("app:handle"))
    job_id = node.add(queue, name=name)
    pid = await eventually(lambda: node.job(queue, job_id)["progress"])
    await backend.job_admin.cancel(JobRef(queue, job_id))
    assert (await job_in(node, queue, job_id, "failed"))["failedReason"] == "cancelled"
    await eventually(lambda: has_ended(pid) == is_killed)


async def test_a_batch_runs_in_a_child(node, queue, work, isolated):
    even, odd = node.add_many(queue, 2)
    await work(Batching(isolated("app:many"), 2, 30), concurrency=2)
    assert (await job_in(node, queue, even, "completed"))["returnvalue"] == 2
    assert (await job_in(node, queue, odd, "failed"))["failedReason"] == "ValueError: odd"


async def test_what_cannot_start_says_why(isolated, server_kind):
    with pytest.raises(BadHandler, match="has no 'absent'"):
        await isolated("app:absent").open()
    with pytest.raises(BadHandler, match="'absent' is not an executable"):
        await CommandHandler(["absent"]).open()


async def test_a_child_that_is_slow_to_start_holds_up_no_job(node, queue, work, tmp_path):
    source = """
        import os, pathlib, time

        here = pathlib.Path(__file__).parent
        with (here / "children").open("a") as children:
            print(os.getpid(), file=children)
        while len((here / "children").read_text().split()) > 1:
            time.sleep(0.05)

        def handle(job):
            while len((here / "children").read_text().split()) < 2:
                time.sleep(0.05)
    """
    (tmp_path / "app.py").write_text(textwrap.dedent(source))
    ids = node.add_many(queue, 6)
    await work(IsolatedHandler(PythonCode("app:handle", app_dir=tmp_path)), concurrency=2)
    for each in ids:
        await job_in(node, queue, each, "completed")
    assert [has_ended(int(pid)) for pid in (tmp_path / "children").read_text().split()] == [False, False]
