"""Each kind of handler learns of the drain, saves a checkpoint and hands its job back."""

import asyncio
import shlex
import signal
import tempfile
from datetime import timedelta

import aiohttp
import pytest
import yaml
from aiohttp import web

from hack.waiting import eventually
from oxherd import HandBack, JobOptions, NewJob
from oxherd.handlers.batching import Batching
from oxherd.handlers.command import CommandHandler
from oxherd.handlers.http import HttpHandler
from tests.support.manifests import EXAMPLES
from tests.support.queues import counts_are, job_in, recorder
from tests.support.web import application
from tests.support.workers import WorkerProcess

on_redis = pytest.mark.on("redis")

PYTHON = """
    import os, pathlib
    from oxherd import HandBack

    def begin(job):
        assert not job.stopping
        pathlib.Path("began").touch()

    async def awaiting(job):
        begin(job)
        await job.stopping
        await job.update_data("saved")
        raise HandBack

    async def blocking_the_loop(job):
        begin(job)
        while not job.stopping:
            pass
        await job.update_data("saved")
        raise HandBack

    def in_a_thread(job):
        assert job.stopping.wait(0.01) is False
        begin(job)
        assert job.stopping.wait("1m") is True
        job.update_data("saved")
        raise HandBack
"""
COMMAND = """
    test ! -e "$OXHERD_STOPPING_FILE" && touch began
    until test -e "$OXHERD_STOPPING_FILE"; do sleep 0.02; done
    echo '"saved"' > "$OXHERD_CHECKPOINT_FILE"
    exit 75
"""


async def is_handed_back(node, queue, job_id, data):
    job = await job_in(node, queue, job_id, "waiting")
    assert (job["data"], job["attemptsMade"], job["attemptsStarted"]) == (data, 0, 0)


@on_redis
@pytest.mark.parametrize("isolation", ["none", "process"])
@pytest.mark.parametrize("function", ["awaiting", "blocking_the_loop", "in_a_thread"])
async def test_a_function_saves_and_hands_back_on_sigterm(server, node, queue, tmp_path, function, isolation):
    job_id, source = node.add(queue), f"{PYTHON}\n    handle = {function}"
    with WorkerProcess(tmp_path, server.settings(), queue, source, f"--isolation={isolation}") as worker:
        await eventually((tmp_path / "began").exists)
        worker.process.terminate()
        assert worker.process.wait(20) == 0
    await is_handed_back(node, queue, job_id, "saved")
    assert {line["level"].lower() for line in worker.logs()} == {"info"}


@on_redis
async def test_a_batch_in_a_child_process_hands_back_only_its_unfinished_job(server, node, queue, tmp_path):
    source = """
        import pathlib
        from oxherd import HandBack

        def handle(jobs):
            pathlib.Path("began").touch()
            jobs[0].stopping.wait()
            jobs[1].update_data("saved")
            return ["done", HandBack()]
    """
    finished, unfinished = node.add_many(queue, 2)
    arguments = "--isolation=process", "--batch-size=2", "--batch-wait=1m"
    with WorkerProcess(tmp_path, server.settings(), queue, source, *arguments) as worker:
        await eventually((tmp_path / "began").exists)
        worker.process.terminate()
        assert worker.process.wait(20) == 0
    assert (await job_in(node, queue, finished, "completed"))["returnvalue"] == "done"
    await is_handed_back(node, queue, unfinished, "saved")


@on_redis
async def test_a_sigterm_for_a_handlers_fork_is_not_a_drain(server, node, queue, tmp_path):
    source = """
        import os, signal

        async def handle(job):
            if not (fork := os.fork()):
                signal.raise_signal(signal.SIGTERM)
                os._exit(0)
            os.waitpid(fork, 0)
            return bool(job.stopping)
    """
    job_id = node.add(queue)
    with WorkerProcess(tmp_path, server.settings(), queue, source):
        assert (await job_in(node, queue, job_id, "completed"))["returnvalue"] is False


@on_redis
@pytest.mark.parametrize("options", [{}, {"priority": 3}, {"group": "tenant"}], ids=str)
async def test_a_job_that_is_handed_back_runs_before_those_that_waited(backend, queue, work, options):
    async def hand_back(job):
        await job.stopping
        raise HandBack

    await backend.publish(queue, [NewJob(data=n, options=JobOptions(**options)) for n in range(3)])
    worker = await work(hand_back)
    await eventually(lambda: worker.attempts)
    worker.stop()
    await worker.finished
    seen, handle = recorder()
    await work(handle)
    await counts_are(backend, queue, completed=3)
    assert [(job.data, job.attempt) for job in seen] == [(0, 1), (1, 1), (2, 1)]


@on_redis
async def test_jobs_that_are_asked_to_stop_and_just_finish_complete(backend, queue, work):
    waiting = []

    async def finish(job):
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(job.stopping, 0.01)  # giving up must not disturb the other waiters
        waiting.append(job)
        await job.stopping

    await backend.publish(queue, [NewJob()] * 3)
    worker = await work(finish, concurrency=3)
    await eventually(lambda: len(waiting) == 3)
    worker.stop()
    await counts_are(backend, queue, completed=3)


