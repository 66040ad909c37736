"""What a developer types all day."""

import asyncio
import json
import os
import pty
import subprocess
import termios

import pytest

from hack.waiting import eventually, wait_until
from oxherd import JobOptions, NewJob, connect_sync
from oxherd_backends.contract.consuming import Hold
from oxherd_backends.contract.jobs import JobRef
from tests.support.queues import counts_are, hang, listed_jobs
from tests.support.workers import OXHERD, WorkerProcess, oxherd

on_redis = pytest.mark.on("redis")


@pytest.fixture
def run(server):
    return lambda *words, **more: asyncio.to_thread(oxherd, *words, OXHERD_URL=server.url, **more)


@on_redis
def test_reload_follows_edits_and_outlives_a_broken_one(server, queue, tmp_path):
    source = "def handle(job): return {}"
    with (
        WorkerProcess(tmp_path, server.settings(), queue, source.format(1), "--reload") as worker,
        connect_sync(server.url) as client,
    ):

        def answer():
            return client.result(queue, client.add(queue, {}), 60)

        try:
            assert answer() == 1
            [module] = tmp_path.glob("*.py")
            module.write_text(source.format(2))
            wait_until(lambda: answer() == 2)
            module.write_text("def handle(")
            wait_until(lambda: any("starts again after an edit" in line["message"] for line in worker.logs()))
            module.write_text(source.format(3))
            assert answer() == 3
        finally:
            worker.process.terminate()
            assert worker.process.wait(60) == 0
    assert worker.logs()[-1]["message"] == "worker stopped"


@on_redis
async def test_a_file_may_be_an_array(backend, queue, run):
    jobs = [{"data": 1}, {"data": 2, "options": {"delay": "2d"}}]
    for text in (json.dumps(jobs), "\ufeff\r\n" + json.dumps(jobs, indent=2).replace("\n", "\r\n")):
        assert (await run("add", queue, "--file=-", stdin=text)).stdout == "added 2 jobs\n"
    for text, saying in (
        ('[{},\n {"data": oops}]', "at line 2, character 11. Added the 0 jobs"),
        ('[{}, {"dta": 1}, {}]', "item 2: dta: unknown field. Added the 1 job before it"),
    ):
        assert saying in (await run("add", queue, "--file=-", stdin=text)).stderr
    await counts_are(backend, queue, waiting=3, delayed=2)
    await run("add", queue, "--delay", "1D 12h")
    delays = [job.options["delay"] // 3_600_000 for job in await listed_jobs(backend, queue, "delayed", 0, 9)]
    assert delays == [36, 48, 48]


async def test_a_file_may_have_several_trees(backend, queue, run):
    tree = {"queue": queue, "children": [{}]}
    for text in (json.dumps([tree, tree]), f"---\n{json.dumps(tree)}\n---\n- {json.dumps(tree)}\n---\n"):
        roots = (await run("add-flow", "--file=-", stdin=text)).stdout.split()
        assert [len(await backend.job_admin.job_children(JobRef(queue, each))) for each in roots] == [1, 1]
    refused = await run("add-flow", "--file=-", stdin=json.dumps([tree, {}]))
    assert "tree 2: queue: the top job needs one" in refused.stderr
    await counts_are(backend, queue, waiting=4, waiting_children=4)


async def test_cancel_takes_all_jobs_or_only_their_attempts(backend, queue, work, run):
    async def handle(job):
        attempts.append(job.attempt)
        await hang(job)

    attempts = []
    await backend.publish(queue, [NewJob(options=JobOptions(attempts=5))] * 2)
    await work(handle, concurrency=2)
    await counts_are(backend, queue, active=2)
    assert "either a JOB_ID or --all" in (await run("cancel", queue)).stderr
    assert "the attempt of 2 jobs" in (await run("cancel", queue, "--all", "--retry", "--yes")).stdout
    await eventually(lambda: attempts == [1, 1, 2, 2])
    assert await backend.job_admin.cancel(JobRef(queue, "1"))
    await run("cancel", queue, "2")
    await counts_are(backend, queue, failed=2)


async def test_the_mark_for_the_whole_job_wins_over_that_for_its_attempt(backend, queue):
    [job_id] = await backend.publish(queue, [NewJob(options=JobOptions(attempts=5))])
    job = await backend.consumers.consumer(queue, "test").poll()  # a worker could act between two marks
    for retry in (True, False, True):
        assert await backend.job_admin.cancel(JobRef(queue, job_id), retry=retry)
    assert await backend.handover.hold(queue, [job]) == [Hold.CANCELLED]


@on_redis
def test_q_quits_top_and_leaves_the_terminal_as_it_was(server, queue):
    ours, theirs = pty.openpty()
    before = termios.tcgetattr(theirs)
    with subprocess.Popen([OXHERD, "top", queue, "--url", server.url], stdin=theirs, stdout=theirs) as top:
        try:
            wait_until(lambda: termios.tcgetattr(theirs) != before)
            os.write(ours, b"q")
            assert (top.wait(30), termios.tcgetattr(theirs)) == (0, before)
        finally:
            top.kill()
            os.close(ours)
            os.close(theirs)