@on_redis
async def test_the_example_goes_on_from_the_step_at_which_it_was_stopped(server, node, queue, tmp_path):
    _, code, worker = yaml.safe_load_all((EXAMPLES / "checkpointing.yaml").read_text())
    for name, source in code["data"].items():
        (tmp_path / name).write_text(source)
    function = f"--function={worker['spec']['handler']['python']['function']}"
    job_id = node.add(queue, {"steps": 100})
    with WorkerProcess(tmp_path, server.settings(), queue, None, function) as first:
        await eventually(lambda: node.job(queue, job_id)["progress"])
        first.process.send_signal(signal.SIGTERM)
        assert first.process.wait(20) == 0
    stopped = await job_in(node, queue, job_id, "waiting")
    done = stopped["data"]["done"]
    assert (done > 0, stopped["progress"]) == (True, done)
    shortened = stopped["data"] | {"steps": done + 2}  # it was long only so that it could not finish first
    node.run("await (await queue(q).getJob(id)).updateData(data)", q=queue, id=job_id, data=shortened)
    with WorkerProcess(tmp_path, server.settings(), queue, None, function):
        job = await job_in(node, queue, job_id, "completed")
    assert (job["returnvalue"], job["attemptsStarted"]) == ({"steps": done + 2, "resumedFrom": done}, 1)


@on_redis
async def test_a_command_saves_and_hands_back_on_sigterm(server, node, queue, tmp_path, monkeypatch):
    (temporary := tmp_path / "temporary").mkdir()
    monkeypatch.setenv("TMPDIR", str(temporary))
    job_id, command = node.add(queue), f"--exec={shlex.join(['sh', '-c', COMMAND])}"
    with WorkerProcess(tmp_path, server.settings(), queue, None, command) as worker:
        await eventually((tmp_path / "began").exists)
        worker.process.terminate()
        assert worker.process.wait(20) == 0
    await is_handed_back(node, queue, job_id, "saved")
    assert not list(temporary.iterdir())


@on_redis
async def test_a_running_commands_checkpoint_is_stored_and_so_is_its_last_when_the_drain_ends(
    node, queue, work, monkeypatch
):
    monkeypatch.setattr("oxherd.handlers.command.GRACE_SECONDS", 8)
    script = """
        trap 'echo 2 > "$OXHERD_CHECKPOINT_FILE"; exit 1' TERM
        echo 1 > "$OXHERD_CHECKPOINT_FILE"
        sleep 60 & wait
    """
    job_id = node.add(queue)
    worker = await work(CommandHandler(["sh", "-c", script]), drain_timeout=timedelta(0))
    await eventually(lambda: node.job(queue, job_id)["data"] == 1)
    worker.stop()
    await is_handed_back(node, queue, job_id, 2)


@on_redis
async def test_code_75_outside_a_drain_fails_and_a_broken_checkpoint_is_not_stored(node, queue, work, caplog):
    job_id = node.add(queue, "original")
    await work(CommandHandler(["sh", "-c", 'echo "{" > "$OXHERD_CHECKPOINT_FILE"; exit 75']))
    job = await job_in(node, queue, job_id, "failed")
    assert (job["data"], job["failedReason"]) == ("original", "the command exited with code 75")
    assert "cannot store OXHERD_CHECKPOINT_FILE as the job's data: it is not valid JSON" in caplog.text


@on_redis
async def test_a_command_runs_where_no_temporary_folder_can_be_made(node, queue, work, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "absent"))
    job_id = node.add(queue)
    await work(CommandHandler(["sh", "-c", "echo ${OXHERD_STOPPING_FILE-unset}"]))
    assert (await job_in(node, queue, job_id, "completed"))["returnvalue"] == "unset"


async def call(method, url, body=None):
    async with aiohttp.request(method, url, data=body) as response:
        return response.status, (await response.text()).strip()


@on_redis
@pytest.mark.parametrize("ack", ["auto", "manual"])
async def test_an_application_saves_and_hands_back(node, queue, work, ack):
    requests, answer = asyncio.Queue(), asyncio.Event()

    async def respond(request):
        requests.put_nowait(request.headers)
        if ack == "manual":
            return web.Response(status=202)
        await answer.wait()
        return web.Response(status=503, headers={"Oxherd-Hand-Back": "true"})

    job_id = node.add(queue)
    async with application(respond) as address:
        worker = await work(HttpHandler(address, manual_ack=ack == "manual"))
        headers = await requests.get()
        url = headers["Oxherd-Callback-Url"]
        waiting = asyncio.create_task(call("GET", f"{url}/stopping?wait=1m"))
        assert await call("GET", f"{url}/stopping") == (200, "false")
        assert await call("GET", f"{url}/stopping?wait=10ms") == (200, "false")
        assert (await call("GET", f"{url}/stopping?wait=soon"))[0] == 400
        assert (await call("POST", f"{url}/data", "{"))[0] == 400
        worker.stop()
        assert await waiting == (200, "true")
        assert await call("POST", f"{url}/data", '"saved"') == (204, "")
        answer.set()
        if ack == "manual":
            assert await call("POST", f"{headers['Oxherd-Ack-Url']}/hand-back") == (204, "")
        await is_handed_back(node, queue, job_id, "saved")
        assert (await call("POST", f"{url}/data", '"late"'))[0] == 404


@on_redis
async def test_an_application_hands_back_one_job_of_a_batch(node, queue, work):
    statuses = []

    async def respond(request):
        url = request.headers["Oxherd-Callback-Url"]
        for query in ("", "?index=2", "?index=1"):
            statuses.append((await call("POST", f"{url}/data{query}", '"saved"'))[0])
        await call("GET", f"{url}/stopping?wait=1m")
        return web.json_response([{"body": "done"}, {"handBack": True}])

    finished, unfinished = node.add_many(queue, 2)
    async with application(respond) as address:
        worker = await work(Batching(HttpHandler(address), 2, 60), concurrency=2)
        await eventually(lambda: statuses == [400, 400, 204])
        worker.stop()
        await job_in(node, queue, finished, "completed")
        await is_handed_back(node, queue, unfinished, "saved")
